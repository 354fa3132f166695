"""Why a task is stuck, or what it is waiting for."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from exporter.model.facts import ActiveTask, DagFacts, Run, RunKind
from exporter.verdicts.model import PoolUse, StuckReason, WaitingTask
from exporter.verdicts.thresholds import Thresholds

_WAITING_STATES = {
    "up_for_reschedule": "sensor",
    "deferred": "deferred",
    "up_for_retry": "retry",
    "awaiting_input": "input",
}

Stuck = tuple[StuckReason, float]
"""The reason, and for how many seconds."""


def _waits_for(task: ActiveTask) -> str | None:
    if task.state == "running" and task.operator.endswith(("Sensor", "SensorAsync", "SensorOperator")):
        return "sensor"
    return _WAITING_STATES.get(task.state)


def judge_waiting(tasks: Iterable[ActiveTask], now: float) -> tuple[WaitingTask, ...]:
    longest: dict[tuple[str, str], float] = {}
    for task in tasks:
        if (kind := _waits_for(task)) and task.since is not None:
            longest[task.task_id, kind] = max(longest.get((task.task_id, kind), 0), now - task.since)
    return tuple(WaitingTask(*key, seconds) for key, seconds in sorted(longest.items()))


def ready_since(facts: DagFacts, run: Run, task_id: str) -> float | None:
    """For versions that do not record when a task was scheduled. None for a retry, whose delay we cannot see."""
    tasks = facts.tasks.get(run.id, ())
    if any(task.task_id == task_id and task.started is not None for task in tasks):
        return None
    if facts.structure:
        tasks = tuple(task for task in tasks if task_id in facts.structure.downstream.get(task.task_id, ()))
    return max(filter(None, [run.started, *(task.ended for task in tasks)]), default=None)


@dataclass(frozen=True)
class StuckJudge:
    """For the tasks of one DAG. The first reason that holds is the reason."""

    facts: DagFacts
    thresholds: Thresholds
    task_limit: Callable[[Run, str], float | None]
    pools: Mapping[str, PoolUse]
    queue_last_start: Mapping[str, float]
    now: float

    def judge(self, task: ActiveTask, run: Run | None, since: float) -> Stuck | None:
        age = self.now - since
        if task.state == "running":
            return self._running(task, run, age)
        if task.state == "queued":
            idle = min(age, self.now - self.queue_last_start.get(task.queue, 0))
            return (StuckReason.QUEUED, age) if idle >= self.thresholds.queued_after else None
        if task.state == "scheduled" and age >= self.thresholds.scheduled_after:
            pool = self.pools.get(task.pool)
            full = pool is not None and 0 <= pool.slots < pool.used + task.pool_slots
            return StuckReason.POOL_FULL if full else StuckReason.SCHEDULED, age
        return None

    def _running(self, task: ActiveTask, run: Run | None, age: float) -> Stuck | None:
        thresholds = self.thresholds
        limit = self.task_limit(run, task.task_id) if run else None
        if run is None or run.finished:
            outlived = min(age, self.now - run.ended) if run and run.ended is not None else age
            if outlived >= thresholds.leftover_after:
                return StuckReason.LEFTOVER, outlived
        elif age > (thresholds.earlier_date_after if limit is None else limit) and self._overtaken(run):
            return StuckReason.LEFTOVER, age
        silence = age if task.heartbeat is None else min(age, self.now - task.heartbeat)
        if silence >= thresholds.no_heartbeat_after:
            return StuckReason.NO_HEARTBEAT, silence
        if age >= thresholds.too_long_after and age > (limit or 0) and not _waits_for(task):
            return StuckReason.TOO_LONG, age
        return None

    def _overtaken(self, run: Run) -> bool:
        return run.kind is not RunKind.BACKFILL and any(
            later.due > run.due and later.kind is RunKind.SCHEDULED and later.finished for later in self.facts.runs
        )
