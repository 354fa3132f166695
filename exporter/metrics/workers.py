from collections.abc import Iterator

from exporter.checks.workers import WorkersVerdict
from exporter.metrics import catalog
from exporter.metrics.metric import Sample


def workers_samples(verdict: WorkersVerdict) -> Iterator[Sample]:
    yield catalog.WORKERS_ACTIVE.sample(verdict.active)
    yield catalog.WORKERS_MINIMUM.sample(verdict.minimum)
    yield catalog.WORKERS_SHORT.sample(int(verdict.short))
