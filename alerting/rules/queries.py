"""The pieces of PromQL that all rules share."""

import json
from dataclasses import dataclass

from exporter.metrics.catalog import SOURCE_UP
from exporter.metrics.metric import Metric


def quoted(text: str) -> str:
    """A string literal, in PromQL and in Go templates alike."""
    return json.dumps(text, ensure_ascii=False)


@dataclass(frozen=True)
class JobQueries:
    """One scrape job is one Airflow, and its targets are replicas."""

    job: str

    def series(self, metric: Metric, **labels: str) -> str:
        matchers = ", ".join(f"{label}={quoted(value)}" for label, value in {"job": self.job, **labels}.items())
        return f"{metric}{{{matchers}}}"

    def folded(self, metric: Metric, **labels: str) -> str:
        """One series for each object, however many replicas report it."""
        return f"max by ({', '.join(('job', *metric.labels))}) ({self.series(metric, **labels)})"

    def per_replica(self, metric: Metric) -> str:
        return f"max by (job, instance) ({self.series(metric)})"

    def all_clear(self) -> str:
        """A 0 while any replica is scraped."""
        return f"0 * max by (job) ({self.series(SOURCE_UP)})"

    def problems(self, expression: str, source: str | None = None) -> str:
        """The series above 0, and a 0 unless `source` is blind: so only blindness gives an empty result."""
        clear = self.all_clear()
        if source:
            clear += f" unless on (job) {self.folded(SOURCE_UP, source=source)} == 0"
        return f"({expression}) > 0 or ({clear})"
