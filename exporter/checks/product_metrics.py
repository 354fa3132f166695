"""Product metrics that are late or missing."""

from collections.abc import Iterator

from exporter.checks.freshness import MetricVerdict
from exporter.model.freshness import UnknownMetric
from exporter.problems import kinds
from exporter.problems.problem import Problem
from exporter.snapshot import Snapshot
from exporter.words import duration


def metric_subject(metric: MetricVerdict | UnknownMetric) -> str:
    return f"{metric.project} / {metric.metric}"


def metric_problems(snapshot: Snapshot) -> Iterator[Problem]:
    freshness = snapshot.freshness and snapshot.freshness.value
    for metric in freshness.metrics if freshness else ():
        if metric.stale:
            yield Problem(
                kinds.MISSING_METRIC if metric.missing else kinds.STALE_METRIC,
                metric_subject(metric),
                _what_is_wrong(metric),
                project=metric.project,
                details={"metric": metric.metric, "latest": metric.latest},
            )


def _what_is_wrong(metric: MetricVerdict) -> str:
    if metric.unreadable is not None:
        return f"its latest, {metric.unreadable!r}, cannot be read as a date or time"
    return "no data at all" if metric.missing else f"late by {duration(metric.overdue)}"
