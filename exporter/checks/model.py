"""What has been decided about Airflow at one moment."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from exporter.causes.graph import DagGraph
from exporter.causes.run_graph import RunGraph
from exporter.checks.stops.model import AssetWait, Installation, Stops
from exporter.model.facts import Dag, DagFacts, ImportFault, Run, Task
from exporter.model.links import Links
from exporter.problems.problem import Problem
from exporter.stats.timing.model import Timing


class FailureStatus(StrEnum):
    FAILING = "failing"
    """The DAG's newest finished run."""
    UNFINISHED = "unfinished"
    """A task has failed, and the run goes on."""
    EARLIER = "earlier"
    """A newer run has finished since."""


class Streak(NamedTuple):
    """The unbroken row of bad runs up to the newest finished one. One run is a one-off."""

    runs: int
    first: Run


class Failure(NamedTuple):
    """A run that failed or holds a failed task, and has not been fixed."""

    run: Run
    status: FailureStatus
    causes: tuple[Task, ...]
    """In the order in which they failed. Empty after a run timeout or a mark by hand."""
    blocked: tuple[Task, ...]
    live: bool = False
    """No success has recovered it, and it has not grown too old."""
    old: bool = False
    """It is no longer live, and ended within `failed_runs_for`."""
    recent: bool = False
    """Unfinished, or ended within a day."""
    recovered_by: Run | None = None
    followed_by_success: bool = False
    """A run that is due later has succeeded since, whether or not that is a recovery."""
    newer_run_unfinished: bool = False
    streak: Streak | None = None
    """The DAG's present streak, counted up to this run."""

    @property
    def time(self) -> float:
        """When the first cause failed, else when the run did."""
        return (self.causes[0].ended if self.causes else None) or self.run.ended or self.run.started or self.run.due

    @property
    def blocked_instances(self) -> int:
        return sum(task.blocked for task in self.blocked)

    @property
    def cause(self) -> str:
        """In a few words."""
        if not self.causes:
            return "no failed task"
        return self.causes[0].task_id + (f" +{len(self.causes) - 1}" if len(self.causes) > 1 else "")

    def url(self, links: Links) -> str:
        """The first cause's log, else the run."""
        if not self.causes:
            return links.run(self.run)
        task = self.causes[0]
        return links.task_log(self.run, task.task_id, task.map_index, task.try_number, task.region)


class FailureHistory(NamedTuple):
    """One DAG's failures that are live, recent or old."""

    all: tuple[Failure, ...] = ()
    """Newest first."""
    problems: Mapping[int, Problem] = {}
    """By `Run.id`: each failure as `Evaluation.past_problems` would have it."""
    dag: Dag | None = None
    links: Links | None = None
    """This and `dag` are what the problems were made with."""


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
    """Of a mapped task's instances that share a reason, the one stuck for longest."""

    dag_id: str
    run_id: str
    task_id: str
    reason: StuckReason
    seconds: float
    url: str
    queue: str
    pool: str = ""
    """Set if that is what holds it back."""
    waits_for: str = ""
    """The limit or the earlier run that does."""


class WaitingTask(NamedTuple):
    task_id: str
    kind: str
    """`sensor`, `deferred`, `retry` or `input`."""
    seconds: float


class Lateness(NamedTuple):
    """Both are 0 for a DAG that is on time, paused or not due."""

    overdue: float = 0
    """Seconds since the run was due."""
    blocked: float = 0
    """The same, but it waits at `max_active_runs`: shown, not alerted."""


class Activity(NamedTuple):
    """Counts of one DAG's recent work."""

    runs: Mapping[str, int]
    """Queued and running now; success and failed in 24 h."""
    runs_last_hour: Mapping[str, int]
    retries: int
    last_success: float | None
    success_ratio: float | None
    start_delay: float | None
    mean_duration: float | None
    """Of the successful runs that ended in the window."""
    task_mean_durations: Mapping[str, float]


@dataclass(frozen=True, slots=True)
class DagVerdict:
    """A paused DAG has no stuck tasks or lateness and does not run long; nor failures, unless Airflow paused it."""

    facts: DagFacts
    failure_history: FailureHistory
    """A pause does not empty this, so that a failure just before the pause is still noticed."""
    streak: Streak | None
    """Set exactly while the DAG is failing."""
    stuck: tuple[StuckTask, ...]
    waiting: tuple[WaitingTask, ...]
    lateness: Lateness | None
    """None if the schedule cannot be computed."""
    timing: Timing
    activity: Activity
    stops: Stops = field(default_factory=Stops)

    @property
    def dag(self) -> Dag:
        return self.facts.dag

    @property
    def paused_by_a_person(self) -> bool:
        return self.dag.paused and not self.stops.paused_by_airflow

    @property
    def unfixed(self) -> tuple[Failure, ...]:
        """The failures of the last day and the one that makes the DAG failing, newest first."""
        return tuple(each for each in self.failure_history.all if each.recent or each.status is FailureStatus.FAILING)

    @property
    def failures(self) -> tuple[Failure, ...]:
        """Those that the gauges show."""
        return () if self.paused_by_a_person else self.unfixed

    @property
    def live_failures(self) -> list[Failure]:
        return [] if self.paused_by_a_person else [each for each in self.failure_history.all if each.live]

    @property
    def old_failures(self) -> list[Failure]:
        return [] if self.paused_by_a_person else [each for each in self.failure_history.all if each.old]

    @property
    def asset_wait(self) -> AssetWait | None:
        return self.stops.asset_wait

    @property
    def failing(self) -> bool:
        return self.streak is not None

    @property
    def overdue(self) -> float:
        return self.lateness.overdue if self.lateness else 0

    @property
    def troubled(self) -> bool:
        return bool(self.failures or self.stuck or self.overdue or self.timing.running_long)


class PoolUse(NamedTuple):
    name: str
    slots: int
    used: int
    waiting: int
    """Scheduled tasks that need this pool."""
    counts_deferred: bool = False

    @property
    def full(self) -> bool:
        return 0 <= self.slots <= self.used


class QueueWait(NamedTuple):
    name: str
    oldest: float
    stalled: bool
    """It holds a task that is stuck as `queued`."""


@dataclass(frozen=True)
class AirflowVerdicts:
    now: float
    """By the database's clock."""
    links: Links
    dags: Mapping[str, DagVerdict]
    task_counts: Mapping[str, int]
    """Unfinished task instances by state."""
    pools: tuple[PoolUse, ...]
    queues: tuple[QueueWait, ...]
    import_faults: tuple[ImportFault, ...]
    scheduler_heartbeat: float | None
    scheduler_silent: bool
    installation: Installation = field(default_factory=Installation)
    untested: tuple[str, ...] = ()
    cleared_failures: Mapping[int, tuple[Task, ...]] = field(default_factory=dict, compare=False, kw_only=True)
    run_graph: RunGraph = field(default_factory=RunGraph, compare=False, kw_only=True)

    @property
    def graph(self) -> DagGraph:
        return self.run_graph.graph
