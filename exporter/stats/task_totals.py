"""Keeps running totals of one DAG's task durations, retries and failures.

A run is counted again only if it has changed, or if its tasks have entered or left the time window.
"""

from collections.abc import Mapping, Sequence
from math import inf, isfinite
from typing import NamedTuple

from exporter.model.facts import Task

_MICROSECONDS = 1_000_000
"""Sums are whole numbers, so that subtracting a run leaves no rounding error."""


class _Counted(NamedTuple):
    tasks: Sequence[Task]
    oldest_end: float
    """The earliest end time among the run's tasks that count towards the means."""


class TaskTotals:
    def __init__(self) -> None:
        self.retries: dict[int, int] = {}
        """Retries by `Run.id`. Most runs with none are left out."""
        self.runs_with_failed_tasks: set[int] = set()
        self._counted: dict[int, _Counted] = {}
        self._successes: dict[str, tuple[int, int]] = {}
        """For each task id: the number of successes, and their total duration in microseconds."""
        self._since = -inf

    def update(self, tasks: Mapping[int, Sequence[Task]], since: float) -> None:
        """Updates the totals from `tasks`, which maps each `Run.id` to that run's tasks.

        Mean durations cover only the tasks that ended at or after `since`.
        """
        turned_back, self._since = since < self._since, since
        outdated = [
            pk
            for pk, (counted, oldest_end) in self._counted.items()
            if counted is not tasks.get(pk) or oldest_end < since or turned_back
        ]
        for pk in {*outdated, *(tasks.keys() - self._counted.keys())}:
            self._replace(pk, tasks.get(pk))

    def mean_durations(self) -> dict[str, float]:
        totals = self._successes
        return {task_id: totals[task_id][1] / totals[task_id][0] / _MICROSECONDS for task_id in sorted(totals)}

    def oldest_end(self) -> float:
        return min((each.oldest_end for each in self._counted.values()), default=inf)

    def _replace(self, pk: int, tasks: Sequence[Task] | None) -> None:
        counted, oldest_end = self._counted.pop(pk, _Counted((), inf))
        # Iterating over packed tasks creates new objects each time, so iterate only once.
        old = tuple(counted)
        new = old if tasks is counted else tuple(tasks or ())
        before, after = _successes(old, oldest_end), _successes(new, self._since)
        # Compare by identity: the reader returns the same object for a task that has not changed.
        for sign, these, those in ((-1, before, after), (1, after, before)):
            for key in these.keys() - those.keys():
                self._count(these[key], sign)

        self.retries.pop(pk, None)
        self.runs_with_failed_tasks.discard(pk)
        if tasks is not None:
            self._counted[pk] = _Counted(tasks, min([task.ended or 0 for task in after.values()], default=inf))
            for task in [task for task in new if task.retries or task.failed]:
                self.retries[pk] = self.retries.get(pk, 0) + task.retries
                if task.failed:
                    self.runs_with_failed_tasks.add(pk)

    def _count(self, task: Task, sign: int) -> None:
        if isfinite(microseconds := task.success_seconds * _MICROSECONDS):
            count, total = self._successes.pop(task.task_id, (0, 0))
            if count := count + sign * task.succeeded:
                self._successes[task.task_id] = count, total + sign * round(microseconds)


def _successes(tasks: Sequence[Task], since: float) -> dict[int, Task]:
    return {id(task): task for task in tasks if task.succeeded and task.ended is not None and task.ended >= since}
