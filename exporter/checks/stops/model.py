"""What has been decided about work that does not move. Most hold times, not ages, and so stay equal."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from exporter.model.assets import AssetCondition
from exporter.model.facts import GoneDag, Run, TaskKey
from exporter.model.gaps import Fact, Gap


class AssetWait(NamedTuple):
    """A DAG that gets no run until more assets arrive."""

    awaited: AssetCondition
    since: float | None
    """When its last run was due."""
    late: float = 0
    """Seconds since a run was to be expected; 0 while the wait is not unusual."""
    certain: bool = True
    """False if arrivals could not be read, and were inferred from the producers' tasks."""


class Untriggered(NamedTuple):
    """A DAG with no schedule that something used to trigger regularly."""

    last: float
    usual_gap: float


class QueueReason(StrEnum):
    AT_LIMIT = "at_limit"
    """Expected: earlier runs fill `max_active_runs`."""
    HAS_ROOM = "has_room"
    ORPHANED_BACKFILL = "orphaned_backfill"
    """Before Airflow 3, only the `backfill` command starts these."""


class QueuedRuns(NamedTuple):
    """Runs that have long been queued."""

    first: Run
    runs: int
    seconds: float
    """Of the first."""
    reason: QueueReason


class Deadlock(NamedTuple):
    """An earlier run waits for a place, and the run that holds the place waits for the earlier one."""

    earlier: Run
    holder: Run
    task_id: str
    """The holder's task with `depends_on_past`; empty if none is known."""
    since: float


class Approval(NamedTuple):
    run: Run
    task_id: str
    since: float


class Skips(NamedTuple):
    """A task that used to run."""

    task_id: str
    runs: int
    first: Run
    ran_before: int


class UndoneRun(NamedTuple):
    """The newest finished run is green, and none of its tasks ran, or one was blocked though none failed."""

    run: Run
    dated: str = ""
    """As `before start_date`, if that is why none ran."""
    blocked: str = ""
    """The first such task."""


class Stops(NamedTuple):
    """Of one DAG."""

    asset_wait: AssetWait | None = None
    assets_arrived: float | None = None
    """Since when its assets have called for a run."""
    untriggered: Untriggered | None = None
    queued: QueuedRuns | None = None
    deadlock: Deadlock | None = None
    approvals: tuple[Approval, ...] = ()
    skips: tuple[Skips, ...] = ()
    undone_run: UndoneRun | None = None
    start_date_moves: bool = False
    """So that no run is ever due."""
    future_run: Run | None = None
    """Set if runs with a date still to come fill `max_active_runs`."""
    paused_by_airflow: bool = False


class Process(NamedTuple):
    """One of Airflow's own."""

    heartbeat: float | None = None
    up: bool | None = None
    """None if nothing needs it and it is not running, or if that cannot be told."""
    last_work: float | None = None
    """Set if it is judged by its work, having no heartbeat or a misleading one."""
    bundles: tuple[str, ...] = ()
    """Set if the DAG processor neglects only these."""

    @property
    def down(self) -> bool:
        return self.up is False

    @property
    def wholly_down(self) -> bool:
        return self.down and not self.bundles


class StalledPool(NamedTuple):
    """Tasks are stuck for want of its slots."""

    name: str
    slots: int | None
    """None if there is no such pool."""
    waiting: int
    holders: tuple[TaskKey, ...]
    """Longest first."""


class Departures(NamedTuple):
    """DAGs that Airflow has lately made inactive, and that nobody had paused."""

    together: tuple[GoneDag, ...] = ()
    """So many at once that it is probably an accident."""
    alone: tuple[GoneDag, ...] = ()
    given_up: bool = False
    """Many went at once so long ago that it was probably meant."""


class Installation(NamedTuple):
    """What stops the work of many DAGs at once."""

    triggerer: Process = Process()
    dag_processor: Process = Process()
    departures: Departures = Departures()
    stalled_pools: tuple[StalledPool, ...] = ()
    starts_no_runs: bool = False
    """Many DAGs wait for the scheduler, and it has started no run of any."""
    queues_no_tasks: bool = False
    """Several DAGs have tasks that neither a pool nor a limit of their own holds back."""
    busy_slots: int = 0
    """Tasks that are running or queued."""
    gaps: Mapping[Fact, Gap] = {}
