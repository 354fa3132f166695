"""The live incidents of one transaction, and their log of events."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import func, select

from alerting.matching import Labels
from alerting.store.columns import storable
from alerting.store.incidents import Event, EventType, Incident, Status
from alerting.store.state import State
from exporter.problems.kind import Kind
from exporter.problems.kinds import KINDS
from exporter.problems.problem import Problem
from exporter.settings import HOUR

FLAPPING_WINDOW = HOUR


class Key(NamedTuple):
    """One key has at most one live incident."""

    family: str
    subject: str
    run_id: str = ""


def key_of(problem: Problem) -> Key:
    """As it comes back from the state, or each step would find no incident and open another."""
    return Key(problem.kind.family, storable(problem.subject), storable(problem.run_id) if problem.kind.per_run else "")


def kind_of(incident: Incident) -> Kind:
    return KINDS[incident.kind]


def incident_labels(incident: Incident) -> Labels:
    return Labels(kind_of(incident), **incident.labels)


def is_unresolved(incident: Incident) -> bool:
    return incident.status in (Status.OPEN, Status.CLEARED)


class Ledger:
    def __init__(self, state: State) -> None:
        self.state = state
        self.now = state.now
        # One of a kind that this release does not know is left as it is.
        live = select(Incident).where(Incident.closed.is_(None), Incident.kind.in_(KINDS)).order_by(Incident.opened)
        self.live = {Key(kind_of(each).family, each.subject, each.run_id): each for each in state.session.scalars(live)}

    def get(self, name: str, default: Any) -> Any:
        return self.state.get("ledger", name, default)

    def put(self, name: str, value: object) -> None:
        self.state.put("ledger", name, value)

    def new_id(self) -> str:
        """The time keeps it apart from the ids of a state that was lost, which the chat may still show."""
        serial = self.get("serial", 0) + 1
        self.put("serial", serial)
        return f"incident-{self.now:.0f}-{serial}"

    def open(self, problem: Problem) -> Incident:
        key = key_of(problem)
        incident = self.live[key] = Incident(
            id=self.new_id(),
            kind=problem.kind.name,
            subject=key.subject,
            run_id=key.run_id,
            severity=problem.severity,
            stage=problem.kind.stage,
            opened=self.now,
            status_since=self.now,
        )
        self.state.session.add(incident)
        self.log(incident, EventType.OPENED)
        self.state.session.flush()
        return incident

    def log(self, incident: Incident, what: EventType, by: str = "", *, pending: bool = True, **data: object) -> None:
        self.state.session.add(Event(incident=incident, time=self.now, type=what, by=by, data=data, pending=pending))

    def latest(self, incident: Incident, what: EventType, number: int = 1) -> Sequence[Event]:
        """Newest first."""
        query = select(Event).filter_by(incident_id=incident.id, type=what).order_by(Event.id.desc()).limit(number)
        return self.state.session.scalars(query).all()

    def recently_closed(self, incident: Incident) -> int:
        """How many incidents of its key have closed within the flapping window."""
        kin = [name for name, kind in KINDS.items() if kind.family == kind_of(incident).family]
        query = select(func.count()).where(
            Incident.closed > self.now - FLAPPING_WINDOW,
            Incident.kind.in_(kin),
            Incident.subject == incident.subject,
            Incident.run_id == incident.run_id,
        )
        return self.state.session.scalar(query) or 0
