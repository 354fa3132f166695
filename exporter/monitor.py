from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from exporter.feed import Feed
from exporter.snapshot import Snapshot
from exporter.verdicts.freshness import FreshnessVerdicts
from exporter.verdicts.model import AirflowVerdicts
from exporter.verdicts.statsd import StatsdVerdicts
from exporter.verdicts.workers import WorkersVerdict


@dataclass(frozen=True)
class Monitor:
    """The configured sources, side by side. None waits for another, and a snapshot waits for none."""

    airflow: Feed[AirflowVerdicts]
    statsd: Feed[StatsdVerdicts] | None = None
    freshness: Feed[FreshnessVerdicts] | None = None
    workers: Feed[WorkersVerdict] | None = None
    closers: Sequence[Callable[[], None]] = ()

    @property
    def feeds(self) -> list[Feed[Any]]:
        return [feed for feed in (self.airflow, self.statsd, self.freshness, self.workers) if feed]

    def snapshot(self) -> Snapshot:
        return Snapshot(
            self.airflow.reading(),
            self.statsd.reading() if self.statsd else None,
            self.freshness.reading() if self.freshness else None,
            self.workers.reading() if self.workers else None,
        )

    def refresh_all(self) -> None:
        for feed in self.feeds:
            feed.refresh()
        # The first read of statsd can take long enough for the others to expire.
        for feed in self.feeds:
            if feed.expired:
                feed.refresh()

    def start(self, on_refresh: Callable[[], None]) -> None:
        for feed in self.feeds:
            feed.start(on_refresh)

    def close(self) -> None:
        for feed in self.feeds:
            feed.stop()
        for close in self.closers:
            close()
