"""Which product metrics are late."""

from dataclasses import dataclass
from typing import NamedTuple


class MetricVerdict(NamedTuple):
    project: str
    metric: str
    stale: bool
    missing: bool
    """It has no row at all. A missing metric is stale too."""
    overdue: float
    """Seconds since the data that it lacks was expected; 0 while fresh."""
    latest: float | None


@dataclass(frozen=True)
class FreshnessVerdicts:
    metrics: tuple[MetricVerdict, ...]
    """Sorted by project and metric."""
