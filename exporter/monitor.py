import threading
from collections.abc import Callable
from typing import Any

from exporter.checks.model import AirflowVerdicts
from exporter.checks.monitoring import RotaFault
from exporter.evaluate import evaluate
from exporter.evaluation import Evaluation
from exporter.feed import Feed
from exporter.registry import SOURCES, Source, SourceSettings, Surroundings


class Monitor:
    """The configured sources, side by side. None waits for another, and an evaluation waits for none."""

    def __init__(
        self,
        settings: SourceSettings,
        clock: Callable[[], float] | None = None,
        *,
        read_only: bool = False,
        rota_faults: Callable[[], tuple[RotaFault, ...]] = tuple,
        dismissed: Callable[[], frozenset[tuple[str, str]]] = frozenset,
    ) -> None:
        """`clock` stands in for ours and the database's, to judge a recording or a past moment."""
        surroundings = Surroundings(clock, read_only, lambda: self.airflow.last_value())
        self._rota_faults, self._dismissed = rota_faults, dismissed
        self._sources = [source for each in SOURCES if (source := each.open(settings, surroundings))]
        self.feeds = {source.name: _feed(source) for source in self._sources}
        self.airflow: Feed[AirflowVerdicts] = self.feeds["airflow"]
        self._lock = threading.Lock()
        self._last: tuple[list[object], Evaluation] | None = None

    def evaluation(self) -> Evaluation:
        """The same object until something changes, so that what follows from it is worked out once."""
        with self._lock:
            readings = {name: feed.reading() for name, feed in self.feeds.items()}
            rota_faults, dismissed = self._rota_faults(), self._dismissed()
            inputs: list[object] = [*readings.values(), rota_faults, dismissed]
            if self._last is None or self._last[0] != inputs:
                self._last = inputs, evaluate(**readings, rota_faults=rota_faults, dismissed=dismissed)
            return self._last[1]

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
