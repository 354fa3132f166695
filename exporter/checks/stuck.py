"""Why a task is stuck, or what it is waiting for."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from exporter.checks.model import StuckReason, WaitingTask
from exporter.checks.stops.idle_runs import IdleRun, waits_its_turn
from exporter.checks.stops.model import Process
from exporter.checks.stops.slots import SlotJudge
from exporter.model.facts import ActiveTask, AirflowFacts, DagFacts, Run, RunKind, TaskRules
from exporter.model.gaps import Fact
from exporter.model.waiting import is_sensor
from exporter.settings import DAY
from exporter.thresholds import Thresholds

_WAITING_STATES = {
    "up_for_reschedule": "sensor",
    "deferred": "deferred",
    "up_for_retry": "retry",
    "awaiting_input": "input",
}

_LONGEST_RETRY_DELAY = DAY
"""Airflow's own cap on a delay that grows."""


class Stuck(NamedTuple):
    reason: StuckReason
    seconds: float
    pool: str = ""
    waits_for: str = ""


def _waits_for(task: ActiveTask) -> str | None:
    if task.state == "running" and is_sensor(task.operator):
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
    slots: SlotJudge
    airflow: AirflowFacts
    triggerer: Process

    @property
    def now(self) -> float:
        return self.airflow.now

    def judge(self, task: ActiveTask, run: Run | None, since: float) -> Stuck | None:
        age = self.now - since
        if task.state == "running":
            return self._running(task, run, age)
        if task.state == "queued":
            return self._queued(task, age)
        if task.state == "deferred":
            return self._deferred(task, age)
        if age < self.thresholds.scheduled_after or run is None:
            return None
        if task.state == "scheduled":
            return self._scheduled(task, run, age)
        if task.state == "up_for_retry":
            age -= self.facts.rules.tasks.get(task.task_id, TaskRules()).retry_delay or _LONGEST_RETRY_DELAY
        elif task.state not in ("restarting", "shutdown"):
            return self._not_resumed(task)
        return self._left_alone(age)

    def judge_idle(self, idle: IdleRun, last_stopped: float) -> Stuck | None:
        if self.now - max(idle.since, last_stopped) < self.thresholds.scheduled_after or waits_its_turn(
            self.facts, idle
        ):
            return None
        if idle.earlier:
            return Stuck(StuckReason.EARLIER_RUN, self.now - idle.since, waits_for=idle.earlier.run_id)
        return Stuck(StuckReason.NOT_SCHEDULED, self.now - idle.since)

    def _left_alone(self, seconds: float) -> Stuck | None:
        # Airflow leaves a broken DAG's runs alone, and that is told as the import error.
        late = seconds >= self.thresholds.scheduled_after and not self.facts.dag.import_error
        return Stuck(StuckReason.NOT_SCHEDULED, seconds) if late else None

    def _not_resumed(self, task: ActiveTask) -> Stuck | None:
        return None if task.resumes_by is None else self._left_alone(self.now - task.resumes_by)

    def _queued(self, task: ActiveTask, age: float) -> Stuck | None:
        thresholds = self.thresholds
        idle = min(age, self.now - self.airflow.queue_last_start.get(task.queue, 0))
        if idle >= thresholds.queued_after:
            return Stuck(StuckReason.QUEUED, age)
        # Its message was lost, say, or its pod fits on no node.
        overtaken_by = self.airflow.queue_reached.get(task.queue, 0) - (self.now - age)
        if age >= thresholds.scheduled_after and overtaken_by >= thresholds.queued_after:
            return Stuck(StuckReason.PASSED_OVER, age)
        return None

    def _scheduled(self, task: ActiveTask, run: Run, age: float) -> Stuck | None:
        if (obstacle := self.slots.obstacle(task, run)) is None:
            return None
        full = any(pool.name == obstacle.pool for pool in self.airflow.pools)
        return Stuck(StuckReason.POOL_FULL if full else StuckReason.SCHEDULED, age, obstacle.pool, obstacle.limit)

    def _deferred(self, task: ActiveTask, age: float) -> Stuck | None:
        if self.triggerer.down:
            return Stuck(StuckReason.NO_TRIGGERER, min(age, self.now - (self.triggerer.heartbeat or 0)))
        since = self.airflow.waits.triggers_tended.get((task.dag_id, task.run_id, task.task_id))
        if since is not None and self.now - since >= self.thresholds.scheduled_after:
            return Stuck(StuckReason.NO_TRIGGERER, self.now - since)
        return self._not_resumed(task)

    def _running(self, task: ActiveTask, run: Run | None, age: float) -> Stuck | None:
        thresholds = self.thresholds
        limit = self.task_limit(run, task.task_id) if run else None
        if run is None or run.finished:
            outlived = min(age, self.now - run.ended) if run and run.ended is not None else age
            if outlived >= thresholds.leftover_after:
                return Stuck(StuckReason.LEFTOVER, outlived)
        elif age > (thresholds.earlier_date_after if limit is None else limit) and self._overtaken(run):
            return Stuck(StuckReason.LEFTOVER, age)
        silence = age if task.heartbeat is None else min(age, self.now - task.heartbeat)
        if silence >= thresholds.no_heartbeat_after and Fact.TASK_HEARTBEATS not in self.airflow.gaps:
            return Stuck(StuckReason.NO_HEARTBEAT, silence)
        if age >= thresholds.too_long_after and age > (limit or 0) and not _waits_for(task):
            return Stuck(StuckReason.TOO_LONG, age)
        return None

    def _overtaken(self, run: Run) -> bool:
        return run.kind is not RunKind.BACKFILL and any(
            later.due > run.due and later.kind is RunKind.SCHEDULED and later.finished for later in self.facts.runs
        )
