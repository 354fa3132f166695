"""Defines the queries that help explain a failure: what changed before it, and how the task ended.

They read Airflow's audit log, DAG code and DAG versions, separately from the regular read of runs and tasks.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from enum import StrEnum
from typing import NamedTuple, Protocol

from exporter.errors import SourceError
from exporter.model.facts import TaskKey
from exporter.model.gaps import Gap

MOST_EVENTS = 500
"""The most events that one query of the audit log returns. The newest are kept."""


class ChangeKind(StrEnum):
    """What can change between a task's last success and its failure. The likeliest to break a task come first."""

    COMMIT = "commit"
    CODE = "code"
    STRUCTURE = "structure"
    CONNECTION = "connection"
    VARIABLE = "variable"
    POOL = "pool"
    QUEUE = "queue"
    HOST = "host"


class NotShownError(SourceError):
    """The data cannot be read with this Airflow version, database role or login, so a retry would not help."""

    def __init__(self, gap: Gap) -> None:
        super().__init__(gap.reason)
        self.gap = gap


class Stamp(NamedTuple):
    """Identifies the current version of a DAG's code or structure, so that a change can be noticed.

    At least one of the fields is set.
    """

    digest: str | None
    """A hash of the content."""
    written: float | None
    """When Airflow last wrote the code or the serialized DAG."""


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
    """The name of the Variable, connection or pool. Empty if the row has none, and None if we may not read names."""


class Records(Protocol):
    """The queries that help explain a failure. The database reader and the REST API reader each implement them.

    A method raises `SourceError` if it cannot get an answer.
    """

    dags_per_refresh: int
    """The most DAGs that one refresh may pass to `stamps`."""

    def within(self, seconds: float) -> AbstractContextManager[None]:
        """Sets a deadline for the `with` block: a query or request that has not ended after `seconds` fails."""

    def stamps(self, dag_ids: Collection[str]) -> Mapping[str, Mapping[ChangeKind, Stamp]]:
        """Returns the hash and the date of each DAG's code and structure, by DAG id and then by kind.

        A kind that cannot be read is left out, and `stamp_gap` says why.
        """

    def stamp_gap(self, kind: ChangeKind) -> Gap | None: ...

    def commit(self, dag_id: str, run_id: str) -> str | None:
        """Returns the DAG bundle's version, such as a git commit, that the run used. None if it has no version."""

    def latest_commit(self, dag_id: str) -> str | None: ...

    def repository_url(self, dag_id: str) -> str | None:
        """Returns the URL of the repository of the DAG's bundle, or None if it is unknown.

        The URL has `{version}` in place of the commit.
        """

    def placement(self, task: TaskKey, map_index: int) -> Placement | None:
        """Returns the host, queue and pool of a task instance's latest try. None if the instance is not found."""

    def silent_tasks(self, since: float) -> Sequence[tuple[str, str]]:
        """Returns the host and the DAG id of each running task that has sent no heartbeat since `since`."""

    def events(self, names: Collection[str], since: float, until: float, dag_id: str) -> Sequence[Event]:
        """Returns the audit log's events with these names between two times, newest first.

        If `dag_id` is empty, the events of all DAGs are searched.
        """

    def setting_events(self, since: float, until: float) -> Sequence[Event]:
        """Returns the audit log's events about Variables, connections and pools between two times, newest first."""
