"""The types that hold the results of checking Airflow. The gauges, the checks and the search for causes use them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from exporter.causes.graph import DagGraph
from exporter.causes.run_graph import RunGraph
from exporter.checks.faults import CheckFault
from exporter.model.assets import AssetCondition
from exporter.model.facts import ActiveTask, AirflowFacts, Dag, DagFacts, GoneDag, ImportErrorRecord, Run, Task, TaskKey
from exporter.model.gaps import Fact, Gap
from exporter.model.links import Links
from exporter.problems.problem import Problem
from exporter.stats.activity import Activity
from exporter.stats.capacity import PoolUse
from exporter.stats.rhythm import ArrivalRhythm
from exporter.stats.timing.model import Timing
from exporter.thresholds import Thresholds, VerdictSettings


class FailureStatus(StrEnum):
    FAILING = "failing"
    """The failed run is the DAG's newest finished run."""
    UNFINISHED = "unfinished"
    """A task has failed, and the run has not finished yet."""
    EARLIER = "earlier"
    """A newer run has finished since."""


class Streak(NamedTuple):
    """A DAG's consecutive runs that failed or had a failed task, up to its newest finished run."""

    runs: int
    first: Run


class Failure(NamedTuple):
    """A run that failed or contains a failed task, and that has not been cleared or marked as a success."""

    run: Run
    status: FailureStatus
    causes: tuple[Task, ...]
    """The failed tasks, in the order in which they failed. Empty if the run timed out or was marked as failed."""
    blocked: tuple[Task, ...]
    live: bool = False
    """True while no success has recovered the failure, and the failure has not expired."""
    old: bool = False
    """True if the failure is no longer live, and the run ended within `failed_runs_for`."""
    recent: bool = False
    """True if the run is unfinished, or ended within the last day."""
    recovered_by: Run | None = None
    followed_by_success: bool = False
    """A run that is due later has succeeded since, whether or not that is a recovery."""
    newer_run_unfinished: bool = False
    streak: Streak | None = None
    """The DAG's present streak, counted up to this run."""
    last_good: Run | None = None
    """The newest earlier run in which nothing went wrong."""

    @property
    def time(self) -> float:
        """When the run's first task failed or, if no task failed, when the run failed."""
        return (self.causes[0].ended if self.causes else None) or self.run.ended or self.run.started or self.run.due

    @property
    def last_time(self) -> float:
        """When the last of the run's failed tasks failed. With no failed task, it is the same as `time`."""
        return max((task.ended or self.time for task in self.causes), default=self.time)

    @property
    def blocked_instances(self) -> int:
        return sum(task.blocked for task in self.blocked)

    @property
    def cause(self) -> str:
        """The id of the run's first failed task and the number of other failed tasks, as in `load +2`."""
        if not self.causes:
            return "no failed task"
        return self.causes[0].task_id + (f" +{len(self.causes) - 1}" if len(self.causes) > 1 else "")

    def url(self, links: Links) -> str:
        """Returns a link to the first failed task's log or, if no task failed, to the run."""
        if not self.causes:
            return links.run(self.run)
        task = self.causes[0]
        return links.task_log(self.run, task.task_id, task.map_index, task.try_number, task.region)


class FailureHistory(NamedTuple):
    """One DAG's failed runs: those that have not recovered, and those that ended recently enough to be listed."""

    all: tuple[Failure, ...] = ()
    """Newest first."""
    problems: Mapping[int, Problem] = {}
    """Each failure as a problem for `Evaluation.past_problems`, by `Run.id`."""
    dag: Dag | None = None
    links: Links | None = None
    """`links` and `dag` are the values that `problems` was built from. If either changes, `problems` is rebuilt."""


class StuckReason(StrEnum):
    LEFTOVER = "leftover"
    NO_HEARTBEAT = "no_heartbeat"
    QUEUED = "queued"
    POOL_FULL = "pool_full"
    SCHEDULED = "scheduled"
    TOO_LONG = "too_long"
    NO_TRIGGERER = "no_triggerer"
    EARLIER_RUN = "earlier_run"
    NOT_SCHEDULED = "not_scheduled"
    PASSED_OVER = "passed_over"


class StuckTask(NamedTuple):
    """A task that is stuck in one run.

    A mapped task has one entry for each reason, which describes the instance that has been stuck longest.
    """

    dag_id: str
    run_id: str
    task_id: str
    reason: StuckReason
    seconds: float
    url: str
    queue: str
    pool: str = ""
    """The pool that holds the task back, if any."""
    waits_for: str = ""
    """The concurrency limit or the earlier run that holds the task back, if any."""


class WaitingTask(NamedTuple):
    task_id: str
    kind: str
    """`sensor`, `deferred`, `retry` or `input`."""
    seconds: float


class Lateness(NamedTuple):
    """How late a DAG's next run is. Every field is 0 for a DAG that is on time, paused or not due."""

    overdue: float = 0
    """Seconds since the run was due, once it has been free to start for `overdue_after`. Until then, 0."""
    blocked: float = 0
    """Seconds since the run was due, if the run waits at `max_active_runs`. This is shown, but raises no alert."""
    unwatched: float = 0
    """Seconds since the run was due, if that was before the service saw the DAG, which may have been paused then."""


class AssetWait(NamedTuple):
    """The assets that a DAG still needs before it gets its next run, and how late they are."""

    awaited: AssetCondition
    since: float | None
    """When the DAG's last run was due."""
    late: float = 0
    """Seconds since a run was to be expected; 0 while the wait is not unusual."""
    certain: bool = True
    """False if arrivals could not be read, and were inferred from the producers' tasks."""


class QueueReason(StrEnum):
    AT_LIMIT = "at_limit"
    """Expected: earlier runs fill `max_active_runs`."""
    HAS_ROOM = "has_room"
    ORPHANED_BACKFILL = "orphaned_backfill"
    """The runs belong to a stopped backfill. Before Airflow 3, only the `backfill` command starts such runs."""


class QueuedRuns(NamedTuple):
    """A DAG's runs that have been queued for longer than `overdue_after`, and the reason."""

    first: Run
    runs: int
    seconds: float
    """How long the run in `first` has waited."""
    reason: QueueReason


class Deadlock(NamedTuple):
    """Two runs of a DAG that block each other.

    `earlier` cannot start because `holder` fills `max_active_runs`, and `holder` waits for it through
    `depends_on_past`.
    """

    earlier: Run
    holder: Run
    task_id: str
    """The holder's task with `depends_on_past`; empty if none is known."""
    since: float


class Skips(NamedTuple):
    """A task that used to run, and is now skipped in run after run."""

    task_id: str
    runs: int
    first: Run
    ran_before: int


class UndoneRun(NamedTuple):
    """A DAG's newest finished run, which succeeded without doing its work.

    Either none of its tasks ran, or a task is `upstream_failed` although no task failed.
    """

    run: Run
    what: str
    runbook: str
    task_id: str = ""


class Seen(NamedTuple):
    """What this service has observed of a DAG that Airflow does not record, such as when it was last paused.

    A time of 0 means never.
    """

    first: float = 0
    """When we first saw the DAG."""
    stopped: float = 0
    """When we last saw the DAG paused, not importable or absent."""
    held_back: float = 0
    """When we last saw the DAG paused, not importable, absent or waiting at `max_active_runs`."""
    announced: float | None = None
    """The DAG's next run date as Airflow last gave it, or an earlier such date that has passed with no run."""


def should_run(facts: DagFacts) -> bool:
    """Whether the DAG can be expected to run: it is not paused, has no import error, and its runs have been read."""
    return not (facts.dag.paused or facts.dag.import_error or facts.filling or facts.runs_unknown)


@dataclass(frozen=True, slots=True)
class DagVerdict:
    """The results of all checks of one DAG.

    A paused DAG is never stuck, late or running long, and shows no failures unless Airflow paused it.
    """

    facts: DagFacts
    failure_history: FailureHistory
    """A pause does not empty this, so that a failure just before the pause is still noticed."""
    streak: Streak | None
    """None unless the DAG is failing."""
    stuck: tuple[StuckTask, ...]
    waiting: tuple[WaitingTask, ...]
    lateness: Lateness | None
    """None if the schedule cannot be computed."""
    timing: Timing
    activity: Activity
    thresholds: Thresholds = field(compare=False)
    seen: Seen = field(compare=False)
    work: Sequence[ActiveTask] = field(compare=False)
    """The DAG's task instances that are under way."""
    paused_by_airflow: bool = False
    asset_wait: AssetWait | None = None
    queued_runs: QueuedRuns | None = None
    deadlock: Deadlock | None = None
    skips: tuple[Skips, ...] = ()
    undone_run: UndoneRun | None = None
    rhythm: ArrivalRhythm | None = None
    """How regularly the DAG's runs arrive. Set only for a DAG that assets or triggers start."""

    @property
    def dag(self) -> Dag:
        return self.facts.dag

    @property
    def paused_by_a_person(self) -> bool:
        return self.dag.paused and not self.paused_by_airflow

    @property
    def unfixed(self) -> tuple[Failure, ...]:
        """The DAG's failed runs of the last day, newest first.

        Its newest finished run is included at any age while the DAG counts as failing.
        """
        return tuple(each for each in self.failure_history.all if each.recent or each.status is FailureStatus.FAILING)

    @property
    def failures(self) -> tuple[Failure, ...]:
        """The DAG's current and recent failed runs, for the gauges. Empty if a person has paused the DAG."""
        return () if self.paused_by_a_person else self.unfixed

    @property
    def live_failures(self) -> list[Failure]:
        return [] if self.paused_by_a_person else [each for each in self.failure_history.all if each.live]

    @property
    def old_failures(self) -> list[Failure]:
        return [] if self.paused_by_a_person else [each for each in self.failure_history.all if each.old]

    @property
    def should_run(self) -> bool:
        return should_run(self.facts)

    @property
    def failing(self) -> bool:
        return self.streak is not None

    @property
    def overdue(self) -> float:
        return self.lateness.overdue if self.lateness else 0

    @property
    def troubled(self) -> bool:
        return bool(self.failures or self.stuck or self.overdue or self.timing.running_long)


class QueueWait(NamedTuple):
    name: str
    oldest: float
    stalled: bool
    """True if the queue holds a task that is stuck as `queued`."""
    has_workers: bool = True
    """True if a worker has recently started one of the queue's tasks, or sent a heartbeat for one."""


class Process(NamedTuple):
    """The health of one of Airflow's processes, such as the triggerer or the DAG processor."""

    heartbeat: float | None = None
    up: bool | None = None
    """None if the process is neither running nor needed, or if its state cannot be determined."""
    last_work: float | None = None
    """When a DAG was last parsed. Set if the DAG processor is judged by that, and not by its heartbeat."""
    bundles: tuple[str, ...] = ()
    """The DAG bundles that are no longer parsed, if the DAG processor still parses the others."""

    @property
    def down(self) -> bool:
        return self.up is False

    @property
    def wholly_down(self) -> bool:
        return self.down and not self.bundles


class StalledPool(NamedTuple):
    """A pool in which tasks are stuck waiting for a slot."""

    name: str
    slots: int | None
    """None if there is no such pool."""
    waiting: int
    holders: tuple[TaskKey, ...]
    """The tasks that hold the pool's slots, starting with the task that has held a slot longest."""


class DeletedDags(NamedTuple):
    """The DAGs that Airflow has recently marked as inactive, leaving out those that were paused."""

    together: tuple[GoneDag, ...] = ()
    """The DAGs that disappeared in such numbers at once that it is probably an accident."""
    alone: tuple[GoneDag, ...] = ()
    long_gone: bool = False
    """True if many DAGs disappeared together so long ago that it was probably intended."""


class Installation(NamedTuple):
    """The state of the parts of Airflow that can stop many DAGs at once."""

    triggerer: Process = Process()
    dag_processor: Process = Process()
    deleted_dags: DeletedDags = DeletedDags()
    stalled_pools: tuple[StalledPool, ...] = ()
    starts_no_runs: bool = False
    """True if many DAGs wait for the scheduler, and it has started no run of any DAG."""
    queues_no_tasks: bool = False
    """True if several DAGs have tasks stuck as `scheduled`, and no pool or concurrency limit explains that."""
    gaps: Mapping[Fact, Gap] = {}


@dataclass(frozen=True)
class AirflowVerdicts:
    now: float
    """The time of the read, by the clock of Airflow's database or web server."""
    links: Links
    dags: Mapping[str, DagVerdict]
    task_counts: Mapping[str, int]
    """Unfinished task instances by state."""
    pools: tuple[PoolUse, ...]
    queues: tuple[QueueWait, ...]
    import_errors: tuple[ImportErrorRecord, ...]
    scheduler_heartbeat: float | None
    scheduler_silent: bool
    installation: Installation = field(default_factory=Installation)
    untested: tuple[str, ...] = ()
    faults: tuple[CheckFault, ...] = ()
    """The checks that raised an exception. Their results are empty here, which does not mean that all is well."""
    facts: AirflowFacts = field(compare=False, kw_only=True)
    settings: VerdictSettings = field(compare=False, kw_only=True)
    cleared_failures: Mapping[int, tuple[Task, ...]] = field(default_factory=dict, compare=False, kw_only=True)
    run_graph: RunGraph = field(default_factory=RunGraph, compare=False, kw_only=True)
    """Not thread-safe, as it fills caches on use: only the evaluating thread may use it. Other threads use `graph`."""

    @property
    def graph(self) -> DagGraph:
        return self.run_graph.graph
