"""Computes the on-call statistics of a period, such as the number of pages and the time to acknowledge.

An incident that another one caused is not counted as an incident, but its pages are counted.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from math import ceil
from statistics import median
from typing import NamedTuple
from zoneinfo import ZoneInfo

from alerting.review.attendance import ABSENT_AFTER
from alerting.review.history import History, Page, PastIncident
from exporter.problems import kinds
from exporter.problems.kind import About
from exporter.settings import DAY


class Spread(NamedTuple):
    """How many durations there were, with their median and their maximum in seconds."""

    number: int
    median: float
    longest: float


class DagCost(NamedTuple):
    dag_id: str
    pages: int
    night_pages: int
    open_seconds: float
    incidents: int
    held_up: int
    """How many other DAGs this DAG's incidents held up."""


class Punctuality(NamedTuple):
    """How often a project's metrics were on time, late or unknown. Each metric counts once a day."""

    project: str
    on_time: int
    late: int
    unknown: int

    @property
    def share(self) -> float | None:
        """The share of metrics that were on time, leaving out the unknown ones. None if all are unknown."""
        return self.on_time / (self.on_time + self.late) if self.on_time or self.late else None

    @property
    def percent(self) -> int | None:
        """`share` as a percentage. It is rounded down, so 100 means that none was late."""
        return 100 * self.on_time // (self.on_time + self.late) if self.on_time or self.late else None


@dataclass(frozen=True)
class Figures:
    since: float
    """The start of the period. It is never before the service first ran."""
    until: float
    incidents: Sequence[PastIncident]
    """The root-cause incidents that were open at any time in the period, newest first."""
    opened: int
    """How many of `incidents` began within the period."""
    pages: int
    night_pages: int
    escalations: int
    to_acknowledge: Spread | None
    to_recover: Spread | None
    costliest: Sequence[DagCost]
    """The DAGs that had incidents, sorted by most pages, then by longest time open."""
    projects: Sequence[Punctuality]
    """The punctuality of each project, the least punctual first."""
    blind_seconds: float
    """The seconds in which Airflow could not be read or no service ran. Incidents from that time may be missing."""


def last_days(history: History, days: float) -> Figures:
    """Returns the figures of the last `days` days. Product metrics count by calendar days, including today."""
    since = history.now - days * DAY
    first_day = history.day_of(history.now) - timedelta(days=max(ceil(days) - 1, 0))
    return replace(
        figures_of(history, since), projects=_projects(history, first_day, history.day_of(history.now), None)
    )


def figures_of(
    history: History,
    since: float,
    until: float | None = None,
    routes: Collection[str] | None = None,
    timezone: ZoneInfo | None = None,
) -> Figures:
    """Returns the figures from `since` to just before `until` (by default, to now), for the named `routes` or all."""
    end = history.now if until is None else until
    zone = timezone or history.timezone
    first_day, last_day = (datetime.fromtimestamp(each, zone).date() for each in (since, until - 1 if until else end))

    def within(time: float | None) -> bool:
        return time is not None and since <= time and (until is None or time < until)

    ours = _open_between(history, since, until, routes)
    roots = sorted((each for each in ours if each.cause is None), key=lambda each: each.opened, reverse=True)
    pages_by_dag: dict[str, set[Page]] = defaultdict(set)
    for incident in ours:
        root = history.root_of(incident)
        dag_id = root.subject if root.kind.about is About.DAG else ""
        pages_by_dag[dag_id].update(page for page in incident.pages if within(page.time))
    pages: set[Page] = set().union(*pages_by_dag.values())

    costs = _costs(history, roots, pages_by_dag, since, end)
    first_known = min([each.opened for each in ours] + [history.attendance.first if history.attendance else end])
    return Figures(
        since=min(max(since, first_known), end),
        until=end,
        incidents=roots,
        opened=sum(within(each.opened) for each in roots),
        pages=len(pages),
        night_pages=sum(page.at_night for page in pages),
        escalations=sum(page.escalation for page in pages),
        to_acknowledge=_spread(each.seconds_to_acknowledge for each in roots if within(each.acknowledged_at)),
        to_recover=_spread(each.seconds_to_recover for each in roots if within(each.ended)),
        costliest=sorted(costs, key=lambda cost: (-cost.pages, -cost.open_seconds, cost.dag_id)),
        projects=_projects(history, first_day, last_day, routes),
        blind_seconds=_covered(_blind_spells(history), since, end),
    )


def _open_between(
    history: History, since: float, until: float | None, routes: Collection[str] | None
) -> list[PastIncident]:
    return [
        each
        for each in history.incidents.values()
        if (until is None or each.opened < until) and (each.ended is None or each.ended >= since)
        if routes is None or each.route in routes
    ]


def _costs(
    history: History, roots: Iterable[PastIncident], pages_by_dag: Mapping[str, set[Page]], since: float, end: float
) -> list[DagCost]:
    by_dag = defaultdict(list)
    for root in roots:
        if root.kind.about is About.DAG:
            by_dag[root.subject].append(root)
    return [
        DagCost(
            dag_id,
            len(pages_by_dag[dag_id]),
            sum(page.at_night for page in pages_by_dag[dag_id]),
            _covered(map(_open_period, incidents), since, end),
            len(incidents),
            len({held for each in incidents for held in history.held_up(each)}),
        )
        for dag_id, incidents in by_dag.items()
    ]


def _spread(seconds: Iterable[float | None]) -> Spread | None:
    known = [each for each in seconds if each is not None]
    return Spread(len(known), median(known), max(known)) if known else None


def _open_period(incident: PastIncident) -> tuple[float, float]:
    return incident.opened, float("inf") if incident.ended is None else incident.ended


def _blind_spells(history: History) -> list[Sequence[float]]:
    spells: list[Sequence[float]] = [
        _open_period(each)
        for each in history.incidents.values()
        if each.kind is kinds.BLIND and each.subject == "airflow"
    ]
    if attendance := history.attendance:
        spells += attendance.absences
        if history.now - attendance.last > ABSENT_AFTER:
            spells.append((attendance.last, history.now))
    return spells


def _covered(spells: Iterable[Sequence[float]], since: float, until: float) -> float:
    """Returns how many seconds between `since` and `until` lie in any of the (start, end) spells, which may overlap."""
    seconds = 0.0
    for start, end in sorted(map(tuple, spells)):
        seconds += max(min(end, until) - max(start, since), 0)
        since = max(since, end)
    return seconds


def _projects(history: History, first_day: date, last_day: date, routes: Collection[str] | None) -> list[Punctuality]:
    counts = defaultdict(list)
    for each in history.project_days:
        if first_day <= each.day <= last_day and (routes is None or each.route in routes):
            counts[each.project].append((each.on_time, each.late, each.unknown))
    projects = (Punctuality(project, *map(sum, zip(*days, strict=True))) for project, days in counts.items())
    return sorted(projects, key=lambda each: (each.share or 0, -each.unknown, each.project))
