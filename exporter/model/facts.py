"""What Airflow says, in the same shape for every version. Times are Unix seconds."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from exporter.model.assets import AssetCondition, Producer
from exporter.model.edges import Sensor, Trigger
from exporter.model.gaps import Fact, Gap
from exporter.model.schedule import Schedule

NO_STATE = "none"
"""Stands for a NULL state."""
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
    """The generations that differ in their pages, log paths or REST API."""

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
    """By a person, an asset or another DAG."""


class Run(NamedTuple):
    id: int
    dag_id: str
    run_id: str
    kind: RunKind
    state: str
    logical_date: float | None
    due: float
    started: float | None
    ended: float | None
    clears: int
    """How often it was cleared; always 0 before Airflow 2.8."""
    queued: float | None = None
    misdated: bool = False
    """A date of it is out of all reason, such as year 1, and has been replaced with the nearest that is not."""
    conf_hash: int | None = None
    """Of a triggered run: equal for runs with the same `conf`. None if unknown, and for other kinds of run."""

    @property
    def finished(self) -> bool:
        return self.state in FINISHED_RUN_STATES

    @property
    def duration(self) -> float | None:
        if not self.finished or self.started is None or self.ended is None or self.ended < self.started:
            return None
        return self.ended - self.started


def newest_finished(runs: Iterable[Run]) -> Run | None:
    """Of runs that are in order, newest first."""
    return next((run for run in runs if run.finished), None)


class Region(NamedTuple):
    """From Airflow 3.4 on, this tells apart the instances of a task that is mapped or in a loop."""

    id: str
    position: int
    """The map index or, for a task that is not mapped, the loop's pass."""


class Task(NamedTuple):
    """One task in one run. The instances of a mapped task are folded: worst state, first start, last end."""

    task_id: str
    state: str
    started: float | None
    """None unless it really ran: Airflow also dates tasks that it skips or blocks."""
    ended: float | None
    """None while any instance is unfinished."""
    instances: int = 1
    failed: int = 0
    blocked: int = 0
    """Instances in `upstream_failed`."""
    succeeded: int = 0
    success_seconds: float = 0
    """Sum of the `duration` of the instances that succeeded."""
    retries: int = 0
    try_number: int = 0
    """Tries started, as the log files count them; of the failed instances, if there are any."""
    map_index: int = -1
    """The lowest that is in `state`; -1 if the task is not mapped."""
    operator: str = ""
    """The name of its class."""
    pool: str = ""
    last_ended: float | None = None
    """Of the instances that really ran, even while others are unfinished."""
    region: Region | None = None
    """Of the instance that `map_index` stands for."""
    label: str = ""
    """Of a mapped task that failed: what `map_index_template` calls that instance. Airflow stores it from 2.9 on."""

    @property
    def duration(self) -> float | None:
        if self.started is None or self.ended is None or self.ended < self.started:
            return None
        return self.ended - self.started


class ActiveTask(NamedTuple):
    """One task instance in one of `ACTIVE_TASK_STATES`. Of a finished run, those that hold no slot may be left out."""

    dag_id: str
    run_pk: int | None
    """`Run.id`; None if the run is gone."""
    run_id: str
    task_id: str
    map_index: int
    state: str
    since: float | None
    """When it started, if it has; else when it entered its state, where Airflow records that."""
    heartbeat: float | None
    pool: str
    pool_slots: int
    queue: str
    operator: str
    try_number: int
    region: Region | None = None
    resumes_by: float | None = None
    """A rescheduled sensor's next poke, or a deferred task's timeout."""


TaskKey = tuple[str, str, str]
"""The ids of a DAG, a run and a task."""


class TaskRules(NamedTuple):
    """What can hold a task back, beyond its upstream tasks."""

    depends_on_past: bool = False
    wait_for_downstream: bool = False
    max_active: int | None = None
    """`max_active_tis_per_dag`."""
    max_active_in_run: int | None = None
    """`max_active_tis_per_dagrun`."""
    retry_delay: float | None = None
    """None unless it is known and constant."""


class StartRules(NamedTuple):
    """What a DAG's own definition says about when its runs and tasks may start."""

    assets: AssetCondition | None = None
    watches_assets: bool = False
    """An asset's watcher starts it, and that runs in the triggerer."""
    custom_timetable: bool = False
    """It may leave out ticks of the schedule that it shows."""
    hidden_task_limits: bool = False
    """The reader cannot see `TaskRules.max_active` and `max_active_in_run`."""
    max_active_tasks: int | None = None
    tasks: Mapping[str, TaskRules] = {}
    first_task_start: float | None = None
    """The earliest `start_date` of its tasks, if each has one, as through `default_args`."""


@dataclass(frozen=True)
class Structure:
    """What we use of a serialized DAG."""

    downstream: Mapping[str, tuple[str, ...]]
    """Has every task as a key."""
    leaves: frozenset[str]
    """The tasks whose states decide the run's."""
    timezone: str | int | None = None
    """The timetable's, else the DAG's: a name, or seconds ahead of UTC."""
    start_date: float | None = None
    end_date: float | None = None
    max_active_runs: int | None = None
    rules: StartRules = field(default_factory=StartRules)
    outlets: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The tasks that produce each asset."""
    sensors: tuple[Sensor, ...] = ()
    triggers: tuple[Trigger, ...] = ()
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The tasks of each task group, and of the groups within it."""
    on_listed_dates: bool = False
    """Its timetable is a list of events, which runs out."""
    runbook_url: str = ""
    """From its `doc_md` or `owner_links`."""
    stored: float | None = field(default=None, compare=False)
    """When Airflow wrote it. From Airflow 2 on, it does so only after a change."""


class Dag(NamedTuple):
    dag_id: str
    paused: bool = False
    owners: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    schedule: Schedule = Schedule()
    next_due: float | None = None
    """Not stored by 1.10, and emptied by Airflow 2 at `max_active_runs`."""
    max_active_runs: int | None = None
    import_error: bool = False
    assets: AssetCondition | None = None
    """Not stored here before Airflow 2.9, so use `DagFacts.assets`."""
    max_active_tasks: int | None = None
    pauses_after: int = 0
    """`max_consecutive_failed_dag_runs`; 0 is never."""
    marked_at_limit: bool = False
    """The scheduler's own note that it is at `max_active_runs`, which can be out of date."""
    broken_file: str = ""
    """With `import_error`, the `ImportFault.file` that holds it, if that is known."""
    runbook_url: str = ""


class GoneDag(NamedTuple):
    """Airflow has made it inactive, and no import error explains that."""

    dag: Dag
    last_parsed: float
    file: str


class ReadError(NamedTuple):
    """A part of one DAG could not be read in this refresh."""

    reason: str
    runs_unknown: bool
    """Its runs and tasks are as they were last read, so a new failure or a recovery would go unseen."""


@dataclass(frozen=True)
class DagFacts:
    """The reader hands out the same object until something in it changes, so results can be kept by identity."""

    dag: Dag
    runs: tuple[Run, ...]
    """Newest due first, ties by id. `retention.py` says how far back."""
    tasks: Mapping[int, Sequence[Task]]
    """By `Run.id`, for the newer runs only; sorted by task id."""
    structure: Structure | None = None
    """None if Airflow does not store it."""
    fault: str | None = None
    """Set on the empty facts that stand in for ones that could not be judged."""
    filling: bool = False
    """Only its unfinished runs and its newest outcome have been read so far, which is enough to judge failures."""
    read_error: ReadError | None = None

    def with_tasks(self, tasks: Mapping[int, Sequence[Task]]) -> "DagFacts":
        """Keeps what has been worked out from the runs."""
        facts = replace(self, tasks=tasks)
        vars(facts).update(runs_by_id=self.runs_by_id, unfinished_runs=self.unfinished_runs, doubt=self.doubt)
        return facts

    def task(self, run: Run, task_id: str) -> Task | None:
        """None if the run has no such task, or if its tasks are not held."""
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
    def doubt(self) -> str | None:
        """Why it cannot be called healthy. What is found wrong with it still holds."""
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
        """No task runs for an earlier date."""
        dates = self.structure.start_date if self.structure else None, self.rules.first_task_start
        return max(filter(None, dates), default=None)

    @property
    def assets(self) -> AssetCondition | None:
        return self.dag.assets or self.rules.assets


class Pool(NamedTuple):
    name: str
    slots: int
    """-1 is unlimited."""
    counts_deferred: bool = False


class ImportFault(NamedTuple):
    file: str
    message: str
    """The exception's first line. It can hold secrets, so mask it before showing it."""
    raised_at: str = ""
    """The traceback's last frame, as `File "...", line N`. Airflow 1.10 stores none."""


class Waits(NamedTuple):
    """What waiting work waits for. Each part is empty if `AirflowFacts.gaps` has it."""

    asset_arrivals: Mapping[str, Mapping[str, float]] = {}
    """For each DAG, the assets that have arrived since they last started it, and when."""
    paused_backfills: frozenset[str] = frozenset()
    """The ids of their DAGs."""
    approvals: frozenset[TaskKey] = frozenset()
    """Deferred tasks that have asked a person, and have no answer."""
    triggers_tended: Mapping[TaskKey, float] = {}
    """When a triggerer last had each deferred task or, if none has taken it, when it was deferred."""


@dataclass(frozen=True)
class AirflowFacts:
    now: float
    """By the database's clock, so that a wrong clock of ours misjudges nothing."""
    release: Release
    dags: Mapping[str, DagFacts]
    """Without the DAGs whose file is gone."""
    active_tasks: tuple[ActiveTask, ...]
    pools: tuple[Pool, ...]
    import_faults: tuple[ImportFault, ...]
    scheduler_heartbeat: float | None
    queue_last_start: Mapping[str, float]
    """When a worker last began a task from each queue; read only while tasks are queued."""
    gaps: Mapping[Fact, Gap] = field(default_factory=dict)
    """What the reader cannot know."""
    triggerer_heartbeat: float | None = None
    processor_heartbeat: float | None = None
    """Before Airflow 3 the DAG processor is part of the scheduler by default, and then has none."""
    last_parsed: float | None = None
    """When any DAG was."""
    bundles_parsed: Mapping[str, float] = field(default_factory=dict)
    """The same for each bundle that has a DAG in use. Only Airflow 3 has bundles."""
    queue_reached: Mapping[str, float] = field(default_factory=dict)
    """Of the tasks that workers have begun from each queue, when the last was queued. Read with `queue_last_start`."""
    gone_dags: tuple[GoneDag, ...] = ()
    waits: Waits = field(default_factory=Waits)
    task_history: Mapping[tuple[str, str], Mapping[int, str]] = field(default_factory=dict)
    """For a DAG's task that has lately been skipped, its state by `Run.id`, further back than `DagFacts.tasks`."""
    cleared_failures: Mapping[int, tuple[Task, ...]] = field(default_factory=dict)
    """By `Run.id`; as of the first read after a start or an outage."""
    untested: tuple[str, ...] = ()
    """Signs that this Airflow is newer than any that was tested."""

    @cached_property
    def asset_producers(self) -> Mapping[str, tuple[Producer, ...]]:
        """An asset that is updated from outside Airflow has none."""
        producers: dict[str, tuple[Producer, ...]] = {}
        for dag_id, facts in self.dags.items():
            for asset, task_ids in facts.structure.outlets.items() if facts.structure else ():
                producers[asset] = (*producers.get(asset, ()), *(Producer(dag_id, each) for each in task_ids))
        return producers

    @property
    def backfills_count_as_active(self) -> bool:
        """Towards `max_active_runs`."""
        return self.release is not Release.V3
