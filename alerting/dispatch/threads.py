"""The record of a chat thread: its incidents, and what has been posted about each."""

from dataclasses import dataclass
from enum import StrEnum

from alerting.incidents.incident import Command, Page, Status
from alerting.tracebacks.trace import Attempt


class Shape(StrEnum):
    """The type of a chat thread: about one incident, a project's late metrics, a storm of failures, and so on."""

    SINGLE = "single"
    """About one incident, its lead."""
    PROJECT = "project"
    """The late metrics of one project."""
    STORM = "storm"
    SUMMARY = "summary"
    """The problems that were already there when a source was first read."""
    QUIET_CAUSE = "quiet_cause"
    """The symptoms, on one route, of a root cause that pages nobody."""


class Role(StrEnum):
    """Why an incident is in a thread."""

    LEAD = "lead"
    """The one incident that the thread's first message is about."""
    LISTED = "listed"
    """Named in the first message of a thread that has no lead."""
    PEER = "peer"
    """It failed with the same error as the lead."""
    SYMPTOM = "symptom"
    FOLLOW_UP = "follow_up"
    """The runs to clear, or the DAGs that are catching up, once the lead is fixed."""


@dataclass(frozen=True, slots=True)
class Posted:
    """An incident's status and counts when its thread last posted. A later difference from these is posted as news."""

    status: Status
    failures: int = 0
    worsenings: int = 0
    command: Command | None = None
    muted: bool = False
    """Silenced or snoozed."""


@dataclass(frozen=True, slots=True)
class AwaitedTraceback:
    """A failure that was posted without all of its traceback."""

    attempt: Attempt
    since: float
    key: str
    """The outbox key of the message that shows the traceback, or will."""
    headline: str | None
    """The error's one-line summary that the thread has posted so far, or None."""


@dataclass(frozen=True, slots=True)
class Member:
    incident_id: str
    role: Role
    moved: bool = False
    """The incident has a newer thread. This one only goes on listing it."""
    posted: Posted | None = None
    """None until the thread has posted about it."""
    awaited: tuple[AwaitedTraceback, ...] = ()


@dataclass(frozen=True, slots=True)
class Addressee:
    """The person on duty whom a thread's first message names.

    This is fixed when the thread opens, since a mention that is added by an edit notifies nobody.
    """

    name: str | None = None
    """None if nobody was on duty."""
    handle: str = ""
    paged: bool = False
    hint: bool = False
    """Whether the message says how to acknowledge."""


@dataclass(frozen=True, slots=True)
class Thread:
    id: str
    """Also the key of its first message."""
    route: str
    shape: Shape
    opened: float
    topic: str = ""
    """The project, the id of the quiet cause, or the signature of the error that a DAG must have to join."""
    channel: str = ""
    """The chat service and channel that its route had in the last step."""
    closed: float | None = None
    members: tuple[Member, ...] = ()
    addressee: Addressee | None = None
    """None until the first message is posted."""
    latest_page: Page | None = None
    messages: int = 0
    """How many replies the thread has had. It numbers their outbox keys."""
    kept: tuple[str, ...] = ()
    """The further messages that are kept up to date, such as the list of what is held up."""
    failure_replies: int = 0
    replied_at: float = 0
    unposted_failures: int = 0
    """How many failures have had no reply since the last reply about one."""
    latest_error: str = ""
    """The fingerprint of the error in that reply."""
    ended: bool = False
    """It has said that nothing in it is open any more."""

    @property
    def lead(self) -> Member | None:
        return next((member for member in self.members if member.role is Role.LEAD), None)

    def current(self, *roles: Role) -> list[Member]:
        """Returns the members that have one of these roles and have not moved to a newer thread."""
        return [member for member in self.members if member.role in roles and not member.moved]
