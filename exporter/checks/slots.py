"""Finds why a scheduled task is not queued: a full pool, a concurrency limit, or the executor's `parallelism`."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from statistics import median
from typing import NamedTuple

from exporter.checks.doubts import READ_ERROR_GRACE
from exporter.checks.model import (
    AirflowVerdicts,
    DagVerdict,
    StalledPool,
    StuckReason,
)
from exporter.model.facts import (
    ActiveTask,
    AirflowFacts,
    DagFacts,
    Run,
    Task,
    TaskRules,
)
from exporter.model.gaps import Fact
from exporter.problems import kinds
from exporter.problems.details import (
    BusySlots,
    PoolHolders,
)
from exporter.problems.problem import Problem, problem_id
from exporter.settings import MINUTE
from exporter.stats.capacity import PoolUse
from exporter.thresholds import Thresholds
from exporter.words import count, some_of

HOLDING_STATES = ("running", "queued")
_IN_FLIGHT = (*HOLDING_STATES, "deferred", "awaiting_input")
_HANDOVER = 2 * MINUTE
"""How long a slot may stay empty after a task has ended, while the scheduler gets to the next task."""
_SLOWER_THAN_SIBLINGS = 2
_LEAST_PARALLELISM = 8
"""The lowest `parallelism` that we assume. Airflow's default is 32, and its database does not store the setting."""
DAGS_WITHOUT_SLOTS = 2
NAMED_HOLDERS = 3


class Obstacle(NamedTuple):
    """The full pool or the concurrency limit that keeps a scheduled task from being queued.

    If both fields are empty, neither explains the wait, and the likely cause is Airflow's `parallelism`.
    """

    pool: str = ""
    limit: str = ""
    """The concurrency limit that is reached, written like `max_active_tasks=1`."""


class _TaskFilter(NamedTuple):
    """A filter that matches the tasks of a DAG that share one pool or concurrency limit.

    An empty field matches any task.
    """

    run_pk: int | None = None
    task_id: str = ""
    pool: str = ""
    states: tuple[str, ...] = HOLDING_STATES
    """The states in which a task counts towards the limit."""

    def has(self, run_pk: int | None, task: ActiveTask | Task) -> bool:
        return self.run_pk in (None, run_pk) and self.task_id in ("", task.task_id) and self.pool in ("", task.pool)


class SlotJudge:
    """Finds what keeps the scheduled tasks of one DAG from being queued, at one moment."""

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
        """Prepares to check `work`, the DAG's active task instances.

        `as_in_airflow_3` selects Airflow 3's rules: `max_active_tasks` applies to each run separately, and deferred
        tasks count towards a task's own limits.
        """
        self._facts, self._work, self._thresholds = facts, work, thresholds
        self._task_limit, self._pools, self._limits_each_run, self._now = task_limit, pools, as_in_airflow_3, now
        self._at_own_limit = _IN_FLIGHT if as_in_airflow_3 else HOLDING_STATES
        self._found: dict[tuple[int, str, str, int], Obstacle | None] = {}
        self._moving: dict[_TaskFilter, bool] = {}
        self._taken: dict[_TaskFilter, tuple[int, int]] = {}

    def obstacle(self, task: ActiveTask, run: Run) -> Obstacle | None:
        """Returns the pool or limit that holds back a task that has long been scheduled. None if the wait is normal."""
        key = run.id, task.task_id, task.pool, task.pool_slots
        if key not in self._found:
            self._found[key] = self._judge(task, run)
        return self._found[key]

    def _judge(self, task: ActiveTask, run: Run) -> Obstacle | None:
        pool = self._pools.get(task.pool)
        if self._pools and (pool is None or 0 <= pool.slots < task.pool_slots):
            return Obstacle(pool=task.pool)
        for name, limit, sharers in self._limits(task, run):
            holders, just_left = self._slots_taken(sharers)
            if holders + just_left >= limit:
                if limit == 0 or not self._moves(sharers):
                    return Obstacle(limit=f"{name}={limit}")
                if holders >= limit or not _is_full(pool, task):
                    return None
        if self._usually_starts_later(task, run):
            return None
        if pool and _is_full(pool, task):
            sharers = _TaskFilter(pool=task.pool, states=holding_states(pool))
            return None if self._moves(sharers) else Obstacle(pool=task.pool)
        hidden_limits = self._facts.rules.hidden_task_limits
        if hidden_limits and self._moves(_TaskFilter(task_id=task.task_id, states=self._at_own_limit)):
            return None
        may_have_a_reason = hidden_limits or self._may_wait_for_the_executor
        return None if may_have_a_reason and self._moves(_TaskFilter()) else Obstacle()

    def _limits(self, task: ActiveTask, run: Run) -> Iterator[tuple[str, int, _TaskFilter]]:
        rules = self._facts.rules.tasks.get(task.task_id, TaskRules())
        if self._max_active_tasks is not None:
            yield "max_active_tasks", self._max_active_tasks, _TaskFilter(run.id if self._limits_each_run else None)
        if rules.max_active is not None:
            yield (
                "max_active_tis_per_dag",
                rules.max_active,
                _TaskFilter(task_id=task.task_id, states=self._at_own_limit),
            )
        if rules.max_active_in_run is not None:
            sharers = _TaskFilter(run.id, task.task_id, states=self._at_own_limit)
            yield "max_active_tis_per_dagrun", rules.max_active_in_run, sharers

    @cached_property
    def _max_active_tasks(self) -> int | None:
        stored = self._facts.dag.max_active_tasks
        return self._facts.rules.max_active_tasks if stored is None else stored

    @cached_property
    def _in_flight(self) -> list[ActiveTask]:
        return [task for task in self._work if task.state in _IN_FLIGHT]

    def _holders(self, sharers: _TaskFilter) -> list[ActiveTask]:
        return [task for task in self._in_flight if task.state in sharers.states and sharers.has(task.run_pk, task)]

    @cached_property
    def _ends(self) -> list[tuple[int, Task, float]]:
        """The DAG's tasks that ended within `scheduled_after`, each as (`Run.id`, task, seconds since it ended)."""
        since = self._now - self._thresholds.scheduled_after
        return [
            (pk, task, self._now - ended)
            for pk, tasks in self._facts.tasks.items()
            if (self._facts.runs_by_id[pk].ended or self._now) > since
            for task in tasks
            if task.started is not None and (ended := task.last_ended or task.ended or 0) > since
        ]

    def _ended_within(self, sharers: _TaskFilter, seconds: float) -> int:
        return sum(ago <= seconds and sharers.has(pk, task) for pk, task, ago in self._ends)

    def _slots_taken(self, sharers: _TaskFilter) -> tuple[int, int]:
        """Returns how many tasks hold a slot of this pool or limit, and how many have only just released one."""
        if sharers not in self._taken:
            self._taken[sharers] = len(self._holders(sharers)), self._ended_within(sharers, _HANDOVER)
        return self._taken[sharers]

    def _moves(self, sharers: _TaskFilter) -> bool:
        """Whether the tasks that share a pool or limit make progress: one ended recently, or runs at normal speed."""
        if sharers not in self._moving:
            self._moving[sharers] = bool(self._ended_within(sharers, self._thresholds.scheduled_after)) or any(
                map(self._keeps_pace, self._holders(sharers))
            )
        return self._moving[sharers]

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
        """Whether the executor's `parallelism` could be why the DAG's scheduled tasks wait.

        This is ruled out when few pool slots are in use, other tasks of this DAG have slots, and only one task waits.
        """
        busy = sum(pool.used for pool in self._pools.values())
        scheduled = sum(task.state == "scheduled" for task in self._work)
        return (
            self._max_active_tasks is None
            or busy >= _LEAST_PARALLELISM
            or scheduled > 1
            or not self._holders(_TaskFilter())
        )

    @cached_property
    def _usual_starts(self) -> Mapping[str, float]:
        """For each task id, the median number of seconds from the start of a successful run to the task's start."""
        offsets: dict[str, list[float]] = {}
        for pk, tasks in self._facts.tasks.items():
            if (run := self._facts.runs_by_id[pk]).state == "success" and run.started is not None:
                for task in tasks:
                    if task.started is not None:
                        offsets.setdefault(task.task_id, []).append(task.started - run.started)
        least = self._thresholds.baseline_min_runs
        return {task_id: median(seen) for task_id, seen in offsets.items() if len(seen) >= least}

    def _usually_starts_later(self, task: ActiveTask, run: Run) -> bool:
        """Whether the task usually starts this late in its run, as when a pool is full at this hour every night."""
        usual = self._usual_starts.get(task.task_id)
        if usual is None or run.started is None:
            return False
        return self._now - run.started <= usual + self._thresholds.limit_min_margin


def holding_states(pool: PoolUse | None) -> tuple[str, ...]:
    return (*HOLDING_STATES, "deferred") if pool and pool.counts_deferred else HOLDING_STATES


def _is_full(pool: PoolUse | None, task: ActiveTask) -> bool:
    return pool is not None and 0 <= pool.slots < pool.used + task.pool_slots


def stalled_pools(
    facts: AirflowFacts, dags: Mapping[str, DagVerdict], pools: Mapping[str, PoolUse]
) -> Iterator[StalledPool]:
    stuck = Counter(task.pool for verdict in dags.values() for task in verdict.stuck if task.pool)
    for name in sorted(stuck):
        states = holding_states(pools.get(name))
        holders = [task for task in facts.active_tasks if task.pool == name and task.state in states]
        holders.sort(key=lambda task: (task.since or facts.now, task.dag_id, task.task_id))
        keys = tuple(dict.fromkeys((task.dag_id, task.run_id, task.task_id) for task in holders))
        if pool := pools.get(name):
            yield StalledPool(name, pool.slots, pool.waiting, keys)
        else:
            yield StalledPool(name, None, stuck[name], keys)


def pool_problems(airflow: AirflowVerdicts) -> Iterator[Problem]:
    for pool in airflow.installation.stalled_pools:
        holders = list(dict.fromkeys(f"{dag_id}.{task_id}" for dag_id, _, task_id in pool.holders))
        if pool.slots is None:
            why, runbook = "it does not exist", "Create the pool, or correct its name in the tasks that ask for it."
        elif holders:
            why = f"it has {count(pool.slots, 'slot')}, held by {some_of(holders, NAMED_HOLDERS)}"
            runbook = "End the tasks that hold its slots, or enlarge the pool."
        else:
            why = f"it has {count(pool.slots, 'slot')}, which is too few"
            runbook = "No task holds its slots. Enlarge the pool, or lower pool_slots in the tasks that wait."
        yield Problem(
            kinds.POOL,
            pool.name,
            f"{count(pool.waiting, 'task')} waiting; {why}",
            details=PoolHolders(pool.slots, tuple(holders[:NAMED_HOLDERS])),
            own_runbook=runbook,
            # A full pool only delays tasks. If the tasks that hold its slots hang, they are the cause.
            stops_work=not holders,
            cause=_stuck_holder(pool, airflow),
        )


def _stuck_holder(pool: StalledPool, airflow: AirflowVerdicts) -> str | None:
    """If every task that holds a slot of the pool is stuck, returns the id of the first one's problem; else None."""
    verdicts = filter(None, map(airflow.dags.get, {dag_id for dag_id, _, _ in pool.holders}))
    stuck = {task[:3] for verdict in verdicts for task in verdict.stuck if not task.pool and not task.waits_for}
    if not pool.holders or not stuck.issuperset(pool.holders):
        return None
    dag_id, run_id, _ = pool.holders[0]
    return problem_id(kinds.STUCK, dag_id, run_id)


def queues_no_tasks(dags: Iterable[DagVerdict]) -> bool:
    """Whether several DAGs have tasks stuck as `scheduled` that no pool or concurrency limit explains."""
    without_slots = {
        task.dag_id
        for verdict in dags
        for task in verdict.stuck
        if task.reason is StuckReason.SCHEDULED and not task.pool and not task.waits_for
    }
    return len(without_slots) >= DAGS_WITHOUT_SLOTS


def parallelism_problems(airflow: AirflowVerdicts) -> Iterator[Problem]:
    if airflow.installation.queues_no_tasks and not airflow.scheduler_silent:
        busy = sum(task.state in HOLDING_STATES for task in airflow.facts.active_tasks)
        why, grace = "no pool or limit explains the wait", 0.0
        if pools_unknown := Fact.POOLS in airflow.facts.gaps:
            why, grace = "a full pool may explain the wait (pools cannot be read)", READ_ERROR_GRACE
        runbook = "No task runs, so the executor has lost track of its slots. Restart the scheduler."
        yield Problem(
            kinds.PARALLELISM,
            "scheduler",
            f"{why}, and {count(busy, 'task')} running or queued",
            details=BusySlots(busy),
            own_runbook="" if busy or pools_unknown else runbook,
            stops_work=not busy,
            grace=grace,
        )
