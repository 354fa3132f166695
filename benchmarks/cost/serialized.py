"""Builds serialized DAGs of any size, by repeating one task from a DAG that a real Airflow serialized."""

import hashlib
import json
import random
import uuid
from typing import Any

from tests.support.airflow_rows import AirflowRows

FURTHEST_PARENT = 200


def downstream_of(tasks: int, lanes: int) -> dict[str, list[str]]:
    """Returns each task's downstream tasks, for a DAG of `lanes` parallel chains.

    With more than one chain, each task also depends on two random earlier tasks, as a dbt model does.
    """
    chance = random.Random(1)
    downstream: dict[str, list[str]] = {f"step_{number}": [] for number in range(tasks)}
    for number in range(lanes, tasks):
        last = number - lanes
        others = chance.choices(range(max(0, last - FURTHEST_PARENT), last + 1), k=2 if lanes > 1 else 0)
        for parent in {last, *others}:
            downstream[f"step_{parent}"].append(f"step_{number}")
    return downstream


def _with(record: dict[str, Any], **values: object) -> dict[str, Any]:
    """Returns a copy of `record` with `values` set, but only for keys that it already has.

    A key's leading underscore is ignored, since older Airflow releases have one on some keys.
    """
    return {key: values.get(key.lstrip("_"), value) for key, value in record.items()}


def _object_like(model: dict[str, Any], **values: object) -> dict[str, Any]:
    return model | {"__var": _with(model["__var"], **values)} if "__var" in model else _with(model, **values)


class Serializer:
    def __init__(self, recorded: dict[str, Any], tasks: int, lanes: int, start: float) -> None:
        dag, downstream = recorded["dag"], downstream_of(tasks, lanes)
        group = dag.get("task_group") or dag.get("_task_group") or {}
        self._recorded = recorded
        self._dag = _with(
            dag,
            tasks=[
                _object_like(dag["tasks"][0], task_id=task_id, downstream_task_ids=children)
                for task_id, children in downstream.items()
            ],
            task_group=_with(group, children={task_id: ["operator", task_id] for task_id in downstream}),
            start_date=start,
        )

    def store(self, rows: AirflowRows, row: dict[str, Any]) -> None:
        """Inserts a serialized DAG for the DAG whose row in the `dag` table is `row`."""
        dag_id, cron = row["dag_id"], row.get("timetable_summary") or row["schedule_interval"].strip('"')
        timetable = _object_like(self._dag.get("timetable", {}), expression=cron)
        dag = _with(self._dag, dag_id=dag_id, schedule_interval=cron, timetable=timetable)
        data, version = json.dumps(self._recorded | {"dag": dag}), str(uuid.uuid4())
        shared = {"dag_id": dag_id, "created_at": "now", "last_updated": "now"}
        if "bundle_name" in row:
            rows.insert("dag_version", id=version, version_number=1, bundle_name=row["bundle_name"], **shared)
        rows.insert(
            "serialized_dag",
            id=str(uuid.uuid4()),
            dag_version_id=version,
            fileloc=f"{dag_id}.py",
            fileloc_hash=0,
            data=data,
            dag_hash=hashlib.md5(data.encode()).hexdigest(),
            **shared,
        )
