"""Reads the raw samples of Airflow's statsd timers from Prometheus or VictoriaMetrics.

The first read covers the whole of `statsd.window`, in pieces. Later reads fetch only the new samples.
"""

import logging
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from exporter.errors import SourceError
from exporter.settings import HOUR, MINUTE
from exporter.sources.promql import MEGABYTE, AnswerTooLargeError, PromqlClient, QueryResult
from exporter.sources.statsd.names import Names, Timer
from exporter.sources.statsd.pairing import Total
from exporter.sources.statsd.settings import StatsdSettings
from exporter.sources.statsd.targets import Labels, Target, by_target, process_start_selector

log = logging.getLogger(__name__)

SETTLING = MINUTE
"""Samples newer than this are not read, because the store may not have made them all searchable yet."""
OVERLAP = 4 * MINUTE
"""Each read repeats this much of the previous one, to pick up samples that reached the store late."""
LEAD_IN = 10 * MINUTE
"""Reading starts this long before the window, so that a run just inside it has an earlier sample to compare with."""
SHORTEST_PIECE, LONGEST_PIECE = MINUTE, HOUR
USUAL_LIMIT, HIGHEST_LIMIT = 4 * MEGABYTE, 64 * MEGABYTE
"""Limits on the size of the JSON answer for one piece of the window."""


@dataclass(frozen=True)
class StatsdFacts:
    totals: Mapping[Timer, Total]
    """For each timer, its runs and seconds within the window, summed over all statsd_exporters."""
    with_quantile: frozenset[Timer]
    """The timers that currently have a quantile that is a number, not NaN."""


class StatsdSource:
    def __init__(self, settings: StatsdSettings, clock: Callable[[], float] = time.time) -> None:
        self._window = settings.window
        self._clock = clock
        self._client = PromqlClient(settings.query_url, settings)
        self._names = Names(settings)
        self._targets: dict[Labels, Target] = {}
        self._cursor = -math.inf
        self._piece = SHORTEST_PIECE
        self._limit = USUAL_LIMIT
        self.progress: str | None = None
        """How much of the window has been read, as text. None once the reader has caught up."""

    def read(self) -> StatsdFacts:
        """Reads the new samples, and returns each timer's number of runs and total seconds within `statsd.window`.

        After an error, the next call resumes where this one stopped.
        """
        end = self._clock() - SETTLING
        since = end - self._window - LEAD_IN
        self._forget(since, end - self._window)
        start = max(since, min(self._cursor, end) - OVERLAP)
        while start < end:
            try:
                start = self._cursor = self._read_piece(start, min(start + self._piece, end), since)
            except SourceError as error:
                raise SourceError(f"{error} ({self.progress})" if self.progress else str(error)) from error
            self._note_progress(end - start)
        self._forget(since, end - self._window)
        return StatsdFacts(self._totals(), self._with_quantile(end))

    def _read_piece(self, start: float, end: float, since: float) -> float:
        """Reads the timers' samples from `start` to `end`, and returns `end`.

        If the response is too large, it returns `start` and makes the next piece shorter, to bound memory. After a
        small response, it makes the next piece longer.
        """
        shortest = end - start <= SHORTEST_PIECE + 1
        try:
            answer = self._raw(self._names.totals_selector, start, end, HIGHEST_LIMIT if shortest else self._limit)
        except AnswerTooLargeError as error:
            if shortest:
                raise SourceError(f"{error} for one minute of timers; narrow them with statsd.selector") from error
            self._piece = max((end - start) / 4, SHORTEST_PIECE)
            return start
        if found := by_target(answer.series, self._names):
            # For a new statsd_exporter, look further back to see whether it was scraped before it had any timer.
            look_from = start if found.keys() <= self._targets.keys() else since
            process_starts = self._raw(process_start_selector(found), look_from, end, HIGHEST_LIMIT).series
            for labels, samples in found.items():
                self._targets.setdefault(labels, Target(labels)).add(samples, process_starts, since)
        if shortest:
            # Each answer repeats all labels. With many timers, raise the limit so that pieces are not mostly labels.
            self._limit = min(max(USUAL_LIMIT, 4 * answer.size), HIGHEST_LIMIT)
        if answer.size < self._limit / 2 and end >= start + self._piece:
            self._piece = min(self._piece * 2, LONGEST_PIECE)
        return end

    def _raw(self, selector: str, start: float, end: float, limit: int) -> QueryResult:
        return self._client.query(f"{selector}[{math.ceil((end - start) * 1000)}ms]", end, limit)

    def _note_progress(self, remaining: float) -> None:
        tenths = math.floor(10 * (1 - remaining / (self._window + LEAD_IN)))
        progress = f"{10 * tenths}% of the window is read" if remaining > LEAD_IN else None
        if progress and progress != self.progress:
            log.info("statsd: %s", progress)
        self.progress = progress

    def _forget(self, since: float, window_start: float) -> None:
        for target in self._targets.values():
            target.tallies = {timer: tally for timer, tally in target.tallies.items() if tally.last_seen >= since}
            for tally in target.tallies.values():
                tally.forget_until(window_start)
        self._targets = {labels: target for labels, target in self._targets.items() if target.tallies}

    def _totals(self) -> dict[Timer, Total]:
        totals: dict[Timer, Total] = {}
        for target in self._targets.values():
            for timer, tally in target.tallies.items():
                totals[timer] = totals.get(timer, Total()).plus(tally.total)
        return totals

    def _with_quantile(self, moment: float) -> frozenset[Timer]:
        found = self._client.query(self._names.usable_quantiles_query, moment).series
        return frozenset(
            filter(None, (self._names.timer(series.labels["__name__"], series.labels) for series in found))
        )
