"""Finds the run at which a DAG's durations rose suddenly and stayed high."""

from collections.abc import Sequence
from itertools import accumulate
from math import log1p, sqrt
from statistics import median

from exporter.stats.timing.model import StepUp

LEAST_RUNS = 3
"""How many runs are needed before a rise, and how many after it."""
_NEAR_RUNS = 5
_ABRUPT_SHARE = 2 / 3
"""A rise is sudden if this share of it happens between the runs just before and just after it."""


def find_step_up(seconds: Sequence[float]) -> StepUp | None:
    """Returns the sudden and lasting rise in a series of durations, oldest first, or None if there is none.

    The caller decides whether the rise is large enough to report.
    """
    count = len(seconds)
    sums = [0, *accumulate(map(log1p, seconds))]

    def contrast(split: int) -> float:
        rise = (sums[count] - sums[split]) / (count - split) - sums[split] / split
        return rise * sqrt(split * (count - split))

    split = max(range(LEAST_RUNS, count - LEAST_RUNS + 1), key=contrast, default=None)
    if split is None:
        return None
    earlier, later = seconds[:split], seconds[split:]
    step = StepUp(median(earlier), median(later), len(later))
    jump = median(later[:_NEAR_RUNS]) - median(earlier[-_NEAR_RUNS:])
    return step if jump >= _ABRUPT_SHARE * (step.after - step.before) > 0 else None
