"""Without `catchup`, Airflow moves a DAG's next date on whether or not it made the run."""

from itertools import pairwise
from statistics import median

from exporter.checks.seen import Seen
from exporter.checks.stops.rhythm import STEADY_RUNS
from exporter.checks.stops.weekend import NO_WEEKEND, free_weekend
from exporter.model.facts import DagFacts, Run, RunKind
from exporter.model.schedule import ScheduleKind
from exporter.settings import HOUR, MINUTE

_FREQUENT = 15 * MINUTE
_LONGEST_GAPS = 4
"""A timetable may take a holiday that is up to this many times as long as any that it has taken."""
_LATELY_PARSED = HOUR


def date_passed_over(facts: DagFacts, next_due: float, newest: Run | None, seen: Seen, now: float) -> float | None:
    """The first date before `next_due` that got no run. `newest` is the last run that the schedule called for."""
    if not facts.rules.custom_timetable and facts.dag.schedule.kind is not ScheduleKind.UNKNOWN:
        last = newest.due if newest else _known_since(facts, next_due, seen, now)
        return _by_the_schedule(facts, next_due, newest, max(last, seen.held_back))
    announced = seen.passed_date(facts, now)
    if announced is not None and (announced >= next_due or _made_by_hand(facts, announced)):
        announced = None
    return min(filter(None, (announced, _by_earlier_runs(facts, next_due, seen, now))), default=None)


def start_date_moves(facts: DagFacts, now: float) -> bool:
    """With `start_date=now()`, each parse begins the first interval anew, so that it never ends."""
    schedule, start, next_due = facts.dag.schedule, facts.start_date, facts.dag.next_due
    parsed = facts.structure.stored if facts.structure else None
    # Nobody types microseconds.
    if start is None or start % 1 == 0 or parsed is None or now - parsed > _LATELY_PARSED:
        return False
    begins = start if schedule.kind is ScheduleKind.DELTA else schedule.tick_after(start)
    ends = begins and schedule.tick_after(begins)
    if begins is None or ends is None or not 0 <= parsed - start < ends - begins:
        return False
    waits_for_the_end = next_due is None or next_due >= ends - 1
    return waits_for_the_end and not any(run.kind is RunKind.SCHEDULED and run.due >= start for run in facts.runs)


def _known_since(facts: DagFacts, next_due: float, seen: Seen, now: float) -> float:
    """Of a DAG that has never run. It may have been paused until a moment ago, which a frequent one soon shows."""
    stored = facts.structure.stored if facts.structure else None
    following = facts.dag.schedule.tick_after(next_due)
    frequent = following is not None and max(following - next_due, next_due - now) <= _FREQUENT
    return min(stored, seen.first) if stored is not None and frequent else seen.first


def _by_the_schedule(facts: DagFacts, next_due: float, newest: Run | None, last: float) -> float | None:
    schedule = facts.dag.schedule
    if facts.start_date is not None and facts.start_date > last:
        last = schedule.tick_after(facts.start_date) or next_due
    missed = schedule.tick_after(last) if last < next_due else None
    while missed is not None and missed < next_due and _needs_no_run(facts, missed):
        missed = schedule.tick_after(missed)
    following = None if missed is None or missed >= next_due else schedule.tick_after(missed)
    if following is None or following > next_due:
        return None
    # One tick can also be lost to a change of schedule or of time zone; then the last run is on no tick.
    on_a_tick = newest is None or schedule.delta is not None or schedule.tick_after(newest.due - 1) == newest.due
    return missed if on_a_tick or following < next_due else None


def _by_earlier_runs(facts: DagFacts, next_due: float, seen: Seen, now: float) -> float | None:
    """For the time before we watched: the timetable is at its usual pace now, after a gap like none before it."""
    runs = facts.runs
    if len(runs) < STEADY_RUNS or now - runs[0].due < runs[0].due - runs[1].due:
        return None
    times = sorted({run.due for run in runs if run.kind is RunKind.SCHEDULED})
    if len(times) < STEADY_RUNS or (facts.structure and facts.structure.on_listed_dates):
        return None
    weekend = free_weekend(times, facts.dag.schedule.zone)
    readings = list(map(weekend.to_clock, times))
    gaps = [later - earlier for earlier, later in pairwise(readings)]
    usual = median(gaps)
    missed = weekend.from_clock(readings[-1] + usual)
    # One that counts working days can leave out a week of them.
    counts_working_days = usual > HOUR and weekend != NO_WEEKEND
    if (
        counts_working_days
        or next_due - now > usual
        or not max(seen.held_back, facts.start_date or 0) < missed < seen.first
    ):
        return None
    return missed if weekend.to_clock(next_due) - readings[-1] > _LONGEST_GAPS * max(gaps) else None


def _needs_no_run(facts: DagFacts, tick: float) -> bool:
    """Of an hour that comes twice, Airflow takes only the second, unless the schedule covers every hour."""
    return facts.dag.schedule.is_repeated_later(tick) or _made_by_hand(facts, tick)


def _made_by_hand(facts: DagFacts, tick: float) -> bool:
    """Airflow makes no run for a date that has one. A run is dated at its tick, or at the one before."""
    schedule, triggered = facts.dag.schedule, RunKind.TRIGGERED
    return any(
        run.logical_date == tick or (date % 60 == 0 and schedule.tick_after(date) == tick)
        for run in facts.runs
        if run.kind is triggered and (date := run.logical_date) is not None
    )
