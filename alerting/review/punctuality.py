"""Records for each product metric and day whether it was on time, late or unknown."""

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
"""If a metric cannot be read for this long after its deadline, it may have been late, and counts as unknown."""
_RECORD = "punctuality", "known until"

Name = tuple[str, str]
"""The name of a project, and the name of one of its metrics."""


class Outcome(StrEnum):
    """Whether a product metric was on time on one day. Late overrides unknown, and unknown overrides on time."""

    ON_TIME = "on_time"
    UNKNOWN = "unknown"
    LATE = "late"


def note_punctuality(state: State, verdicts: FreshnessVerdicts | None, timezone: ZoneInfo, refresh: float) -> None:
    """Records each metric's outcome for today, and for the days since the last call.

    `verdicts` is None while freshness cannot be read. A fresh metric is known to be on time until its deadline, so an
    outage that spans no deadline makes nothing unknown.
    """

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
        # The time is rounded, so that a late metric does not cause a write at every step.
        known_until[name] = max(now - now % (LEEWAY / 3), 0 if verdict.stale else verdict.deadline)

    for day, outcomes in found.items():
        _merge(state, day, outcomes)
    if stored["day"] != str(today):
        state.session.execute(delete(MetricDay).where(MetricDay.day < str(day_of(now - KEPT))))
    state.put(*_RECORD, {"day": str(today), "metrics": [[*name, until] for name, until in known_until.items()]})


def metric_day(day: date, project: str, outcomes: Mapping[str, Outcome]) -> MetricDay:
    """Builds the row for one project and day. `outcomes` maps each metric's name to its outcome."""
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
