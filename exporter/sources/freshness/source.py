"""Runs the freshness queries, merges their rows into one result per metric, and notices metrics that lose their row."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

from exporter.errors import SourceError
from exporter.feed import Feed, Reading
from exporter.model.freshness import FreshnessFacts, MetricFacts, UnknownMetric, fold
from exporter.settings import DAY
from exporter.sources.freshness.latest import parse_latest
from exporter.sources.freshness.query import MetricQuery
from exporter.sources.freshness.settings import UNNAMED, FreshnessSettings
from exporter.sources.freshness.sightings import Sighting, SightingsFile
from exporter.words import count

log = logging.getLogger(__name__)

REMEMBERED_FOR = 14 * DAY
_Key = tuple[str, str]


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
        self._queries = {name: MetricQuery(source) for name, source in settings.all_sources.items()}
        self._feeds = {
            name: Feed(f"freshness:{name}", partial(self._ask, name), settings.refresh, clock=clock)
            for name in self._queries
        }
        self._refreshes: dict[str, threading.Thread] = {}
        self._file = SightingsFile(state_dir)
        # Forget the metrics of a source that was removed from the config. Keep those of the unnamed source, which has
        # more likely been given a name.
        self._known = _by_key(each for each in self._file.load() if each.source in (UNNAMED, *self._queries))
        self._odd_rows: dict[str, int] = {}

    def read(self) -> FreshnessFacts:
        """Queries every configured database, and returns the time of each product metric's newest data.

        If the config has `freshness.sources`, a database that fails makes only its own metrics unknown. Otherwise the
        failure raises `SourceError`.
        """
        now = self._clock()
        readings = self._read_in_parallel() if self._settings.sources else {}
        answers = {name: reading.value for name, reading in readings.items()} or {UNNAMED: self._ask(UNNAMED)}
        blind = {name for name, answer in answers.items() if answer is None}
        found = _by_key(each for answer in answers.values() for each in answer or ())

        def hidden(known: Sighting) -> bool:
            return known.source in blind or (bool(blind) and known.source not in answers)

        # Ignore a metric's row if an unreadable source had newer data for that metric: the metric is then unknown.
        found = {
            key: each
            for key, each in found.items()
            if not ((known := self._known.get(key)) and hidden(known) and (known.latest or ()) > (each.latest or ()))
        }
        kept = {key: known for key, known in self._known.items() if hidden(known) or now - known.seen < REMEMBERED_FOR}
        self._known = kept | found
        if not self._read_only:
            self._file.save(list(self._known.values()))

        metrics, unknown = self._classify(found, hidden, now)
        unseen = blind - {known.source for known in self._known.values()}
        return FreshnessFacts(now, tuple(metrics), tuple(unknown), tuple(readings.values()), bool(unseen))

    def _classify(
        self, found: Mapping[tuple[str, str], Sighting], hidden: Callable[[Sighting], bool], now: float
    ) -> tuple[list[MetricFacts], list[UnknownMetric]]:
        """Splits the product metrics into those whose freshness can be checked, and those for which it is unknown.

        A metric that is not in `found` is unknown if `hidden` says that its database cannot be read. Otherwise it goes
        in the first list, marked as missing.
        """
        spellings = {project: known.project for (project, _), known in [*self._known.items(), *found.items()]}
        metrics, unknown = [], []
        for key, known in self._known.items():
            names = spellings[key[0]], known.metric
            if key in found:
                metrics.append(MetricFacts(*names, known.latest, not known.latest, known.seen, known.unreadable))
            elif hidden(known):
                unknown.append(UnknownMetric(*names))
            else:
                metrics.append(MetricFacts(*names, known.latest, missing=True, as_of=now))
        return metrics, unknown

    def close(self) -> None:
        for query in self._queries.values():
            query.close()

    def _read_in_parallel(self) -> dict[str, Reading[list[Sighting]]]:
        """Queries all databases in parallel, and returns each one's latest result by name.

        After the first read, it waits no longer than `freshness.refresh` for a slow database.
        """
        deadline = time.monotonic() + self._settings.refresh if self._refreshes else None
        for name, feed in self._feeds.items():
            if name not in self._refreshes or not self._refreshes[name].is_alive():
                self._refreshes[name] = threading.Thread(target=feed.refresh, name=feed.source, daemon=True)
                self._refreshes[name].start()
        for refresh in self._refreshes.values():
            refresh.join(deadline and deadline - time.monotonic())
        return {name: feed.reading() for name, feed in self._feeds.items()}

    def _ask(self, source: str) -> list[Sighting]:
        # Take the time before the query, so that its rows are not judged by a deadline that passed while it ran.
        now = self._clock()
        rows = self._queries[source].rows()
        remembered = any(each.source == source and now - each.seen < REMEMBERED_FOR for each in self._known.values())
        if not rows and not remembered and not self._settings.projects:
            raise SourceError("the query returns no rows, and no metric is configured or remembered")
        sightings, odd = [], []
        for row in rows:
            project, metric, written = map(_text, row)
            latest = parse_latest(written, self._settings.expectation(project, metric, self._timezone).zone, now)
            unreadable = written[:60] if latest is None and row.latest is not None else None
            if project and metric:
                sightings.append(Sighting(project, metric, latest, now, source, unreadable))
            if not project or not metric or unreadable is not None:
                odd.append(row)
        if odd:
            fault = f"no project, no metric, or a `latest` that cannot be read, as in {tuple(odd[0])!r:.200}"
            if len(odd) == len(rows):
                raise SourceError(f"every row of the query has {fault}")
            if len(odd) != self._odd_rows.get(source):
                log.warning("the freshness query of %s returns %s with %s", source, count(len(odd), "row"), fault)
        self._odd_rows[source] = len(odd)
        return sightings


def _by_key(sightings: Iterable[Sighting]) -> dict[_Key, Sighting]:
    """Returns, for each (project, metric), the row with the newest data. Letter case in the names is ignored.

    Ties go by name, so that the order of rows cannot change how a label is spelled.
    """
    oldest_first = sorted(sightings, key=lambda sighting: (sighting.latest or (), sighting.project, sighting.metric))
    newest = {(fold(sighting.project), fold(sighting.metric)): sighting for sighting in oldest_first}
    return dict(sorted(newest.items()))


def _text(value: object) -> str:
    if isinstance(value, float | Decimal):
        return format(Decimal(str(value)).normalize(), "f")
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    # ClickHouse pads a FixedString with NUL characters.
    return "" if value is None else str(value).rstrip("\0").strip()
