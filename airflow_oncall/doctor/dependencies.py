"""Warns when the settings `dependencies` or `produced_by` name a DAG or task that does not exist in Airflow."""

import difflib
from collections.abc import Collection, Iterator

from airflow_oncall.config import Config
from airflow_oncall.doctor.findings import Finding, Level
from exporter.checks.model import AirflowVerdicts
from exporter.evaluation import Evaluation
from exporter.model.edges import Target, parse_target
from exporter.problems.problem import metric_subject


def check_dependencies(config: Config, airflow: AirflowVerdicts, evaluation: Evaluation) -> Iterator[Finding]:
    for each in config.dependencies:
        yield from _check("dependencies", Target(each.dag, each.task), airflow)
        yield from _check("dependencies", parse_target(each.after), airflow)
    freshness = evaluation.freshness.value if evaluation.freshness else None
    producers = set()
    for metric in freshness.metrics if freshness else ():
        if metric.producer:
            delivery = evaluation.deliveries.get(metric_subject(metric))
            producers.add(metric.producer._replace(dag_id=delivery.dag.dag_id) if delivery else metric.producer)
    for producer in sorted(producers):
        yield from _check("produced_by", producer, airflow)


def _check(key: str, target: Target, airflow: AirflowVerdicts) -> Iterator[Finding]:
    verdict = airflow.dags.get(target.dag_id)
    if verdict is None:
        yield Finding(Level.WARN, key, f"there is no DAG {target.dag_id!r}", _remedy(target.dag_id, airflow.dags))
        return
    facts = verdict.facts
    seen = {task.task_id for tasks in facts.tasks.values() for task in tasks}
    task_ids = facts.structure.downstream if facts.structure else seen
    if target.task_id and task_ids and target.task_id not in task_ids:
        text = f"{target.dag_id} has no task {target.task_id!r}"
        yield Finding(Level.WARN, key, text, _remedy(target.task_id, task_ids))


def _remedy(typed: str, names: Collection[str]) -> str:
    near = difflib.get_close_matches(typed.lower(), names, n=1)
    return f"did you mean {near[0]}?" if near else "correct or remove it"
