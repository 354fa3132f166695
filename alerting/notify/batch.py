"""What the stages hand on to each other."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from sqlalchemy import select

from alerting.incidents.failures import is_failure
from alerting.incidents.ledger import Ledger, incident_labels
from alerting.isolation import isolated
from alerting.routes import Route, Routes
from alerting.settings import AlertingSettings
from alerting.silences import Silence
from alerting.store.columns import Json
from alerting.store.incidents import Event, EventType, Incident
from alerting.store.messages import Member, Thread
from alerting.tracebacks.cache import TracebackCache
from alerting.tracebacks.trace import Attempt, Trace
from exporter.problems.kinds import KINDS

Row = TypeVar("Row", Incident, Thread)


class Hearing(NamedTuple):
    """Of answers in the chat."""

    works: bool = True
    caught_up: bool = True
    """False while answers that were given before a restart may still be unread."""


def attempt_of(data: Json) -> Attempt | None:
    fields = data.get("attempt")
    return Attempt(*fields) if fields else None


def for_each(rows: Iterable[Row], handle: Callable[[Row], None]) -> None:
    for row in rows:
        with isolated(row.id):
            handle(row)


class Batch:
    """The events that wait, with the incidents and threads that are live."""

    def __init__(self, ledger: Ledger, settings: AlertingSettings, routes: Routes, hearing: Hearing) -> None:
        session = ledger.state.session
        self.ledger, self.settings, self.routes, self.now = ledger, settings, routes, ledger.now
        self.hearing = hearing
        self.tracebacks = TracebackCache(ledger.state)
        self.pending = session.scalars(select(Event).where(Event.pending).order_by(Event.id)).all()
        self.events: dict[str, list[Event]] = defaultdict(list)
        """By incident; a stage drops those that are not to be told."""
        self.incidents = {incident.id: incident for incident in ledger.live.values()}
        for event in self.pending:
            if event.incident.kind in KINDS:
                self.events[event.incident_id].append(event)
                self.incidents[event.incident_id] = event.incident

        self.threads = list(session.scalars(select(Thread).where(Thread.closed.is_(None)).order_by(Thread.opened)))
        self.places = {each.incident_id: each for thread in self.threads for each in thread.members if not each.moved}
        """Where each incident is told."""
        self.silenced: dict[str, Silence] = {}
        self.joined: set[Member] = set()
        """Those that are new to their thread."""
        self.unsilenced: set[Member] = set()
        """Those whose silence has just ended."""

    def events_of(self, incident: Incident, *types: EventType) -> list[Event]:
        return [event for event in self.events.get(incident.id, ()) if event.type in types]

    def release(self, member: Member) -> None:
        """Its incident is given another thread."""
        member.moved, member.owed = True, None
        del self.places[member.incident_id]

    def route_of(self, incident: Incident) -> Route:
        return self.routes.of(incident_labels(incident))

    def last_failure(self, incident: Incident) -> Event | None:
        return next(iter(self.ledger.latest(incident, EventType.FAILED)), None)

    def trace_of(self, failure: Event | None) -> Trace | None:
        attempt = attempt_of(failure.data) if failure else None
        return self.tracebacks.of(attempt) if attempt else None

    def signature_of(self, incident: Incident) -> str | None:
        trace = self.trace_of(self.last_failure(incident)) if is_failure(incident) else None
        return trace.signature if trace else None
