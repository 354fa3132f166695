"""The whole course of one run, worked out in advance. A time that never comes is `NEVER`."""

import math
from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from airflow_oncall.demo.world.specs import MINUTE, NEVER, DagSpec, Fate, Mishap, TaskSpec

RETRY_DELAY = 5 * MINUTE
SLOW_FACTOR = 4
WORKER_LOST_AFTER = 15 * MINUTE
_WAITS = {Fate.STAYS_DEFERRED: "deferred", Fate.KEEPS_POKING: "up_for_reschedule"}


class Try(NamedTuple):
    scheduled: float
    queued: float
    started: float
    ended: float
    outcome: str

    def state_at(self, now: float) -> str:
        if now >= self.ended:
            return self.outcome
        return "running" if now >= self.started else "queued" if now >= self.queued else "scheduled"


class TaskPlan(NamedTuple):
    spec: TaskSpec
    map_index: int
    tries: tuple[Try, ...]
    mishap: Mishap | None

    @property
    def outcome(self) -> str:
        return self.tries[-1].outcome

    @property
    def done(self) -> float:
        return NEVER if self.outcome in _WAITS.values() else self.tries[-1].ended

    @property
    def last_heartbeat(self) -> float:
        lost = self.mishap and self.mishap.fate is Fate.LOSES_ITS_WORKER
        return self.tries[-1].started + WORKER_LOST_AFTER if lost else self.done


class RunPlan(NamedTuple):
    dag: DagSpec
    due: int
    started: float
    ended: float
    outcome: str
    tasks: tuple[TaskPlan, ...]


def plan_run(dag: DagSpec, due: int) -> RunPlan:
    """Seeded by its arguments alone, so a run is the same whenever it is planned."""
    dice = Random(f"{dag.dag_id} {due}")
    pace = dag.pace(due) * math.exp(dice.uniform(-dag.noise, dag.noise))
    mishaps = {mishap.task_id: mishap for mishap in dag.mishaps if mishap.strikes(due)}
    started = due + dice.uniform(0.2, 4)
    plans: dict[str, list[TaskPlan]] = {}
    for spec in dag.tasks:
        upstream = [plan for task_id in spec.upstream for plan in plans[task_id]]
        plans[spec.task_id] = list(_plan_task(spec, started, upstream, mishaps.get(spec.task_id), pace, dice))

    tasks = tuple(plan for instances in plans.values() for plan in instances)
    inner = {task_id for spec in dag.tasks for task_id in spec.upstream}
    green = all(plan.outcome == "success" for plan in tasks if plan.spec.task_id not in inner)
    ended = max(plan.done for plan in tasks) + dice.uniform(0.2, 1)
    return RunPlan(dag, due, started, ended, "success" if green else "failed", tasks)


def _plan_task(
    spec: TaskSpec, run_started: float, upstream: list[TaskPlan], mishap: Mishap | None, pace: float, dice: Random
) -> Iterator[TaskPlan]:
    ready = max((plan.done for plan in upstream), default=run_started)
    upset = [plan for plan in upstream if plan.outcome in ("failed", "upstream_failed", "skipped")]
    if upset and not spec.always_runs:
        when = min(plan.done for plan in upset)
        outcome = "skipped" if upset[0].outcome == "skipped" else "upstream_failed"
        yield TaskPlan(spec, -1, (Try(when, when, when, when, outcome),), None)
        return
    indexes = range(spec.copies) or [-1]
    for index in indexes:
        struck = mishap if index == indexes[-1] else None
        seconds = spec.minutes * MINUTE * pace * dice.uniform(0.93, 1.07)
        yield TaskPlan(spec, index, _tries(ready, seconds, struck.fate if struck else None, dice), struck)


def _tries(ready: float, seconds: float, fate: Fate | None, dice: Random) -> tuple[Try, ...]:
    scheduled = ready + dice.uniform(0.1, 1)
    queued = scheduled + dice.uniform(0.1, 1)
    started = queued + min(seconds / 8, 25) * dice.uniform(0.1, 1)
    usual = Try(scheduled, queued, started, started + seconds, "success")
    match fate:
        case None:
            return (usual,)
        case Fate.FAILS:
            return (usual._replace(ended=started + seconds * 0.6, outcome="failed"),)
        case Fate.FAILS_ONCE:
            first = usual._replace(ended=started + seconds * 0.3, outcome="up_for_retry")
            return (first, *_tries(first.ended + RETRY_DELAY, seconds, None, dice))
        case Fate.IS_SLOW:
            return (usual._replace(ended=started + seconds * SLOW_FACTOR),)
        case Fate.TIMES_OUT_THE_RUN:
            # Airflow 3 skips what is left of such a run, and fails no task.
            return (usual._replace(ended=started + seconds * SLOW_FACTOR, outcome="skipped"),)
        case Fate.HANGS | Fate.LOSES_ITS_WORKER:
            return (usual._replace(ended=NEVER),)
        case Fate.STAYS_QUEUED:
            return (usual._replace(started=NEVER, ended=NEVER),)
        case Fate.STAYS_SCHEDULED:
            return (usual._replace(queued=NEVER, started=NEVER, ended=NEVER),)
        case Fate.STAYS_DEFERRED | Fate.KEEPS_POKING:
            return (usual._replace(ended=started + 1, outcome=_WAITS[fate]),)
