"""Product metrics that are late or missing."""

from collections.abc import Iterable, Iterator

from exporter.checks.freshness import MetricVerdict
from exporter.problems import kinds
from exporter.problems.details import LateMetric
from exporter.problems.problem import Problem, metric_subject
from exporter.words import duration


def metric_problems(metrics: Iterable[MetricVerdict]) -> Iterator[Problem]:
    for metric in metrics:
        if metric.stale:
            yield Problem(
                kinds.MISSING_METRIC if metric.missing else kinds.STALE_METRIC,
                metric_subject(metric),
                _what_is_wrong(metric),
                project=metric.project,
                details=LateMetric(metric.metric, metric.latest),
            )


def _what_is_wrong(metric: MetricVerdict) -> str:
    if metric.unreadable is not None:
        return f"its latest, {metric.unreadable!r}, cannot be read as a date or time"
    return "no data at all" if metric.missing else f"late by {duration(metric.overdue)}"
