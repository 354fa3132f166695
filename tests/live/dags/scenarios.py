"""Airflow DAGs for the live tests. The same file runs on every release."""

import os
import signal
from datetime import datetime
from pathlib import Path

from oncall_callback import airflow_version

if airflow_version() >= (3, 0):
    from airflow.providers.standard.operators.python import PythonOperator
    from airflow.sdk import DAG, Variable
else:
    from airflow import DAG
    from airflow.models import Variable
    from airflow.operators.python_operator import PythonOperator


def dag(dag_id):
    unscheduled = {"schedule" if airflow_version() >= (2, 4) else "schedule_interval": None}
    return DAG(dag_id, start_date=datetime(2024, 1, 1), is_paused_upon_creation=False, **unscheduled)


def step(task_id, work=lambda: None, **options):
    return PythonOperator(task_id=task_id, python_callable=work, **options)


def check_rows():
    word = Variable.get("warehouse_password")
    try:
        return {"order_id": 17}["currency"]
    except KeyError as error:
        raise ValueError(f"row 17 has no currency, says {word}") from error


def read_file(name):
    if name == "b.csv":
        raise RuntimeError(f"{name} is truncated")


def own_callback(context):
    with (Path(os.environ["AIRFLOW_HOME"]) / "own-callbacks").open("a") as calls:
        print(context["ti"].task_id, context["ti"].log_url, file=calls)
    raise RuntimeError("the DAG's own callback is faulty")


with dag("etl") as etl:
    validate = step("validate", check_rows, on_failure_callback=own_callback)
    step("ingest") >> validate >> step("transform") >> step("load")

with dag("killed") as killed:
    step("crunch", lambda: os.kill(os.getpid(), signal.SIGKILL))

if airflow_version() >= (2, 3):
    with dag("mapped") as mapped:
        each = PythonOperator.partial(task_id="read", python_callable=read_file, on_failure_callback=own_callback)
        each.expand(op_args=[["a.csv"], ["b.csv"]])
