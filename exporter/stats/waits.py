"""How long a task has waited for its turn, now and on earlier days."""

from collections.abc import Sequence
from heapq import nlargest

from exporter.model.facts import DagFacts, Run, Task
from exporter.settings import DAY, HOUR

_SAME_TIME_OF_DAY = HOUR
"""Wide enough for a change of the clocks."""
_PRECEDENTS = 2
"""One long wait may have been an outage. Two are a habit."""


def ready_since(facts: DagFacts, run: Run, task_id: str) -> float | None:
    """For versions that do not record when a task was scheduled. None for a retry, whose delay we cannot see."""
    tasks = facts.tasks.get(run.id, ())
    if any(task.task_id == task_id and task.started is not None for task in tasks):
        return None
    return _last_end(run, _upstream(facts, tasks, task_id) if facts.structure else tasks)


def longest_usual_wait(facts: DagFacts, run: Run, task_id: str) -> float:
    """The longest wait that this task has had twice, in runs at this time of day that ended well. 0 if unknown."""
    earlier = [
        each
        for each in facts.runs
        if each.state == "success"
        and not each.clears
        and each.due < run.due - DAY / 2
        and (run.due - each.due + _SAME_TIME_OF_DAY) % DAY <= 2 * _SAME_TIME_OF_DAY
    ]
    # A frequent DAG's tasks are held only for a day or so. Before that, the whole run's duration is the best guide.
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
    # Of a mapped task we know when the first instance started, and only the end of the last.
    turn = task.ended if task.instances > 1 and task.ended else task.started
    return max(turn - ready, 0)


def _upstream(facts: DagFacts, tasks: Sequence[Task], task_id: str) -> list[Task]:
    edges = facts.structure.downstream if facts.structure else {}
    return [task for task in tasks if task_id in edges.get(task.task_id, ())]


def _last_end(run: Run, tasks: Sequence[Task]) -> float | None:
    return max(filter(None, [run.started, *(task.ended for task in tasks)]), default=None)
