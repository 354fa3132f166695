"""Notes for each product metric and day whether it was on time, late or unknown."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import date, datetime, timedelta
from enum import StrEnum
from zoneinfo import ZoneInfo

from sqlalchemy import delete, select

from alerting.store.pruning import KEPT
from alerting.store.state import State
from alerting.store.tables import MetricDay
from exporter.checks.freshness import FreshnessVerdicts
from exporter.printable import storable
from exporter.settings import MINUTE

LEEWAY = 30 * MINUTE
"""A metric that is out of sight for longer than this, past its deadline, may have been late."""
_RECORD = "punctuality", "known until"

Name = tuple[str, str]
"""A project and its metric."""


class Outcome(StrEnum):
    """Of one day, the last of these that applies."""

    ON_TIME = "on_time"
    UNKNOWN = "unknown"
    LATE = "late"


def note_punctuality(state: State, verdicts: FreshnessVerdicts | None, timezone: ZoneInfo, refresh: float) -> None:
    """`verdicts` is None while blind. A fresh metric is known to be so until its deadline, so an outage
    that spans no deadline costs nothing."""

    def day_of(time: float) -> date:
        return datetime.fromtimestamp(time, timezone).date()

    now, today, leeway = state.now, day_of(state.now), LEEWAY + refresh
    stored = state.get(*_RECORD, {"day": str(today), "metrics": []})
    known_until = {(project, metric): until for project, metric, until in stored["metrics"]}
    seen = {(each.project, each.metric): each for each in verdicts.metrics} if verdicts else {}
    if verdicts:
        still_watched = {*seen, *verdicts.unknown}
        known_until = {name: until for name, until in known_until.items() if name in still_watched}

    found: dict[date, dict[Name, Outcome]] = defaultdict(dict)
    for day in _days(max(date.fromisoformat(stored["day"]), day_of(now - KEPT)), today):
        for name, until in known_until.items():
            in_doubt = now > until + leeway and day >= day_of(until)
            found[day][name] = Outcome.UNKNOWN if in_doubt else Outcome.ON_TIME
    for name in verdicts.unknown if verdicts else ():
        found[today].setdefault(name, Outcome.UNKNOWN)
    for name, verdict in seen.items():
        found[today].setdefault(name, Outcome.ON_TIME)
        if verdict.stale:
            found[today][name] = Outcome.LATE
        # Rounded, so that a late metric is not written at every step.
        known_until[name] = max(now - now % (LEEWAY / 3), 0 if verdict.stale else verdict.deadline)

    for day, outcomes in found.items():
        _merge(state, day, outcomes)
    if stored["day"] != str(today):
        state.session.execute(delete(MetricDay).where(MetricDay.day < str(day_of(now - KEPT))))
    state.put(*_RECORD, {"day": str(today), "metrics": [[*name, until] for name, until in known_until.items()]})


def metric_day(day: date, project: str, outcomes: Mapping[str, Outcome]) -> MetricDay:
    """`outcomes` are by metric."""
    tally = Counter(outcomes.values())
    counts = {outcome.value: tally[outcome] for outcome in Outcome}
    return MetricDay(day=str(day), project=project, outcomes=dict(outcomes), **counts)


def _days(first: date, last: date) -> Iterator[date]:
    return (last - timedelta(days=back) for back in range(max((last - first).days, 0) + 1))


def _merge(state: State, day: date, outcomes: Mapping[Name, Outcome]) -> None:
    rows = {row.project: row for row in state.session.scalars(select(MetricDay).filter_by(day=str(day)))}
    merged = defaultdict(dict, {project: dict(row.outcomes) for project, row in rows.items()})
    for (project, metric), outcome in outcomes.items():
        so_far = merged[storable(project)]
        so_far[metric] = max(so_far.get(metric, outcome), outcome, key=list(Outcome).index)
    for project, by_metric in merged.items():
        if project not in rows or rows[project].outcomes != by_metric:
            state.session.merge(metric_day(day, project, by_metric))
