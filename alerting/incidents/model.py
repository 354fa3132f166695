"""What is wrong, and what is remembered of having said so."""

import json
from enum import StrEnum
from typing import Any, NamedTuple

from pydantic import BaseModel

from alerting.rota.schedule import Person
from alerting.tracebacks.trace import Attempt
from exporter.snapshot import Snapshot


class Moment(NamedTuple):
    """All that a decision may go by, apart from memory."""

    snapshot: Snapshot
    now: float
    uptime: float = 0
    on_duty: Person | None = None
    rota_error: str | None = None
    rota_broken: bool = False
    """The error is the rota's own, and not that of an outage of the database."""


class Kind(StrEnum):
    """Each has a template of its name. Lists show them in this order."""

    BLIND = "blind"
    SCHEDULER = "scheduler"
    WORKERS = "workers"
    QUEUE = "queue"
    FAILURE = "failure"
    STUCK = "stuck"
    OVERDUE = "overdue"
    RUNNING_LONG = "running_long"
    IMPORT_ERROR = "import_error"
    ROTA = "rota"

    @property
    def urgent(self) -> bool:
        return self in (Kind.BLIND, Kind.SCHEDULER, Kind.WORKERS, Kind.QUEUE, Kind.FAILURE)

    @property
    def may_end_badly(self) -> bool:
        """These are also over when the work fails."""
        return self in (Kind.QUEUE, Kind.STUCK, Kind.RUNNING_LONG)

    @property
    def about_a_dag(self) -> bool:
        return self in (Kind.FAILURE, Kind.STUCK, Kind.OVERDUE, Kind.RUNNING_LONG)


class Status(StrEnum):
    OPEN = "open"
    OVER = "over"
    """The only one that is good news."""
    CLEARED = "cleared"
    PAUSED = "paused"
    DELETED = "deleted"
    IMPORT_ERROR = "import_error"
    AGED_OUT = "aged_out"
    UNWATCHED = "unwatched"
    """Its source is no longer in the config."""
    MOVED = "moved"
    """From a digest to a newer message."""


class Problem(BaseModel):
    kind: Kind
    name: str
    """Of the DAG, file, queue or source."""
    run_id: str = ""
    source: str = "airflow"
    details: dict[str, Any] = {}
    """For templates. It holds times, not ages, so that a message is edited only when something has happened."""
    suppressed: bool = False
    """Another problem explains it: it opens no incident, and ends none."""

    @property
    def key(self) -> str:
        return json.dumps([self.kind, self.name, self.run_id])

    def view(self) -> dict[str, Any]:
        return {"kind": self.kind, "name": self.name, "status": Status.OPEN, **self.details}


class Incident(BaseModel):
    id: str
    problem: Problem
    opened: float
    digest: str | None = None
    """The digest that lists it. Without one it has a root message, whose key is its id."""
    status: Status = Status.OPEN
    status_since: float = 0
    closed: float | None = None
    """Nothing more is said about it."""
    recovered_by: str | None = None
    flapping: bool = False
    absent_since: float | None = None
    paged: Person | None = None
    paged_at: float = 0

    # Of failures only.
    failed_runs: int = 0
    announced: list[tuple[str, str]] = []
    """The latest runs and tasks, to tell when one of them fails again."""
    error: str | None = None
    replies: int = 0
    replied_at: float = 0
    untold: int = 0
    """Failures since the last reply."""

    def view(self) -> dict[str, Any]:
        shown = {"opened", "status", "status_since", "recovered_by", "flapping", "failed_runs", "error"}
        return self.problem.view() | self.model_dump(include=shown)


class Digest(BaseModel):
    """One message for many incidents."""

    id: str
    first_start: bool
    opened: float
    urgent: bool
    """Whether its root mentions the person on duty."""
    paged: Person | None
    paged_later: list[Person | None] = []
    """In its thread."""
    ended: bool = False


class Reply(BaseModel):
    """A failure's entry in its thread. It waits a moment for the traceback, and is kept for one that comes late."""

    id: str
    incident: str
    attempt: Attempt | None
    created: float
    context: dict[str, Any]
    mention: bool
    posted: bool = False
    showed_error: bool = False
    """It was posted with at least the exception's line."""


class SeenFailure(BaseModel):
    tries: dict[str, int]
    """By failed task."""
    run_started: float | None
    """None while the run is unfinished. Clearing a run moves its start."""


class Memory(BaseModel):
    serial: int = 0
    sources_met: list[str] = []
    horizon: float = 0
    """Failures before it were in sight long ago, so they are not news when they come back into sight."""
    seen: dict[str, dict[str, SeenFailure]] = {}
    """By DAG and run."""
    incidents: list[Incident] = []
    digests: list[Digest] = []
    replies: list[Reply] = []

    def new_id(self, now: float) -> str:
        self.serial += 1
        return f"incident-{now:.0f}-{self.serial}"

    def live(self) -> dict[str, Incident]:
        return {incident.problem.key: incident for incident in self.incidents if incident.closed is None}
