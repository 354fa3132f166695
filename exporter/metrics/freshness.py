from collections.abc import Iterator

from exporter.checks.freshness import FreshnessVerdicts
from exporter.metrics import catalog
from exporter.metrics.metric import Sample


def freshness_samples(verdicts: FreshnessVerdicts) -> Iterator[Sample]:
    for verdict in verdicts.metrics:
        yield catalog.PRODUCT_METRIC_STALE.sample(int(verdict.stale), verdict.project, verdict.metric)
        yield catalog.PRODUCT_METRIC_MISSING.sample(int(verdict.missing), verdict.project, verdict.metric)
        yield catalog.PRODUCT_METRIC_OVERDUE.sample(verdict.overdue, verdict.project, verdict.metric)
    for metric in verdicts.unknown:
        yield catalog.PRODUCT_METRIC_UNKNOWN.sample(1, *metric)
