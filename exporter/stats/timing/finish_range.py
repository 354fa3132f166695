"""Predicts when a run that has already taken longer than usual will end. docs/long-running.md gives the accuracy."""

from collections.abc import Sequence
from statistics import median

from exporter.stats.timing.model import FinishRange
from exporter.stats.timing.timeline import Timeline

_ENOUGH_RUNS = 3
_PAST_THE_LONGEST = 1.1
_UNKNOWN_FACTOR = 2
"""With too few similar runs to compare with, allow the run this multiple of its elapsed or remaining time."""
_FAST_SHARE = 0.75
"""The remaining tasks seldom take less than this share of their usual time."""


def range_by_runs(longer: Sequence[float], start: float, now: float) -> FinishRange:
    """Returns the likely range of a run's finish time, from the earlier runs that took longer than it has so far.

    `longer` holds their durations, shortest first. The shortest and the longest tenth are ignored.
    """
    tenth = (len(longer) + 1) // 10
    earliest = start + longer[tenth - 1] if tenth else now
    longest = _PAST_THE_LONGEST * longer[-max(tenth, 1)] if longer else 0
    if len(longer) < _ENOUGH_RUNS:
        longest = max(longest, _UNKNOWN_FACTOR * (now - start))
    return FinishRange(earliest, start + longest, len(longer))


def late_finish(
    timeline: Timeline, finish: float, longer: Sequence[float], start: float, now: float
) -> tuple[float, FinishRange]:
    """Returns the expected finish time, and its likely range, for a run that has taken longer than usual.

    `finish` is the estimate from the run's remaining tasks. If their usual durations are unknown, the estimate comes
    from `longer`, the durations of earlier runs that took longer than this one has so far.
    """
    by_runs = range_by_runs(longer, start, now)
    if not timeline.is_planned:
        return start + median(longer) if longer else now, by_runs
    left = finish - now
    latest = now + _UNKNOWN_FACTOR * left
    if not timeline.at_usual_pace:
        latest = max(latest, by_runs.latest)
    return finish, FinishRange(now + _FAST_SHARE * left, latest, len(longer))
