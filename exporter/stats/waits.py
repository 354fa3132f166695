"""Estimates how long a task has waited to be started, in the current run and in runs on earlier days."""

from collections.abc import Sequence
from heapq import nlargest

from exporter.model.facts import DagFacts, Run, Task
from exporter.settings import DAY, HOUR

_SAME_TIME_OF_DAY = HOUR
"""Runs that are due within this much of the same time of day are compared. An hour allows for daylight saving."""
_PRECEDENTS = 2
"""A wait is usual once it has happened this many times, since a single long wait may have been an outage."""


def ready_since(facts: DagFacts, run: Run, task_id: str) -> float | None:
    """Estimates when a task became ready, for Airflow versions that do not record when it was scheduled.

    Returns None for a retry, whose retry delay is not known.
    """
    tasks = facts.tasks.get(run.id, ())
    if any(task.task_id == task_id and task.started is not None for task in tasks):
        return None
    return _last_end(run, _upstream(facts, tasks, task_id) if facts.structure else tasks)


def longest_usual_wait(facts: DagFacts, run: Run, task_id: str) -> float:
    """Returns the longest wait to start that is normal for the task at this time of day, in seconds. 0 if unknown.

    That is its second-longest wait in earlier days' successful runs, since the longest may be an outlier.
    """
    earlier = [
        each
        for each in facts.runs
        if each.state == "success"
        and not each.clears
        and each.due < run.due - DAY / 2
        and (run.due - each.due + _SAME_TIME_OF_DAY) % DAY <= 2 * _SAME_TIME_OF_DAY
    ]
    # A frequent DAG's tasks stay in memory for only about a day. For older runs, use the whole run's duration.
    waits = [_wait(facts, each, task_id) for each in earlier if each.id in facts.tasks]
    if len({(run.due - each.due + DAY / 2) // DAY for each in earlier if each.id in facts.tasks}) < _PRECEDENTS:
        waits += [each.duration or 0 for each in earlier if each.id not in facts.tasks]
    return nlargest(_PRECEDENTS, waits)[-1] if len(waits) >= _PRECEDENTS else 0


def _wait(facts: DagFacts, run: Run, task_id: str) -> float:
    tasks = facts.tasks[run.id]
    task = next((task for task in tasks if task.task_id == task_id), None)
    ready = _last_end(run, _upstream(facts, tasks, task_id))
    if task is None or task.started is None or ready is None:
        return 0
    # For a mapped task, the start of the last instance is not known, so use that instance's end.
    turn = task.ended if task.instances > 1 and task.ended else task.started
    return max(turn - ready, 0)


def _upstream(facts: DagFacts, tasks: Sequence[Task], task_id: str) -> list[Task]:
    edges = facts.structure.downstream if facts.structure else {}
    return [task for task in tasks if task_id in edges.get(task.task_id, ())]


def _last_end(run: Run, tasks: Sequence[Task]) -> float | None:
    return max(filter(None, [run.started, *(task.ended for task in tasks)]), default=None)
