"""A night with a cascade and one of each kind of wait, for comparing the two readers. For Airflow 2.11 and 3."""

import os
import time
from datetime import timedelta
from pathlib import Path

import pendulum
from oncall_callback import airflow_version

if airflow_version() >= (3, 0):
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.providers.standard.operators.python import PythonOperator
    from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.providers.standard.sensors.date_time import DateTimeSensorAsync
    from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
    from airflow.sdk import DAG, Asset, TaskGroup
else:
    from airflow import DAG
    from airflow.datasets import Dataset as Asset
    from airflow.operators.empty import EmptyOperator
    from airflow.operators.python import PythonOperator
    from airflow.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.sensors.date_time import DateTimeSensorAsync
    from airflow.sensors.external_task import ExternalTaskSensor
    from airflow.utils.task_group import TaskGroup

FIXED = Path(os.environ["AIRFLOW_HOME"]) / "fixed"
# So that one daily run is due.
START = pendulum.today("UTC").subtract(days=0 if airflow_version() >= (3, 0) else 1)
BROKEN = ["failed", "upstream_failed"]
orders, rates = Asset("s3://lake/orders"), Asset("s3://lake/rates")


def dag(dag_id, schedule="@once", **options):
    defaults = {"start_date": START, "catchup": True, "is_paused_upon_creation": False}
    return DAG(dag_id, schedule=schedule, **{**defaults, **options})


def step(task_id, work=lambda: None, **options):
    return PythonOperator(task_id=task_id, python_callable=work, **options)


def fail_until_fixed():
    if not FIXED.exists():
        raise ConnectionError("the source is away")


def sensor(target, every=3600, **options):
    return ExternalTaskSensor(task_id="wait", external_dag_id=target, mode="reschedule", poke_interval=every, **options)


with dag("ingest", "@daily", tags=["core", "sales"], default_args={"owner": "team-a"}), TaskGroup("load"):
    step("orders", fail_until_fixed, outlets=[orders]) >> EmptyOperator(task_id="check")

with dag("staging", "@daily"):
    sensor("ingest", external_task_id="load.orders") >> EmptyOperator(task_id="build")

with dag("mart", "@daily"):
    sensor("staging") >> EmptyOperator(task_id="build")

with dag("finance", "@daily"):
    sensor("ingest", 20, external_task_group_id="load", failed_states=BROKEN) >> EmptyOperator(task_id="build")

with dag("rates", "@daily"):
    step("fetch", outlets=[rates])

with dag("revenue", [orders, rates]):
    EmptyOperator(task_id="join")

with dag("caller"):
    TriggerDagRunOperator(task_id="call", trigger_dag_id="called", wait_for_completion=True, poke_interval=3)

with dag("called", None):
    step("work", fail_until_fixed)

with dag("retrying"):
    step("flaky", fail_until_fixed, retries=1, retry_delay=timedelta(hours=1))

with dag("deferring"):
    DateTimeSensorAsync(task_id="until", target_time="2099-01-01T00:00:00+00:00")

with dag("sleeper"):
    step("sleep", lambda: time.sleep(3600))

with dag("poolless", timedelta(hours=6), max_active_runs=1, start_date=START.subtract(days=1)):
    step("load", pool="absent")

with dag("frequent", "0 * * * *", start_date=START.subtract(days=2), end_date=START.subtract(days=1)):
    EmptyOperator(task_id="first") >> [EmptyOperator(task_id=f"part_{number}") for number in range(4)]

with dag("berlin", "30 6 * * 1", start_date=pendulum.datetime(2099, 1, 1, tz="Europe/Berlin")):
    EmptyOperator(task_id="report", depends_on_past=True) >> step("clean_up").as_teardown()

with dag("resting", "@daily", is_paused_upon_creation=True):
    EmptyOperator(task_id="nothing")
