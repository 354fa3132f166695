import operator
from collections.abc import Callable
from typing import Any

from exporter.checks.model import AirflowVerdicts
from exporter.feed import Feed
from exporter.registry import SOURCES, Source, SourceSettings, Surroundings
from exporter.snapshot import RotaFault, Snapshot


class Monitor:
    """The configured sources, side by side. None waits for another, and a snapshot waits for none."""

    def __init__(
        self,
        settings: SourceSettings,
        clock: Callable[[], float] | None = None,
        *,
        read_only: bool = False,
        rota_faults: Callable[[], tuple[RotaFault, ...]] = tuple,
    ) -> None:
        """`clock` stands in for ours and the database's, to judge a recording or a past moment."""
        surroundings = Surroundings(clock, read_only, lambda: self.airflow.last_value())
        self._rota_faults = rota_faults
        self._sources = [source for each in SOURCES if (source := each.open(settings, surroundings))]
        self.feeds = {source.name: _feed(source) for source in self._sources}
        self.airflow: Feed[AirflowVerdicts] = self.feeds["airflow"]
        self._snapshot: Snapshot | None = None

    def snapshot(self) -> Snapshot:
        """The same object until something changes, so that what follows from it is worked out once."""
        readings = {name: feed.reading() for name, feed in self.feeds.items()}
        new, last = Snapshot(**readings, rota_faults=self._rota_faults()), self._snapshot
        if last and last.rota_faults == new.rota_faults and all(map(operator.is_, last.readings, new.readings)):
            return last
        self._snapshot = new
        return new

    def refresh_all(self) -> None:
        for feed in self.feeds.values():
            feed.refresh()
        # The first read of statsd can take long enough for the others to expire.
        for feed in self.feeds.values():
            if feed.expired:
                feed.refresh()

    def start(self, on_refresh: Callable[[], None]) -> None:
        for feed in self.feeds.values():
            feed.start(on_refresh)

    def close(self) -> None:
        for feed in self.feeds.values():
            feed.stop()
        for source in self._sources:
            source.close()


def _feed(source: Source[Any]) -> Feed[Any]:
    return Feed(source.name, source.read, source.interval, source.progress)
