"""Runs that count as running though none of their tasks is under way."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from exporter.checks.stops.model import Deadlock
from exporter.checks.stops.queued_runs import places_taken
from exporter.model.facts import FINISHED_TASK_STATES, NO_STATE, AirflowFacts, DagFacts, Run, RunKind, Task
from exporter.thresholds import Thresholds

_AT_REST = (NO_STATE, *FINISHED_TASK_STATES)
_SATISFIES_THE_NEXT = ("success", "skipped")


class IdleRun(NamedTuple):
    run: Run
    since: float
    task_id: str
    """The next in line, or the last if all have finished."""
    earlier: Run | None
    """The run for which that task waits, by `depends_on_past`."""


def find_idle_runs(facts: DagFacts, busy: set[int | None]) -> list[IdleRun]:
    """`busy` are the ids of the runs that have an active task."""
    idle = []
    for run in facts.unfinished_runs:
        tasks = facts.tasks.get(run.id, ())
        if run.state == "running" and run.id not in busy and tasks and all(task.state in _AT_REST for task in tasks):
            ends = (task.ended or task.last_ended or 0 for task in tasks)
            since = max(run.started or 0, run.due, run.logical_date or 0, *ends)
            idle.append(IdleRun(run, since, *_next_in_line(facts, run, tasks)))
    return idle


def judge_deadlock(
    facts: DagFacts, idle: Sequence[IdleRun], airflow: AirflowFacts, thresholds: Thresholds
) -> Deadlock | None:
    holders, limit = places_taken(facts, airflow), facts.dag.max_active_runs
    if not idle or not limit or len(holders) < limit or not set(holders) <= {each.run for each in idle}:
        return None
    first = min(idle, key=lambda each: each.run.due)
    queued = [run for run in facts.unfinished_runs if run.state == "queued" and run.due < first.run.due]
    if not queued or (first.earlier and first.earlier not in queued):
        return None
    earlier = queued[-1]
    since = max(earlier.queued or 0, *(each.since for each in idle))
    # Where the dependency can be seen, no wait will undo it.
    if airflow.now - since < (thresholds.queued_after if first.earlier else thresholds.scheduled_after):
        return None
    return Deadlock(earlier, first.run, first.task_id if first.earlier else "", since)


def waits_its_turn(facts: DagFacts, idle: IdleRun) -> bool:
    """Behind an unfinished run, which is judged by itself."""
    if idle.earlier:
        return not idle.earlier.finished
    # Until Airflow 2.1.3, runs beyond the limit were `running` instead of `queued`.
    ahead = sum(run.state == "running" and run.due < idle.run.due for run in facts.unfinished_runs)
    return ahead >= (facts.dag.max_active_runs or 1)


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
    """With `catchup` Airflow passes over runs that were made by hand, and without it it does not."""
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
