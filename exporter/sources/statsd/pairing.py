"""Works out the number of runs and their total duration from a timer's raw `_count` and `_sum` samples.

PromQL's `rate` and `increase` cannot do this: they miss a series' first run, and they detect restarts in each of the
two series separately.
"""

import math
from array import array
from bisect import bisect_right
from collections.abc import Mapping
from typing import NamedTuple

from exporter.sources.promql import Series

START_JITTER = 2
"""A process's reported start time can move by this many seconds without a restart."""
SUM_TOLERANCE = 1e-9
"""The relative change in `_sum` that is ignored. VictoriaMetrics rounds, so even a constant's last digit can change."""


class Total(NamedTuple):
    runs: float = 0
    seconds: float = 0

    def plus(self, other: "Total") -> "Total":
        return Total(self.runs + other.runs, self.seconds + other.seconds)


class Tally:
    """Counts the runs and seconds of one timer in one statsd_exporter, from each increase of `_count` and `_sum`."""

    __slots__ = ("_count", "_process_start", "_runs", "_seconds", "_sum", "_times", "last_seen")

    def __init__(self) -> None:
        self.last_seen = -math.inf
        self._count = self._sum = 0.0
        self._process_start: float | None = None
        self._times, self._runs, self._seconds = array("d"), array("d"), array("d")

    def add(self, counts: Series, sums: Series, starts: Mapping[float, float], first_seen: float, since: float) -> None:
        """Records the runs and seconds by which the timer's `_count` and `_sum` rose in these new samples.

        `starts` maps each scrape's time to when the statsd_exporter process started, which reveals restarts. `since` is
        the start of the period to count, and `first_seen` is the first scrape of the process in that period.
        """
        sums_by_time = dict(zip(sums.times, sums.values, strict=True))
        for time, count in zip(counts.times, counts.values, strict=True):
            total = sums_by_time.get(time, math.nan)
            # Skip samples already seen, and NaN, which can mean either a failed scrape or a restart.
            if time <= self.last_seen or not math.isfinite(count + total):
                continue
            start = starts.get(time)
            changed = (count, total, start) != (self._count, self._sum, self._process_start)
            if self.last_seen == -math.inf:
                if first_seen >= time and (start is None or start < since):
                    # We cannot tell when the runs in this first sample happened, so count only increases from here.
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
