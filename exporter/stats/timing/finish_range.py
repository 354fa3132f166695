"""When a run that is past its usual time will end. docs/long-running.md says how often the range holds."""

from collections.abc import Sequence
from statistics import median

from exporter.stats.timing.model import FinishRange
from exporter.stats.timing.timeline import Timeline

_ENOUGH_RUNS = 3
_PAST_THE_LONGEST = 1.1
_UNKNOWN_FACTOR = 2
"""With too few runs to go by, what is under way may take as long again."""
_FAST_SHARE = 0.75
"""Tasks yet to run seldom take less than this of their usual time."""


def range_by_runs(longer: Sequence[float], start: float, now: float) -> FinishRange:
    """`longer` are the durations of the runs that lasted as long, shortest first. A tenth is cut off each end."""
    tenth = (len(longer) + 1) // 10
    earliest = start + longer[tenth - 1] if tenth else now
    longest = _PAST_THE_LONGEST * longer[-max(tenth, 1)] if longer else 0
    if len(longer) < _ENOUGH_RUNS:
        longest = max(longest, _UNKNOWN_FACTOR * (now - start))
    return FinishRange(earliest, start + longest, len(longer))


def late_finish(
    timeline: Timeline, finish: float, longer: Sequence[float], start: float, now: float
) -> tuple[float, FinishRange]:
    """The expected finish and its range. `finish` is the timeline's, which knows what is left if it has tasks."""
    by_runs = range_by_runs(longer, start, now)
    if not timeline.is_planned:
        return start + median(longer) if longer else now, by_runs
    left = finish - now
    latest = now + _UNKNOWN_FACTOR * left
    if not timeline.at_usual_pace:
        latest = max(latest, by_runs.latest)
    return finish, FinishRange(now + _FAST_SHARE * left, latest, len(longer))
