"""Works out when each task of a simulated run starts and ends, including its waits for other DAGs."""

import math
from collections.abc import Iterator, Mapping
from functools import lru_cache
from random import Random

from oncall_demo.world.plans import FIRST_POKE, RunPlan, TaskPlan, Try
from oncall_demo.world.specs import MINUTE, NEVER, DagSpec, Fate, Mishap, SensorMode, TaskSpec

RETRY_DELAY = 5 * MINUTE
SLOW_FACTOR = 4
_WAITS = {
    Fate.STAYS_DEFERRED: SensorMode.DEFERRED,
    Fate.KEEPS_POKING: SensorMode.RESCHEDULE,
}
_KEPT_PLANS = 10_000
"""The size of the cache of run plans: a little more than the number of runs in the simulated history."""


class Planner:
    """Works out the timing and outcome of each simulated DAG run.

    Randomness is seeded by the DAG and the due time, so a run comes out the same whenever it is planned.
    """

    def __init__(self, dags: Mapping[str, DagSpec]) -> None:
        self._dags = dags
        tasks = [(dag, task) for dag in dags.values() for task in dag.tasks]
        self._producers = {task.outlet: (dag.dag_id, task.task_id) for dag, task in tasks if task.outlet}
        self._parents = {task.triggers: (dag.dag_id, task.task_id) for dag, task in tasks if task.triggers}
        self.plan = lru_cache(_KEPT_PLANS)(self._plan)
        self._cleared: dict[tuple[str, int], float] = {}

    def clear(self, run: RunPlan, now: float) -> None:
        """Records that the demo's user cleared `run` at `now`.

        All cached timings are dropped, because the runs that wait for `run` may now end differently.
        """
        self._cleared[run.dag.dag_id, run.due] = now
        self.plan.cache_clear()

    def plan_run(self, dag: DagSpec, due: int, created: float) -> RunPlan:
        rng = Random(f"{dag.dag_id} {due}")
        mishaps = {mishap.task_id: mishap for mishap in dag.mishaps if mishap.affects(due)}
        run = self._plan_pass(dag, due, created, created, mishaps, rng)
        by_script = due + dag.cleared_after if run.outcome == "failed" else NEVER
        cleared = self._cleared.get((dag.dag_id, due), by_script)
        if run.ended < cleared < NEVER:
            return run._replace(rerun=self._plan_pass(dag, due, created, cleared, {}, rng, run))
        return run

    def _plan(self, dag_id: str, due: int) -> RunPlan:
        dag = self._dags[dag_id]
        if dag.assets:
            arrivals = tuple((asset, self._succeeded(*self._producers[asset], due)) for asset in dag.assets)
            created = _next_second(max(time for _, time in arrivals))
            return self.plan_run(dag, due, created)._replace(arrivals=arrivals)
        if dag_id in self._parents:
            parent, task_id = self._parents[dag_id]
            trigger = next(task for task in self.plan(parent, due).final.tasks if task.spec.task_id == task_id)
            started = NEVER if trigger.outcome == "upstream_failed" else trigger.tries[-1].started
            return self.plan_run(dag, due, _next_second(started))
        return self.plan_run(dag, due, due)

    def _succeeded(self, dag_id: str, target: str, due: int) -> float:
        return self.plan(dag_id, due).succeeded(target) if due <= self._dags[dag_id].last_due else NEVER

    def _plan_pass(
        self,
        dag: DagSpec,
        due: int,
        created: float,
        queued: float,
        mishaps: Mapping[str, Mishap],
        rng: Random,
        before: RunPlan | None = None,
    ) -> RunPlan:
        """Plans the timing and outcome of a run's tasks, for the first execution or for the one after a clear.

        After a clear, `before` is the first execution, and the tasks that succeeded in it are not run again.
        """
        pace = dag.pace(due) * math.exp(rng.uniform(-dag.noise, dag.noise))
        started = queued + rng.uniform(0.2, 4) if queued <= dag.starts_until else NEVER
        plans: dict[str, list[TaskPlan]] = {}
        for spec in dag.tasks:
            earlier = [task for task in before.tasks if task.spec is spec] if before else []
            if earlier and all(task.outcome == "success" for task in earlier):
                plans[spec.task_id] = earlier
                continue
            upstream = [plan for task_id in spec.upstream for plan in plans[task_id]]
            new = self._plan_task(dag, spec, due, started, upstream, mishaps.get(spec.task_id), pace, rng)
            failed_before = any(task.outcome == "failed" for task in earlier)
            plans[spec.task_id] = [task._replace(earlier_tries=1) if failed_before else task for task in new]

        tasks = tuple(plan for instances in plans.values() for plan in instances)
        ended = max(plan.done for plan in tasks) + rng.uniform(0.2, 1)
        ended = ended if ended <= dag.scheduled_until else NEVER
        return RunPlan(
            dag, due, created, queued, started, ended, "success" if _is_green(dag, tasks) else "failed", tasks
        )

    def _plan_task(
        self,
        dag: DagSpec,
        spec: TaskSpec,
        due: int,
        run_started: float,
        upstream: list[TaskPlan],
        mishap: Mishap | None,
        pace: float,
        rng: Random,
    ) -> Iterator[TaskPlan]:
        ready = max([run_started, *(plan.done for plan in upstream)])
        ready = ready if ready <= dag.scheduled_until else NEVER
        not_succeeded = [plan for plan in upstream if plan.outcome in ("failed", "upstream_failed", "skipped")]
        if not_succeeded and not spec.always_runs:
            when = min(plan.done for plan in not_succeeded)
            outcome = "skipped" if not_succeeded[0].outcome == "skipped" else "upstream_failed"
            yield TaskPlan(spec, -1, (Try(when, when, when, when, outcome),))
            return
        indexes = range(spec.copies) or [-1]
        for index in indexes:
            seconds = spec.minutes * MINUTE * pace * rng.uniform(0.93, 1.07)
            if mishap and index == indexes[-1]:
                yield TaskPlan(spec, index, _tries(ready, seconds, mishap.fate, rng), mishap.fate, mishap.error)
            elif spec.senses or spec.waits_for_completion:
                yield self._plan_wait(spec, due, _tries(ready, seconds, None, rng)[0], rng)
            else:
                yield TaskPlan(spec, index, _tries(ready, seconds, None, rng))

    def _plan_wait(self, spec: TaskSpec, due: int, attempt: Try, rng: Random) -> TaskPlan:
        if sensed := spec.senses:
            attempt = attempt._replace(waits_as=sensed.mode)
            awaited = self._succeeded(sensed.dag_id, sensed.target, due)
            if awaited > (gives_up := attempt.started + sensed.timeout):
                error = f"AirflowSensorTimeout: Sensor has timed out after {sensed.timeout:.0f} seconds"
                return TaskPlan(spec, -1, (attempt._replace(ended=gives_up, outcome="failed"),), error=error)
        else:
            awaited = self.plan_run(self._dags[spec.triggers], due, _next_second(attempt.started)).succeeded()
        noticed = max(attempt.started + FIRST_POKE, awaited + rng.uniform(2, 20))
        return TaskPlan(spec, -1, (attempt._replace(ended=noticed),))


def _next_second(moment: float) -> float:
    """Rounds up to a whole second. Runs are created at whole seconds, because their ids are derived from the time."""
    return math.ceil(moment) if moment < NEVER else NEVER


def _tries(ready: float, seconds: float, fate: Fate | None, rng: Random) -> tuple[Try, ...]:
    scheduled = ready + rng.uniform(0.1, 1)
    queued = scheduled + rng.uniform(0.1, 1)
    started = queued + min(seconds / 8, 25) * rng.uniform(0.1, 1)
    usual = Try(scheduled, queued, started, started + seconds, "success")
    match fate:
        case None:
            return (usual,)
        case Fate.FAILS | Fate.IS_LOST:
            return (usual._replace(ended=started + seconds * 0.6, outcome="failed"),)
        case Fate.FAILS_ONCE:
            first = usual._replace(ended=started + seconds * 0.3, outcome="up_for_retry")
            return (first, *_tries(first.ended + RETRY_DELAY, seconds, None, rng))
        case Fate.IS_SLOW:
            return (usual._replace(ended=started + seconds * SLOW_FACTOR),)
        case Fate.IS_SKIPPED:
            return (Try(scheduled, scheduled, scheduled, scheduled, "skipped"),)
        case Fate.TIMES_OUT_THE_RUN:
            # When a run times out, Airflow 3 skips its unfinished tasks and fails none.
            return (usual._replace(ended=started + seconds * SLOW_FACTOR, outcome="skipped"),)
        case Fate.HANGS | Fate.LOSES_ITS_WORKER:
            return (usual._replace(ended=NEVER),)
        case Fate.STAYS_QUEUED:
            return (usual._replace(started=NEVER, ended=NEVER),)
        case Fate.STAYS_SCHEDULED:
            return (usual._replace(queued=NEVER, started=NEVER, ended=NEVER),)
        case Fate.IS_NEVER_SCHEDULED:
            return (Try(NEVER, NEVER, NEVER, NEVER, "success"),)
        case Fate.STAYS_DEFERRED | Fate.KEEPS_POKING:
            return (usual._replace(ended=NEVER, waits_as=_WAITS[fate]),)


def _is_green(dag: DagSpec, tasks: tuple[TaskPlan, ...]) -> bool:
    """Returns True if a run with these tasks succeeds: it did not time out, and each leaf succeeded or was skipped."""
    inner = {task_id for spec in dag.tasks for task_id in spec.upstream}
    leaves = (plan for plan in tasks if plan.spec.task_id not in inner)
    timed_out = any(plan.fate is Fate.TIMES_OUT_THE_RUN for plan in tasks)
    return not timed_out and all(plan.outcome in ("success", "skipped") for plan in leaves)
