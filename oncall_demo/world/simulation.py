"""Advances the simulated Airflow through time, and reports the runs and statsd timers of each step."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from oncall_demo.world.plans import RunPlan
from oncall_demo.world.specs import DAY, WEEK, DagSpec, Fate, Mishap
from oncall_demo.world.world import World

HISTORY_RUNS = 35


class Timer(NamedTuple):
    """A duration that Airflow sends to statsd."""

    time: float
    dag_id: str
    task_id: str | None
    """None if the timer is for a whole run."""
    failed: bool
    seconds: float


class Progress(NamedTuple):
    now: float
    runs: list[RunPlan]
    """The runs that may have changed since the previous step. The first step also includes the history.

    Some of these runs do not exist yet: an asset or a trigger will create them.
    """
    timers: list[Timer]


class Simulation:
    def __init__(self, world: World, start: float) -> None:
        self.world = world
        self.now = start
        self._open = [world.planner.plan(name, due) for name, dag in world.dags.items() for due in _history(dag, start)]
        self.failed: dict[tuple[str, float], RunPlan] = {}
        """The runs so far with a task that fails, by their DAG and when they were created."""

    def advance(self, now: float) -> Progress:
        since, self.now = self.now, max(now, self.now)
        dags, plan = self.world.dags, self.world.planner.plan
        new = [plan(dag_id, due) for dag_id, dag in dags.items() for due in dag.due_between(since, self.now)]
        runs = self._open + new
        self.failed |= {(run.dag.dag_id, run.created): run for run in runs if _has_a_failed_task(run)}
        self._open = [run for run in runs if run.final.ended > self.now]
        timers = [
            timer for run in runs if run.final.ended > since for timer in _timers(run) if since < timer.time <= self.now
        ]
        return Progress(self.now, runs, sorted(timers, key=lambda timer: timer.time))

    def clear(self, run: RunPlan) -> bool:
        """Reruns the failed tasks of a finished run. Returns False if the run is unfinished, or was cleared before."""
        if run.ended >= self.now or run.at(self.now) is not run:
            return False
        planner = self.world.planner
        planner.clear(run, self.now)
        changing = {(each.dag.dag_id, each.due): each for each in (*self._open, run)}
        self._open = [
            planner.plan(dag_id, due) if each.dag is self.world.dags[dag_id] else planner.plan_run(each.dag, due, due)
            for (dag_id, due), each in changing.items()
        ]
        return True

    def trigger(self, dag_id: str, error: str | None = None) -> None:
        """Simulates a manual trigger of the DAG. With `error`, the run's first task fails with that message."""
        # Start it in the next second, so that its id is above those of the runs written so far.
        dag, due = self.world.dags[dag_id], int(self.now) + 1
        mishaps = (Mishap(dag.tasks[0].task_id, Fate.FAILS, due, error=error),) if error else ()
        self._open.append(self.world.planner.plan_run(replace(dag, mishaps=mishaps, triggered_at=(due,)), due, due))


def _has_a_failed_task(run: RunPlan) -> bool:
    return any(task.outcome == "failed" for task in run.tasks)


def _history(dag: DagSpec, now: float) -> list[int]:
    """Returns the scheduled times of the runs that a simulated DAG already has when the simulation starts.

    These are its newest `HISTORY_RUNS` runs, or a day's runs if that is more, and any older run that still hangs.
    """
    period = dag.clock.period if dag.clock else WEEK
    since = min(now, dag.last_due) - max(HISTORY_RUNS * period, DAY)
    hanging = [mishap.first for mishap in dag.mishaps if mishap.fate is Fate.HANGS and mishap.first <= since]
    return hanging + dag.due_between(since, now)


def _timers(run: RunPlan) -> Iterator[Timer]:
    dag = run.dag
    yield Timer(run.ended, dag.dag_id, None, run.outcome == "failed", (run.ended - run.started) * dag.timer_scale)
    for task in run.tasks:
        for attempt in task.tries:
            # A try that ended before its run was cleared has been counted already.
            if attempt.outcome in ("success", "failed", "up_for_retry") and attempt.ended > run.queued:
                seconds = (attempt.ended - attempt.started) * dag.timer_scale
                yield Timer(attempt.ended, dag.dag_id, task.spec.task_id, attempt.outcome != "success", seconds)
    if run.rerun:
        yield from _timers(run.rerun)
