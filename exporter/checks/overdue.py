"""Reports a DAG as overdue when a run that its schedule or assets call for has not started within `overdue_after`."""

from collections.abc import Iterator
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from exporter.checks.assets import assets_arrived, has_ended
from exporter.checks.model import (
    AirflowVerdicts,
    DagVerdict,
    Lateness,
    QueueReason,
    Seen,
)
from exporter.checks.processes import scheduler_cause
from exporter.model.facts import (
    UNFINISHED_RUN_STATES,
    AirflowFacts,
    DagFacts,
    Run,
    RunKind,
)
from exporter.model.gaps import Fact
from exporter.model.schedule import ScheduleKind
from exporter.problems import kinds
from exporter.problems.details import (
    OverdueRun,
)
from exporter.problems.problem import Problem
from exporter.settings import HOUR, MINUTE
from exporter.stats.rhythm import NO_WEEKEND, STEADY_RUNS, free_weekend
from exporter.thresholds import Thresholds
from exporter.words import count, duration, to_the_minute

ON_TIME = Lateness()
NEVER = float("inf")
_FREQUENT = 15 * MINUTE
_LONGEST_GAPS = 4
"""A custom timetable has missed a run only if its gap is over this many times its longest earlier gap."""


def judge_lateness(facts: DagFacts, airflow: AirflowFacts, thresholds: Thresholds, seen: Seen) -> Lateness | None:
    """Returns how late the DAG's next run is, or None if we cannot tell when a run is due."""
    dag, now = facts.dag, airflow.now
    if facts.runs_unknown and not dag.paused:
        return None
    if dag.paused or dag.import_error or has_ended(facts, now):
        return ON_TIME
    lateness = _lateness(facts, airflow, thresholds, seen)
    if lateness and lateness.overdue and _may_have_been_paused(facts, now - lateness.overdue, seen, now):
        watched = _lateness(facts, airflow, thresholds, seen._replace(held_back=max(seen.held_back, seen.first)))
        return watched if watched and watched.overdue else Lateness(unwatched=lateness.overdue)
    return lateness


def on_time_until(facts: DagFacts, thresholds: Thresholds) -> float:
    """Returns the time until which the DAG cannot be overdue, or 0 if there is no quick way to know.

    Until then, `judge_lateness` can be skipped while the DAG's facts stay the same.
    """
    newest = next((run for run in facts.runs if run.kind is not RunKind.TRIGGERED), None)
    if newest is None or facts.assets or facts.rules.custom_timetable or facts.runs_unknown:
        return 0
    tick = facts.dag.schedule.tick_after(newest.due)
    if tick is None or any(run.state == "queued" for run in facts.unfinished_runs):
        return 0
    return min(tick, facts.dag.next_due or tick) + thresholds.overdue_after


def _may_have_been_paused(facts: DagFacts, due: float, seen: Seen, now: float) -> bool:
    """Whether the DAG may have missed the run at `due` because it was paused before this service first saw it.

    Airflow does not record pauses.
    """
    dag, newest = facts.dag, _newest_scheduled(facts)
    if due >= seen.first or dag.next_due is None or dag.next_due <= now:
        return False
    if dag.marked_at_limit or facts.assets or dag.schedule.kind is ScheduleKind.UNTIMED:
        return False
    if newest is None or facts.rules.custom_timetable:
        return True
    # A frequent DAG that has run before is back at work within moments of being unpaused.
    return newest.state != "queued" and not _is_frequent(facts, dag.next_due, now)


def _is_frequent(facts: DagFacts, next_due: float, now: float) -> bool:
    following = facts.dag.schedule.tick_after(next_due)
    return following is not None and max(following - next_due, next_due - now) <= _FREQUENT


def _lateness(facts: DagFacts, airflow: AirflowFacts, thresholds: Thresholds, seen: Seen) -> Lateness | None:
    dag, now = facts.dag, airflow.now
    wanted = _wanted_run(facts, airflow, seen)
    if wanted is None:
        return None
    if now - wanted.due < thresholds.overdue_after:
        return ON_TIME
    count_backfills = airflow.backfills_count_as_active or dag.schedule.kind is ScheduleKind.UNTIMED
    if _at_capacity(facts, ("running",) if wanted.created else UNFINISHED_RUN_STATES, count_backfills):
        return Lateness(blocked=now - wanted.due)
    free_for = now - max(seen.held_back, wanted.last_progress, facts.room_since)
    return Lateness(overdue=now - wanted.due) if free_for >= thresholds.overdue_after else ON_TIME


class _WantedRun(NamedTuple):
    """The next run that the scheduler should start for a DAG."""

    due: float
    created: bool
    """True if the run already exists and is queued."""
    last_progress: float
    """When the scheduler last created a run. This shows progress during catchup, when every due date is old."""


def _wanted_run(facts: DagFacts, airflow: AirflowFacts, seen: Seen) -> _WantedRun | None:
    newest = _newest_scheduled(facts)
    if newest and newest.state == "queued" and facts.dag.schedule.kind is not ScheduleKind.UNTIMED:
        return _WantedRun(newest.due, True, newest.queued or 0)
    due = _due(facts, airflow, seen)
    made = (newest.queued or newest.started or 0) if newest and not newest.clears else 0
    return None if due is None else _WantedRun(due, False, made)


def _newest_scheduled(facts: DagFacts) -> Run | None:
    return next((run for run in facts.runs if run.kind is RunKind.SCHEDULED), None)


def first_missed_run(verdict: DagVerdict, airflow: AirflowFacts) -> float | None:
    """For a DAG with an import error, returns when its first missed run was due. None if it has missed no run."""
    facts, before = verdict.facts, airflow.now - verdict.thresholds.overdue_after
    if facts.dag.paused or facts.runs_unknown or facts.filling or has_ended(facts, airflow.now):
        return None
    missed = [run.due for run in facts.unfinished_runs if run.state == "queued" and (run.queued or run.due) <= before]
    if (wanted := _wanted_run(facts, airflow, verdict.seen)) and wanted.last_progress <= before:
        missed.append(wanted.due)
    return min((due for due in missed if due <= before), default=None)


def overdue_problems(verdict: DagVerdict, airflow: AirflowVerdicts) -> Iterator[Problem]:
    dag, lateness = verdict.dag, verdict.lateness
    if lateness and lateness.overdue:
        why = _why_overdue(verdict, airflow)
        yield Problem(
            kinds.OVERDUE,
            dag.dag_id,
            f"due {duration(lateness.overdue)} ago, not started{why}",
            airflow.links.dag(dag.dag_id),
            dag,
            details=OverdueRun(to_the_minute(airflow.now - lateness.overdue), why.lstrip(":, ")),
            stops_work=True,
            cause=scheduler_cause(airflow),
        )
    elif lateness and lateness.unwatched and not verdict.facts.doubt:
        yield Problem(
            kinds.UNKNOWN,
            dag.dag_id,
            f"it got no run {duration(lateness.unwatched)} ago, and we cannot tell whether it was paused then",
            airflow.links.dag(dag.dag_id),
            dag,
            own_runbook="If it was paused then, all is well. If not, look for the DAG in the scheduler's log."
            " If it misses its next scheduled run too, the airflow-oncall service reports it as overdue.",
            cause=scheduler_cause(airflow),
        )


def _why_overdue(verdict: DagVerdict, airflow: AirflowVerdicts) -> str:
    dag, queued = verdict.dag, verdict.queued_runs
    if queued and queued.reason is QueueReason.HAS_ROOM:
        return f": {count(queued.runs, 'run')} queued, with room to start"
    if dag.marked_at_limit:
        return ": Airflow wrongly counts the DAG as being at max_active_runs"
    if assets_arrived(verdict.facts, airflow.facts, verdict.seen.stopped) is not None:
        if Fact.ASSET_ARRIVALS in airflow.facts.gaps:
            return ", though the tasks that produce its assets have succeeded"
        return ", though its assets have arrived"
    if dag.next_due is not None and dag.next_due > airflow.now - verdict.overdue + 1:
        return ", and Airflow has moved on to a later run"
    return ""


def seen_after(verdict: DagVerdict, now: float) -> Seen:
    """Returns the DAG's updated `Seen`: the times that we remember between reads because Airflow does not keep them.

    They include when the DAG was last paused or blocked, and when Airflow said that its next run was due.
    """
    dag, seen = verdict.dag, verdict.seen
    if dag.paused or dag.import_error:
        return Seen(seen.first, now, now)
    held_back = now if verdict.lateness and verdict.lateness.blocked else seen.held_back
    return Seen(seen.first, seen.stopped, held_back, _announced_but_not_run(verdict.facts, seen, now) or dag.next_due)


def _announced_but_not_run(facts: DagFacts, seen: Seen, now: float) -> float | None:
    """Returns the next run date that Airflow gave earlier, if that date has passed with no run; else None."""
    if seen.announced is None or not seen.held_back < seen.announced <= now:
        return None
    return None if facts.last_run_began >= seen.announced else seen.announced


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
        return _date_passed_over(facts, stored, newest, seen, now) or stored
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


def _at_capacity(facts: DagFacts, states: tuple[str, ...], count_backfills: bool) -> bool:
    if facts.dag.max_active_runs is None:
        # By default Airflow 1.10 does not store the limit. Assume it is reached if the newest run is still running.
        newest = _newest_scheduled(facts)
        return newest is not None and newest.state == "running"
    active = sum(
        run.state in states and (count_backfills or run.kind is not RunKind.BACKFILL) for run in facts.unfinished_runs
    )
    return active >= facts.dag.max_active_runs


def _date_passed_over(facts: DagFacts, next_due: float, newest: Run | None, seen: Seen, now: float) -> float | None:
    """Returns the first scheduled time before `next_due` for which Airflow created no run, or None.

    Without `catchup`, Airflow advances a DAG's next date whether or not it created the run. `newest` is the DAG's
    newest run that was not triggered.
    """
    if not facts.rules.custom_timetable and facts.dag.schedule.kind is not ScheduleKind.UNKNOWN:
        last = newest.due if newest else _known_since(facts, next_due, seen, now)
        return _by_the_schedule(facts, next_due, newest, max(last, seen.held_back))
    announced = _announced_but_not_run(facts, seen, now)
    if announced is not None and (announced >= next_due or _made_by_hand(facts, announced)):
        announced = None
    return min(filter(None, (announced, _by_earlier_runs(facts, next_due, seen, now))), default=None)


def _known_since(facts: DagFacts, next_due: float, seen: Seen, now: float) -> float:
    """Returns the time from which a DAG that has never run is expected to have had runs.

    That is when we first saw the DAG. For a frequent DAG, it is when Airflow serialized the DAG, if that was earlier.
    """
    stored = facts.structure.stored if facts.structure else None
    return min(stored, seen.first) if stored is not None and _is_frequent(facts, next_due, now) else seen.first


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
    # A change of schedule or time zone can also skip one tick. The last run then does not fit the new schedule.
    on_a_tick = newest is None or schedule.delta is not None or schedule.tick_after(newest.due - 1) == newest.due
    return missed if on_a_tick or following < next_due else None


def _by_earlier_runs(facts: DagFacts, next_due: float, seen: Seen, now: float) -> float | None:
    """Estimates when a custom timetable missed a run before this service first saw the DAG. None if it did not.

    A run counts as missed if the gap from the last run to `next_due` is far longer than any earlier gap.
    """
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
    # A timetable that counts working days can leave out a week of them.
    counts_working_days = usual > HOUR and weekend != NO_WEEKEND
    if (
        counts_working_days
        or next_due - now > usual
        or not max(seen.held_back, facts.start_date or 0) < missed < seen.first
    ):
        return None
    return missed if weekend.to_clock(next_due) - readings[-1] > _LONGEST_GAPS * max(gaps) else None


def _needs_no_run(facts: DagFacts, tick: float) -> bool:
    """Whether a missing run at the scheduled time `tick` should not be reported.

    That is so if a triggered run already has its logical date. It is also so if the clocks go back and `tick`'s local
    time comes again, since Airflow then runs most schedules only the second time.
    """
    return facts.dag.schedule.is_repeated_later(tick) or _made_by_hand(facts, tick)


def _made_by_hand(facts: DagFacts, tick: float) -> bool:
    """Whether a triggered run already has the logical date that the run scheduled at `tick` would get.

    Airflow then creates no scheduled run. Depending on the timetable, that date is `tick` or the scheduled time before
    it.
    """
    schedule = facts.dag.schedule
    return any(date == tick or (date % 60 == 0 and schedule.tick_after(date) == tick) for date in facts.triggered_dates)
