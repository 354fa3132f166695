"""Finds the tasks that often succeed only on a retry. Such tasks page nobody, so they would otherwise go unseen."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from exporter.model.facts import DagFacts, Run, Task
from exporter.model.retention import RUNS_WITH_TASKS

LEAST_RETRIED_RUNS = 2


class Retry(NamedTuple):
    """A task that succeeded in a run, but not on its first try."""

    run: Run
    task: Task
    lost_seconds: float | None
    """The time spent on the failed tries and the waits between them. None if unknown, as for a mapped task."""


class FlakyTask(NamedTuple):
    dag_id: str
    task_id: str
    runs: int
    """In how many of the DAG's newest runs the task has succeeded or failed."""
    retries: tuple[Retry, ...]
    """One entry for each of the DAG's newest runs in which the task needed a retry, newest first."""

    @property
    def lost_seconds(self) -> float | None:
        known = [each.lost_seconds for each in self.retries if each.lost_seconds is not None]
        return sum(known) if known else None

    @property
    def rank(self) -> tuple[float, int, str, str]:
        """A sort key that puts the task that lost the most time first."""
        return -(self.lost_seconds or 0), -len(self.retries), self.dag_id, self.task_id


def flaky_tasks(facts: DagFacts, retries_by_run: Mapping[int, int]) -> tuple[FlakyTask, ...]:
    """Returns the DAG's flaky tasks, with the task that lost the most time first.

    Cleared runs are left out, since a person caused their extra tries.
    """
    runs = [run for run in facts.runs[:RUNS_WITH_TASKS] if not run.clears]
    retries = defaultdict(list)
    for run in (each for each in runs if retries_by_run.get(each.id)):
        tasks = tuple(facts.tasks[run.id])
        for task in tasks:
            if task.retries and task.state == "success":
                retries[task.task_id].append(Retry(run, task, _time_lost(facts, run, tasks, task)))
    found = (
        FlakyTask(facts.dag.dag_id, task_id, _runs_with_a_result(facts, runs, task_id), tuple(its))
        for task_id, its in retries.items()
        if len(its) >= LEAST_RETRIED_RUNS
    )
    return tuple(sorted(found, key=lambda each: each.rank))


def _runs_with_a_result(facts: DagFacts, runs: Sequence[Run], task_id: str) -> int:
    tasks = (facts.task(run, task_id) for run in runs)
    return sum(task is not None and task.state in ("success", "failed") for task in tasks)


def _time_lost(facts: DagFacts, run: Run, tasks: Sequence[Task], task: Task) -> float | None:
    """Returns the seconds from when the task could start until its successful try began.

    This is an estimate, because Airflow overwrites the times of the earlier tries.
    """
    if task.started is None or run.started is None or task.instances > 1:
        return None
    if facts.structure:
        edges = facts.structure.downstream
        tasks = [each for each in tasks if task.task_id in edges.get(each.task_id, ())]
    ends = (each.ended for each in tasks if each.ended is not None and each.ended <= task.started)
    return max(task.started - max([run.started, *ends]), 0)
