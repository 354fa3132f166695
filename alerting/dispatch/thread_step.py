"""Holds one chat thread's incidents, and collects its new messages, during one pass of the alerting service."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from alerting.dispatch.notifications import Notification
from alerting.dispatch.rule import PagingState, Situation
from alerting.dispatch.threads import Role, Thread
from alerting.incidents.incident import Event, EventType, Incident
from alerting.rota.schedule import Person
from alerting.silences import Silence

N = TypeVar("N", bound=Notification)


class Listening(NamedTuple):
    """Whether the service is reading people's commands, in the chat and at the receivers."""

    works: bool = True
    """Commands in the chat are being read."""
    caught_up: bool = True
    """False while commands that were given before a restart may still be unread."""
    receivers: frozenset[str] = frozenset()
    """The ids of the receivers whose acknowledgements are being read."""


@dataclass
class ThreadUpdate:
    """The notifications that one thread sends in a step, and the changes to apply once they are in the outbox."""

    thread: Thread
    notifications: list[Notification] = field(default_factory=list)
    incidents: dict[str, Incident] = field(default_factory=dict)
    """The incidents that have changed, by id."""
    events: list[Event] = field(default_factory=list)


class ThreadStep:
    """A working copy of one chat thread, which collects the messages to post in one pass of the alerting service."""

    def __init__(
        self, thread: Thread, situation: Situation, muted: Mapping[str, Silence], listening: Listening
    ) -> None:
        self.thread, self.situation, self.muted, self.listening = thread, situation, muted, listening
        self.now, self.incidents = situation.now, situation.incidents
        self.route = situation.routes.named(thread.route)
        self.members = {member.incident_id: member for member in thread.members}
        self.lead = self.incidents[thread.lead.incident_id] if thread.lead else None
        self.update = ThreadUpdate(thread)
        self.due: dict[str, Incident] = {}
        """The incidents that have yet to be paged in this step, by id."""
        self.paged: set[str] = set()
        """The ids of the incidents that have been paged in this step."""

    def current(self, *roles: Role) -> list[Incident]:
        """Returns the incidents that have one of these roles and have not moved to a newer thread."""
        return [self.incidents[member.incident_id] for member in self.thread.current(*roles)]

    def with_changes(self, incidents: Iterable[Incident]) -> list[Incident]:
        """Returns the incidents with the changes that this step has made to them so far."""
        return [self.update.incidents.get(each.id, each) for each in incidents]

    def finds_nobody(self, incident: Incident) -> bool:
        """Whether the incident needs a page while nobody is on duty."""
        return self.situation.of(incident).state is PagingState.NOBODY_ON_DUTY

    def firing_peers(self) -> list[Incident]:
        """Returns the other DAGs' incidents that still fail with the same error as the thread's main incident."""
        return [peer for peer in self.current(Role.PEER) if peer.present]

    @property
    def reads_commands(self) -> bool:
        """Whether an `ack` in this thread would be read."""
        return bool(self.route.chat and self.route.chat.listen) and self.listening.works

    @cached_property
    def is_quiet(self) -> bool:
        """Whether every incident that the thread is about is silenced or snoozed. Symptoms do not count."""
        return all(each.id in self.muted for each in self.current(Role.LEAD, Role.LISTED, Role.PEER))

    def change_thread(self, **changes: Any) -> None:
        self.thread = replace(self.thread, **changes)

    def change_incident(self, incident: Incident, event: EventType, person: Person) -> None:
        """Records an incident that has changed because `person` was paged, and adds that page to its history."""
        self.update.incidents[incident.id] = incident
        # A receiver's page enters the history when its alert is sent, which may be later or never.
        if person.handle:
            self.update.events.append(Event(incident.id, event, self.now, person.name, {"thread": self.thread.id}))

    def next_key(self) -> str:
        """Returns the outbox key for the thread's next reply."""
        self.change_thread(messages=self.thread.messages + 1)
        return f"{self.thread.id}/{self.thread.messages}"

    def send(self, kind: type[N], incidents: Sequence[Incident], **fields: Any) -> N:
        """Adds a message about `incidents` to those that the chat thread will post, and returns it.

        `fields` override the message's defaults, such as its route and the person to mention.
        """
        others = {each.subject for each in self.current(Role.PEER, Role.SYMPTOM) if each.unresolved}
        usual: dict[str, Any] = {
            "key": fields.get("key") or self.next_key(),
            "route": self.route,
            "person": self.route.addressee(self.now),
            "hint": self.reads_commands and self.thread.latest_page is None,
            "peers": self.firing_peers(),
            "outstanding": len(others - {self.lead.subject if self.lead else ""}),
            "silences": self.muted,
        }
        notification = kind(thread=self.thread, incidents=incidents, **usual | fields)
        self.update.notifications.append(notification)
        return notification
