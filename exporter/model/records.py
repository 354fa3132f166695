"""What Airflow records about changes and about the end of a task. Unlike the facts, it is read only on demand."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from enum import StrEnum
from typing import NamedTuple, Protocol

from exporter.errors import SourceError
from exporter.model.facts import TaskKey
from exporter.model.gaps import Gap

MOST_EVENTS = 500
"""One answer from the audit log holds no more than this many, the newest."""


class ChangeKind(StrEnum):
    """In the order of how likely each is to break a task."""

    COMMIT = "commit"
    CODE = "code"
    STRUCTURE = "structure"
    CONNECTION = "connection"
    VARIABLE = "variable"
    POOL = "pool"
    QUEUE = "queue"
    HOST = "host"


class NotShownError(SourceError):
    """This release, role or login does not show a record, so asking again would not help."""

    def __init__(self, gap: Gap) -> None:
        super().__init__(gap.reason)
        self.gap = gap


class Stamp(NamedTuple):
    """The present state of a DAG's code or structure. At least one field is set."""

    digest: str | None
    """A hash of the content."""
    written: float | None
    """When Airflow says that it was last written."""


class Placement(NamedTuple):
    """Where the latest try of a task instance ran."""

    host: str
    queue: str
    pool: str
    try_number: int


class Event(NamedTuple):
    """A row of Airflow's audit log, without its `extra`, which can hold the value of a Variable."""

    time: float
    event: str
    owner: str
    dag_id: str | None = None
    task_id: str | None = None
    run_id: str | None = None
    map_index: int | None = None
    try_number: int | None = None
    has_logical_date: bool = False
    name: str | None = None
    """Of the Variable, connection or pool. Empty if the row has none, and None if we may not read names."""


class Records(Protocol):
    """Each reader has one. A method raises `SourceError` if it cannot answer."""

    dags_per_refresh: int
    """Of how many DAGs one refresh may read the stamps."""

    def within(self, seconds: float) -> AbstractContextManager[None]:
        """All queries or requests in the block must end within this time, or they fail."""

    def stamps(self, dag_ids: Collection[str]) -> Mapping[str, Mapping[ChangeKind, Stamp]]:
        """By DAG id. What cannot be read is left out, and `stamp_gap` says why."""

    def stamp_gap(self, kind: ChangeKind) -> Gap | None: ...

    def commit(self, dag_id: str, run_id: str) -> str | None:
        """The version of the bundle that the run used. None if its bundle has no versions."""

    def latest_commit(self, dag_id: str) -> str | None: ...

    def repository_url(self, dag_id: str) -> str | None:
        """The web page of the DAG's bundle, with `{version}` in place of the commit."""

    def placement(self, task: TaskKey, map_index: int) -> Placement | None:
        """None if there is no such task instance."""

    def silent_tasks(self, since: float) -> Sequence[tuple[str, str]]:
        """The host and the DAG id of each running task that has had no heartbeat since then."""

    def events(self, names: Collection[str], since: float, until: float, dag_id: str) -> Sequence[Event]:
        """Newest first. An empty `dag_id` stands for all DAGs."""

    def setting_events(self, since: float, until: float) -> Sequence[Event]:
        """Those about Variables, connections and pools, newest first."""
