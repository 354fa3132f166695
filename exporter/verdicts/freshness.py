"""Which product metrics are late."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from cronsim import CronSim

from exporter.settings import DAY
from exporter.sources.freshness.memory import Latest
from exporter.sources.freshness.settings import Expectation, FreshnessSettings, fold
from exporter.sources.freshness.source import FreshnessFacts, MetricFacts

ANY_METRIC = "(any)"
"""Stands in for the metrics of a configured project of which none is known."""


class MetricVerdict(NamedTuple):
    project: str
    metric: str
    stale: bool
    missing: bool
    """It has no row at all. A missing metric is stale too."""
    overdue: float
    """Seconds since the data that it lacks was expected; 0 while fresh."""
    latest: float | None


@dataclass(frozen=True)
class FreshnessVerdicts:
    metrics: tuple[MetricVerdict, ...]
    """Sorted by project and metric."""


def judge_freshness(facts: FreshnessFacts, settings: FreshnessSettings, timezone: ZoneInfo) -> FreshnessVerdicts:
    verdicts = (
        _judge(metric, settings.expectation(metric.project, metric.metric, timezone), facts.now)
        for metric in (*facts.metrics, *_never_seen(facts, settings))
    )
    return FreshnessVerdicts(tuple(sorted(verdicts, key=lambda verdict: (verdict.project, verdict.metric))))


def _never_seen(facts: FreshnessFacts, settings: FreshnessSettings) -> Iterator[MetricFacts]:
    spellings = {fold(known.project): known.project for known in facts.metrics}
    seen = {(fold(known.project), fold(known.metric)) for known in facts.metrics}
    for name, project in settings.projects.items():
        if not project.metrics and fold(name) not in spellings:
            yield MetricFacts(name, ANY_METRIC, latest=None, missing=True)
        for metric in project.metrics:
            if (fold(name), fold(metric)) not in seen:
                yield MetricFacts(spellings.get(fold(name), name), metric, latest=None, missing=True)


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
    )


def _from_the_future(latest: Latest, expected: Expectation, now: float) -> bool:
    """One mistyped date would keep `max(day)` fresh for years. Data may bear the date on which its period ends."""
    if latest.time <= now + DAY:
        return False
    return expected.max_age is not None or latest.time > next(_ticks(expected, now)).timestamp() + DAY


def _next_deadline(latest: Latest, expected: Expectation) -> float:
    """When the first period that starts after `latest` is expected."""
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
    """Across a change of the clocks the delay must have passed both by stopwatch and on the wall."""
    return max(period_end.timestamp() + delay, (period_end + timedelta(seconds=delay)).timestamp())
