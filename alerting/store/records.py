"""Loads the incidents, chat threads, alerts and silences from the state database, and saves those that changed."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cache
from typing import Any, Self, TypeVar

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import ColumnElement, bindparam, delete, func, insert, select, update

from alerting.dispatch.alerts import Alert
from alerting.dispatch.threads import Shape, Thread
from alerting.incidents.incident import Incident, Status
from alerting.incidents.ledger import Ledger, Memory, SeenFailure
from alerting.isolation import isolated
from alerting.matching import Labels
from alerting.silences import Silence, stored_silences
from alerting.store.state import State
from alerting.store.tables import AlertRow, EventRow, IncidentRow, Json, SeenFailureRow, Table, ThreadRow
from exporter.printable import storable
from exporter.problems.kind import Severity
from exporter.problems.kinds import KINDS
from exporter.settings import HOUR

log = logging.getLogger(__name__)
Value = TypeVar("Value", Incident, Thread, Alert)

RECENTLY_CLOSED = HOUR
"""For how long closed incidents and threads are still loaded, to detect flapping and many failures at once."""
_IDS_IN_A_QUERY = 500
_LEDGER = "ledger"
_DELETE_SEEN = delete(SeenFailureRow).filter_by(dag_id=bindparam("dag"), run_id=bindparam("run"))


@dataclass
class Records:
    """An in-memory copy of the stored incidents, chat threads, silences, open alerts and dismissed runs.

    Incidents that closed long ago are not in it.
    """

    ledger: Ledger = field(default_factory=Ledger)
    threads: dict[str, Thread] = field(default_factory=dict)
    silences: tuple[Silence, ...] = ()
    dismissed: frozenset[tuple[str, str]] = frozenset()
    """The old failed runs that are no longer listed, by the ids of the DAG and the run."""
    version: str | None = None
    """The state's version when this was read or written."""
    alerts: dict[str, Alert] = field(default_factory=dict)
    """The alerts that are open at a receiver, by id, oldest first."""

    def at(self, now: float) -> Self:
        """Returns a copy that can be changed without affecting this one, with its clock set to `now`."""
        return replace(self, ledger=self.ledger.at(now), threads=dict(self.threads), alerts=dict(self.alerts))


def load(state: State) -> Records:
    session, recent = state.session, state.now - RECENTLY_CLOSED
    threads = select(ThreadRow.__table__).where(ThreadRow.closed.is_(None) | (ThreadRow.closed > recent))
    found = [_thread(row) for row in session.execute(threads.order_by(ThreadRow.opened)).mappings()]
    followed = IncidentRow.closed.is_(None) | (IncidentRow.closed > recent) | IncidentRow.unposted_since.is_not(None)
    incidents = _incidents(state, followed)
    listed = list({key for thread in found for key in _incident_ids(thread)} - incidents.keys())
    for start in range(0, len(listed), _IDS_IN_A_QUERY):
        incidents |= _incidents(state, IncidentRow.id.in_(listed[start : start + _IDS_IN_A_QUERY]))
    seen = session.execute(select(SeenFailureRow.__table__))
    memory = {each.name: value for each in fields(Memory) if (value := state.get(_LEDGER, each.name)) is not None}
    ledger = Ledger(
        state.now,
        dict(sorted(incidents.items(), key=lambda each: (each[1].opened, len(each[0]), each[0]))),
        {(row.dag_id, row.run_id): SeenFailure(row.tries, row.run_started, row.first_seen) for row in seen},
        Memory(**_valid_fields(Memory, memory)),
        state.get(_LEDGER, "read_at", {}),
    )
    # A member is left out if its incident is of a kind that this release does not know.
    whole = (replace(each, members=tuple(m for m in each.members if m.incident_id in incidents)) for each in found)
    dismissed = frozenset(map(tuple, state.get(_LEDGER, "dismissed", ())))
    silences = tuple(stored_silences(state))
    return Records(ledger, {each.id: each for each in whole}, silences, dismissed, state.version, _open_alerts(state))


def save(state: State, before: Records, after: Records) -> bool:
    """Writes the differences between `before` and `after` to the database. Returns False if there were none."""
    old, new = before.ledger, after.ledger
    unchanged = (old.incidents, old.seen, old.memory) == (new.incidents, new.seen, new.memory)
    unchanged = unchanged and before.alerts == after.alerts
    if unchanged and (before.threads, before.dismissed) == (after.threads, after.dismissed) and not new.events:
        return False
    session = state.session
    _write(state, IncidentRow, old.incidents, new.incidents)
    _write(state, ThreadRow, before.threads, after.threads)
    _write(state, AlertRow, before.alerts, after.alerts)
    if events := [each._asdict() for each in new.events if each.incident_id in new.incidents]:
        session.execute(insert(EventRow), events)
    # Only an incident that never fired is removed.
    for incident_id in old.incidents.keys() - new.incidents.keys():
        session.execute(delete(EventRow).filter_by(incident_id=incident_id))
        session.execute(delete(IncidentRow).filter_by(id=incident_id))
    _write_seen(state, old.seen, new.seen)
    for name, value in asdict(new.memory).items():
        if value != getattr(old.memory, name):
            state.put(_LEDGER, name, value)
    state.put(_LEDGER, "read_at", new.read_at)
    if before.dismissed != after.dismissed:
        state.put(_LEDGER, "dismissed", sorted(after.dismissed))
    new.events, after.version = [], state.note_change()
    return True


@contextmanager
def editing(state: State, past: Iterable[Incident] = ()) -> Iterator[Records]:
    """Loads the records for the block to change, and saves them afterwards. Commands such as `ack` use this.

    `past` adds closed incidents that would not be loaded otherwise.
    """
    before = load(state)
    before.ledger.incidents |= {incident.id: incident for incident in past}
    yield (after := before.at(state.now))
    save(state, before, after)


def last_incident_about(state: State, subject: str) -> Incident | None:
    """Returns the newest incident, open or closed, about a DAG or other subject. None if there is none.

    Incidents that only track the work left after a fix (the kinds `to clear` and `catching up`) are ignored.
    """
    # Lower-case both sides in SQL: SQLite's lower() handles only ASCII, so it would disagree with Python's.
    about = select(IncidentRow.id).where(func.lower(IncidentRow.subject) == func.lower(storable(subject.strip())))
    newest = about.where(IncidentRow.follows.is_(None)).order_by(IncidentRow.opened.desc()).limit(1)
    return next(iter(_incidents(state, IncidentRow.id == newest.scalar_subquery()).values()), None)


def forget_long_closed(records: Records) -> None:
    """Drops resolved alerts, and the incidents and threads that closed long ago, from `records`. Save them first."""
    ledger = records.ledger

    def is_needed(closed: float | None) -> bool:
        return closed is None or ledger.now - closed < RECENTLY_CLOSED

    records.threads = {key: thread for key, thread in records.threads.items() if is_needed(thread.closed)}
    records.alerts = {key: alert for key, alert in records.alerts.items() if alert.closed is None}
    listed = {key for thread in records.threads.values() for key in _incident_ids(thread)}
    ledger.incidents = {
        key: incident
        for key, incident in ledger.incidents.items()
        if is_needed(incident.closed) or key in listed or incident.unposted_since is not None
    }


def _incident_ids(thread: Thread) -> Iterator[str]:
    yield from (member.incident_id for member in thread.members)
    if thread.shape is Shape.QUIET_CAUSE:
        yield thread.topic


def _incidents(state: State, which: ColumnElement[bool]) -> dict[str, Incident]:
    rows = state.session.execute(select(IncidentRow.__table__).where(which, IncidentRow.kind.in_(KINDS))).mappings()
    incidents = {}
    for row in rows:
        with isolated(f"the stored {row['id']}"):
            incidents[row["id"]] = _incident(row)
    return incidents


def _incident(row: Mapping[Any, Any]) -> Incident:
    kind = KINDS[row["kind"]]
    typed: dict[str, Any] = {"kind": kind, "severity": Severity(row["severity"]), "status": Status(row["status"])}
    typed["labels"] = Labels.from_json(kind, row["labels"])
    return Incident(**_fields(Incident, row) | typed)


def _thread(row: Mapping[Any, Any]) -> Thread:
    return replace(Thread(**_fields(Thread, row)), shape=Shape(row["shape"]))


def _open_alerts(state: State) -> dict[str, Alert]:
    rows = state.session.execute(select(AlertRow.__table__).where(AlertRow.closed.is_(None))).mappings()
    alerts = (Alert(**_fields(Alert, row)) for row in rows)
    # Sort by the id's serial number, not by time, since the clock can be set back.
    return {alert.id: alert for alert in sorted(alerts, key=lambda alert: int(alert.id.rpartition("-")[2]))}


def _fields(value_type: type, row: Mapping[Any, Any]) -> dict[str, Any]:
    return {name: value for name, value in row.items() if name != "tracking"} | _valid_fields(
        value_type, row["tracking"]
    )


def _valid_fields(value_type: type, stored: Json) -> dict[str, Any]:
    """Returns the fields in `stored` that are valid for the dataclass `value_type`.

    An invalid field is logged and left out, so it gets its default. If an incident loses the record of its pages that
    way, it pages again.
    """
    found = {}
    for name in stored.keys() & {each.name for each in fields(value_type)}:
        try:
            found[name] = _adapter(value_type.__annotations__[name]).validate_python(stored[name])
        except ValidationError:
            log.warning("the %s of a stored %s is garbled, and is ignored", name, value_type.__name__.lower())
    return found


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)


def _row(table: type[Table], value: Incident | Thread | Alert) -> Json:
    columns, row, tracking = table.__table__.columns, dict[str, Any](), {}
    for each in fields(value):
        given = getattr(value, each.name)
        if each.name in columns:
            row[each.name] = given
        elif given != each.default:
            tracking[each.name] = _adapter(type(value).__annotations__[each.name]).dump_python(
                given, exclude_defaults=True
            )
    if isinstance(value, Incident):
        row |= {"kind": value.kind.name, "labels": value.labels.as_json()}
    return row | {"tracking": tracking}


def _write(state: State, table: type[Table], old: Mapping[str, Value], new: Mapping[str, Value]) -> None:
    if added := [_row(table, value) for key, value in new.items() if key not in old]:
        state.session.execute(insert(table.__table__), added)  # type: ignore[arg-type]
    changed: Iterable[Value] = (value for key, value in new.items() if old.get(key, value) is not value)
    if rows := [_row(table, value) for value in changed]:
        state.session.execute(update(table), rows)


def _write_seen(
    state: State, old: Mapping[tuple[str, str], SeenFailure], new: Mapping[tuple[str, str], SeenFailure]
) -> None:
    if gone := [{"dag": key[0], "run": key[1]} for key, seen in old.items() if new.get(key) is not seen]:
        state.session.connection().execute(_DELETE_SEEN, gone)
    rows = [
        {"dag_id": key[0], "run_id": key[1], **seen._asdict()} for key, seen in new.items() if old.get(key) is not seen
    ]
    if rows:
        state.session.execute(insert(SeenFailureRow.__table__), rows)  # type: ignore[arg-type]
