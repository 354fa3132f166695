from dataclasses import dataclass
from typing import NamedTuple

from exporter.checks.freshness import FreshnessVerdicts
from exporter.checks.model import AirflowVerdicts
from exporter.checks.workers import WorkersVerdict
from exporter.feed import Reading
from exporter.stats.statsd import StatsdVerdicts


class RotaFault(NamedTuple):
    name: str
    """`rota`, or which route's it is."""
    reason: str
    out_of_reach: bool = False
    """It is kept in Airflow's database, which did not answer."""


@dataclass(frozen=True, eq=False)
class Snapshot:
    """All that is known at one moment. A source that is not configured is None."""

    airflow: Reading[AirflowVerdicts]
    statsd: Reading[StatsdVerdicts] | None = None
    freshness: Reading[FreshnessVerdicts] | None = None
    workers: Reading[WorkersVerdict] | None = None
    rota_faults: tuple[RotaFault, ...] = ()

    @property
    def readings(self) -> tuple[Reading[object], ...]:
        """With the named sources of freshness, as `freshness:NAME`."""
        named = self.freshness.value.sources if self.freshness and self.freshness.value else ()
        return tuple(filter(None, (self.airflow, self.statsd, self.freshness, *named, self.workers)))
