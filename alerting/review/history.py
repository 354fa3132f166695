"""An in-memory copy of the stored incidents, which can be queried without opening the state database."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cached_property
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from sqlalchemy import ColumnElement, Select, bindparam, func, select

from alerting.hours import NIGHT
from alerting.incidents.incident import EventType, Note, Status
from alerting.inventory import Inventory
from alerting.matching import Labels
from alerting.review.attendance import Attendance, read_attendance
from alerting.routes import Route, Routes
from alerting.store.state import State
from alerting.store.tables import EventRow, IncidentRow, MetricDay
from exporter.problems import kinds
from exporter.problems.kind import About, Kind
from exporter.settings import DAY, MINUTE

STALE_AFTER = MINUTE
"""The copy is refreshed this often even without new events, because some changes create no event."""
_PAGES = (EventType.MENTIONED, EventType.ESCALATED)
_ACKNOWLEDGEMENTS = (EventType.ACKNOWLEDGED, EventType.SNOOZED)
_COLUMNS = (
    *(
        IncidentRow.id,
        IncidentRow.kind,
        IncidentRow.subject,
        IncidentRow.problem_id,
        IncidentRow.severity,
        IncidentRow.detail,
    ),
    *(IncidentRow.error, IncidentRow.url, IncidentRow.labels, IncidentRow.cause, IncidentRow.follows),
    *(IncidentRow.opened, IncidentRow.status, IncidentRow.status_since, IncidentRow.closed),
)


class _Queries(NamedTuple):
    incidents: Select[*tuple[Any, ...]]
    events: Select[*tuple[Any, ...]]


def _recent_or_with_event(event: ColumnElement[bool]) -> _Queries:
    """Selects the incidents that are open, have closed since the parameter `since`, or have such an event."""
    with_event = IncidentRow.id.in_(select(EventRow.incident_id).where(event))
    which = IncidentRow.closed.is_(None) | (IncidentRow.closed >= bindparam("since")) | with_event
    events = select(EventRow.incident_id, EventRow.time, EventRow.type, EventRow.by, EventRow.data).where(
        EventRow.incident_id.in_(select(IncidentRow.id).where(which)),
        EventRow.type.in_((*_PAGES, *_ACKNOWLEDGEMENTS, EventType.WORSENED, EventType.NOTED)),
    )
    incidents = select(*_COLUMNS).where(which, IncidentRow.kind.in_(kinds.KINDS), IncidentRow.status != Status.PENDING)
    return _Queries(incidents, events.order_by(EventRow.id))


# Built once, since building a statement costs more than running it.
_RECENT_OR_NOTED = _recent_or_with_event((EventRow.time >= bindparam("since")) & (EventRow.type == EventType.NOTED))
_RECENT_OR_WITH_NEWS = _recent_or_with_event(EventRow.id > bindparam("last_event"))
_LAST_EVENT = select(func.max(EventRow.id))
_METRIC_DAYS = select(MetricDay.day, MetricDay.project, MetricDay.on_time, MetricDay.late, MetricDay.unknown).where(
    MetricDay.day >= bindparam("first")
)


class Page(NamedTuple):
    """One past page: when it was sent, to whom, and on which route.

    If one message paged for several incidents, their `Page` values are equal, so a set counts the message once.
    """

    time: float
    who: str
    thread: str
    route: str
    at_night: bool
    escalation: bool


class PastIncident(NamedTuple):
    """An incident as the history shows it. It may still be open."""

    id: str
    kind: Kind
    subject: str
    problem_id: str
    severity: str
    detail: str
    error: str | None
    url: str
    route: str
    """The name of the route that the current config gives the incident. Empty for the default route."""
    cause: str | None
    """The id of the incident that caused this one, or that this one was left over from. None for a root cause."""
    opened: float
    status: str
    ended: float | None
    """When the incident ended, or None while it is open.

    It ends when it and everything that it blocked have recovered, or in another way, such as the DAG being paused.
    """
    live: bool
    pages: tuple[Page, ...]
    acknowledged_by: str | None
    """The first person who acknowledged or snoozed the incident."""
    acknowledged_at: float | None
    late_since: float | None = None
    """When a product metric that was first only at risk became late. None for any other incident."""
    notes: tuple[Note, ...] = ()

    @property
    def title(self) -> str:
        return self.kind.title_for(self.subject)

    @property
    def seconds_to_acknowledge(self) -> float | None:
        """The seconds from the first page to the acknowledgement. None if the incident was not acknowledged.

        If no page came before the acknowledgement, they count from when the incident opened. The page is preferred
        because it may be delayed until the route's paging hours.
        """
        if self.acknowledged_at is None:
            return None
        paged = self.pages and self.pages[0].time <= self.acknowledged_at
        return max(self.acknowledged_at - (self.pages[0].time if paged else self.opened), 0)

    @property
    def seconds_to_recover(self) -> float | None:
        return max(self.ended - self.opened, 0) if self.ended is not None and self.status == Status.RECOVERED else None


class ProjectDay(NamedTuple):
    day: date
    project: str
    route: str
    on_time: int
    late: int
    unknown: int


@dataclass(frozen=True, eq=False)
class History:
    now: float
    """When this copy was last brought up to date."""
    timezone: ZoneInfo
    incidents: Mapping[str, PastIncident]
    """All incidents by id, both root causes and symptoms."""
    project_days: Sequence[ProjectDay]
    attendance: Attendance | None
    last_event: int

    @classmethod
    def read(cls, state: State, routes: Routes, since: float = 0) -> "History":
        # Read this first, so that the next refresh picks up an event that is stored during the read.
        last_event = _last_event(state)
        incidents = _incidents(state, routes, _RECENT_OR_NOTED, since=since)
        days = _project_days(state, routes, since)
        return cls(state.now, routes.top.timezone, incidents, days, read_attendance(state), last_event)

    def refreshed(self, state: State, routes: Routes) -> "History":
        """Returns an up-to-date history, or this same object if it is still current.

        Only the rows that can have changed are read.
        """
        last_event = _last_event(state)
        if last_event < self.last_event or state.now // DAY != self.now // DAY:
            return self.read(state, routes)
        if last_event == self.last_event and abs(state.now - self.now) < STALE_AFTER:
            return self
        changed = _incidents(state, routes, _RECENT_OR_WITH_NEWS, since=self.now - DAY, last_event=self.last_event)
        since = state.now - 2 * DAY
        older = [each for each in self.project_days if each.day < self.day_of(since)]
        return replace(
            self,
            now=state.now,
            incidents={**self.incidents, **changed},
            project_days=[*older, *_project_days(state, routes, since)],
            attendance=read_attendance(state),
            last_event=last_event,
        )

    def day_of(self, time: float) -> date:
        return datetime.fromtimestamp(time, self.timezone).date()

    def held_up(self, root: PastIncident) -> Collection[str]:
        """Returns the ids of the other DAGs whose incidents were caused by `root`."""
        return sorted(self._symptoms.get(root.id, set()) - {root.subject})

    def root_of(self, incident: PastIncident) -> PastIncident:
        passed = {incident.id}
        while (cause := self.incidents.get(incident.cause or "")) and cause.id not in passed:
            incident = cause
            passed.add(cause.id)
        return incident

    @cached_property
    def _symptoms(self) -> Mapping[str, set[str]]:
        by_root = defaultdict(set)
        for incident in self.incidents.values():
            if incident.cause and incident.kind.about is About.DAG:
                by_root[self.root_of(incident).id].add(incident.subject)
        return by_root


def _last_event(state: State) -> int:
    return state.session.scalar(_LAST_EVENT) or 0


def _incidents(state: State, routes: Routes, queries: _Queries, **parameters: float) -> dict[str, PastIncident]:
    events = defaultdict(list)
    for event in state.session.execute(queries.events, parameters):
        events[event.incident_id].append(event)

    incidents = {}
    route_by_subject: dict[str, Route] = {}
    for row in state.session.execute(queries.incidents, parameters):
        kind, key = kinds.KINDS[row.kind], f"{row.kind}{row.labels}"
        route = route_by_subject.get(key) or route_by_subject.setdefault(
            key, routes.of(Labels.from_json(kind, row.labels))
        )
        answer = next((event for event in events[row.id] if event.type in _ACKNOWLEDGEMENTS), None)
        pages = tuple(
            _page(event.time, event.by, event.data.get("thread", row.id), route, event.type)
            for event in events[row.id]
            if event.type in _PAGES and event.by
        )
        worsened = next((event.time for event in events[row.id] if event.type == EventType.WORSENED), None)
        out_of_sight = row.status not in (Status.FIRING, Status.CLEARED, Status.RECOVERED)
        incidents[row.id] = PastIncident(
            *(row.id, kind, row.subject, row.problem_id, row.severity, row.detail, row.error, row.url, route.name),
            cause=row.cause or row.follows,
            opened=row.opened,
            status=row.status,
            ended=row.status_since if out_of_sight else row.closed,
            live=row.closed is None,
            pages=pages,
            acknowledged_by=answer.by if answer else None,
            acknowledged_at=answer.time if answer else None,
            late_since=worsened if kind.about is About.METRIC and kind.stage else None,
            notes=tuple(
                Note(event.by, event.time, event.data.get("text", ""))
                for event in events[row.id]
                if event.type == EventType.NOTED
            ),
        )
    return incidents


def _page(time: float, who: str, thread: str, route: Route, what: str) -> Page:
    at_night = NIGHT.include(datetime.fromtimestamp(time, route.timezone))
    return Page(time, who, thread, route.name, at_night, what == EventType.ESCALATED)


def _project_days(state: State, routes: Routes, since: float) -> list[ProjectDay]:
    first = datetime.fromtimestamp(max(since, DAY), routes.top.timezone).date()
    rows = state.session.execute(_METRIC_DAYS, {"first": str(first)}).all()
    projects, inventory = {row.project for row in rows}, Inventory.read(state)
    route_of = {project: routes.of(inventory.of_project(project)).name for project in projects}
    return [ProjectDay(date.fromisoformat(day), project, route_of[project], *counts) for day, project, *counts in rows]
