"""Finds why a DAG run that is due does not start: the scheduler, `max_active_runs`, a deadlock or `start_date`."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from exporter.checks.model import (
    AirflowVerdicts,
    DagVerdict,
    Deadlock,
    QueuedRuns,
    QueueReason,
)
from exporter.checks.processes import scheduler_cause
from exporter.model.facts import (
    FINISHED_TASK_STATES,
    NO_STATE,
    AirflowFacts,
    Dag,
    DagFacts,
    Release,
    Run,
    RunKind,
    Task,
)
from exporter.model.gaps import Fact
from exporter.model.schedule import ScheduleKind
from exporter.problems import kinds
from exporter.problems.details import (
    DeadlockedRuns,
    UnstartedRuns,
)
from exporter.problems.problem import Problem, problem_id
from exporter.settings import HOUR
from exporter.thresholds import Thresholds
from exporter.words import count, duration, to_the_minute

_AT_REST = (NO_STATE, *FINISHED_TASK_STATES)
_SATISFIES_THE_NEXT = ("success", "skipped")
_LATELY_PARSED = HOUR
_RAISE_THE_LIMIT = "Raise the DAG's max_active_runs to 1 or more. To stop a DAG on purpose, pause it."


def _active_runs(facts: DagFacts, airflow: AirflowFacts) -> list[Run]:
    """Returns the DAG's running runs that count towards `max_active_runs`."""
    return [
        run
        for run in facts.unfinished_runs
        if run.state == "running" and (airflow.backfills_count_as_active or run.kind is not RunKind.BACKFILL)
    ]


def judge_queued_runs(
    facts: DagFacts, airflow: AirflowFacts, thresholds: Thresholds, last_stopped: float
) -> QueuedRuns | None:
    before = airflow.now - thresholds.overdue_after
    waiting = [run for run in facts.unfinished_runs if run.state == "queued" and _ready(run) <= before]
    if not waiting or last_stopped > before:
        return None
    ordinary = [run for run in waiting if run.kind is not RunKind.BACKFILL]
    limit = facts.dag.max_active_runs
    at_limit = limit is not None and 0 < limit <= len(_active_runs(facts, airflow))
    if ordinary and not at_limit and facts.room_since <= before:
        return _queued(ordinary, airflow.now, QueueReason.HAS_ROOM)
    backfills = [run for run in waiting if run.kind is RunKind.BACKFILL]
    if backfills and _backfill_is_stalled(facts, airflow, before):
        orphaned = airflow.release is not Release.V3
        return _queued(backfills, airflow.now, QueueReason.ORPHANED_BACKFILL if orphaned else QueueReason.HAS_ROOM)
    return _queued(ordinary, airflow.now, QueueReason.AT_LIMIT) if ordinary and at_limit else None


def _ready(run: Run) -> float:
    """Returns the earliest time at which the run could start. Airflow starts no run before its logical date."""
    return max(run.queued or 0, run.due, run.logical_date or 0)


def _queued(runs: Sequence[Run], now: float, reason: QueueReason) -> QueuedRuns:
    first = min(runs, key=_ready)
    return QueuedRuns(first, len(runs), now - _ready(first), reason)


def _backfill_is_stalled(facts: DagFacts, airflow: AirflowFacts, since: float) -> bool:
    may_be_paused = Fact.PAUSED_BACKFILLS in airflow.gaps or facts.dag.dag_id in airflow.waits.paused_backfills
    if airflow.release is Release.V3 and may_be_paused:
        return False
    return not any(
        run.kind is RunKind.BACKFILL and (run.state == "running" or (run.ended or 0) > since) for run in facts.runs
    )


def queued_run_problems(verdict: DagVerdict, airflow: AirflowVerdicts) -> Iterator[Problem]:
    dag, queued = verdict.dag, verdict.queued_runs
    at_limit = _wait_at_the_limit(verdict)
    future_run = _future_run_in_the_way(verdict.facts, airflow.now, queued) if at_limit else None
    if verdict.deadlock:
        yield _deadlock(verdict, verdict.deadlock, airflow)
    elif at_limit and dag.max_active_runs != 0 and not future_run:
        yield _blocked(verdict, at_limit, airflow)
    if verdict.overdue:
        return
    if queued and queued.reason is not QueueReason.AT_LIMIT:
        yield _not_starting(verdict, queued, airflow)
    elif at_limit and dag.max_active_runs == 0:
        yield _cannot_start(dag, f"{at_limit}, and max_active_runs is below 1", _RAISE_THE_LIMIT, airflow)
    elif future_run:
        why = f"waiting at max_active_runs for {future_run.run_id}, which is dated in the future: delete that run"
        runbook = f"Delete the run {future_run.run_id}. It holds a place under max_active_runs until its date comes."
        yield _cannot_start(dag, f"{at_limit}, {why}", runbook, airflow)
    elif verdict.should_run and _start_date_moves(verdict.facts, airflow.now):
        why = "its start_date moves on with each parse, so no run is ever due: give it a fixed one"
        yield _cannot_start(dag, why, "Give the DAG a fixed start_date, in place of one such as now().", airflow)


def _cannot_start(dag: Dag, why: str, runbook: str, airflow: AirflowVerdicts) -> Problem:
    url = airflow.links.dag(dag.dag_id)
    return Problem(kinds.NOT_STARTING, dag.dag_id, why, url, dag, own_runbook=runbook, stops_work=True)


def _wait_at_the_limit(verdict: DagVerdict) -> str:
    """Returns a phrase that says how long a run has waited at `max_active_runs`, or "" if no run waits there."""
    if verdict.lateness and verdict.lateness.blocked:
        return f"due {duration(verdict.lateness.blocked)} ago"
    queued = verdict.queued_runs
    return _queued_for(queued) if queued and queued.reason is QueueReason.AT_LIMIT else ""


def _queued_for(queued: QueuedRuns) -> str:
    return f"{count(queued.runs, 'run')} queued for {'up to ' * (queued.runs > 1)}{duration(queued.seconds)}"


def _future_run_in_the_way(facts: DagFacts, now: float, queued: QueuedRuns | None) -> Run | None:
    """If runs with a future logical date fill `max_active_runs`, returns the one that can start first; else None.

    A run counts towards the limit from its creation, but none of its tasks starts before its logical date.
    """
    future = [run for run in facts.unfinished_runs if (run.logical_date or 0) > now]
    if queued:
        # A future run keeps new runs from being made in any state, but queued ones from starting only while it runs.
        future = [run for run in future if run.state == "running"]
    limit = facts.dag.max_active_runs
    return min(future, key=_ready) if limit and len(future) >= limit else None


def _start_date_moves(facts: DagFacts, now: float) -> bool:
    """Whether the DAG seems to have `start_date=now()`.

    Each parse then restarts the first interval, so no run is ever due.
    """
    schedule, start, next_due = facts.dag.schedule, facts.start_date, facts.dag.next_due
    parsed = facts.structure.stored if facts.structure else None
    # A start_date with microseconds was computed, not typed.
    if start is None or start % 1 == 0 or parsed is None or now - parsed > _LATELY_PARSED:
        return False
    begins = start if schedule.kind is ScheduleKind.DELTA else schedule.tick_after(start)
    ends = begins and schedule.tick_after(begins)
    if begins is None or ends is None or not 0 <= parsed - start < ends - begins:
        return False
    waits_for_the_end = next_due is None or next_due >= ends - 1
    return waits_for_the_end and not any(run.kind is RunKind.SCHEDULED and run.due >= start for run in facts.runs)


def _not_starting(verdict: DagVerdict, queued: QueuedRuns, airflow: AirflowVerdicts) -> Problem:
    cause, runbook = None, ""
    if queued.reason is QueueReason.ORPHANED_BACKFILL:
        why = "and the scheduler does not start backfill runs: run the backfill command again"
        runbook = "The backfill command that made these runs has stopped. Run it again, or delete its queued runs."
    elif verdict.dag.max_active_runs == 0:
        why, runbook = "and max_active_runs is below 1", _RAISE_THE_LIMIT
    else:
        why, cause = "with room to start", scheduler_cause(airflow)
    return Problem(
        kinds.NOT_STARTING,
        verdict.dag.dag_id,
        f"{_queued_for(queued)}, {why}",
        airflow.links.run(queued.first),
        verdict.dag,
        details=UnstartedRuns(queued.first.run_id, queued.runs, to_the_minute(airflow.now - queued.seconds), why),
        own_runbook=runbook,
        stops_work=True,
        cause=cause,
    )


def _blocked(verdict: DagVerdict, what: str, airflow: AirflowVerdicts) -> Problem:
    dag, unfinished = verdict.dag, verdict.facts.unfinished_runs
    ahead = [run.run_id for run in unfinished if run.state == "running"] or [run.run_id for run in unfinished]
    detail = f"{what}, waiting at max_active_runs for {ahead[-1]}"
    stuck_runs = [task.run_id for task in verdict.stuck if task.run_id in ahead]
    cause = problem_id(kinds.STUCK, dag.dag_id, stuck_runs[0]) if stuck_runs else None
    url = airflow.links.dag(dag.dag_id)
    return Problem(
        kinds.BLOCKED, dag.dag_id, detail, url, dag, cause=cause or problem_id(kinds.NOT_STARTING, dag.dag_id)
    )


class IdleRun(NamedTuple):
    """A DAG run in the `running` state that has no scheduled, queued, running or waiting task."""

    run: Run
    since: float
    task_id: str
    """The next task to start, or the last one if all have finished."""
    earlier: Run | None
    """The run for which that task waits, by `depends_on_past`."""


def find_idle_runs(facts: DagFacts, busy: set[int | None]) -> list[IdleRun]:
    """Returns the running runs in which no task is under way. `busy` holds the ids of runs with an active task."""
    idle = []
    for run in facts.unfinished_runs:
        tasks = facts.tasks.get(run.id, ())
        if run.state == "running" and run.id not in busy and tasks and all(task.state in _AT_REST for task in tasks):
            ends = (task.ended or task.last_ended or 0 for task in tasks)
            since = max(run.started or 0, run.due, run.logical_date or 0, *ends)
            idle.append(IdleRun(run, since, *_next_in_line(facts, run, tasks)))
    return idle


def _next_in_line(facts: DagFacts, run: Run, tasks: Sequence[Task]) -> tuple[str, Run | None]:
    unstarted = [task.task_id for task in tasks if task.state == NO_STATE]
    if not unstarted:
        return max(tasks, key=lambda task: task.ended or 0).task_id, None
    edges = facts.structure.downstream if facts.structure else {}
    further_on = {child for task_id in unstarted for child in edges.get(task_id, ())}
    ready = [task_id for task_id in unstarted if task_id not in further_on] or unstarted
    for earlier in _previous_runs(facts, run):
        for task_id in ready:
            if _holds_back(facts, earlier, task_id):
                return task_id, earlier
    return ready[0], None


def _previous_runs(facts: DagFacts, run: Run) -> Iterator[Run]:
    """Yields the runs that `depends_on_past` may refer to: the previous run, then the previous untriggered run.

    With `catchup`, Airflow ignores triggered runs when it looks for the previous one.
    """
    date = run.logical_date or 0
    earlier = [each for each in facts.runs if each.logical_date is not None and each.logical_date < date]
    for candidates in (earlier, [each for each in earlier if each.kind is not RunKind.TRIGGERED]):
        if candidates:
            yield max(candidates, key=lambda each: each.logical_date or 0)


def _holds_back(facts: DagFacts, earlier: Run, task_id: str) -> bool:
    rules = facts.rules.tasks.get(task_id)
    if rules is None or not rules.depends_on_past:
        return False
    needed = {task_id}
    if rules.wait_for_downstream and facts.structure:
        needed.update(facts.structure.downstream.get(task_id, ()))
    if not facts.tasks.get(earlier.id):
        return earlier.state != "success"
    return any(task.task_id in needed and task.state not in _SATISFIES_THE_NEXT for task in facts.tasks[earlier.id])


def judge_deadlock(
    facts: DagFacts, idle: Sequence[IdleRun], airflow: AirflowFacts, thresholds: Thresholds
) -> Deadlock | None:
    holders, limit = _active_runs(facts, airflow), facts.dag.max_active_runs
    if not idle or not limit or len(holders) < limit or not set(holders) <= {each.run for each in idle}:
        return None
    first = min(idle, key=lambda each: each.run.due)
    queued = [run for run in facts.unfinished_runs if run.state == "queued" and run.due < first.run.due]
    if not queued or (first.earlier and first.earlier not in queued):
        return None
    earlier = queued[-1]
    since = max(earlier.queued or 0, *(each.since for each in idle))
    # If we can see the depends_on_past, waiting will not help, so the shorter threshold applies.
    if airflow.now - since < (thresholds.queued_after if first.earlier else thresholds.scheduled_after):
        return None
    return Deadlock(earlier, first.run, first.task_id if first.earlier else "", since)


def _deadlock(verdict: DagVerdict, deadlock: Deadlock, airflow: AirflowVerdicts) -> Problem:
    earlier, holder = deadlock.earlier.run_id, deadlock.holder.run_id
    waits = f"waits for it in {deadlock.task_id} (depends_on_past)" if deadlock.task_id else "does nothing"
    return Problem(
        kinds.DEADLOCK,
        verdict.dag.dag_id,
        f"{earlier} waits at max_active_runs={verdict.dag.max_active_runs} for {holder}, which {waits}."
        f" Clear {holder}, so that the earlier run goes first",
        airflow.links.run(deadlock.holder),
        verdict.dag,
        task=deadlock.task_id,
        details=DeadlockedRuns(earlier, holder, deadlock.since),
        stops_work=True,
        cause=None if deadlock.task_id else problem_id(kinds.SCHEDULER, "scheduler"),
    )
