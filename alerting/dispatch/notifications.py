"""The kinds of chat message that dispatch can ask for. Each holds incidents and no text; the receiver renders it."""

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
    """The incidents that the message is about."""
    person: Person | None = None
    """Who is on duty, or for an escalation the backup."""
    pages: bool = False
    """The receiver must wake `person`, and name all of `incidents`. With no person, it says that nobody is on duty."""
    hint: bool = False
    """The message should say how to acknowledge."""
    peers: Sequence[Incident] = ()
    """The incidents with the same error as the thread's lead."""
    outstanding: int = 0
    """How many other subjects in the thread have not recovered."""
    silences: Mapping[str, Silence]
    """The silences and snoozes in force, by incident id."""


@dataclass(frozen=True, kw_only=True)
class FirstMessage(Notification):
    """The message that opens a thread. It is edited as the thread's incidents change."""

    cause: Incident | None = None
    """In a thread of the symptoms of a root cause that pages nobody: that cause."""


@dataclass(frozen=True, kw_only=True)
class FailureReply(Notification):
    """A reply about the latest failure of the thread's main incident, with its traceback."""

    others: int
    """How many failures before this one got no reply of their own."""
    changed_error: bool


@dataclass(frozen=True, kw_only=True)
class Traceback(Notification):
    """A reply that holds only a failed task's traceback.

    It is used when the traceback arrives after the reply about the failure, and in a thread that lists many failures.
    """

    attempt: Attempt


@dataclass(frozen=True, kw_only=True)
class Reminder(Notification):
    """A reply that names open incidents: to page for them, or to say that they got worse or are no longer silenced."""

    reason: PageReason


@dataclass(frozen=True, kw_only=True)
class Escalation(Notification):
    """A page to the backup, because nobody has acknowledged the incidents."""


@dataclass(frozen=True, kw_only=True)
class Assigned(Notification):
    """A page to `person`, whom somebody has named in an `assign` command."""

    by: str


@dataclass(frozen=True, kw_only=True)
class Confirmation(Notification):
    command: Command


@dataclass(frozen=True, kw_only=True)
class StatusChange(Notification):
    """A reply that gives the new status of the thread's main incident, such as recovered, paused or firing again."""


@dataclass(frozen=True, kw_only=True)
class ThreadEnd(Notification):
    """A reply that says that no incident in the thread is open any more."""


@dataclass(frozen=True, kw_only=True)
class HeldUpList(Notification):
    """A reply, kept up to date, that lists the downstream DAGs and product metrics that the thread's fault delays."""


@dataclass(frozen=True, kw_only=True)
class SameErrorList(Notification):
    """A reply, kept up to date, that lists the other DAGs that have failed with the same error."""


@dataclass(frozen=True, kw_only=True)
class FollowUp(Notification):
    """A reply after a DAG is fixed, which lists the runs left to clear or says that downstream DAGs are catching up."""


@dataclass(frozen=True, kw_only=True)
class TeamNote(Notification):
    """A message in the channel of another team's `route`, which says that this fault holds up that team's DAGs."""

    causes: Sequence[Incident]
