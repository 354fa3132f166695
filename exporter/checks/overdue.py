"""Whether a run that the clock or the DAG's assets call for has failed to start."""

from exporter.checks.model import Lateness
from exporter.checks.seen import Seen
from exporter.checks.stops.assets import assets_arrived
from exporter.checks.stops.moving_dates import date_passed_over
from exporter.checks.stops.queued_runs import room_since
from exporter.model.facts import UNFINISHED_RUN_STATES, AirflowFacts, DagFacts, Run, RunKind
from exporter.model.schedule import ScheduleKind
from exporter.thresholds import Thresholds

ON_TIME = Lateness()
NEVER = float("inf")


def has_ended(facts: DagFacts, now: float) -> bool:
    return facts.structure is not None and facts.structure.end_date is not None and now > facts.structure.end_date


def judge_lateness(facts: DagFacts, airflow: AirflowFacts, thresholds: Thresholds, seen: Seen) -> Lateness | None:
    """None is unknown."""
    dag, now, held_back_until = facts.dag, airflow.now, seen.held_back
    if dag.paused or dag.import_error or has_ended(facts, now):
        return ON_TIME

    newest = next((run for run in facts.runs if run.kind is RunKind.SCHEDULED), None)
    created = newest is not None and newest.state == "queued" and dag.schedule.kind is not ScheduleKind.UNTIMED
    if newest and created:
        due: float | None = newest.due
        held_back_until = max(held_back_until, newest.queued or 0)
    else:
        due = _due(facts, airflow, seen)
        if newest and not newest.clears:
            # A DAG that catches up has an old next date all the while, and need not be at its limit.
            held_back_until = max(held_back_until, newest.queued or newest.started or 0)
    if due is None:
        return None
    if now - due < thresholds.overdue_after:
        return ON_TIME
    count_backfills = airflow.backfills_count_as_active or dag.schedule.kind is ScheduleKind.UNTIMED
    if _at_capacity(facts, newest, ("running",) if created else UNFINISHED_RUN_STATES, count_backfills):
        return Lateness(blocked=now - due)
    free_for = now - max(held_back_until, room_since(facts))
    return Lateness(overdue=now - due) if free_for >= thresholds.overdue_after else ON_TIME


def _due(facts: DagFacts, airflow: AirflowFacts, seen: Seen) -> float | None:
    arrived = assets_arrived(facts, airflow, seen.stopped)
    by_assets = NEVER if arrived is None else arrived
    by_clock = _due_by_the_clock(facts, seen, airflow.now)
    if by_clock is None:
        return arrived
    return max(by_clock, by_assets) if facts.dag.schedule.waits_for_assets else min(by_clock, by_assets)


def _due_by_the_clock(facts: DagFacts, seen: Seen, now: float) -> float | None:
    schedule, structure, stored = facts.dag.schedule, facts.structure, facts.dag.next_due
    if schedule.kind is ScheduleKind.UNTIMED:
        return _due_without_ticks(facts)
    # A backfill of the latest period takes the scheduled run's place.
    newest = next((run for run in facts.runs if run.kind is not RunKind.TRIGGERED), None)
    if stored is not None:
        return date_passed_over(facts, stored, newest, seen, now) or stored
    if newest:
        return schedule.tick_after(newest.due)
    if structure is None or structure.start_date is None:
        return None
    # The first run is due when the first whole interval has passed.
    start = structure.start_date
    first_tick = start if schedule.kind is ScheduleKind.DELTA else schedule.tick_after(start - 1)
    return first_tick and schedule.tick_after(first_tick)


def _due_without_ticks(facts: DagFacts) -> float:
    dag = facts.dag
    if dag.schedule.text == "@continuous" and facts.runs and not facts.unfinished_runs:
        return max(run.ended or run.due for run in facts.runs)
    if dag.schedule.text in ("@once", "@continuous") and not facts.runs and dag.next_due is not None:
        return dag.next_due
    return NEVER


def _at_capacity(facts: DagFacts, newest: Run | None, states: tuple[str, ...], count_backfills: bool) -> bool:
    if facts.dag.max_active_runs is None:
        # A default 1.10 does not store the limit; a run that still holds its place is the likeliest cause.
        return newest is not None and newest.state == "running"
    active = sum(
        run.state in states and (count_backfills or run.kind is not RunKind.BACKFILL) for run in facts.unfinished_runs
    )
    return active >= facts.dag.max_active_runs
