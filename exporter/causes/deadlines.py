"""Whether the DAG that produces a metric will do so in time."""

from collections.abc import Iterable
from typing import NamedTuple

from exporter.causes.dag_runs import EXPECTED, TaskIds
from exporter.causes.outlook import NEVER, Estimate, Outlook
from exporter.checks.freshness import MetricVerdict
from exporter.checks.model import AirflowVerdicts
from exporter.model.facts import Dag, Run
from exporter.model.freshness import fold
from exporter.settings import MINUTE

LAST_CALL = 32 * MINUTE
"""A task that is well past its usual end may end at any moment. This close to a deadline, nobody should count on it."""
_CLOCKS_APART = MINUTE


class Delivery(NamedTuple):
    """Of the data that a metric needs next."""

    dag: Dag
    task_ids: TaskIds
    runs: tuple[Run, ...] = ()
    """Those that could bring it, or the one that has just brought it."""
    expected: Estimate | None = None
    at_risk: bool = False


def judge_deliveries(metrics: Iterable[MetricVerdict], airflow: AirflowVerdicts) -> dict[MetricVerdict, Delivery]:
    """For the metrics whose producer exists."""
    outlook, spellings = Outlook(airflow), {fold(dag_id): dag_id for dag_id in airflow.dags}
    judged: dict[object, Delivery] = {}
    deliveries = {}
    for metric in metrics:
        if metric.producer is None:
            continue
        name, task_id = metric.producer
        if dag_id := name if name in airflow.dags else spellings.get(fold(name)):
            alike = dag_id, task_id, metric.period_end, metric.deadline, metric.as_of, metric.stale
            if alike not in judged:
                judged[alike] = _judge(metric, dag_id, (task_id,) if task_id else (), airflow, outlook)
            deliveries[metric] = judged[alike]
    return deliveries


def _judge(
    metric: MetricVerdict, dag_id: str, task_ids: TaskIds, airflow: AirflowVerdicts, outlook: Outlook
) -> Delivery:
    now, deadline, runs = airflow.now, metric.deadline, airflow.run_graph.of(dag_id)
    delivery = Delivery(runs.facts.dag, task_ids)
    structure = runs.facts.structure
    if now < metric.period_end or (structure and not structure.downstream.keys() >= set(task_ids)):
        return delivery
    delivered, pending = airflow.run_graph.deliveries(dag_id, task_ids, metric.period_end)
    if delivered and (runs.succeeded_at(delivered, task_ids) or 0) > metric.as_of - _CLOCKS_APART:
        # The metric has not been read since.
        return delivery._replace(runs=(delivered,))
    pending = [run for run in pending if run.due < max(deadline, now)]
    if not delivered and not pending:
        # Its run is due before the period ends.
        pending = [run for run in runs.regular[-1:] if runs.succeeded_at(run, task_ids) is None]
    if metric.stale or not pending:
        return delivery._replace(runs=tuple(pending))
    expected = min(outlook.success(run, task_ids) for run in pending)
    if expected.second_chance and expected.at > deadline:
        expected = NEVER
    # For a metric with a short `max_age` it is always the last call, and the next run is always still to come.
    hopeless = expected.overdue and deadline - now <= LAST_CALL and any(run.due <= now for run in pending)
    only_routine = delivered is not None and all(run.state == EXPECTED and run.due > now for run in pending)
    at_risk = hopeless or (expected.at > deadline and not (only_routine and expected != NEVER))
    return delivery._replace(runs=tuple(pending), expected=expected, at_risk=at_risk)
