"""Predicts the next run of a DAG that assets or triggers start, from the times of its earlier runs."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from exporter.model.facts import DagFacts, RunKind
from exporter.settings import DAY, HOUR
from exporter.thresholds import Thresholds

STEADY_RUNS = 10
"""A DAG needs this many runs to count as regularly triggered. Fewer could be a person's manual runs."""
_MOSTLY = 0.75
_ABOUT_DAILY = 1.5 * DAY
_WIDEST_MARGIN = 6 * HOUR
_WIDEST_JITTER = 2 * HOUR
WEEK = 7 * DAY
_WEEKEND_LENGTH = 2 * DAY
_FIRST_SATURDAY = 2 * DAY
_WEEKEND_DELAYS = (0, 12 * HOUR, DAY)
"""How late a weekend may start. Friday's work can end on Saturday, further west or when loading yesterday's data."""


class Weekend(NamedTuple):
    """The two days of every week on which a DAG or task does not run.

    `to_clock` and `from_clock` convert between real time and a clock that skips these days.
    """

    begins: float
    length: float = _WEEKEND_LENGTH

    def has(self, moment: float) -> bool:
        return (moment - self.begins) % WEEK < self.length

    def to_clock(self, moment: float) -> float:
        weeks, into = divmod(moment - self.begins, WEEK)
        return weeks * (WEEK - self.length) + max(into - self.length, 0)

    def from_clock(self, reading: float) -> float:
        weeks, into = divmod(reading, WEEK - self.length)
        return self.begins + weeks * WEEK + self.length + into


NO_WEEKEND = Weekend(0, 0)


def free_weekend(times: Sequence[float], zone: tzinfo) -> Weekend:
    """Returns the weekly two-day break that contains none of `times`, or `NO_WEEKEND` if there is no such break.

    The break may start on Saturday at 00:00 or 12:00, or on Sunday at 00:00, in `zone`.
    """
    ahead = datetime.fromtimestamp(max(times), zone).utcoffset() or timedelta()
    weekends = (Weekend(_FIRST_SATURDAY + delay - ahead.total_seconds()) for delay in _WEEKEND_DELAYS)
    return next((weekend for weekend in weekends if not any(map(weekend.has, times))), NO_WEEKEND)


class ArrivalRhythm(NamedTuple):
    """When a DAG with no schedule last got a run, when its next is expected, and from when that run is late."""

    last: float
    usual_gap: float
    expected: float
    late_from: float
    steady: bool
    """True if the runs are so regular that a program, and not a person, must be triggering them."""


def find_rhythm(facts: DagFacts, thresholds: Thresholds) -> ArrivalRhythm | None:
    """Predicts the DAG's next run from its earlier runs. Returns None while the history is too short."""
    times = sorted({run.due for run in facts.runs if run.kind is not RunKind.BACKFILL})
    if len(times) < thresholds.baseline_min_runs or times[-1] - times[0] < 4 * thresholds.overdue_after:
        return None
    last, usual = times[-1], median(later - earlier for earlier, later in pairwise(times))
    margin = max(2 * thresholds.overdue_after, min(usual / 2, _WIDEST_MARGIN))
    enough = len(times) >= STEADY_RUNS
    jitter, zone = min(usual / 8, _WIDEST_JITTER), facts.dag.schedule.zone
    # Whatever triggers the DAG may or may not follow daylight saving time, so take the later prediction.
    if expected := max(_next_by_the_week(times, jitter) or 0, _next_by_the_local_week(times, jitter, zone) or 0):
        return ArrivalRhythm(last, usual, expected, expected + margin, enough)
    weekend = free_weekend(times, zone) if usual <= _ABOUT_DAILY else NO_WEEKEND
    readings = list(map(weekend.to_clock, times))
    gaps = [later - earlier for earlier, later in pairwise(readings)]
    even = sum(abs(gap - usual) <= usual / 4 for gap in gaps) >= _MOSTLY * len(gaps)
    # Random arrivals often exceed the longest gap so far, but seldom by a factor of three.
    allowed = max(gaps) if even else 3 * max(gaps)
    expected, late_from = (weekend.from_clock(readings[-1] + wait) for wait in (usual, allowed + margin))
    return ArrivalRhythm(last, usual, expected, late_from, even and enough)


def _next_by_the_week(times: Sequence[float], jitter: float) -> float | None:
    """Predicts a DAG's next run from `times`, its past runs, if the last week mostly repeated the week before.

    Otherwise returns None. Runs within `jitter` seconds of the same time of the week count as a repeat.
    """

    def ran_near(moment: float) -> bool:
        return bisect_left(times, moment - jitter) < bisect_right(times, moment + jitter)

    last = times[-1]
    if last - times[0] < 2 * WEEK:
        return None
    last_week = times[bisect_right(times, last - WEEK + jitter) :]
    repeated = [time for time in last_week if ran_near(time - WEEK)]
    return repeated[0] + WEEK if repeated and len(repeated) >= _MOSTLY * len(last_week) else None


def _next_by_the_local_week(times: Sequence[float], jitter: float, zone: tzinfo) -> float | None:
    """Predicts the next run from the DAG's weekly pattern in local time, for use around a daylight saving change.

    Returns None if there is no such pattern, or if the clocks do not change in the two weeks before the last run or the
    week after it.
    """
    last = times[-1]
    if len({datetime.fromtimestamp(moment, zone).utcoffset() for moment in (last - 2 * WEEK, last + WEEK)}) == 1:
        return None
    readings = sorted(datetime.fromtimestamp(time, zone).replace(tzinfo=UTC).timestamp() for time in times)
    reading = _next_by_the_week(readings, jitter)
    return reading and datetime.fromtimestamp(reading, UTC).replace(tzinfo=zone).timestamp()
