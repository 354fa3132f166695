"""Why a scheduled task is not queued, and whether the line in which it stands is moving."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from statistics import median
from typing import NamedTuple

from exporter.checks.model import PoolUse
from exporter.model.facts import ActiveTask, DagFacts, Run, Task, TaskRules
from exporter.settings import MINUTE
from exporter.thresholds import Thresholds

HOLDING_STATES = ("running", "queued")
_IN_FLIGHT = (*HOLDING_STATES, "deferred", "awaiting_input")
_HANDOVER = 2 * MINUTE
"""After a task has ended, its slot may stand empty for a turn of the scheduler."""
_SLOWER_THAN_SIBLINGS = 2
_LEAST_PARALLELISM = 8
"""Airflow's default is 32, and it does not store the setting."""


class Obstacle(NamedTuple):
    """With neither a pool nor a limit, only the executor's `parallelism` or the scheduler itself is left."""

    pool: str = ""
    limit: str = ""
    """As `max_active_tasks=1`."""


class _Line(NamedTuple):
    """Of a DAG's tasks, those that share a limit. An empty field stands for any."""

    run_pk: int | None = None
    task_id: str = ""
    pool: str = ""
    states: tuple[str, ...] = HOLDING_STATES
    """In which a task holds a slot there."""

    def has(self, run_pk: int | None, task: ActiveTask | Task) -> bool:
        return self.run_pk in (None, run_pk) and self.task_id in ("", task.task_id) and self.pool in ("", task.pool)


class SlotJudge:
    """For the tasks of one DAG, at one moment."""

    def __init__(
        self,
        facts: DagFacts,
        work: Sequence[ActiveTask],
        thresholds: Thresholds,
        task_limit: Callable[[Run, str], float | None],
        pools: Mapping[str, PoolUse],
        as_in_airflow_3: bool,
        now: float,
    ) -> None:
        """Airflow 3 counts `max_active_tasks` in each run, and deferred tasks towards a task's own limits."""
        self._facts, self._work, self._thresholds = facts, work, thresholds
        self._task_limit, self._pools, self._limits_each_run, self._now = task_limit, pools, as_in_airflow_3, now
        self._at_own_limit = _IN_FLIGHT if as_in_airflow_3 else HOLDING_STATES
        self._found: dict[tuple[int, str, str, int], Obstacle | None] = {}
        self._moving: dict[_Line, bool] = {}
        self._taken: dict[_Line, tuple[int, int]] = {}

    def obstacle(self, task: ActiveTask, run: Run) -> Obstacle | None:
        """For a task that has long been scheduled. None if the wait is to be expected."""
        key = run.id, task.task_id, task.pool, task.pool_slots
        if key not in self._found:
            self._found[key] = self._judge(task, run)
        return self._found[key]

    def _judge(self, task: ActiveTask, run: Run) -> Obstacle | None:
        pool = self._pools.get(task.pool)
        if self._pools and (pool is None or 0 <= pool.slots < task.pool_slots):
            return Obstacle(pool=task.pool)
        for name, limit, line in self._limits(task, run):
            holders, just_left = self._slots_taken(line)
            if holders + just_left >= limit:
                if limit == 0 or not self._moves(line):
                    return Obstacle(limit=f"{name}={limit}")
                if holders >= limit or not _is_full(pool, task):
                    return None
        if self._usually_starts_later(task, run):
            return None
        if pool and _is_full(pool, task):
            line = _Line(pool=task.pool, states=holding_states(pool))
            return None if self._moves(line) else Obstacle(pool=task.pool)
        hidden_limits = self._facts.rules.hidden_task_limits
        if hidden_limits and self._moves(_Line(task_id=task.task_id, states=self._at_own_limit)):
            return None
        may_have_a_reason = hidden_limits or self._may_wait_for_the_executor
        return None if may_have_a_reason and self._moves(_Line()) else Obstacle()

    def _limits(self, task: ActiveTask, run: Run) -> Iterator[tuple[str, int, _Line]]:
        rules = self._facts.rules.tasks.get(task.task_id, TaskRules())
        if self._max_active_tasks is not None:
            yield "max_active_tasks", self._max_active_tasks, _Line(run.id if self._limits_each_run else None)
        if rules.max_active is not None:
            yield "max_active_tis_per_dag", rules.max_active, _Line(task_id=task.task_id, states=self._at_own_limit)
        if rules.max_active_in_run is not None:
            line = _Line(run.id, task.task_id, states=self._at_own_limit)
            yield "max_active_tis_per_dagrun", rules.max_active_in_run, line

    @cached_property
    def _max_active_tasks(self) -> int | None:
        stored = self._facts.dag.max_active_tasks
        return self._facts.rules.max_active_tasks if stored is None else stored

    @cached_property
    def _in_flight(self) -> list[ActiveTask]:
        return [task for task in self._work if task.state in _IN_FLIGHT]

    def _holders(self, line: _Line) -> list[ActiveTask]:
        return [task for task in self._in_flight if task.state in line.states and line.has(task.run_pk, task)]

    @cached_property
    def _ends(self) -> list[tuple[int, Task, float]]:
        """Of the tasks that gave up a slot lately, with how long ago."""
        since = self._now - self._thresholds.scheduled_after
        return [
            (pk, task, self._now - ended)
            for pk, tasks in self._facts.tasks.items()
            if (self._facts.runs_by_id[pk].ended or self._now) > since
            for task in tasks
            if task.started is not None and (ended := task.last_ended or task.ended or 0) > since
        ]

    def _ended_within(self, line: _Line, seconds: float) -> int:
        return sum(ago <= seconds and line.has(pk, task) for pk, task, ago in self._ends)

    def _slots_taken(self, line: _Line) -> tuple[int, int]:
        """By tasks that hold one, and by those that have only just ended."""
        if line not in self._taken:
            self._taken[line] = len(self._holders(line)), self._ended_within(line, _HANDOVER)
        return self._taken[line]

    def _moves(self, line: _Line) -> bool:
        """A task of this DAG has lately had its turn there, or is having it at its usual pace."""
        if line not in self._moving:
            self._moving[line] = bool(self._ended_within(line, self._thresholds.scheduled_after)) or any(
                map(self._keeps_pace, self._holders(line))
            )
        return self._moving[line]

    def _keeps_pace(self, task: ActiveTask) -> bool:
        run = self._facts.runs_by_id.get(task.run_pk or 0)
        if run is None or run.finished:
            return False
        allowed = self._task_limit(run, task.task_id)
        if allowed is None:
            siblings = (each for each in self._facts.tasks.get(run.id, ()) if each.succeeded)
            longest = max((each.success_seconds / each.succeeded for each in siblings), default=0)
            allowed = _SLOWER_THAN_SIBLINGS * longest
        return self._now - (task.since or self._now) < max(allowed, self._thresholds.scheduled_after)

    @cached_property
    def _may_wait_for_the_executor(self) -> bool:
        """A lone task that an idle Airflow passes over has some other trouble."""
        busy = sum(pool.used for pool in self._pools.values())
        in_line = sum(task.state == "scheduled" for task in self._work)
        return self._max_active_tasks is None or busy >= _LEAST_PARALLELISM or in_line > 1 or not self._holders(_Line())

    @cached_property
    def _usual_starts(self) -> Mapping[str, float]:
        """How far into a run each task starts."""
        offsets: dict[str, list[float]] = {}
        for pk, tasks in self._facts.tasks.items():
            if (run := self._facts.runs_by_id[pk]).state == "success" and run.started is not None:
                for task in tasks:
                    if task.started is not None:
                        offsets.setdefault(task.task_id, []).append(task.started - run.started)
        least = self._thresholds.baseline_min_runs
        return {task_id: median(seen) for task_id, seen in offsets.items() if len(seen) >= least}

    def _usually_starts_later(self, task: ActiveTask, run: Run) -> bool:
        """As when a pool is full at this hour every night."""
        usual = self._usual_starts.get(task.task_id)
        if usual is None or run.started is None:
            return False
        return self._now - run.started <= usual + self._thresholds.limit_min_margin


def holding_states(pool: PoolUse | None) -> tuple[str, ...]:
    return (*HOLDING_STATES, "deferred") if pool and pool.counts_deferred else HOLDING_STATES


def _is_full(pool: PoolUse | None, task: ActiveTask) -> bool:
    return pool is not None and 0 <= pool.slots < pool.used + task.pool_slots
