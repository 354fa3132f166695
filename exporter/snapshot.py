from dataclasses import dataclass
from typing import NamedTuple

from exporter.feed import Reading
from exporter.verdicts.freshness import FreshnessVerdicts
from exporter.verdicts.model import AirflowVerdicts
from exporter.verdicts.statsd import StatsdVerdicts
from exporter.verdicts.workers import WorkersVerdict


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
