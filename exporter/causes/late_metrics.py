"""Metrics and the DAGs that produce them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import inf

from exporter.causes.deadlines import Delivery
from exporter.checks.freshness import MetricVerdict
from exporter.problems import kinds
from exporter.problems.details import MetricAtRisk
from exporter.problems.kind import About
from exporter.problems.problem import Problem, metric_subject
from exporter.words import duration


def at_risk_problems(deliveries: Mapping[MetricVerdict, Delivery], now: float) -> Iterator[Problem]:
    for metric, delivery in deliveries.items():
        if delivery.at_risk and (expected := delivery.expected):
            producer, left = delivery.dag.dag_id, metric.deadline - now
            if expected.at == inf:
                why = f"{producer} cannot finish until somebody acts"
            elif expected.at > metric.deadline:
                at_least = "at least " if expected.is_only_earliest else ""
                why = f"{producer} needs {at_least}{duration(expected.at - now)}"
            else:
                why = f"{producer} depends on a task that is well past its usual end"
            yield Problem(
                kinds.AT_RISK,
                metric_subject(metric),
                f"due in {duration(left)}, and {why}" if left > 0 else f"due now, and {why}",
                dag=delivery.dag,
                project=metric.project,
                details=MetricAtRisk(metric.metric, metric.latest, metric.deadline),
            )


def with_producer(problem: Problem, deliveries: Mapping[str, Delivery]) -> Problem:
    delivery = deliveries.get(problem.subject) if problem.kind.about is About.METRIC else None
    return replace(problem, dag=delivery.dag) if delivery else problem
