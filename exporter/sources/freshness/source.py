"""The query's rows as one fact a metric, with the metrics that have lately lost theirs."""

import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

from exporter.errors import SourceError
from exporter.settings import DAY
from exporter.sources.database import Database
from exporter.sources.freshness.memory import EARLIEST, FARTHEST, Latest, Memory, Sighting
from exporter.sources.freshness.query import Row, fetch_rows
from exporter.sources.freshness.settings import FreshnessSettings, fold
from exporter.words import count

log = logging.getLogger(__name__)

REMEMBERED_FOR = 14 * DAY
_Key = tuple[str, str]


class MetricFacts(NamedTuple):
    project: str
    metric: str
    latest: Latest | None
    """Of a missing metric, what it last had."""
    missing: bool


@dataclass(frozen=True)
class FreshnessFacts:
    now: float
    metrics: tuple[MetricFacts, ...]


class FreshnessSource:
    def __init__(
        self,
        settings: FreshnessSettings,
        timezone: ZoneInfo,
        state_dir: Path,
        clock: Callable[[], float] = time.time,
        read_only: bool = False,
    ) -> None:
        self._settings = settings
        self._timezone = timezone
        self._clock = clock
        self._read_only = read_only
        self._database = Database(settings.database_url, settings.timeout)
        self._memory = Memory(state_dir)
        self._known = _by_key(self._memory.load())
        self._odd_rows = 0

    def read(self) -> FreshnessFacts:
        # Taken first, so that a slow query is not held to a deadline that passed while it ran.
        now = self._clock()
        found = self._sightings(fetch_rows(self._database, self._settings.query, self._settings.timeout), now)
        self._known = {key: known for key, known in self._known.items() if now - known.seen < REMEMBERED_FOR} | found
        if not self._known and not self._settings.projects:
            raise SourceError("freshness.query returns no rows, and no metric is configured or remembered")
        if not self._read_only:
            self._memory.save(list(self._known.values()))
        spellings = {project: known.project for (project, _), known in [*self._known.items(), *found.items()]}
        metrics = (
            MetricFacts(spellings[key[0]], known.metric, known.latest, missing=key not in found or not known.latest)
            for key, known in self._known.items()
        )
        return FreshnessFacts(now, tuple(metrics))

    def close(self) -> None:
        self._database.close()

    def _sightings(self, rows: list[Row], now: float) -> dict[_Key, Sighting]:
        sightings, odd = [], []
        for row in rows:
            project, metric = _text(row.project), _text(row.metric)
            latest = _latest(_text(row.latest), self._settings.expectation(project, metric, self._timezone).zone)
            if project and metric:
                sightings.append(Sighting(project, metric, latest, now))
            if not project or not metric or (latest is None and row.latest is not None):
                odd.append(row)
        if odd:
            fault = f"no project, no metric, or a `latest` that is no ISO date or time, as in {tuple(odd[0])!r:.200}"
            if len(odd) == len(rows):
                raise SourceError(f"every row of freshness.query has {fault}")
            if len(odd) != self._odd_rows:
                log.warning("freshness.query returns %s with %s", count(len(odd), "row"), fault)
        self._odd_rows = len(odd)
        return _by_key(sightings)


def _by_key(sightings: Iterable[Sighting]) -> dict[_Key, Sighting]:
    """Of duplicates the newest counts. Sorted by name, so that the order of rows cannot change a label's spelling."""
    oldest_first = sorted(sightings, key=lambda sighting: (sighting.latest or (), sighting.project, sighting.metric))
    newest = {(fold(sighting.project), fold(sighting.metric)): sighting for sighting in oldest_first}
    return dict(sorted(newest.items()))


def _text(value: object) -> str:
    if isinstance(value, float | Decimal):
        return format(Decimal(str(value)).normalize(), "f")
    return "" if value is None else str(value).strip()


def _latest(text: str, zone: ZoneInfo) -> Latest | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    seconds = moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    return Latest(min(max(seconds, EARLIEST), FARTHEST), whole_day=len(text) <= len("2026-01-31"))
