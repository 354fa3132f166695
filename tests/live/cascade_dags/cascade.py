"""One DAG that breaks, and DAGs that depend on it in each way. For Airflow 2.11 and 3."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow import __version__
from airflow.timetables.interval import CronDataIntervalTimetable

if __version__.startswith("3"):
    from airflow.providers.standard.operators.python import PythonOperator
    from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
    from airflow.sdk import DAG, Asset, TaskGroup
else:
    from airflow import DAG
    from airflow.datasets import Dataset as Asset
    from airflow.operators.python import PythonOperator
    from airflow.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.sensors.external_task import ExternalTaskSensor
    from airflow.utils.task_group import TaskGroup

DAY = datetime(2026, 1, 5, tzinfo=UTC)
ORDERS = Asset("s3://lake/orders")


def daily(dag_id, hour):
    timetable = CronDataIntervalTimetable(f"0 {hour} * * *", "UTC")
    return DAG(dag_id, schedule=timetable, start_date=DAY, end_date=DAY + timedelta(hours=23), catchup=True)


def step(task_id, work=lambda: None, **options):
    return PythonOperator(task_id=task_id, python_callable=work, **options)


def sensor(dag_id, hours, **options):
    pokes = {"mode": "reschedule", "poke_interval": 10, "execution_delta": timedelta(hours=hours)}
    return ExternalTaskSensor(task_id=f"wait_for_{dag_id}", external_dag_id=dag_id, **pokes, **options)


def extract():
    if not (Path(os.environ["AIRFLOW_HOME"]) / "fixed").exists():
        raise ConnectionError("the source refuses us")


with daily("ingest", 1) as ingest:
    with TaskGroup("orders") as orders:
        step("extract", extract, outlets=[ORDERS])
    orders >> TriggerDagRunOperator(task_id="start_export", trigger_dag_id="export")

with daily("mart", 3) as mart:
    sensor("ingest", 2, external_task_group_id="orders", failed_states=["failed"]) >> step("build")

with daily("board", 4) as board:
    sensor("mart", 1, external_task_id="build", failed_states=["failed", "upstream_failed"])

with daily("digest", 5) as digest:
    sensor("mart", 2)

with daily("publish", 1) as publish:
    # On Airflow 3 its child has no date, and so needs another command to clear it.
    TriggerDagRunOperator(
        task_id="start_upload", trigger_dag_id="upload", logical_date=None, wait_for_completion=True, poke_interval=3
    )

with DAG("upload", schedule=None, start_date=DAY) as upload:
    ExternalTaskSensor(
        task_id="wait_for_ingest",
        external_dag_id="ingest",
        failed_states=["failed"],
        execution_date_fn=lambda _: DAY + timedelta(hours=1),
        mode="reschedule",
        poke_interval=10,
    )

with DAG("export", schedule=None, start_date=DAY) as export:
    step("send")

with DAG("features", schedule=[ORDERS], start_date=DAY) as features:
    step("compute")
