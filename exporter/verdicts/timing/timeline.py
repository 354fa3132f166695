"""Where one run's time went, and where the rest of it should go."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from math import inf
from statistics import median
from typing import NamedTuple

from exporter.model.facts import ACTIVE_TASK_STATES, FINISHED_TASK_STATES, Run, Task
from exporter.model.waiting import WAITING_STATES, is_waiter
from exporter.verdicts.timing.graph import Graph
from exporter.verdicts.timing.model import Baseline, Plan, Step

CLOCK_SKEW = 5
"""Workers date their tasks by their own clocks."""
_BEGUN = frozenset((*FINISHED_TASK_STATES, "running", *WAITING_STATES))


_NO_PLAN = Plan()


class _Link(NamedTuple):
    """The end of a chain of tasks."""

    at: float
    task_id: str = ""
    """Empty for the run's own start."""
    projected: bool = False


def is_done(task: Task) -> bool:
    """A mapped task can show `failed` while other instances go on."""
    return task.state in FINISHED_TASK_STATES and (task.ended is not None or task.started is None)


def predates(task: Task, run_start: float) -> bool:
    """Clearing a part of a run restarts the run's clock, and leaves the other tasks as they were."""
    return task.started is not None and task.ended is not None and task.ended < run_start - CLOCK_SKEW


def start_of(run: Run, tasks: Iterable[Task]) -> float | None:
    return run.started or min((task.started for task in tasks if task.started), default=None)


def _began(task: Task) -> float | None:
    """A task that waits for another try still carries the start of the last."""
    return task.started if task.state in _BEGUN or task.instances > 1 else None


class Timeline:
    """One run as of `now`. With `plans` it is projected to its end; without, it is taken as over.

    `wait_ends` says when some tasks will end, in place of their plans; `inf` is never.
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
        """It waits for something with no end in sight, so `finish` is only the earliest."""
        self._overdue = False
        self._tasks = {task.task_id: task for task in tasks}
        self._known = graph.upstream if graph else {}
        strangers = [task for task in self._tasks.values() if task.task_id not in self._known]
        strangers.sort(key=lambda task: (_began(task) is None, _began(task), task.task_id))
        self._order = [*self._known, *(task.task_id for task in strangers)]
        self.waits: dict[str, float] = {}
        self._ready: dict[str, _Link] = {}
        self._ends: dict[str, _Link] = {}
        for task_id in self._order:
            self._place(task_id)

    def steps(self, baseline_of: Callable[[str], Baseline | None]) -> tuple[Step, ...]:
        critical = set(self._critical_path)
        steps = []
        for task in (self._tasks[task_id] for task_id in self._order if task_id in self._tasks):
            began, baseline = _began(task), baseline_of(task.task_id)
            offset = None if began is None or predates(task, self._start) else max(0, began - self._start)
            duration = task.duration if is_done(task) else None if began is None else max(0, self._now - began)
            usual = baseline.usual if baseline else None
            steps.append(Step(task, offset, duration, self.waits.get(task.task_id), usual, task.task_id in critical))
        return tuple(steps)

    def current_task(self) -> str | None:
        """The first unfinished task of the critical path, else the one that has been under way for longest."""
        on_path = [task_id for task_id in self._critical_path if not is_done(self._tasks[task_id])]
        active = [task for task in self._tasks.values() if task.state in ACTIVE_TASK_STATES]
        active.sort(key=lambda task: _began(task) or self._now)
        return next(iter(on_path + [task.task_id for task in active]), None)

    def finish(self, usual: float) -> float:
        """When the run should end, given what is usual for the whole of it."""
        plans = self._plans or {}
        if self._graph and self.is_planned:
            last = max(self._ends.values())
            return max(self._now, last.at)
        # With no edges, a task is followed by whatever usually follows it.
        told = [task_id for task_id in self._wait_ends if task_id in self._tasks and not is_done(self._tasks[task_id])]
        ahead = [*told, *(task.task_id for task in self._under_way)]
        ends = [self._ends[task_id].at + plans[task_id].rest for task_id in ahead if task_id in plans]
        return max(ends, default=max(self._now, self._start + usual, *(self._ends[task_id].at for task_id in ahead)))

    @property
    def is_planned(self) -> bool:
        """Its finish rests on what its tasks usually take."""
        plans = self._plans or {}
        if self._graph:
            return bool(self._tasks and plans)
        return any(task.task_id in plans for task in self._under_way)

    @property
    def at_usual_pace(self) -> bool:
        """Tasks are under way, and each is within its usual time."""
        return bool(self._under_way) and not self._overdue

    @cached_property
    def _under_way(self) -> list[Task]:
        return [task for task in self._tasks.values() if _began(task) and not is_done(task)]

    def _place(self, task_id: str) -> None:
        task = self._tasks.get(task_id)
        began = _began(task) if task else None
        links = [self._ends[parent] for parent in self._known.get(task_id, ())]
        if began is not None:
            # A trigger rule such as `one_success` lets a task start before all its upstream have ended.
            links = [link for link in links if not link.projected and link.at <= began + CLOCK_SKEW]
        ready = self._ready[task_id] = max(links, default=_Link(self._start))
        end = None if task is None or predates(task, self._start) else self._end(task, began, ready)
        # A task that takes no part, such as a skipped one, hands on the chain that reaches it.
        self._ends[task_id] = end or _Link(max(ready.at, (task and task.ended) or 0), *ready[1:])
        if end and task_id in self._known and not ready.projected:
            self.waits[task_id] = max(0, (began or self._now) - ready.at)

    def _end(self, task: Task, began: float | None, ready: _Link) -> _Link | None:
        if is_done(task):
            return _Link(max(task.ended, ready.at), task.task_id) if began and task.ended else None
        if self._plans is None:
            return _Link(self._now, task.task_id, projected=True) if began else None
        plan = self._plans.get(task.task_id, _NO_PLAN)
        begins = began or max(self._now, ready.at + plan.wait)
        waiting = is_waiter(task) and (began is not None or task.state in WAITING_STATES)
        if waiting:
            self.waits_in.append(task.task_id)
        end = self._wait_ends.get(task.task_id)
        if end is None:
            end = begins + plan.work
            self._overdue |= began is not None and end <= self._now
            if end <= self._now and (longer := plan.longer[bisect_right(plan.longer, self._now - begins) :]):
                end = begins + median(longer)
            elif end <= self._now and waiting:
                # It has never waited this long, and nothing in the run itself will end the wait.
                end = inf
        if end == inf:
            self.open_ended, end = True, begins
        return _Link(max(self._now, begins, end), task.task_id, projected=True)

    @cached_property
    def _critical_path(self) -> list[str]:
        """Back from the task that ends last, each time to the upstream task that held it up."""
        if not self._graph or not self._ends:
            return []
        link = max(reversed(self._ends.values()), key=lambda each: each.at)
        path = []
        while link.task_id:
            path.append(link.task_id)
            link = self._ready[link.task_id]
        return path[::-1]
