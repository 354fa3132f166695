"""Predicts whether the DAG that produces a metric's data will finish before the metric's freshness deadline."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import inf
from typing import NamedTuple

from exporter.causes.dag_runs import EXPECTED, TaskIds
from exporter.causes.forecast import NEVER, Estimate, Forecast
from exporter.causes.walk import contained
from exporter.checks.faults import FORECASTS, Faults
from exporter.checks.freshness import MetricVerdict
from exporter.checks.model import AirflowVerdicts
from exporter.model.facts import Dag, Run
from exporter.model.freshness import fold
from exporter.problems import kinds
from exporter.problems.details import MetricAtRisk
from exporter.problems.kind import About
from exporter.problems.problem import Problem, metric_subject
from exporter.settings import MINUTE
from exporter.words import duration

LAST_CALL = 32 * MINUTE
"""This close to its deadline, a metric is at risk if it depends on a task that is well past its usual end."""
_CLOCKS_APART = MINUTE


class Delivery(NamedTuple):
    """Which DAG runs will produce a metric's next data, when, and whether that is in time."""

    dag: Dag
    task_ids: TaskIds
    runs: tuple[Run, ...] = ()
    """The runs that could produce the data, or the run that has just produced it."""
    expected: Estimate | None = None
    at_risk: bool = False


def judge_deliveries(
    metrics: Iterable[MetricVerdict], airflow: AirflowVerdicts, faults: Faults
) -> dict[MetricVerdict, Delivery]:
    """Predicts which runs will produce each metric's next data, and whether they will meet its deadline.

    A metric is left out unless its `produced_by` names a DAG that exists.
    """
    forecast, spellings = Forecast(airflow), {fold(dag_id): dag_id for dag_id in airflow.dags}
    judged: dict[object, Delivery] = {}
    deliveries = {}
    for metric in metrics:
        if metric.producer is None:
            continue
        name, task_id = metric.producer
        if dag_id := name if name in airflow.dags else spellings.get(fold(name)):
            alike = dag_id, task_id, metric.period_end, metric.deadline, metric.as_of, metric.stale
            if alike not in judged:
                judged[alike] = unknown = Delivery(airflow.dags[dag_id].dag, (task_id,) if task_id else ())
                with contained(f"when {dag_id} will deliver its metrics", partial(faults.add, FORECASTS)):
                    judged[alike] = _judge(metric, dag_id, unknown.task_ids, airflow, forecast)
            deliveries[metric] = judged[alike]
    return deliveries


def _judge(
    metric: MetricVerdict, dag_id: str, task_ids: TaskIds, airflow: AirflowVerdicts, forecast: Forecast
) -> Delivery:
    now, deadline, runs = airflow.now, metric.deadline, airflow.run_graph.of(dag_id)
    delivery = Delivery(runs.facts.dag, task_ids)
    structure = runs.facts.structure
    if now < metric.period_end or (structure and not structure.downstream.keys() >= set(task_ids)):
        return delivery
    delivered, pending = airflow.run_graph.deliveries(dag_id, task_ids, metric.period_end)
    if delivered and (runs.succeeded_at(delivered, task_ids) or 0) > metric.as_of - _CLOCKS_APART:
        # The metric has not been read since that run succeeded.
        return delivery._replace(runs=(delivered,))
    pending = [run for run in pending if run.due < max(deadline, now)]
    if not delivered and not pending:
        # The producer's run is due before the metric's period ends.
        pending = [run for run in runs.regular[-1:] if runs.succeeded_at(run, task_ids) is None]
    if metric.stale or not pending:
        return delivery._replace(runs=tuple(pending))
    return _with_forecast(delivery, pending, delivered, deadline, forecast, now)


def _with_forecast(
    delivery: Delivery, pending: Sequence[Run], delivered: Run | None, deadline: float, forecast: Forecast, now: float
) -> Delivery:
    """Returns `delivery` with the earliest predicted success of a `pending` run, and with `at_risk` set."""
    expected = min(forecast.success(run, delivery.task_ids) for run in pending)
    if expected.second_chance and expected.at > deadline:
        expected = NEVER
    # A metric with a short `max_age` is always within LAST_CALL of its deadline, so count only runs that are due.
    hopeless = expected.overdue and deadline - now <= LAST_CALL and any(run.due <= now for run in pending)
    only_routine = delivered is not None and all(run.state == EXPECTED and run.due > now for run in pending)
    at_risk = hopeless or (expected.at > deadline and not (only_routine and expected != NEVER))
    return delivery._replace(runs=tuple(pending), expected=expected, at_risk=at_risk)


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
