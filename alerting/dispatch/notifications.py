"""What dispatch asks a receiver to send. Each holds the incidents, and the receiver words them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from alerting.dispatch.threads import Thread
from alerting.incidents.incident import Command, Incident, PageReason
from alerting.rota.schedule import Person
from alerting.routes import Route
from alerting.silences import Silence
from alerting.tracebacks.trace import Attempt


@dataclass(frozen=True, kw_only=True)
class Notification:
    key: str
    """A later notification with the same key replaces this one."""
    thread: Thread
    route: Route
    incidents: Sequence[Incident]
    """What it is about."""
    person: Person | None = None
    """Who is on duty, or for an escalation the backup."""
    pages: bool = False
    """The receiver must wake `person`, and name all of `incidents`. With no person, it says that nobody is on duty."""
    hint: bool = False
    """It should say how to acknowledge."""
    peers: Sequence[Incident] = ()
    """The incidents with the same error as the thread's lead."""
    outstanding: int = 0
    """How many other subjects in the thread have not recovered."""
    silences: Mapping[str, Silence]
    """The silences and snoozes in force, by incident id."""


@dataclass(frozen=True, kw_only=True)
class FirstMessage(Notification):
    """Opens the thread, and is kept up to date."""

    cause: Incident | None = None
    """For a thread of what a quiet cause holds up."""


@dataclass(frozen=True, kw_only=True)
class FailureReply(Notification):
    """The latest failure of the thread's lead, with its traceback."""

    others: int
    """The failures before it that got no reply of their own."""
    changed_error: bool


@dataclass(frozen=True, kw_only=True)
class Traceback(Notification):
    """The traceback of a listed incident, or the lead's if it came after the reply."""

    attempt: Attempt


@dataclass(frozen=True, kw_only=True)
class Reminder(Notification):
    """A page that no other message carries, or news that an edit would not show."""

    reason: PageReason


@dataclass(frozen=True, kw_only=True)
class Escalation(Notification):
    pass


@dataclass(frozen=True, kw_only=True)
class Assigned(Notification):
    """Pages `person`, whom somebody has asked to look."""

    by: str


@dataclass(frozen=True, kw_only=True)
class Confirmation(Notification):
    command: Command


@dataclass(frozen=True, kw_only=True)
class StatusChange(Notification):
    """The lead has recovered, or was cleared, paused or deleted."""


@dataclass(frozen=True, kw_only=True)
class ThreadEnd(Notification):
    """Nothing in the thread is open any more."""


@dataclass(frozen=True, kw_only=True)
class HeldUpList(Notification):
    pass


@dataclass(frozen=True, kw_only=True)
class SameErrorList(Notification):
    pass


@dataclass(frozen=True, kw_only=True)
class FollowUp(Notification):
    """The runs to clear, or the DAGs that are catching up."""


@dataclass(frozen=True, kw_only=True)
class TeamNote(Notification):
    """Tells another team's channel, which is that of `route`, that its DAGs are held up."""

    causes: Sequence[Incident]
