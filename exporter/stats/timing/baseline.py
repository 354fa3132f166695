"""Learns the usual duration and the long-running limit from past durations. docs/long-running.md gives the method."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime, timedelta, tzinfo
from functools import cached_property
from itertools import pairwise
from math import inf
from statistics import median, median_high, median_low
from typing import Any, NamedTuple

from exporter.settings import DAY, HOUR, UTC
from exporter.stats.timing.model import Baseline, StepUp
from exporter.stats.timing.step_up import LEAST_RUNS, find_step_up
from exporter.thresholds import Thresholds

SETTLED_RUNS = 20
RECENT_RUNS = 5
RECENT_SPAN = 2 * DAY
SPREAD_GROUP = 7
SPREAD_RUNS = 4 * SPREAD_GROUP
CLEAR_SPREADS = 3
"""A difference of more than this many times the typical variation is not noise."""
RHYTHM_MIN_SHARE = 0.15
RHYTHM_CYCLES = 4
SAME_SLOT = 2 * HOUR
RECURRING_MOST = 1.85
"""Recurring slow runs raise the limit to at most this multiple of usual, so that twice as slow is still flagged."""
ONE_OFF_FACTOR = 1.5
SHORTEST = 0.001
"""Replaces a duration of 0 in a division."""


class Observation(NamedTuple):
    ended: float
    due: float
    seconds: float
    run_pk: int


class DurationRhythm(NamedTuple):
    """A weekly or daily pattern in durations: runs due at a certain time take `factor` times as long as the others."""

    factor: float
    run_pks: frozenset[int]
    """The `Run.id`s of the earlier runs that show the pattern."""


class Trend(NamedTuple):
    ratio: float
    slower: bool
    step_up: StepUp | None = None


def with_limit(usual: float, spread: float, thresholds: Thresholds) -> Baseline:
    share = max(thresholds.limit_spreads * spread, thresholds.limit_min_share)
    return Baseline(usual, usual + max(share * usual, thresholds.limit_min_margin))


class History:
    """The past durations of one DAG or task, from which its usual duration, limit and trend are calculated.

    A method that takes `known_at` ignores the runs that ended after that time.
    """

    def __init__(
        self, observations: Iterable[tuple[float, float, float, int]], thresholds: Thresholds, zone: tzinfo = UTC
    ) -> None:
        """Stores the past runs. Each of `observations` is (end time, due time, duration in seconds, `Run.id`)."""
        self._thresholds = thresholds
        self._zone = zone
        # Stored by column, oldest first, because an object for each run would take twice the memory.
        columns: list[tuple[Any, ...]] = list(zip(*sorted(observations), strict=True)) or [()] * 4
        self._ends: Sequence[float] = columns[0]
        self._dues: Sequence[float] = columns[1]
        self._seconds: Sequence[float] = columns[2]
        self._run_pks: Sequence[int] = columns[3]

    def baseline(self, due: float | None = None, known_at: float = inf) -> Baseline | None:
        """Returns the usual duration and the long-running limit, or None if there are too few runs.

        If `due` is given, the result allows for runs at that time of the week or day being regularly slower or faster.
        """
        spread = self.spread(known_at)
        if spread is None:
            return None
        count = bisect_right(self._ends, known_at)
        usual = self._median_before(count, RECENT_RUNS)
        rhythm = None if due is None else self._rhythm(due, count, spread)
        if rhythm:
            # Cap at the longest run: if the recent runs were slow ones already, the factor would count twice.
            usual = min(usual * rhythm.factor, max(self._seconds[:count]))
        else:
            settled = self._median_before(count, SETTLED_RUNS)
            if abs(usual - settled) <= CLEAR_SPREADS * spread * min(usual, settled):
                usual = settled
        over_seen = self._thresholds.limit_over_seen
        # The spread misses occasional slow runs, so also allow for the second longest. The longest may be an outlier.
        recurring = min(over_seen * self._recent(count)[-2], RECURRING_MOST * usual)
        limit = max(with_limit(usual, spread, self._thresholds).limit, recurring)
        if not rhythm and over_seen * self._seconds[count - 1] > limit:
            limit = max(limit, over_seen * self._possible_step(count, spread))
        return Baseline(usual, limit)

    def longer_than(self, seconds: float) -> list[float]:
        """Returns the recent durations that exceed `seconds`, shortest first."""
        recent = self._recent(len(self._seconds))
        return recent[bisect_right(recent, seconds) :]

    def times_from_due_to_end(self) -> list[float]:
        """Returns, for each of the last `SETTLED_RUNS` runs, the seconds from when it was due until it ended."""
        return [ended - due for ended, due in zip(self._ends[-SETTLED_RUNS:], self._dues[-SETTLED_RUNS:], strict=True)]

    def rhythm(self, due: float, known_at: float = inf) -> DurationRhythm | None:
        spread = self.spread(known_at)
        return None if spread is None else self._rhythm(due, bisect_right(self._ends, known_at), spread)

    def spread(self, known_at: float = inf) -> float | None:
        """Returns how much durations typically vary, as a share of the median, or None if there are too few runs.

        Each run is compared with the runs around it, so that a lasting change is not mistaken for variation.
        """
        count = bisect_right(self._ends, known_at)
        if count < self._thresholds.baseline_min_runs:
            return None
        distances = []
        for end in range(count, max(0, count - SPREAD_RUNS), -SPREAD_GROUP):
            group = sorted(self._seconds[max(0, end - SPREAD_GROUP) : end])
            middle = group.pop(len(group) // 2)
            distances += [abs(seconds - middle) / (middle or SHORTEST) for seconds in group]
        return median_low(distances)

    def trend(self) -> Trend | None:
        """Returns the ratio of the last week's durations to the oldest ones, and whether the DAG is getting slower.

        A sudden and lasting rise also counts as getting slower. Returns None if there are too few runs.
        """
        count, spread = len(self._seconds), self.spread()
        if spread is None or count < 2 * RECENT_RUNS:
            return None
        last_week = count - bisect_right(self._ends, self._ends[-1] - 7 * DAY + HOUR)
        size = max(RECENT_RUNS, min(last_week, count // 2))
        earlier, recent = median(self._seconds[:size]) or SHORTEST, median(self._seconds[-size:])
        least_share = max(self._thresholds.slower_ratio - 1, CLEAR_SPREADS * spread)
        lasting_rise = min(recent, self._median_before(count, RECENT_RUNS)) - earlier
        slower = lasting_rise >= max(least_share * earlier, self._thresholds.limit_min_margin)
        if step_up := self._step_up(slower, spread):
            step_up = step_up._replace(first_run=self._run_pks[-step_up.runs])
        return Trend(recent / earlier, slower or step_up is not None, step_up)

    def _step_up(self, slower: bool, spread: float) -> StepUp | None:
        """Returns a sudden and lasting rise in the durations that is worth reporting, or None.

        Unless the overall trend is upwards too (`slower`), the rise must exceed the old long-running limit. That limit
        soon adapts, so nothing else would keep reporting the slow runs.
        """
        latest = median(self._seconds[-RECENT_RUNS:])
        step = find_step_up(self._seconds) if latest > self._thresholds.limit_min_margin else None
        if step is None or slower:
            return step
        least = max(
            with_limit(step.before, spread, self._thresholds).limit, self._thresholds.slower_ratio * step.before
        )
        first = len(self._seconds) - step.runs
        lowest = min(step.after, latest, *self._seconds[first : first + LEAST_RUNS])
        return step if lowest > least and not self._was_heavy(first, spread) else None

    def _possible_step(self, count: int, spread: float) -> float:
        """Returns the DAG's new usual duration, supposing that run number `count` was the start of a lasting slowdown.

        That is the run's own duration. If the DAG has had one-off slow runs, it is the shorter of that and the previous
        run's. It is 0 if runs at that time of the week or day are always slow.
        """
        if self._was_heavy(count - 1, spread):
            return 0
        seconds = self._seconds[:count]
        triples = zip(seconds, seconds[1:], seconds[2:], strict=False)
        has_one_offs = any(middle > ONE_OFF_FACTOR * max(before, after) for before, middle, after in triples)
        return min(seconds[-2:]) if has_one_offs else seconds[-1]

    def _was_heavy(self, index: int, spread: float) -> bool:
        """Whether the run at `index` was due at a time of the week or day at which runs are regularly slower."""
        rhythm = self._rhythm(self._dues[index], index, spread)
        return rhythm is not None and rhythm.factor > 1

    def _recent(self, count: int) -> list[float]:
        """Returns the last `SPREAD_RUNS` of the first `count` durations, shortest first."""
        return sorted(self._seconds[max(0, count - SPREAD_RUNS) : count])

    def _median_before(self, count: int, runs: int) -> float:
        """Returns the median duration of the `runs` runs that come just before index `count` in the history.

        More runs are used if needed to cover two days, so that one slow afternoon does not change a frequent DAG's
        median.
        """
        return median(self._seconds[max(0, count - max(runs, self._runs_in_recent_span)) : count])

    @cached_property
    def _runs_in_recent_span(self) -> int:
        """How many runs the DAG usually has in two days.

        This uses the median gap between runs, so that a weekend or a pause does not lower the number.
        """
        dues = sorted(self._dues[-SETTLED_RUNS:])
        return round(RECENT_SPAN / max(1, median(later - earlier for earlier, later in pairwise(dues))))

    def _rhythm(self, due: float, count: int, spread: float) -> DurationRhythm | None:
        clear = 1 + max(CLEAR_SPREADS * spread, RHYTHM_MIN_SHARE)
        return self._rhythm_of_cycle(7, due, count, clear) or self._rhythm_of_cycle(1, due, count, clear)

    def _rhythm_of_cycle(self, days: int, due: float, count: int, clear: float) -> DurationRhythm | None:
        ratios, ordinary = {}, 0
        for peer in self._peers(due, days, count):
            # The oldest runs have nothing before them, and are compared with the first few.
            level = self._median_before(min(count, max(peer, RECENT_RUNS)), RECENT_RUNS)
            ratio = ratios[self._run_pks[peer]] = self._seconds[peer] / (level or SHORTEST)
            ordinary += 1 / clear <= ratio <= clear
            # No pattern if half of these runs were ordinary, or if the DAG runs only once a cycle.
            if peer == count - 1 or ordinary >= RHYTHM_CYCLES / 2:
                return None
        factor = _common_factor(ratios.values(), clear)
        return DurationRhythm(factor, frozenset(ratios)) if factor else None

    def _peers(self, due: float, days: int, count: int) -> Iterator[int]:
        """Yields the indexes of the runs that were due at about the same local time as `due`, in earlier cycles.

        A cycle is `days` days long. Only the first `count` runs are considered.
        """
        local = datetime.fromtimestamp(due, self._zone)
        for cycle in range(1, RHYTHM_CYCLES + 1):
            slot = (local - timedelta(days * cycle)).timestamp()
            after = bisect_left(self._by_due, slot, key=self._dues.__getitem__)
            nearby = self._by_due[max(0, after - 1) : after + 1]
            distance, index = min([(abs(self._dues[index] - slot), index) for index in nearby])
            if distance <= SAME_SLOT and index < count:
                yield index

    @cached_property
    def _by_due(self) -> Sequence[int]:
        """The indexes of the runs, sorted by when they were due."""
        return array("I", sorted(range(len(self._dues)), key=self._dues.__getitem__))


def _common_factor(ratios: Collection[float], clear: float) -> float | None:
    """Returns the factor by which some runs are consistently slower or faster than usual, or None if they are not.

    `ratios` are their durations divided by the usual duration. The factor is the median ratio, provided that there are
    at least two, and that most are above `clear` or most are below `1 / clear`.
    """
    if len(ratios) < 2:
        return None
    if (heavy := median_low(ratios)) > clear:
        return heavy
    light = median_high(ratios)
    return light if light < 1 / clear else None
