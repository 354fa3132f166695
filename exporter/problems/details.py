"""The dataclasses for `Problem.details`, which hold the facts that are specific to each kind of problem.

Details hold times and never ages, so they compare equal while the facts are the same. Users' templates read the field
names, so a released field keeps its name.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from enum import Enum
from typing import Any


def as_json(details: object) -> dict[str, Any]:
    """Converts details to plain JSON values, for templates and the state database.

    A type with an `as_json` method chooses its own keys.
    """
    return {} if details is None else dict(_plain(details))


def _plain(value: Any) -> Any:
    if hasattr(value, "as_json"):
        value = value.as_json()
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(each) for each in value]
    return value.value if isinstance(value, Enum) else value


@dataclass(frozen=True)
class UnreadSource:
    """The details of a `blind` problem: a source cannot be read."""

    reason: str
    """Why the read failed. This may be another program's text, so mask secrets before storing or showing it."""
    last_success: float | None
    source_name: str = ""
    """For Airflow, "Airflow's database" or "Airflow's REST API"; empty for the other sources."""


@dataclass(frozen=True)
class BrokenRota:
    reason: str


@dataclass(frozen=True)
class SilentProcess:
    """The details of a `scheduler` or `triggerer` problem: the process sends no heartbeat."""

    heartbeat: float | None


@dataclass(frozen=True)
class SilentDagProcessor:
    heartbeat: float | None
    last_parsed: float | None


@dataclass(frozen=True)
class WorkerCount:
    active: int
    minimum: int


@dataclass(frozen=True)
class StalledQueue:
    since: float
    """When the queue's oldest task was queued."""


@dataclass(frozen=True)
class PoolHolders:
    """The details of a `pool` problem: the pool's size, and the tasks that hold its slots."""

    slots: int | None
    """The pool's size. None if the pool does not exist."""
    holders: tuple[str, ...]
    """The first few tasks that hold slots, as `dag_id.task_id`."""


@dataclass(frozen=True)
class BusySlots:
    """The details of a `parallelism` problem: how many of Airflow's task slots are in use."""

    busy: int


@dataclass(frozen=True)
class BrokenImport:
    reason: str
    """The exception's first line. Mask secrets before storing or showing it."""
    dags: tuple[str, ...] = ()
    """The first few of the DAGs that cannot run."""
    dag_count: int = 0
    other_files: int = 0
    """How many more files fail for the same reason."""


@dataclass(frozen=True)
class MissedRun:
    """The details of a `not imported` problem: a DAG missed a run because its file cannot be imported."""

    due: float
    file: str
    reason: str
    """The import's exception. Mask secrets before storing or showing it."""


@dataclass(frozen=True)
class CheckError:
    """The details of a `check failed` problem, or of an `unknown` problem for a DAG whose check raised an error."""

    reason: str
    """The check's exception. It can quote Airflow's data, so mask secrets before storing or showing it."""


@dataclass(frozen=True)
class GoneDags:
    count: int
    dags: tuple[str, ...]
    """The ids of the first few DAGs that disappeared."""


@dataclass(frozen=True)
class DeletedDag:
    file: str
    last_parsed: float


@dataclass(frozen=True)
class PausedDag:
    last_run: float | None
    """When the DAG's last finished run ended."""


@dataclass(frozen=True)
class FailureLimit:
    """The details of a `paused by Airflow` problem: the DAG failed too many times in a row."""

    limit: int
    """The DAG's `max_consecutive_failed_dag_runs`."""


@dataclass(frozen=True)
class StuckRunTask:
    id: str
    reason: str
    why: str
    """`reason` in words, for messages."""
    since: float
    url: str


@dataclass(frozen=True)
class StuckRun:
    run_id: str
    tasks: tuple[StuckRunTask, ...]
    """The run's first 50 stuck tasks."""
    task_count: int


@dataclass(frozen=True)
class DeadlockedRuns:
    earlier: str
    """The run that waits for a place under `max_active_runs`."""
    run_id: str
    """The run that holds the place."""
    since: float


@dataclass(frozen=True)
class AwaitedApproval:
    run_id: str
    task: str
    since: float


StoppedRun = StuckRun | DeadlockedRuns | AwaitedApproval
"""The details of any problem in which one DAG run cannot go on."""


@dataclass(frozen=True)
class SkippedWork:
    run_id: str
    tasks: tuple[str, ...] = ()
    """The skipped tasks that used to run. Empty if the problem is about one run that left its work undone."""


@dataclass(frozen=True)
class LongRun:
    run_id: str
    started: float | None
    usual: float | None
    limit: float | None
    task: str | None
    finish_earliest: float | None
    finish_latest: float | None


@dataclass(frozen=True)
class OverdueRun:
    due: float
    why: str


@dataclass(frozen=True)
class UnstartedRuns:
    """The details of a `not starting` problem for runs that exist and stay queued."""

    run_id: str
    """The run that has been queued for longest."""
    runs: int
    since: float
    why: str


@dataclass(frozen=True)
class AwaitedAssets:
    assets: tuple[str, ...]
    condition: str
    last_run: float | None


@dataclass(frozen=True)
class MissedTrigger:
    """The details of a `not triggered` problem: when the DAG was last triggered, and how often it usually is."""

    last: float
    usual_gap: float


@dataclass(frozen=True)
class LateMetric:
    """The details of a `stale metric` or `missing metric` problem."""

    metric: str
    latest: float | None


@dataclass(frozen=True)
class MetricAtRisk:
    metric: str
    latest: float | None
    due: float
