"""The tables of what happened: incidents, their events, and silences."""

from enum import StrEnum

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from alerting.store.columns import Json, Table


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
    SUPERSEDED = "superseded"
    """What was left of a fault no longer applies, though not all that it held up has recovered."""


class EventType(StrEnum):
    OPENED = "opened"
    FAILED = "failed"
    """A run or a task failed, for the first time or again."""
    WORSENED = "worsened"
    STATUS = "status"
    """`data` has the new one."""
    SETTLED = "settled"
    """The last of what it held up has recovered too."""
    ACKNOWLEDGED = "acknowledged"
    UNACKNOWLEDGED = "unacknowledged"
    SNOOZED = "snoozed"
    MENTIONED = "mentioned"
    ESCALATED = "escalated"


class Incident(Table):
    """A problem's life, from opened to closed."""

    __tablename__ = "incidents"

    id: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str]
    subject: Mapped[str]
    run_id: Mapped[str] = mapped_column(default="")
    """Only for kinds with an incident a run."""
    problem_id: Mapped[str] = mapped_column(default="")
    severity: Mapped[str]
    """As last seen: that of its kind, or of the worst that it holds up."""
    stage: Mapped[int] = mapped_column(default=0)
    """The latest that it has reached."""
    detail: Mapped[str] = mapped_column(default="")
    url: Mapped[str] = mapped_column(default="")
    labels: Mapped[Json] = mapped_column(default=dict)
    """What routes and silences match."""
    details: Mapped[Json] = mapped_column(default=dict)
    impact: Mapped[Json] = mapped_column(default=dict)
    cause: Mapped[str | None]
    """The incident that explains it, or did last."""
    unexplained_since: Mapped[float | None]
    sequel_to: Mapped[str | None]
    """The incident whose symptoms it took over."""
    at_first_sight: Mapped[bool] = mapped_column(default=False)

    opened: Mapped[float] = mapped_column(index=True)
    status: Mapped[str] = mapped_column(default=Status.OPEN)
    status_since: Mapped[float]
    closed: Mapped[float | None] = mapped_column(index=True)
    """Nothing more is said about it."""
    flapping: Mapped[bool] = mapped_column(default=False)
    absent_since: Mapped[float | None]

    acknowledged_by: Mapped[str | None]
    snoozed_by: Mapped[str | None]
    snoozed_until: Mapped[float | None]
    unanswered_since: Mapped[float | None]
    """While it is a page that waits for somebody."""
    escalated: Mapped[bool] = mapped_column(default=False)

    # Of failures only.
    failed_runs: Mapped[int] = mapped_column(default=0)
    interrupted: Mapped[bool] = mapped_column(default=False)
    """It was cleared, paused or out of sight since its last failure."""
    recovered_by: Mapped[str | None]
    error: Mapped[str | None]

    def forget_answer(self) -> None:
        """Nobody has it, and the backup may be called again."""
        self.acknowledged_by = self.snoozed_by = self.snoozed_until = None
        self.escalated = False


class Event(Table):
    __tablename__ = "events"

    id: Mapped[int] = mapped_column(primary_key=True)
    incident_id: Mapped[str] = mapped_column(ForeignKey("incidents.id"), index=True)
    time: Mapped[float] = mapped_column(index=True)
    type: Mapped[str]
    by: Mapped[str] = mapped_column(default="")
    """Who answered, or was mentioned."""
    data: Mapped[Json] = mapped_column(default=dict)
    pending: Mapped[bool] = mapped_column(index=True)
    """Whether to tell it has yet to be decided."""
    incident: Mapped[Incident] = relationship(lazy="joined")


class SeenFailure(Table):
    """A failed run that is no longer news."""

    __tablename__ = "seen_failures"

    dag_id: Mapped[str] = mapped_column(primary_key=True)
    run_id: Mapped[str] = mapped_column(primary_key=True)
    tries: Mapped[Json]
    """By failed task."""
    run_started: Mapped[float | None]
    """None while the run is unfinished. Clearing a run moves its start."""
    first_seen: Mapped[float]


class SilenceRow(Table):
    __tablename__ = "silences"

    id: Mapped[int] = mapped_column(primary_key=True)
    match: Mapped[Json]
    starts: Mapped[float]
    ends: Mapped[float] = mapped_column(index=True)
    by: Mapped[str]
    reason: Mapped[str]
