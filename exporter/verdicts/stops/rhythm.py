"""When a DAG that no clock starts is to be expected again, going by when its runs came before."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from exporter.model.facts import DagFacts, RunKind
from exporter.settings import DAY, HOUR
from exporter.verdicts.stops.weekend import NO_WEEKEND, WEEK, free_weekend
from exporter.verdicts.thresholds import Thresholds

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
    if expected := _next_by_the_week(times, jitter=min(usual / 8, _WIDEST_JITTER)):
        return ArrivalRhythm(last, usual, expected, expected + margin, enough)
    weekend = free_weekend(times, facts.dag.schedule.zone) if usual <= _ABOUT_DAILY else NO_WEEKEND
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
