"""Decides which product metrics are late or missing, from the date of each metric's latest data."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from cronsim import CronSim

from exporter.feed import Reading
from exporter.model.edges import Target, fill_in, parse_target
from exporter.model.freshness import FreshnessFacts, Latest, MetricFacts, UnknownMetric, fold
from exporter.problems import kinds
from exporter.problems.details import LateMetric
from exporter.problems.problem import Problem, metric_subject
from exporter.settings import DAY
from exporter.sources.freshness.settings import Expectation, FreshnessSettings
from exporter.words import duration

ANY_METRIC = "(any)"
"""The placeholder name that is reported for a configured project that has no known metrics."""


class MetricVerdict(NamedTuple):
    project: str
    metric: str
    stale: bool
    missing: bool
    """True if the query returns no row for the metric, or no usable `latest`. A missing metric is also stale."""
    overdue: float
    """Seconds since the metric's missing data was expected; 0 while the metric is fresh."""
    latest: float | None
    unreadable: str | None = None
    """The metric's `latest` value, if it cannot be read as a date or time. The metric then counts as missing."""
    producer: Target | None = None
    deadline: float = 0
    """When the metric's next data is due."""
    period_end: float = 0
    """When the period of the next data ends. A DAG run that is due before then cannot load the whole period."""
    as_of: float = 0
    """When the metric's source was queried."""
    latest_day: date | None = None
    """Set if `latest` was a date without a time."""


@dataclass(frozen=True)
class FreshnessVerdicts:
    metrics: tuple[MetricVerdict, ...]
    """Sorted by project and metric."""
    unknown: tuple[UnknownMetric, ...] = ()
    """The metrics that cannot be judged. A source that has never answered may have more that are not listed."""
    sources: tuple[Reading[object], ...] = ()
    """The result of reading each entry of `freshness.sources`, if there are any."""

    @property
    def projects(self) -> set[str]:
        return {each.project for each in self.metrics} | {each.project for each in self.unknown}

    @property
    def blind_sources(self) -> list[Reading[object]]:
        return [source for source in self.sources if source.value is None]


def judge_freshness(facts: FreshnessFacts, settings: FreshnessSettings, timezone: ZoneInfo) -> FreshnessVerdicts:
    metrics, unknown = list(facts.metrics), list(facts.unknown)
    for project, metric in _never_seen(facts, settings):
        if _may_be_hidden(project, facts):
            unknown.append(UnknownMetric(project, metric))
        else:
            metrics.append(MetricFacts(project, metric, latest=None, missing=True, as_of=facts.now))
    metrics.sort(key=lambda each: (each.project, each.metric))
    verdicts = (_judge(each, settings.expectation(each.project, each.metric, timezone), each.as_of) for each in metrics)
    return FreshnessVerdicts(tuple(verdicts), tuple(sorted(unknown)), facts.sources)


def metric_problems(metrics: Iterable[MetricVerdict]) -> Iterator[Problem]:
    for metric in metrics:
        if metric.stale:
            yield Problem(
                kinds.MISSING_METRIC if metric.missing else kinds.STALE_METRIC,
                metric_subject(metric),
                _what_is_wrong(metric),
                project=metric.project,
                details=LateMetric(metric.metric, metric.latest),
                own_runbook="" if metric.unreadable is None else "Correct that value, or the freshness query.",
            )


def _what_is_wrong(metric: MetricVerdict) -> str:
    if metric.unreadable is not None:
        return f"its latest value, {metric.unreadable!r}, cannot be read as a date or time"
    return "no data at all" if metric.missing else f"late by {duration(metric.overdue)}"


def _never_seen(facts: FreshnessFacts, settings: FreshnessSettings) -> Iterator[tuple[str, str]]:
    known: list[MetricFacts | UnknownMetric] = [*facts.metrics, *facts.unknown]
    spellings = {fold(each.project): each.project for each in known}
    seen = {(fold(each.project), fold(each.metric)) for each in known}
    for name, project in settings.projects.items():
        if not project.metrics and fold(name) not in spellings:
            yield name, ANY_METRIC
        for metric in project.metrics:
            if (fold(name), fold(metric)) not in seen:
                yield spellings.get(fold(name), name), metric


def _may_be_hidden(project: str, facts: FreshnessFacts) -> bool:
    """Whether a configured metric that has never been seen might be in a freshness source that cannot be read."""
    if facts.unseen_source or any(fold(each.project) == fold(project) for each in facts.unknown):
        return True
    return bool(facts.unknown) and all(fold(each.project) != fold(project) for each in facts.metrics)


def _judge(facts: MetricFacts, expected: Expectation, now: float) -> MetricVerdict:
    if facts.latest and not _from_the_future(facts.latest, expected, now):
        deadline = _next_deadline(facts.latest, expected)
    else:
        deadline = _last_deadline(expected, now)
    return MetricVerdict(
        facts.project,
        facts.metric,
        stale=facts.missing or now >= deadline,
        missing=facts.missing,
        overdue=max(now - deadline, 0),
        latest=facts.latest.time if facts.latest else None,
        unreadable=facts.unreadable,
        producer=_producer(facts, expected),
        deadline=deadline,
        period_end=deadline - (expected.max_age or expected.delay),
        as_of=now,
        latest_day=_day_of(facts.latest, expected.zone),
    )


def _day_of(latest: Latest | None, zone: ZoneInfo) -> date | None:
    return datetime.fromtimestamp(latest.time, zone).date() if latest and latest.whole_day else None


def _producer(facts: MetricFacts, expected: Expectation) -> Target | None:
    if expected.produced_by is None:
        return None
    return Target(*(fill_in(part, facts.project, facts.metric) for part in parse_target(expected.produced_by)))


def _from_the_future(latest: Latest, expected: Expectation, now: float) -> bool:
    """Whether a metric's `latest` date is too far in the future to be believed.

    One mistyped date would keep `max(day)` fresh for years. The date on which the current period ends is still
    accepted.
    """
    if latest.time <= now + DAY:
        return False
    return expected.max_age is not None or latest.time > next(_ticks(expected, now)).timestamp() + DAY


def _next_deadline(latest: Latest, expected: Expectation) -> float:
    """Returns when a metric's next data is due: the data for the first period that starts after `latest`."""
    if expected.max_age is not None:
        return latest.time + expected.max_age
    covered = latest.time
    if latest.whole_day:
        covered = datetime.fromtimestamp(covered, expected.zone).replace(hour=23, minute=59, fold=1).timestamp()
    ticks = _ticks(expected, covered)
    _start, end = next(ticks), next(ticks)
    return _deadline(end, expected.delay)


def _last_deadline(expected: Expectation, now: float) -> float:
    if expected.max_age is not None:
        return now
    deadlines = (_deadline(end, expected.delay) for end in _ticks(expected, now - expected.delay + 1, reverse=True))
    return next(deadline for deadline in deadlines if deadline <= now)


def _ticks(expected: Expectation, beyond: float, reverse: bool = False) -> Iterator[datetime]:
    return CronSim(expected.due, datetime.fromtimestamp(beyond, expected.zone), reverse=reverse)


def _deadline(period_end: datetime, delay: float) -> float:
    """Returns `period_end` plus `delay`.

    Across a daylight saving change, the later of elapsed time and wall-clock time is used.
    """
    return max(period_end.timestamp() + delay, (period_end + timedelta(seconds=delay)).timestamp())
