"""The facts read from Airflow, in the same shape for every Airflow version. Times are Unix seconds."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from math import inf
from typing import NamedTuple

from exporter.model.assets import AssetCondition, Producer
from exporter.model.edges import Sensor, Trigger
from exporter.model.gaps import Fact, Gap
from exporter.model.schedule import Schedule

NO_STATE = "none"
"""The state that we give to a run or task whose state in Airflow is NULL."""
NO_CONF = 0
"""The `conf_hash` of a run that was given no `conf`."""
UNFINISHED_RUN_STATES = ("queued", "running")
FINISHED_RUN_STATES = ("success", "failed")
RUN_STATES = (NO_STATE, *UNFINISHED_RUN_STATES, *FINISHED_RUN_STATES)
FINISHED_TASK_STATES = ("success", "failed", "upstream_failed", "skipped")
ACTIVE_TASK_STATES = (
    "scheduled",
    "queued",
    "running",
    "deferred",
    "up_for_retry",
    "up_for_reschedule",
    "restarting",
    "shutdown",
    "awaiting_input",
)


class Release(StrEnum):
    """The ranges of Airflow versions that differ in their web pages, log paths or REST API."""

    V1_10 = "1.10"
    V2_0 = "2.0 to 2.2"
    V2_3 = "2.3"
    V2_4 = "2.4 to 2.6"
    V2_7 = "2.7 to 2.11"
    V3 = "3"


class RunKind(StrEnum):
    SCHEDULED = "scheduled"
    BACKFILL = "backfill"
    TRIGGERED = "triggered"
    """The run was started by a person, an asset or another DAG."""


class Run(NamedTuple):
    id: int
    """The run's primary key in `dag_run` or, through the REST API, a hash of the DAG id and the run id."""
    dag_id: str
    run_id: str
    kind: RunKind
    state: str
    logical_date: float | None
    due: float
    """When the run was due to start. For a triggered run, this is never later than its logical date."""
    started: float | None
    ended: float | None
    clears: int
    """How often the run was cleared. The database has this from Airflow 2.8 on; the REST API reader infers it."""
    queued: float | None = None
    misdated: bool = False
    """Whether one of the run's dates was absurd, such as year 1, and was clamped to the years 1000 to 9000."""
    conf_hash: int | None = None
    """A hash of a triggered run's `conf`. None if the `conf` is unknown, and for other kinds of run."""

    @property
    def finished(self) -> bool:
        return self.state in FINISHED_RUN_STATES

    @property
    def duration(self) -> float | None:
        started, ended = self.started, self.ended
        if self.state not in FINISHED_RUN_STATES or started is None or ended is None or ended < started:
            return None
        return ended - started


def newest_finished(runs: Iterable[Run]) -> Run | None:
    """Returns the newest finished run. `runs` must be sorted newest first."""
    return next((run for run in runs if run.finished), None)


class Region(NamedTuple):
    """Identifies one instance of a task that is mapped or in a loop. Airflow has regions from 3.4 on."""

    id: str
    position: int
    """The map index or, for a task that is not mapped, the loop's pass."""


class Task(NamedTuple):
    """One task in one DAG run.

    The instances of a mapped task are merged into one, with the worst state, the first start and the last end.
    """

    task_id: str
    state: str
    started: float | None
    """When the task started.

    None unless it really ran, although Airflow dates skipped and upstream_failed tasks too.
    """
    ended: float | None
    """When the task ended. None while any of its instances is unfinished."""
    instances: int = 1
    failed: int = 0
    blocked: int = 0
    """How many instances are in `upstream_failed`."""
    succeeded: int = 0
    success_seconds: float = 0
    """Sum of the `duration` of the instances that succeeded."""
    retries: int = 0
    try_number: int = 0
    """How many tries have started, as the log files count them. If any instances failed, only they are considered."""
    map_index: int = -1
    """The lowest map index among the instances that are in `state`. -1 if the task is not mapped."""
    operator: str = ""
    """The name of the operator's class."""
    pool: str = ""
    last_ended: float | None = None
    """The latest end among the instances that really ran. Unlike `ended`, it is set while others are unfinished."""
    region: Region | None = None
    """The region of the instance that `map_index` refers to."""
    label: str = ""
    """The name that `map_index_template` gives the failed instance at `map_index`. Airflow stores it from 2.9 on."""

    @property
    def duration(self) -> float | None:
        if self.started is None or self.ended is None or self.ended < self.started:
            return None
        return self.ended - self.started


class ActiveTask(NamedTuple):
    """A task instance that is scheduled, queued, running or waiting: its state is in `ACTIVE_TASK_STATES`.

    A reader may leave out an instance whose run has finished, unless the instance occupies a pool slot.
    """

    dag_id: str
    run_pk: int | None
    """The `Run.id` of the task's run. None if that run has been deleted."""
    run_id: str
    task_id: str
    map_index: int
    state: str
    since: float | None
    """When the task entered its state. None if Airflow does not say.

    For a deferred task this is its start, and for a rescheduled sensor its first poke.
    """
    heartbeat: float | None
    pool: str
    pool_slots: int
    queue: str
    operator: str
    try_number: int
    region: Region | None = None
    resumes_by: float | None = None
    """When the task must resume: a rescheduled sensor's next poke, or a deferred task's timeout."""


TaskKey = tuple[str, str, str]
"""The ids of a DAG, a run and a task."""


class TaskRules(NamedTuple):
    """The settings that can keep a task from starting, even when its upstream tasks are done."""

    depends_on_past: bool = False
    wait_for_downstream: bool = False
    max_active: int | None = None
    """The task's `max_active_tis_per_dag`."""
    max_active_in_run: int | None = None
    """The task's `max_active_tis_per_dagrun`."""
    retry_delay: float | None = None
    """The seconds between tries. None if the delay is unknown or varies, as with exponential backoff."""


class StartRules(NamedTuple):
    """The settings in a DAG's code that decide when its runs and tasks may start."""

    assets: AssetCondition | None = None
    watches_assets: bool = False
    """Whether an asset watcher starts the DAG. Watchers run in the triggerer."""
    custom_timetable: bool = False
    """Whether the timetable may be a custom one, which can skip times of the schedule that it displays."""
    hidden_task_limits: bool = False
    """True if the reader cannot see `TaskRules.max_active` and `max_active_in_run`, so that they are unknown."""
    max_active_tasks: int | None = None
    tasks: Mapping[str, TaskRules] = {}
    first_task_start: float | None = None
    """The earliest `start_date` of the DAG's tasks, if every task has one (as through `default_args`)."""


@dataclass(frozen=True)
class Structure:
    """The parts of a serialized DAG that we use: its task graph, dates, start rules and links to other DAGs."""

    downstream: Mapping[str, tuple[str, ...]]
    """The direct downstream tasks of each task. Every task of the DAG is a key."""
    leaves: frozenset[str]
    """The leaf tasks, whose states decide whether the run succeeds or fails."""
    timezone: str | int | None = None
    """The time zone of the timetable, or else of the DAG: a name, or seconds ahead of UTC."""
    start_date: float | None = None
    end_date: float | None = None
    max_active_runs: int | None = None
    rules: StartRules = field(default_factory=StartRules)
    outlets: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The tasks that produce each asset."""
    sensors: tuple[Sensor, ...] = ()
    triggers: tuple[Trigger, ...] = ()
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The task ids in each task group, including those in its nested groups."""
    on_listed_dates: bool = False
    """Whether the DAG's timetable is a list of dates (EventsTimetable), which can run out."""
    runbook_url: str = ""
    """The link to the DAG's runbook, taken from its `doc_md` or `owner_links`."""
    stored: float | None = field(default=None, compare=False)
    """When Airflow wrote the serialized DAG. From Airflow 2 on, it does so only after the DAG has changed."""


class Dag(NamedTuple):
    dag_id: str
    paused: bool = False
    owners: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    schedule: Schedule = Schedule()
    next_due: float | None = None
    """When the next run is due. Airflow 1.10 does not store this, and Airflow 2 empties it at `max_active_runs`."""
    max_active_runs: int | None = None
    import_error: bool = False
    assets: AssetCondition | None = None
    """The assets that start the DAG. Use `DagFacts.assets` instead: the `dag` table lacks them before Airflow 2.9."""
    max_active_tasks: int | None = None
    pauses_after: int = 0
    """The DAG's `max_consecutive_failed_dag_runs`. 0 means that Airflow never pauses the DAG for failing."""
    marked_at_limit: bool = False
    """The scheduler's own flag that the DAG has reached `max_active_runs`. The flag can be out of date."""
    broken_file: str = ""
    """If `import_error` is set, the `ImportErrorRecord.file` that defines the DAG. Empty if that is unknown."""
    runbook_url: str = ""


class GoneDag(NamedTuple):
    """A DAG that has disappeared: Airflow has marked it inactive, and no import error explains why."""

    dag: Dag
    last_parsed: float
    file: str


class ReadError(NamedTuple):
    """Why a part of one DAG's data could not be read in this refresh."""

    reason: str
    runs_unknown: bool
    """True if the DAG's runs and tasks are out of date, so that a new failure or a recovery would go unseen."""


@dataclass(frozen=True)
class DagFacts:
    """One DAG with its runs and tasks.

    The reader returns the same object until something in it changes, so results can be cached by identity.
    """

    dag: Dag
    runs: tuple[Run, ...]
    """The DAG's runs, sorted by due time and then id, newest first. `retention.py` says how far back they go."""
    tasks: Mapping[int, Sequence[Task]]
    """The tasks of the newer runs only, by `Run.id`. Each run's tasks are sorted by task id."""
    structure: Structure | None = None
    """None if Airflow has no serialized form of the DAG, or if we cannot parse it."""
    fault: str | None = None
    """Why the DAG could not be checked. It is set only on the empty facts that replace the real ones in that case."""
    filling: bool = False
    """True while the DAG's older runs are still being read.

    Its unfinished runs and its newest finished run are already known, which is enough to report a failure.
    """
    read_error: ReadError | None = None

    def with_tasks(self, tasks: Mapping[int, Sequence[Task]]) -> "DagFacts":
        """Returns a copy of these facts with `tasks` replaced.

        It keeps the cached properties, which do not use tasks.
        """
        facts = replace(self, tasks=tasks)
        vars(facts).update(vars(self), tasks=tasks)
        return facts

    def task(self, run: Run, task_id: str) -> Task | None:
        """Returns one task of a run. None if the run has no such task, or if the run's tasks are not in memory."""
        tasks = self.tasks.get(run.id, ())
        position = bisect_right(tasks, task_id, key=lambda task: task.task_id)
        return tasks[position - 1] if position and tasks[position - 1].task_id == task_id else None

    @cached_property
    def runs_by_id(self) -> Mapping[int, Run]:
        return {run.id: run for run in self.runs}

    @cached_property
    def unfinished_runs(self) -> tuple[Run, ...]:
        return tuple(run for run in self.runs if run.state in UNFINISHED_RUN_STATES)

    @cached_property
    def triggered_dates(self) -> tuple[float, ...]:
        """The logical dates of the triggered runs that have one."""
        triggered = (run for run in self.runs if run.kind is RunKind.TRIGGERED)
        return tuple(run.logical_date for run in triggered if run.logical_date is not None)

    @cached_property
    def last_run_began(self) -> float:
        """The latest time at which any run was due, was queued or started. It is -inf if the DAG has no runs."""
        return max((max(run.due, run.queued or 0, run.started or 0) for run in self.runs), default=-inf)

    @cached_property
    def room_since(self) -> float:
        """When a run of the DAG last ended, if that freed a place under `max_active_runs`. Otherwise 0."""
        end = max((run.ended for run in self.runs if run.finished and run.ended is not None), default=0)
        active = sum(
            run.ended == end if run.finished else (run.started or run.queued or run.due) <= end for run in self.runs
        )
        return end if active >= (self.dag.max_active_runs or 1) else 0

    @cached_property
    def doubt(self) -> str | None:
        """A phrase that says why the DAG's data cannot be fully trusted, such as a failed read. None if it can be.

        Such a DAG is never called healthy, but the problems that were found in it are still reported.
        """
        for run in self.runs:
            if run.misdated:
                return f"run {run.run_id} has an impossible date; delete that run"
            if run.state not in RUN_STATES:
                return f"run {run.run_id} is in the unknown state {run.state!r}"
        if self.read_error:
            return self.read_error.reason
        return "its history is still being read" if self.filling else self.fault

    @property
    def runs_unknown(self) -> bool:
        """Whether `runs` and `tasks` may be missing or out of date."""
        return bool(self.fault or (self.read_error and self.read_error.runs_unknown))

    @property
    def rules(self) -> StartRules:
        return self.structure.rules if self.structure else StartRules()

    @property
    def start_date(self) -> float | None:
        """The earliest date for which any task of the DAG can run, or None if that is unknown.

        It is the later of the DAG's `start_date` and the earliest `start_date` of its tasks.
        """
        dates = self.structure.start_date if self.structure else None, self.rules.first_task_start
        return max(filter(None, dates), default=None)

    @property
    def assets(self) -> AssetCondition | None:
        return self.dag.assets or self.rules.assets


class Pool(NamedTuple):
    name: str
    slots: int
    """The pool's size. -1 means unlimited."""
    counts_deferred: bool = False


class ImportErrorRecord(NamedTuple):
    """One of Airflow's import errors: a DAG file that cannot be imported, and why."""

    file: str
    message: str
    """The exception's first line. It can hold secrets, so mask it before showing it."""
    raised_at: str = ""
    """The traceback's last frame, as `File "...", line N`. Airflow 1.10 stores none."""


class Waits(NamedTuple):
    """What waiting tasks and runs are waiting for: assets, a paused backfill, a person or a triggerer.

    A field is also empty if it could not be read. `AirflowFacts.gaps` then says so.
    """

    asset_arrivals: Mapping[str, Mapping[str, float]] = {}
    """For each DAG, the assets that have been updated since assets last started a run of it, and when."""
    paused_backfills: frozenset[str] = frozenset()
    """The ids of the DAGs that have a paused backfill."""
    approvals: frozenset[TaskKey] = frozenset()
    """The deferred tasks that have asked a person for input, and have had no answer."""
    triggerer_last_seen: Mapping[TaskKey, float] = {}
    """For each deferred task, the last heartbeat of its triggerer or, if no triggerer has it, when it was deferred."""


@dataclass(frozen=True)
class AirflowFacts:
    """Everything that one refresh has read from Airflow."""

    now: float
    """The time of the read, by the clock of Airflow's database or web server, since our own may be wrong."""
    release: Release
    dags: Mapping[str, DagFacts]
    """The DAGs by id. DAGs that have disappeared are not included; see `gone_dags`."""
    active_tasks: tuple[ActiveTask, ...]
    pools: tuple[Pool, ...]
    import_errors: tuple[ImportErrorRecord, ...]
    scheduler_heartbeat: float | None
    queue_last_start: Mapping[str, float]
    """When a worker last started a task from each queue. This is read only while some task is queued."""
    gaps: Mapping[Fact, Gap] = field(default_factory=dict)
    """The facts that the reader cannot know, each with the reason."""
    triggerer_heartbeat: float | None = None
    processor_heartbeat: float | None = None
    """The DAG processor's last heartbeat. None if it runs inside the scheduler, the default before Airflow 3."""
    last_parsed: float | None = None
    """When Airflow last parsed any DAG."""
    bundles_parsed: Mapping[str, float] = field(default_factory=dict)
    """When Airflow last parsed a DAG of each bundle that has a DAG in use. Only Airflow 3 has bundles."""
    queue_reached: Mapping[str, float] = field(default_factory=dict)
    """For each queue, when the most recently queued task that a worker has started was queued.

    This is read only while some task is queued.
    """
    gone_dags: tuple[GoneDag, ...] = ()
    waits: Waits = field(default_factory=Waits)
    task_history: Mapping[tuple[str, str], Mapping[int, str]] = field(default_factory=dict)
    """The states of newly skipped tasks, by (DAG id, task id) and then `Run.id`. Goes back beyond `DagFacts.tasks`."""
    cleared_failures: Mapping[int, tuple[Task, ...]] = field(default_factory=dict)
    """Failed tasks that somebody has cleared, by `Run.id`.

    Read only in the first refresh after a start or an outage.
    """
    untested: tuple[str, ...] = ()
    """Signs that this Airflow is newer than any that was tested."""

    @cached_property
    def asset_producers(self) -> Mapping[str, tuple[Producer, ...]]:
        """The tasks that produce each asset. An asset that is updated only from outside Airflow is not listed."""
        producers: dict[str, tuple[Producer, ...]] = {}
        for dag_id, facts in self.dags.items():
            for asset, task_ids in facts.structure.outlets.items() if facts.structure else ():
                producers[asset] = (*producers.get(asset, ()), *(Producer(dag_id, each) for each in task_ids))
        return producers

    @property
    def backfills_count_as_active(self) -> bool:
        """Whether backfill runs count towards a DAG's `max_active_runs`. In Airflow 3 they do not."""
        return self.release is not Release.V3
