"""Serializes a simulated DAG as Airflow 3 does, with only the fields that the exporter needs."""

from collections.abc import Iterable
from typing import Any

from oncall_demo.world.specs import DagSpec, TaskSpec

Json = dict[str, Any]


def asset(name: str) -> Json:
    return {"uri": f"s3://warehouse/{name}", "name": name, "group": "asset"}


def serialized(dag: DagSpec, dags: dict[str, DagSpec]) -> Json:
    document = {
        "timezone": "UTC",
        "max_active_runs": dag.max_active_runs,
        "tasks": [{"__var": _task(task, dag, dags), "__type": "operator"} for task in dag.tasks],
        "task_group": _root_group(dag.tasks),
    }
    if dag.doc_md:
        document["doc_md"] = dag.doc_md
    if dag.assets:
        objects = [asset(name) | {"extra": {}, "__type": "asset"} for name in dag.assets]
        document["timetable"] = {
            "__var": {"asset_condition": {"__type": "asset_all", "objects": objects}},
            "__type": "airflow.timetables.simple.AssetTriggeredTimetable",
        }
    return {"dag": document}


def _task(task: TaskSpec, dag: DagSpec, dags: dict[str, DagSpec]) -> Json:
    fields: Json = {
        "task_id": task.task_id,
        "task_type": task.operator,
        "downstream_task_ids": [other.task_id for other in dag.tasks if task.task_id in other.upstream],
    }
    if sensed := task.senses:
        fields["external_dag_id"] = sensed.dag_id
        if sensed.target and any(other.group == sensed.target for other in dags[sensed.dag_id].tasks):
            fields["external_task_group_id"] = sensed.target
        elif sensed.target:
            fields["external_task_ids"] = [sensed.target]
    if task.triggers:
        fields |= {"trigger_dag_id": task.triggers, "wait_for_completion": task.waits_for_completion}
        fields["template_fields"] = ["trigger_dag_id", "wait_for_completion"]
    if task.outlet:
        fields["outlets"] = [{"__var": asset(task.outlet) | {"extra": {}}, "__type": "asset"}]
    if dag.depends_on_past:
        fields["depends_on_past"] = True
    return fields


def _root_group(tasks: Iterable[TaskSpec]) -> Json:
    children: Json = {}
    for task in tasks:
        siblings = children
        if task.group:
            _, group = children.setdefault(task.group, ["taskgroup", {"_group_id": task.group, "children": {}}])
            siblings = group["children"]
        siblings[task.task_id] = ["operator", task.task_id]
    return {"_group_id": None, "children": children}
