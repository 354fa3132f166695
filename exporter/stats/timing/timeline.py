"""Lays out one run's tasks in time, to find its critical path and waits, and to predict when it will end."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from math import inf
from operator import attrgetter
from statistics import median
from typing import NamedTuple

from exporter.model.facts import ACTIVE_TASK_STATES, FINISHED_TASK_STATES, Run, Task
from exporter.model.waiting import WAITING_STATES, is_waiter
from exporter.stats.timing.graph import Graph
from exporter.stats.timing.model import Baseline, Plan, Step

CLOCK_SKEW = 5
"""Seconds by which clocks may differ, since each worker dates its tasks by its own clock."""
_BEGUN = frozenset((*FINISHED_TASK_STATES, "running", *WAITING_STATES))


_NO_PLAN = Plan()


class _ChainEnd(NamedTuple):
    """When a chain of dependent tasks ends, and which task ends it. If `projected`, the time is a prediction."""

    at: float
    task_id: str = ""
    """Empty for the run's own start."""
    projected: bool = False


def is_done(task: Task) -> bool:
    """Whether all instances of the task have finished. A mapped task can show `failed` while some still run."""
    return task.state in FINISHED_TASK_STATES and (task.ended is not None or task.started is None)


def predates(task: Task, run_start: float) -> bool:
    """Whether the task ended before its run started.

    That happens when a part of the run is cleared: Airflow resets the run's start date, and leaves the other tasks as
    they were.
    """
    return task.started is not None and task.ended is not None and task.ended < run_start - CLOCK_SKEW


def start_of(run: Run, tasks: Iterable[Task]) -> float | None:
    return run.started or min((task.started for task in tasks if task.started), default=None)


def _began(task: Task) -> float | None:
    """Returns when the task's current try started, or None if it has not started.

    A task that waits for a retry still has the start date of its previous try, which is ignored.
    """
    return task.started if task.state in _BEGUN or task.instances > 1 else None


class Timeline:
    """The start, end and wait of each task in one run, as of `now`.

    With `plans`, which hold the tasks' usual times, the unfinished tasks are projected into the future. Without, the
    run is treated as ended. `wait_ends` overrides the predicted ends of some tasks; `inf` means never.
    """

    def __init__(
        self,
        start: float,
        tasks: Iterable[Task],
        graph: Graph | None,
        now: float,
        plans: Mapping[str, Plan] | None = None,
        wait_ends: Mapping[str, float] | None = None,
    ) -> None:
        self._start, self._graph, self._now, self._plans = start, graph, now, plans
        self._wait_ends = wait_ends or {}
        self.waits_in: list[str] = []
        self.open_ended = False
        """True if the run waits for something whose end cannot be predicted. `finish` is then a lower bound."""
        self._overdue = False
        self._tasks = {task.task_id: task for task in tasks}
        self._known = graph.upstream if graph else {}
        outside_the_graph = [task for task in self._tasks.values() if task.task_id not in self._known]
        outside_the_graph.sort(key=lambda task: (_began(task) is None, _began(task), task.task_id))
        self._order = [*self._known, *(task.task_id for task in outside_the_graph)]
        self.waits: dict[str, float] = {}
        self._ready: dict[str, _ChainEnd] = {}
        self._ends: dict[str, _ChainEnd] = {}
        self._run_start = _ChainEnd(start)
        for task_id in self._order:
            self._place(task_id)

    def steps(self, baseline_of: Callable[[str], Baseline | None]) -> tuple[Step, ...]:
        critical, start, waits = set(self._critical_path), self._start, self.waits
        steps = []
        for task in filter(None, map(self._tasks.get, self._order)):
            task_id, offset, duration = task.task_id, None, None
            if (began := _began(task)) is not None:
                offset = None if predates(task, start) else began - start if began > start else 0
                duration = task.duration if is_done(task) else max(0, self._now - began)
            usual = baseline.usual if (baseline := baseline_of(task_id)) else None
            steps.append(Step(task, offset, duration, waits.get(task_id), usual, task_id in critical))
        return tuple(steps)

    def current_task(self) -> str | None:
        """Returns the id of the task that the run is waiting for, or None if there is none.

        That is the first unfinished task on the critical path, or else the task that has been active longest.
        """
        for task_id in self._critical_path:
            if not is_done(self._tasks[task_id]):
                return task_id
        active = [task for task in self._tasks.values() if task.state in ACTIVE_TASK_STATES]
        return min(active, key=lambda task: _began(task) or self._now).task_id if active else None

    def finish(self, usual: float) -> float:
        """Returns when the run is expected to end.

        `usual` is the whole run's usual duration, which is used if the end cannot be predicted from its tasks.
        """
        plans = self._plans or {}
        if self._graph and self.is_planned:
            last = max(self._ends.values())
            return max(self._now, last.at)
        # The dependencies are unknown, so add the time that usually passes from each task's end to the run's end.
        with_given_ends = [
            task_id for task_id in self._wait_ends if task_id in self._tasks and not is_done(self._tasks[task_id])
        ]
        ahead = [*with_given_ends, *(task.task_id for task in self._under_way)]
        ends = [self._ends[task_id].at + plans[task_id].rest for task_id in ahead if task_id in plans]
        return max(ends, default=max(self._now, self._start + usual, *(self._ends[task_id].at for task_id in ahead)))

    @property
    def is_planned(self) -> bool:
        """Whether the run's end can be predicted from the usual durations of its tasks."""
        plans = self._plans or {}
        if self._graph:
            return bool(self._tasks and plans)
        return any(task.task_id in plans for task in self._under_way)

    @property
    def at_usual_pace(self) -> bool:
        """Whether at least one task is in progress, and no such task has exceeded its usual duration."""
        return bool(self._under_way) and not self._overdue

    @cached_property
    def _under_way(self) -> list[Task]:
        return [task for task in self._tasks.values() if _began(task) and not is_done(task)]

    def _place(self, task_id: str) -> None:
        task = self._tasks.get(task_id)
        began = _began(task) if task else None
        ready = self._ready[task_id] = self._last_upstream(task_id, began)
        end = None if task is None else self._end(task, began, ready)
        if end is None:
            # A task that does not run, such as a skipped one, passes its upstream's end on to its downstream tasks.
            end = _ChainEnd(max(ready.at, (task and task.ended) or 0), ready.task_id, ready.projected)
        elif not ready.projected and task_id in self._known:
            self.waits[task_id] = max(0, (began or self._now) - ready.at)
        self._ends[task_id] = end

    def _last_upstream(self, task_id: str, began: float | None) -> _ChainEnd:
        last = None
        for parent in self._known.get(task_id, ()):
            link = self._ends[parent]
            # A trigger rule such as `one_success` lets a task start before all its upstream have ended.
            if began is not None and (link.projected or link.at > began + CLOCK_SKEW):
                continue
            if last is None or link > last:
                last = link
        return last or self._run_start

    def _end(self, task: Task, began: float | None, ready: _ChainEnd) -> _ChainEnd | None:
        task_id, ended, now = task.task_id, task.ended, self._now
        if ended is not None and predates(task, self._start):
            return None
        if is_done(task):
            return _ChainEnd(max(ended, ready.at), task_id) if began and ended else None
        if self._plans is None:
            return _ChainEnd(now, task_id, projected=True) if began else None
        plan = self._plans.get(task_id, _NO_PLAN)
        begins = began or max(now, ready.at + plan.wait)
        waiting = (began is not None or task.state in WAITING_STATES) and is_waiter(task)
        if waiting:
            self.waits_in.append(task_id)
        end = self._wait_ends.get(task_id)
        if end is None:
            end = begins + plan.work
            if end <= now:
                self._overdue |= began is not None
                if longer := plan.longer[bisect_right(plan.longer, now - begins) :]:
                    end = begins + median(longer)
                elif waiting:
                    # The task has never waited this long, and waits for something outside the run.
                    end = inf
        if end == inf:
            self.open_ended, end = True, begins
        return _ChainEnd(max(now, begins, end), task_id, True)

    @cached_property
    def _critical_path(self) -> list[str]:
        """The ids of the chain of tasks that determines when the run ends, from first to last.

        It is found by walking back from the task that ends last, each time to the upstream task that ended last.
        """
        if not self._graph or not self._ends:
            return []
        link = max(reversed(self._ends.values()), key=attrgetter("at"))
        path = []
        while link.task_id:
            path.append(link.task_id)
            link = self._ready[link.task_id]
        return path[::-1]
