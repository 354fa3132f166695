"""Run by record.py with Airflow's own Python."""

import json
import sys
from pathlib import Path

from airflow.api.common.trigger_dag import trigger_dag
from airflow.models import DagModel, TaskInstance
from airflow.models.serialized_dag import SerializedDagModel
from airflow.models.task_coordinates import get_public_map_index
from airflow.utils.session import create_session
from airflow.utils.types import DagRunTriggeredByType
from sqlalchemy import select


def start(*dag_ids):
    with create_session() as session:
        DagModel.start_drain("draining", session=session)
    for dag_id in dag_ids:
        trigger_dag(dag_id, run_id="recorded", triggered_by=DagRunTriggeredByType.CLI)


def describe(path):
    """The ORM hides earlier tries."""
    with create_session() as session:
        dags = {
            dag.dag_id: {
                "scheduling_state": dag.scheduling_state,
                "schedule": dag.timetable_summary,
                "next_due": dag.next_dagrun_create_after and dag.next_dagrun_create_after.timestamp(),
            }
            for dag in session.scalars(select(DagModel).order_by(DagModel.dag_id))
        }
        tasks = []
        for each in session.scalars(select(TaskInstance).order_by(TaskInstance.id)).all():
            each.task = SerializedDagModel.get_dag(each.dag_id, session=session).get_task(each.task_id)
            fields = {name: getattr(each, name) for name in ("dag_id", "run_id", "task_id", "state", "try_number")}
            tasks.append(fields | {"map_index": get_public_map_index(each, session=session), "log_url": each.log_url})
    Path(path).write_text(json.dumps({"dags": dags, "task_instances": tasks}))


if __name__ == "__main__":
    {"start": start, "describe": describe}[sys.argv[1]](*sys.argv[2:])
