"""The tables of what is said: the outbox, and the threads that incidents are told in."""

from enum import StrEnum
from uuid import uuid4

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from alerting.store.columns import Json, Table
from alerting.store.incidents import Incident


def new_nonce() -> str:
    return uuid4().hex


class OutboxMessage(Table):
    """It stays after delivery, to be edited and replied to."""

    __tablename__ = "messages"

    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(unique=True)
    thread: Mapped[str] = mapped_column(index=True)
    """The root's key, which for a root is its own."""
    route: Mapped[str] = mapped_column(default="", server_default="")
    """The name of the route whose channel it goes to; empty for the top level's."""
    mentions: Mapped[bool]
    revision: Mapped[int] = mapped_column(default=0)
    changed_at: Mapped[float]
    waiting_since: Mapped[float | None] = mapped_column(index=True)
    """None once the chat shows this revision, or we have given up."""
    given_up_at: Mapped[float | None] = mapped_column(index=True)
    nonce: Mapped[str] = mapped_column(default=new_nonce)
    first_tried_revision: Mapped[int | None]
    """A service that knows the nonce answers a retry with the message of the first try, whatever its text."""
    destination: Mapped[str | None]
    remote_id: Mapped[str | None]
    refusals: Mapped[int] = mapped_column(default=0)
    reposted: Mapped[bool] = mapped_column(default=False)
    text: Mapped[str]
    first_text: Mapped[str | None]
    """Posted before `text`, if an edit overtook a mention that was still waiting."""


class Shape(StrEnum):
    SINGLE = "single"
    """One incident leads it."""
    PROJECT = "project"
    """The late metrics of one project."""
    STORM = "storm"
    SUMMARY = "summary"
    """What was wrong at the first read of a source."""


class Role(StrEnum):
    LEAD = "lead"
    LISTED = "listed"
    """In the root of a thread that has no lead."""
    PEER = "peer"
    """It failed with the lead's error."""
    SYMPTOM = "symptom"
    SEQUEL = "sequel"
    """What is left to do once the lead is fixed."""


class Thread(Table):
    __tablename__ = "threads"

    id: Mapped[str] = mapped_column(primary_key=True)
    """The key of its root message."""
    route: Mapped[str]
    shape: Mapped[str]
    topic: Mapped[str] = mapped_column(default="")
    """The project, or the signature of the error that a DAG must have to join it."""
    opened: Mapped[float] = mapped_column(index=True)
    closed: Mapped[float | None] = mapped_column(index=True)
    on_duty: Mapped[Json] = mapped_column(default=dict)
    """The name that the root gives, with a handle only if the root mentions it."""
    mentioned_at: Mapped[float | None]
    mentioned: Mapped[str | None]
    """The handle of the last mention; empty if nobody was on duty."""
    replies: Mapped[int] = mapped_column(default=0)
    """On failures."""
    replied_at: Mapped[float] = mapped_column(default=0)
    untold: Mapped[int] = mapped_column(default=0)
    """Failures since the last reply."""
    shown: Mapped[Json] = mapped_column(default=dict)
    """For each message that is kept up to date, a checksum of what it shows."""
    members: Mapped[list["Member"]] = relationship(
        back_populates="thread", lazy="selectin", cascade="all, delete-orphan", order_by="Member.id"
    )

    @property
    def lead(self) -> "Member | None":
        return next((member for member in self.members if member.role == Role.LEAD), None)


class Member(Table):
    """An incident's place in a thread."""

    __tablename__ = "members"

    id: Mapped[int] = mapped_column(primary_key=True)
    thread_id: Mapped[str] = mapped_column(ForeignKey("threads.id"), index=True)
    incident_id: Mapped[str] = mapped_column(ForeignKey("incidents.id"), index=True)
    role: Mapped[str]
    moved: Mapped[bool] = mapped_column(default=False)
    """A newer thread tells of the incident now, and this one only lists it."""
    owed: Mapped[str | None]
    """Why a mention is due, which has not been made yet."""
    mentioned_at: Mapped[float | None]
    mentioned: Mapped[str | None]
    silenced: Mapped[bool] = mapped_column(default=False)
    thread: Mapped[Thread] = relationship(back_populates="members")
    incident: Mapped[Incident] = relationship(lazy="joined")


class AwaitedTraceback(Table):
    """A failure that was told without all of its traceback."""

    __tablename__ = "awaited_tracebacks"

    key: Mapped[str] = mapped_column(primary_key=True)
    """Of the reply that told it, or would have."""
    thread_id: Mapped[str]
    incident_id: Mapped[str]
    since: Mapped[float]
    context: Mapped[Json]
    """The reply's, and under `attempt` the try of the task."""
    shown: Mapped[str | None]
    """The headline that the thread has so far."""
