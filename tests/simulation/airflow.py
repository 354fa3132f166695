"""A small Airflow that runs DAGs tick by tick, and knows why each task failed. It imports nothing of the product.

Names hold the number of their DAG, as in `dag07` and `load07`, so that any message shows which ones it names.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

DAY = 86400
FINISHED = ("success", "failed", "upstream_failed", "skipped")
NEVER = 10**9
"""The number of ticks that a hung task takes."""


class Error(NamedTuple):
    """Two failures have the same error if they have the same `Error`, whatever number fills the text."""

    text: str
    shared: bool = False
    """It names a host or a table, so DAGs that fail with it fail for one reason."""


SENSOR_TIMEOUT = Error("airflow.exceptions.AirflowSensorTimeout: Sensor has timed out; run duration of {} seconds")
AWAITED_FAILED = Error("airflow.exceptions.ExternalTaskFailedError: Some of the external tasks failed after {} pokes")
SENSOR_CRASH = Error("TypeError: execution_date_fn() takes 1 positional argument but {} were given")


@dataclass(eq=False)
class Sensor:
    dag: "Dag"
    task_id: str
    """Empty if it waits for the whole run."""
    timeout: int
    fails_fast: bool
    """It has `failed_states`, and so fails as soon as what it waits for has failed."""


@dataclass(eq=False)
class TaskSpec:
    task_id: str
    parents: tuple[str, ...] = ()
    ticks: int = 1
    retries: int = 0
    instances: int = 1
    all_done: bool = False
    """Its trigger rule lets it run after a failure, so that the run is green with a failed task."""
    sensor: Sensor | None = None


@dataclass(eq=False)
class Breakage:
    """What is wrong with a task. A try fails if it starts before `until` and `chance` strikes."""

    errors: list[Error]
    until: int
    chance: float = 1
    extra_ticks: int = 0
    tries: int = NEVER
    """How many more tries it affects."""
    only_run: "Run | None" = None


@dataclass(eq=False)
class Dag:
    dag_id: str
    owner: str
    tags: tuple[str, ...]
    tasks: dict[str, TaskSpec]
    """Parents come before their children."""
    period: int | None
    """In ticks. None if it runs only when triggered."""
    offset: int = 0
    timeout: int | None = None
    """`dagrun_timeout`, in ticks."""
    paused: bool = False
    pauses: int = 0
    runs: list["Run"] = field(default_factory=list)
    breakages: dict[str, Breakage] = field(default_factory=dict)
    changes: int = 0

    @property
    def leaves(self):
        return [name for name in self.tasks if not any(name in task.parents for task in self.tasks.values())]

    @property
    def upstream(self):
        """The DAGs that it waits for, at any remove."""
        awaited = {task.sensor.dag for task in self.tasks.values() if task.sensor}
        return awaited.union(*(dag.upstream for dag in awaited))

    def lineage(self, task_id):
        """The task and all that it needs; with no task, all tasks."""
        if not task_id:
            return set(self.tasks)
        return {task_id}.union(*map(self.lineage, self.tasks[task_id].parents))

    def scheduled_run(self, due):
        return next((run for run in reversed(self.runs) if run.due == due and run.kind == "scheduled"), None)


@dataclass(eq=False)
class Task:
    spec: TaskSpec
    state: str = "none"
    started: float | None = None
    ended: float | None = None
    tries: int = 0
    retries_left: int = 0
    ends_at_tick: int = 0
    error: Error | None = None


@dataclass(eq=False)
class Run:
    number: int
    dag: Dag
    kind: str
    due: float
    started: float
    conf: int | None
    tasks: dict[str, Task]
    state: str = "running"
    ended: float | None = None
    clears: int = 0
    failures: list["Failure"] = field(default_factory=list)
    kept_waiting_by: set[str] = field(default_factory=set)
    """The DAGs that it has waited for, at any remove."""
    kept_waiting_by_failures: set["Failure"] = field(default_factory=set)

    @property
    def run_id(self):
        prefix = "manual" if self.kind == "triggered" else self.kind
        return f"{prefix}__{datetime.fromtimestamp(self.due, UTC).isoformat()}"

    @property
    def went_well(self):
        return self.state == "success" and not self.standing_failures

    @property
    def standing_failures(self):
        return [failure for failure in self.failures if not failure.undone]


class Blockers(NamedTuple):
    """Why a sensor had not passed."""

    failures: frozenset["Failure"] = frozenset()
    """Those on the way from it to the root causes, which are included."""
    slow_dags: frozenset[str] = frozenset()
    """The DAGs on that way in which nothing had failed: they were slow, hung or paused."""

    def __or__(self, other):
        return Blockers(self.failures | other.failures, self.slow_dags | other.slow_dags)

    @property
    def roots(self):
        return {failure for failure in self.failures if not failure.blockers}

    @property
    def dag_ids(self):
        return self.slow_dags | {failure.run.dag.dag_id for failure in self.failures}


@dataclass(eq=False)
class Failure:
    run: Run
    task_id: str
    """Empty if the run timed out."""
    try_number: int
    run_started: float
    time: float
    error: Error | None
    blockers: Blockers | None
    """None unless it failed in waiting for another DAG."""
    undone: str = ""
    """`cleared` or `marked`."""
    traceback_sent: bool = False
    has_blocked: bool = False
    """A sensor has waited because of it."""

    def __str__(self):
        what = f"{self.task_id} failed" if self.task_id else "timed out"
        waited = f", waiting for {', '.join(sorted(self.blockers.dag_ids))}" if self.blockers else ""
        conf = f" conf {self.run.conf}" if self.run.conf else ""
        error = f" [{self.error.text.partition(':')[0].rpartition('.')[2]}]" if self.error else ""
        return f"{self.run.dag.dag_id} {self.run.run_id[:-9]}{conf}: {what}{waited}{error}"


class Airflow:
    def __init__(self, dags, random, start, pace):
        """`start` is the time of tick 0, and `pace` the seconds between ticks. Upstream DAGs come first."""
        self.dags, self.start, self.pace = dags, start, pace
        self.tick = -3 * max(dag.period or 0 for dag in dags)
        self.failures = []
        self.retries = 0
        self._random = random
        self._runs_made = 0

    @property
    def now(self):
        return self.start + self.tick * self.pace

    def advance(self):
        self.tick += 1
        for dag in self.dags:
            if dag.paused:
                continue
            if dag.period and self.tick % dag.period == dag.offset and self.tick >= -3 * dag.period:
                self.add_run(dag, "scheduled", self.now)
            for run in dag.runs:
                if run.state == "running":
                    self._advance_run(run)

    def add_run(self, dag, kind, due, conf=None):
        self._runs_made += 1
        tasks = {name: Task(spec, retries_left=spec.retries) for name, spec in dag.tasks.items()}
        dag.runs.append(Run(self._runs_made, dag, kind, due, max(self.now, due), conf, tasks))
        dag.changes += 1
        return dag.runs[-1]

    def clear(self, run):
        """Clears all of its tasks that have not succeeded and are not running."""
        for task in run.tasks.values():
            if task.state not in ("success", "running") or task.spec.all_done:
                task.state, task.started, task.ended, task.retries_left = "none", None, None, task.spec.retries
        if run.state != "running":
            run.state, run.started, run.ended, run.clears = "running", self.now, None, run.clears + 1
        self._undo(run, "cleared")

    def mark_success(self, run):
        for task in run.tasks.values():
            task.state, task.ended = "success", task.ended or self.now
        run.state, run.ended = "success", self.now
        self._undo(run, "marked")

    def set_paused(self, dag, paused):
        dag.paused, dag.pauses, dag.changes = paused, dag.pauses + paused, dag.changes + 1

    def _undo(self, run, how):
        for failure in run.standing_failures:
            failure.undone = how
        run.dag.changes += 1

    def _advance_run(self, run):
        before = [task.state for task in run.tasks.values()]
        for task in run.tasks.values():
            if task.state == "running" and not task.spec.sensor and self.tick >= task.ends_at_tick:
                self._end_try(run, task)
            elif task.state in ("none", "up_for_retry"):
                self._start_if_ready(run, task)
            if task.state == "running" and task.spec.sensor:
                self._poke(run, task)
        if all(task.state in FINISHED for task in run.tasks.values()):
            passed = all(run.tasks[name].state == "success" for name in run.dag.leaves)
            run.state, run.ended = "success" if passed else "failed", self.now + 1
        elif run.dag.timeout and self.now - run.started >= run.dag.timeout * self.pace:
            self._time_out(run)
        run.dag.changes += run.state != "running" or before != [task.state for task in run.tasks.values()]

    def _start_if_ready(self, run, task):
        parents = {run.tasks[name].state for name in task.spec.parents}
        if parents & {"failed", "upstream_failed"} and not task.spec.all_done:
            task.state, task.ended = "upstream_failed", self.now
        elif parents <= set(FINISHED):
            task.state, task.started, task.ended, task.tries = "running", self.now, None, task.tries + 1
            task.ends_at_tick = self.tick + (task.spec.sensor.timeout if task.spec.sensor else task.spec.ticks)
            task.error, breakage = None, run.dag.breakages.get(task.spec.task_id)
            if breakage and self._strikes(breakage, run):
                breakage.tries -= 1
                task.ends_at_tick += breakage.extra_ticks
                task.error = self._random.choice(breakage.errors) if breakage.errors else None

    def _strikes(self, breakage, run):
        applies = self.tick < breakage.until and breakage.tries > 0 and breakage.only_run in (None, run)
        return applies and self._random.random() < breakage.chance

    def _end_try(self, run, task):
        task.ended = self.now
        if not task.error:
            task.state = "success"
        elif task.retries_left:
            task.state, task.retries_left = "up_for_retry", task.retries_left - 1
            self.retries += 1
        else:
            self._fail(run, task, task.error, None)

    def _poke(self, run, task):
        sensor = task.spec.sensor
        blockers = self._blockers(run, sensor)
        if blockers:
            run.kept_waiting_by |= blockers.dag_ids
            run.kept_waiting_by_failures |= blockers.failures
            for failure in blockers.failures:
                failure.has_blocked = True
        if awaited := sensor.dag.scheduled_run(run.due):
            run.kept_waiting_by |= awaited.kept_waiting_by
        if task.error:
            # A crash in the very tick in which the awaited run ends may have come first.
            just_ended = awaited and any(each.ended == self.now for each in awaited.tasks.values())
            too_close = Blockers(frozenset(awaited.failures), frozenset([sensor.dag.dag_id])) if just_ended else None
            self._fail(run, task, task.error, blockers or too_close)
        elif not blockers:
            task.state, task.ended = "success", self.now
        elif sensor.fails_fast and awaited and _state_of(awaited, sensor.task_id) in ("failed", "upstream_failed"):
            self._fail(run, task, AWAITED_FAILED, blockers)
        elif self.tick >= task.ends_at_tick:
            self._fail(run, task, SENSOR_TIMEOUT, blockers)

    def _blockers(self, run, sensor):
        """None if the sensor can pass. The old runs that a backfill waits for have all succeeded."""
        awaited = sensor.dag.scheduled_run(run.due)
        if run.kind == "backfill" or (awaited and _state_of(awaited, sensor.task_id) == "success"):
            return None
        slow = Blockers(slow_dags=frozenset([sensor.dag.dag_id]))
        if awaited is None:
            return slow
        needed, found = sensor.dag.lineage(sensor.task_id), Blockers()
        # If the run's timeout cut the awaited tasks off, the failure of that run is what the sensor waits behind.
        cut_off = any(awaited.tasks[name].state == "skipped" for name in needed)
        # A run that ends green whatever fails in it is only delayed by a failed wait, and not at all by other failures.
        ends_green = not sensor.task_id and not cut_off and any(spec.all_done for spec in sensor.dag.tasks.values())
        for failure in (each for each in awaited.standing_failures if each.blockers or not ends_green):
            if failure.task_id in needed or not failure.task_id or cut_off:
                found |= Blockers(frozenset([failure])) | (failure.blockers or Blockers())
                for name in [failure.task_id] if failure.task_id else needed:
                    found |= self._blockers_of_task(awaited, name)
        if not found.failures:
            # A run that is being tried again is late because of its earlier failures.
            undone = (each for each in awaited.failures if each.undone and each.task_id in (*needed, ""))
            found = slow | Blockers(frozenset(undone))
        for name in needed:
            if awaited.tasks[name].state == "running":
                found |= self._blockers_of_task(awaited, name)
        return found

    def _blockers_of_task(self, run, task_id):
        task = run.tasks[task_id]
        waits = task.spec.sensor and task.state != "success"
        return (waits and self._blockers(run, task.spec.sensor)) or Blockers()

    def _fail(self, run, task, error, blockers):
        task.state, task.ended = "failed", self.now
        self._record(Failure(run, task.spec.task_id, task.tries, run.started, self.now, error, blockers))

    def _time_out(self, run):
        """Airflow fails the run and only then skips its unfinished tasks, so no task fails."""
        running = [task for task in run.tasks.values() if task.state == "running"]
        hung = any(not task.spec.sensor and self.now - task.started > task.spec.ticks * self.pace for task in running)
        blockers = None
        if running and all(task.spec.sensor for task in running):
            blockers = Blockers()
            for task in running:
                blockers |= self._blockers_of_task(run, task.spec.task_id)
        for task in run.tasks.values():
            if task.state not in FINISHED:
                task.state, task.ended = "skipped", self.now + 1
        run.state, run.ended = "failed", self.now + 1
        failed = run.standing_failures
        if not failed or (hung and all(failure.blockers for failure in failed)):
            self._record(Failure(run, "", run.clears, run.started, self.now, None, blockers))

    def _record(self, failure):
        failure.run.failures.append(failure)
        self.failures.append(failure)


def _state_of(run, task_id):
    return run.tasks[task_id].state if task_id else run.state
