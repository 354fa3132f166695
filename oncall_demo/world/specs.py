"""The types that describe a simulated DAG, its tasks and its faults."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import Enum, StrEnum, auto
from typing import NamedTuple

NEVER = math.inf
# These are integers, unlike the exporter's constants, because schedules are built with `range`.
MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
_COMMITS = ("4be19c07d2a85f3361c0e9ab7d4428f15a6e03bd", "e73a5d91f04c6b28a9d7153e80bc2f46d19a7c55")


class Process(StrEnum):
    """One of Airflow's processes. The value is its `job_type` in the `job` table."""

    SCHEDULER = "SchedulerJob"
    TRIGGERER = "TriggererJob"
    DAG_PROCESSOR = "DagProcessorJob"


class SensorMode(StrEnum):
    """How a sensor waits. The value is the task's state while it waits."""

    POKE = "running"
    RESCHEDULE = "up_for_reschedule"
    DEFERRED = "deferred"


class Sensed(NamedTuple):
    """What a simulated ExternalTaskSensor waits for, in the other DAG's run with the same scheduled time."""

    dag_id: str
    target: str
    """A task or a group of tasks. Empty for the whole run."""
    mode: SensorMode
    timeout: float


class TaskSpec(NamedTuple):
    task_id: str
    minutes: float
    upstream: tuple[str, ...] = ()
    operator: str = "PythonOperator"
    pool: str = "default_pool"
    queue: str = "default"
    copies: int = 0
    """The number of instances of a mapped task. 0 if the task is not mapped."""
    always_runs: bool = False
    """Whether the task has the trigger rule `all_done`."""
    senses: Sensed | None = None
    triggers: str = ""
    waits_for_completion: bool = False
    outlet: str = ""

    @property
    def group(self) -> str:
        return self.task_id.rpartition(".")[0]


def sql(task_id: str, minutes: float, outlet: str = "") -> TaskSpec:
    return TaskSpec(task_id, minutes, operator="SQLExecuteQueryOperator", outlet=outlet)


def sensor(
    task_id: str, dag_id: str, target: str = "", mode: SensorMode = SensorMode.POKE, timeout: float = NEVER
) -> TaskSpec:
    return TaskSpec(task_id, 0.1, operator="ExternalTaskSensor", senses=Sensed(dag_id, target, mode, timeout))


def trigger(task_id: str, dag_id: str, waits: bool = False) -> TaskSpec:
    return TaskSpec(task_id, 0.1, operator="TriggerDagRunOperator", triggers=dag_id, waits_for_completion=waits)


def chain(*tasks: TaskSpec) -> tuple[TaskSpec, ...]:
    """Returns the tasks in sequence: each task that names no upstream task is made to depend on the one before it."""
    before = [(), *((task.task_id,) for task in tasks)]
    return tuple(task._replace(upstream=task.upstream or last) for task, last in zip(tasks, before, strict=False))


class Fate(Enum):
    """The ways in which a simulated task can go wrong."""

    FAILS = auto()
    FAILS_ONCE = auto()
    IS_SLOW = auto()
    IS_SKIPPED = auto()
    TIMES_OUT_THE_RUN = auto()
    HANGS = auto()
    LOSES_ITS_WORKER = auto()
    IS_LOST = auto()
    """The task loses its worker, and Airflow notices and fails it."""
    STAYS_QUEUED = auto()
    STAYS_SCHEDULED = auto()
    IS_NEVER_SCHEDULED = auto()
    STAYS_DEFERRED = auto()
    KEEPS_POKING = auto()


class Mishap(NamedTuple):
    """A simulated fault of one task, in the run that is due at `first`. It recurs at intervals of `every` seconds."""

    task_id: str
    fate: Fate
    first: int
    every: float = NEVER
    error: str = ""

    def affects(self, due: int) -> bool:
        return due >= self.first and (due - self.first) % self.every == 0


class Clock(NamedTuple):
    """A simulated DAG's schedule, which repeats every `period` seconds, in UTC."""

    period: int
    tick: int
    """Any one of the schedule's times. The others are whole periods away from it."""

    def after(self, moment: float) -> int:
        return self.tick + (int((moment - self.tick) // self.period) + 1) * self.period

    @property
    def summary(self) -> str:
        """The schedule as Airflow 3 stores it in `timetable_summary`."""
        at = datetime.fromtimestamp(self.tick, UTC)
        return {
            HOUR: f"{at.minute} * * * *",
            6 * HOUR: f"{at.minute} {at.hour % 6}-23/6 * * *",
            DAY: f"{at.minute} {at.hour} * * *",
            WEEK: f"{at.minute} {at.hour} * * {at.isoweekday() % 7}",
        }.get(self.period, str(timedelta(seconds=self.period)))


@dataclass(frozen=True)
class DagSpec:
    dag_id: str
    owners: str
    tags: tuple[str, ...]
    clock: Clock | None
    """The DAG's schedule or, if assets or a trigger start it, the schedule of whatever sends those."""
    tasks: tuple[TaskSpec, ...]
    """The DAG's tasks. Each comes after its upstream tasks."""
    assets: tuple[str, ...] = ()
    """The assets that start the DAG, once all of them have been updated."""
    triggered: bool = False
    """Whether another DAG, or a program outside Airflow, starts the DAG."""
    timetable: str = ""
    """The summary of a custom timetable, whose next run only Airflow can work out. Empty for an ordinary schedule."""
    folder: str = ""
    serialized: bool = True
    depends_on_past: bool = False
    max_active_runs: int = 16
    pace: Callable[[int], float] = lambda due: 1
    """Given a run's due time, returns the factor by which its tasks' durations are multiplied."""
    noise: float = 0.08
    mishaps: tuple[Mishap, ...] = ()
    triggered_at: tuple[int, ...] = ()
    last_due: float = NEVER
    """No run is scheduled after this time."""
    cleared_after: float = NEVER
    """Somebody clears a failed run this many seconds after it was due."""
    starts_until: float = NEVER
    """A run that is queued after this time never starts."""
    scheduled_until: float = NEVER
    """After this time no task is scheduled, and no run is marked as ended."""
    paused: bool = False
    pauses_after: int = 0
    """The DAG's `max_consecutive_failed_dag_runs`."""
    gone_since: float = NEVER
    unimportable_since: float = NEVER
    timer_scale: float = 1
    """Multiplies the durations that are sent to statsd. Any value but 1 simulates a wrong unit."""
    deployed: float = NEVER
    """When a new commit changes the DAG's file."""
    doc_md: str = ""

    @property
    def file(self) -> str:
        return f"{self.folder}{self.dag_id.replace('.', '_')}.py"

    @property
    def schedule(self) -> Clock | None:
        """The DAG's own schedule, as Airflow sees it. None if assets or a trigger start the DAG."""
        return None if self.assets or self.triggered else self.clock

    def commit_at(self, moment: float) -> str | None:
        """Returns the DAG's git commit at `moment`, or None if the DAG does not come from git."""
        if self.deployed == NEVER:
            return None
        return _COMMITS[moment >= self.deployed]

    def next_due(self, now: float) -> int | None:
        """Returns when the DAG's next run is scheduled, or None if it has no schedule or has a custom timetable.

        As in Airflow 3, the time stays in the past while the scheduler does not create that run.
        """
        return self.schedule.after(min(now, self.last_due)) if self.schedule and not self.timetable else None

    def due_between(self, since: float, until: float) -> list[int]:
        """Returns the times at which runs are scheduled or triggered, after `since` and up to and including `until`."""
        manual = [due for due in self.triggered_at if since < due <= until]
        if self.clock is None:
            return manual
        return [
            *range(self.clock.after(since), self.clock.after(min(until, self.last_due)), self.clock.period),
            *manual,
        ]
