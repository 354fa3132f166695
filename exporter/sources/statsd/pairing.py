"""From raw `_count` and `_sum` samples to the runs behind them. `rate` and `increase` cannot do this: they
miss a series' first run, and judge restarts for each of the two series apart."""

import math
from array import array
from bisect import bisect_right
from collections.abc import Mapping
from typing import NamedTuple

from exporter.sources.promql import Series

START_JITTER = 2
"""Seconds by which one process's start time can seem to move."""
SUM_TOLERANCE = 1e-9
"""VictoriaMetrics rounds, so that even a constant can change its last digit."""


class Total(NamedTuple):
    runs: float = 0
    seconds: float = 0

    def plus(self, other: "Total") -> "Total":
        return Total(self.runs + other.runs, self.seconds + other.seconds)


class Tally:
    """One timer of one statsd_exporter: its last sample, and each rise that it has shown."""

    __slots__ = ("_count", "_process_start", "_runs", "_seconds", "_sum", "_times", "last_seen")

    def __init__(self) -> None:
        self.last_seen = -math.inf
        self._count = self._sum = 0.0
        self._process_start: float | None = None
        self._times, self._runs, self._seconds = array("d"), array("d"), array("d")

    def add(self, counts: Series, sums: Series, starts: Mapping[float, float], first_seen: float, since: float) -> None:
        """`starts` has the process's start time by scrape, and `first_seen` is its first scrape from `since` on."""
        sums_by_time = dict(zip(sums.times, sums.values, strict=True))
        for time, count in zip(counts.times, counts.values, strict=True):
            total = sums_by_time.get(time, math.nan)
            # NaN marks a failed scrape just as it does a restart, so it says nothing.
            if time <= self.last_seen or not math.isfinite(count + total):
                continue
            start = starts.get(time)
            changed = (count, total, start) != (self._count, self._sum, self._process_start)
            if self.last_seen == -math.inf:
                if first_seen >= time and (start is None or start < since):
                    # These totals are of unknown age, and serve only as a baseline.
                    self._count, self._sum = count, total
            elif changed and self._was_reset(count, total, start):
                self._count = self._sum = 0
            if count > self._count:
                self._times.append(time)
                self._runs.append(count - self._count)
                self._seconds.append(max(total - self._sum, 0))
            self.last_seen, self._count, self._sum, self._process_start = time, count, total, start

    def _was_reset(self, count: float, total: float, start: float | None) -> bool:
        if start is not None and self._process_start is not None and abs(start - self._process_start) > START_JITTER:
            return True
        sum_moved = not math.isclose(total, self._sum, rel_tol=SUM_TOLERANCE)
        return count < self._count or (sum_moved and (total < self._sum or count == self._count))

    def forget_until(self, moment: float) -> None:
        old = bisect_right(self._times, moment)
        del self._times[:old], self._runs[:old], self._seconds[:old]

    @property
    def total(self) -> Total:
        return Total(sum(self._runs), sum(self._seconds))
