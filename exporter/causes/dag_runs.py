"""Looks up one DAG's runs and tasks: what blocks a task, when it usually succeeds, and which run is due next."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from math import inf
from statistics import median
from typing import NamedTuple

from exporter.model.facts import NO_STATE, DagFacts, Run, RunKind, Task
from exporter.model.retention import RUNS_WITH_TASKS
from exporter.model.schedule import ScheduleKind
from exporter.settings import MINUTE

EXPECTED = "expected"
"""The state of a placeholder for a run that Airflow has not created yet."""
PASSED = ("success", "skipped")
BROKEN = ("failed", "upstream_failed")
LATE_MARGIN = 5 * MINUTE
_LATE_SPREADS = 6
_MOST_MISSING_TICKS = 2000

TaskIds = tuple[str, ...]
"""The ids of some tasks of a run. An empty tuple means the whole run."""


def date_of(run: Run) -> float:
    """Returns the run's logical date, by which a sensor finds it, or its due time if it has no logical date."""
    return run.due if run.logical_date is None else run.logical_date


def _may_be_in_the_way(tasks: Mapping[str, Task], task_ids: TaskIds) -> list[str]:
    """Returns the tasks that may block `task_ids`, for a DAG whose task dependencies are unknown.

    A failed task can block only a task that Airflow has marked `upstream_failed`.
    """
    if not task_ids or not tasks.keys() >= set(task_ids):
        return list(tasks)
    states = {tasks[task_id].state for task_id in task_ids}
    return [
        task_id
        for task_id, task in tasks.items()
        if task_id in task_ids or ("upstream_failed" if task.state in BROKEN else NO_STATE) in states
    ]


class _Index(NamedTuple):
    as_read: Sequence[Task]
    tasks: Mapping[str, Task]
    frontiers: dict[TaskIds, list[Task]]


class DagRuns:
    """Looks up one DAG's runs and tasks, and their usual timing. Results are cached until the DAG's data changes."""

    def __init__(self, facts: DagFacts, earlier: "DagRuns | None" = None) -> None:
        self.facts = facts
        self.on_a_clock = facts.dag.schedule.kind is not ScheduleKind.UNTIMED
        same_edges = earlier is not None and earlier.facts.structure is facts.structure
        self._parents: Mapping[str, Sequence[str]] | None = earlier._parents if earlier and same_edges else None
        # A run's tasks stay the same tuple until they are read from Airflow again, which outdates its index.
        known = earlier._indexes.copy() if earlier and same_edges else {}
        self._indexes: dict[int, _Index] = {
            pk: each for pk, each in known.items() if facts.tasks.get(pk) is each.as_read
        }
        same_runs = earlier is not None and (earlier.facts.runs, earlier.facts.dag) == (facts.runs, facts.dag)
        self.version: object = earlier.version if earlier and same_runs else object()
        """A cache key that stays the same object until one of the DAG's runs is created, ends or is cleared."""
        self._lengths: dict[TaskIds, list[float]] = earlier._lengths if earlier and same_runs else {}

    def tasks(self, run: Run) -> Mapping[str, Task]:
        return (self._indexes.get(run.id) or self._index(run)).tasks

    def _index(self, run: Run) -> _Index:
        if (index := self._indexes.get(run.id)) is None:
            as_read = self.facts.tasks.get(run.id, ())
            index = self._indexes[run.id] = _Index(as_read, {task.task_id: task for task in as_read}, {})
        return index

    def past_task(self, run: Run, task_id: str) -> Task | None:
        """Returns the run's task with this id, or None.

        Unlike `tasks`, this builds no index of the run's tasks, so it suits a run that is looked at only once.
        """
        if known := self._indexes.get(run.id):
            return known.tasks.get(task_id)
        return self.facts.task(run, task_id)

    def parents(self, task_id: str) -> Sequence[str]:
        if self._parents is None:
            parents = defaultdict(list)
            for parent, children in self.facts.structure.downstream.items() if self.facts.structure else ():
                for child in children:
                    parents[child].append(parent)
            self._parents = dict(parents)
        return self._parents.get(task_id, ())

    def lineage(self, run: Run, task_ids: TaskIds) -> set[str]:
        """Returns `task_ids` and all tasks upstream of them.

        Returns all of the DAG's tasks if `task_ids` is empty, or if the task dependencies are unknown.
        """
        if not task_ids or self.facts.structure is None:
            return set(self.facts.structure.downstream if self.facts.structure else self.tasks(run))
        seen, unvisited = set(task_ids), list(task_ids)
        while unvisited:
            new = set(self.parents(unvisited.pop())) - seen
            seen |= new
            unvisited += new
        return seen

    def frontier(self, run: Run, task_ids: TaskIds) -> list[Task]:
        """Returns the tasks that hold up `task_ids`: those among or upstream of them that are next to run or to fix.

        Such a task has not succeeded, and no parent task blocks it.
        """
        _, tasks, frontiers = self._index(run)
        if task_ids not in frontiers:
            structure, found = self.facts.structure, []
            unvisited = list((task_ids or structure.leaves) if structure else _may_be_in_the_way(tasks, task_ids))
            seen = set(unvisited)
            while unvisited:
                task = tasks.get(unvisited.pop())
                if task is None or task.state == "success":
                    continue
                if parents := self.parents_in_the_way(run, task):
                    unvisited += set(parents) - seen
                    seen.update(parents)
                else:
                    found.append(task)
            frontiers[task_ids] = found
        return frontiers[task_ids]

    def parents_in_the_way(self, run: Run, task: Task) -> list[str]:
        if task.state not in (NO_STATE, "upstream_failed"):
            return []
        tasks = self.tasks(run)
        parents = [each for each in self.parents(task.task_id) if each in tasks and tasks[each].state not in PASSED]
        if task.state == "upstream_failed":
            return parents
        # Airflow has not marked the task as blocked, so its trigger rule allows a failed parent.
        return [each for each in parents if tasks[each].state not in BROKEN] or parents

    def ready_at(self, run: Run, task_id: str) -> float:
        """Returns when the task could first have started: when its run had started and its parent tasks had ended.

        The task's own start time is not used, since for a rescheduled sensor that is only the latest poke.
        """
        parents = (self.past_task(run, parent) for parent in self.parents(task_id))
        return max([run.started or run.due, *(parent.ended for parent in parents if parent and parent.ended)])

    def succeeded_at(self, run: Run, task_ids: TaskIds) -> float | None:
        """Returns when the last of `task_ids` succeeded, or None. This is estimated if the tasks are not in memory."""
        start = run.started or run.due
        if not task_ids:
            return (run.ended or start) if run.state == "success" else None
        if run.id not in self.facts.tasks:
            return start + min(self._past_lengths(task_ids), default=0) if run.state == "success" else None
        latest = 0.0
        for task_id in task_ids:
            task = self.past_task(run, task_id)
            if task is None or task.state != "success":
                return None
            latest = max(latest, task.ended or start)
        return latest

    def is_late(self, run: Run, task_ids: TaskIds, moment: float) -> bool:
        """Whether, at `moment`, these tasks of the run are well past the time by which they usually succeed."""
        lengths = self._past_lengths(task_ids)
        if not lengths:
            return False
        usual = median(lengths)
        spread = median(abs(length - usual) for length in lengths)
        return moment - run.due > usual + max(LATE_MARGIN, _LATE_SPREADS * spread)

    def usually_done_by(self, run: Run, task_ids: TaskIds, moment: float) -> bool:
        """Whether these tasks would usually have succeeded by `moment`. With no history, whether the run is due."""
        return moment - run.due >= median(self._past_lengths(task_ids) or [0])

    def had_its_usual_time(self, run: Run, task_id: str, moment: float) -> bool:
        """Whether the task has been ready to run, at `moment`, for as long as it usually takes."""
        past = (self.past_task(self.facts.runs_by_id[pk], task_id) for pk in self.facts.tasks)
        durations = [
            each.ended - each.started
            for each in past
            if each and each.state == "success" and each.started and each.ended
        ]
        return moment - self.ready_at(run, task_id) >= median(durations or [0])

    def closed_after_its_tasks(self, run: Run) -> bool:
        """Whether the run ended well after its last task. That is the sign of a task that was marked by hand."""
        last_end = max((task.ended or 0 for task in self.facts.tasks.get(run.id, ())), default=inf)
        return (run.ended or 0) > last_end + MINUTE

    def mostly_skips(self, task_id: str) -> bool:
        tasks = (self.past_task(self.facts.runs_by_id[pk], task_id) for pk in self.facts.tasks)
        states = [task.state for task in tasks if task]
        return states.count("skipped") > states.count("success")

    def _past_lengths(self, task_ids: TaskIds) -> list[float]:
        if task_ids not in self._lengths:
            runs = (run for run in reversed(self.regular) if run.id in self.facts.tasks and not run.clears)
            ends = ((run, self.succeeded_at(run, task_ids)) for run in islice(runs, RUNS_WITH_TASKS))
            self._lengths[task_ids] = [end - (run.started or run.due) for run, end in ends if end is not None]
        return self._lengths[task_ids]

    @cached_property
    def regular(self) -> Sequence[Run]:
        """The DAG's runs, oldest first. For a DAG with a time schedule, triggered runs are left out."""
        return sorted((run for run in self.facts.runs if not self.is_by_hand(run)), key=date_of)

    @cached_property
    def by_date(self) -> Mapping[float, Run]:
        return {date_of(run): run for run in reversed(self.facts.runs)}

    def is_by_hand(self, run: Run) -> bool:
        return self.on_a_clock and run.kind is RunKind.TRIGGERED

    def interval_after(self, run: Run) -> float:
        """Returns the seconds from the run's logical date to the next scheduled one, or 0 if that is unknown."""
        following = self.facts.dag.schedule.tick_after(date_of(run))
        return following - date_of(run) if following else 0

    def up_to(self, date: float) -> Iterator[Run]:
        """Yields the runs with a logical date up to `date`, newest first, without a scheduled DAG's manual runs."""
        for position in reversed(range(bisect_right(self.regular, date, key=date_of))):
            yield self.regular[position]

    def after(self, date: float) -> Sequence[Run]:
        return self.regular[bisect_right(self.regular, date, key=date_of) :]

    def latest_for(self, date: float) -> Run | None:
        """Returns the last run on or before `date`, even if Airflow has not created it. Returns None if unknown."""
        if exact := self.by_date.get(date):
            return exact
        latest = next(self.up_to(date), None)
        if latest is None:
            return None if self.regular else self.expected(date, date)
        for _ in range(_MOST_MISSING_TICKS):
            following = self.following(latest)
            if following is None or date_of(following) > date:
                break
            latest = following
        return latest

    def following(self, run: Run) -> Run | None:
        """Returns a placeholder for the scheduled run after `run`, or None if the schedule has ended or is unknown."""
        schedule = self.facts.dag.schedule
        date, due = schedule.tick_after(date_of(run)), schedule.tick_after(run.due)
        end_date = self.facts.structure.end_date if self.facts.structure else None
        if date is None or due is None or (end_date is not None and date > end_date):
            return None
        return self.expected(date, due)

    def next_run(self) -> Run | None:
        """Returns the run that Airflow should create next, or None if the DAG has no schedule that we can read."""
        due = self.facts.dag.next_due
        if self.regular and (following := self.following(self.regular[-1])):
            if due is None or due <= following.due:
                return following
            return self.expected(due - (following.due - date_of(following)), due)
        return self.expected(due, due) if due and self.on_a_clock else None

    def expected(self, date: float, due: float) -> Run:
        kind = RunKind.SCHEDULED if self.on_a_clock else RunKind.TRIGGERED
        return Run(-1, self.facts.dag.dag_id, "", kind, EXPECTED, date, due, None, None, 0)
