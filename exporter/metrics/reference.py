"""Writes the reference page from the catalog: python -m exporter.metrics.reference > docs/metrics.md"""

from exporter.metrics.catalog import SUBJECTS
from exporter.metrics.metric import PREFIX, Metric

_INTRODUCTION = f"""\
<!-- Generated from exporter/metrics/catalog.py by: python -m exporter.metrics.reference > docs/metrics.md -->
# Metrics

Every name below has the prefix `{PREFIX}`. All but the counters are gauges. All are in base units, and none is
ever NaN. What is unknown has no series: a source that is not configured has none, and one that misses three
refreshes loses all but its `source_` gauges. [Recipes](recipes.md) has queries to start from.
"""


def _row(metric: Metric) -> str:
    labels = ", ".join(f"`{label}`" for label in metric.labels)
    return f"| `{metric.short_name}` | {labels} | {metric.help} |\n"


def reference_page() -> str:
    return _INTRODUCTION + "".join(
        f"\n## {subject}\n\n| Name | Labels | Value |\n|---|---|---|\n{''.join(map(_row, metrics))}"
        for subject, metrics in SUBJECTS.items()
    )


if __name__ == "__main__":
    print(reference_page(), end="")
