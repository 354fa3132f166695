"""When a DAG that no clock starts is to be expected again, going by when its runs came before."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from exporter.checks.stops.weekend import NO_WEEKEND, WEEK, free_weekend
from exporter.model.facts import DagFacts, RunKind
from exporter.settings import DAY, HOUR
from exporter.thresholds import Thresholds

STEADY_RUNS = 10
"""Fewer could be a person at work."""
_MOSTLY = 0.75
_ABOUT_DAILY = 1.5 * DAY
_WIDEST_MARGIN = 6 * HOUR
_WIDEST_JITTER = 2 * HOUR


class ArrivalRhythm(NamedTuple):
    last: float
    usual_gap: float
    expected: float
    late_from: float
    steady: bool
    """So regular that a machine must be behind it."""


def find_rhythm(facts: DagFacts, thresholds: Thresholds) -> ArrivalRhythm | None:
    """None while the history is too short to tell."""
    times = sorted({run.due for run in facts.runs if run.kind is not RunKind.BACKFILL})
    if len(times) < thresholds.baseline_min_runs or times[-1] - times[0] < 4 * thresholds.overdue_after:
        return None
    last, usual = times[-1], median(later - earlier for earlier, later in pairwise(times))
    margin = max(2 * thresholds.overdue_after, min(usual / 2, _WIDEST_MARGIN))
    enough = len(times) >= STEADY_RUNS
    jitter, zone = min(usual / 8, _WIDEST_JITTER), facts.dag.schedule.zone
    # What starts it may or may not follow a change of the clocks.
    if expected := max(_next_by_the_week(times, jitter) or 0, _next_by_the_local_week(times, jitter, zone) or 0):
        return ArrivalRhythm(last, usual, expected, expected + margin, enough)
    weekend = free_weekend(times, zone) if usual <= _ABOUT_DAILY else NO_WEEKEND
    readings = list(map(weekend.to_clock, times))
    gaps = [later - earlier for earlier, later in pairwise(readings)]
    even = sum(abs(gap - usual) <= usual / 4 for gap in gaps) >= _MOSTLY * len(gaps)
    # Arrivals at random often beat the longest gap so far, and seldom treble it.
    allowed = max(gaps) if even else 3 * max(gaps)
    expected, late_from = (weekend.from_clock(readings[-1] + wait) for wait in (usual, allowed + margin))
    return ArrivalRhythm(last, usual, expected, late_from, even and enough)


def _next_by_the_week(times: Sequence[float], jitter: float) -> float | None:
    """If the weeks repeat each other, the next time at which both of the last two had a run."""

    def ran_near(moment: float) -> bool:
        return bisect_left(times, moment - jitter) < bisect_right(times, moment + jitter)

    last = times[-1]
    if last - times[0] < 2 * WEEK:
        return None
    last_week = times[bisect_right(times, last - WEEK + jitter) :]
    repeated = [time for time in last_week if ran_near(time - WEEK)]
    return repeated[0] + WEEK if repeated and len(repeated) >= _MOSTLY * len(last_week) else None


def _next_by_the_local_week(times: Sequence[float], jitter: float, zone: tzinfo) -> float | None:
    """None unless the clocks change within a week of the last run, or did so in the weeks that are compared."""
    last = times[-1]
    if len({datetime.fromtimestamp(moment, zone).utcoffset() for moment in (last - 2 * WEEK, last + WEEK)}) == 1:
        return None
    readings = sorted(datetime.fromtimestamp(time, zone).replace(tzinfo=UTC).timestamp() for time in times)
    reading = _next_by_the_week(readings, jitter)
    return reading and datetime.fromtimestamp(reading, UTC).replace(tzinfo=zone).timestamp()
