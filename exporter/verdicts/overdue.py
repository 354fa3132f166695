"""Whether a run that the clock calls for has failed to start."""

from exporter.model.facts import UNFINISHED_RUN_STATES, DagFacts, Run, RunKind
from exporter.model.schedule import ScheduleKind
from exporter.verdicts.model import Lateness
from exporter.verdicts.thresholds import Thresholds

ON_TIME = Lateness()


def _next_due(facts: DagFacts) -> float | None:
    schedule, structure = facts.dag.schedule, facts.structure
    if facts.dag.next_due is not None:
        return facts.dag.next_due
    # A backfill of the latest period takes the scheduled run's place.
    if newest := next((run for run in facts.runs if run.kind is not RunKind.TRIGGERED), None):
        return schedule.tick_after(newest.due)
    if structure is None or structure.start_date is None:
        return None
    # The first run is due when the first whole interval has passed.
    start = structure.start_date
    first_tick = start if schedule.kind is ScheduleKind.DELTA else schedule.tick_after(start - 1)
    return first_tick and schedule.tick_after(first_tick)


def _at_capacity(facts: DagFacts, newest: Run | None, states: tuple[str, ...], count_backfills: bool) -> bool:
    if facts.dag.max_active_runs is None:
        # A default 1.10 does not store the limit; a run that still holds its place is the likeliest cause.
        return newest is not None and newest.state == "running"
    active = sum(run.state in states and (count_backfills or run.kind is not RunKind.BACKFILL) for run in facts.runs)
    return active >= facts.dag.max_active_runs


def judge_lateness(
    facts: DagFacts, thresholds: Thresholds, now: float, held_back_until: float, count_backfills: bool
) -> Lateness | None:
    """`held_back_until` is when the DAG was last seen paused, broken, blocked or absent. None is unknown."""
    dag, structure = facts.dag, facts.structure
    if dag.paused or dag.import_error or dag.schedule.kind is ScheduleKind.UNTIMED:
        return ON_TIME
    if structure and structure.end_date is not None and now > structure.end_date:
        return ON_TIME

    newest = next((run for run in facts.runs if run.kind is RunKind.SCHEDULED), None)
    created = newest is not None and newest.state == "queued"
    if newest and created:
        due: float | None = newest.due
        held_back_until = max(held_back_until, newest.queued or 0)
    else:
        due = _next_due(facts)
    if due is None:
        return None
    if now - due < thresholds.overdue_after:
        return ON_TIME
    if _at_capacity(facts, newest, ("running",) if created else UNFINISHED_RUN_STATES, count_backfills):
        return Lateness(blocked=now - due)
    return Lateness(overdue=now - due) if now - held_back_until >= thresholds.overdue_after else ON_TIME
