"""For Airflow 2.11 and 3. A file of the same name in AIRFLOW_HOME turns each fault on."""

import os
from datetime import datetime, timedelta, timezone
from pathlib import Path

from airflow.exceptions import AirflowSkipException

try:
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.providers.standard.sensors.time_delta import TimeDeltaSensorAsync
    from airflow.sdk import DAG, Asset, task
except ImportError:
    from airflow import DAG
    from airflow.datasets import Dataset as Asset
    from airflow.decorators import task
    from airflow.operators.empty import EmptyOperator
    from airflow.sensors.time_delta import TimeDeltaSensorAsync

HOME = Path(os.environ["AIRFLOW_HOME"])
TODAY = datetime.now(timezone.utc).replace(hour=0, minute=0, second=0, microsecond=0)  # noqa: UP017
ORDERS = Asset("file:///orders.csv")
COMMON = {"start_date": TODAY - timedelta(days=3), "is_paused_upon_creation": False}

with DAG(
    "fragile",
    schedule="@daily",
    start_date=TODAY - timedelta(days=3),
    catchup=True,
    max_active_runs=1,
    max_consecutive_failed_dag_runs=2,
):

    @task
    def load():
        if (HOME / "broken").exists():
            raise ValueError("row 17 has no currency")

    load()

with DAG("deferring", schedule="@once", **COMMON):
    TimeDeltaSensorAsync(task_id="wait", delta=timedelta(days=30))

with DAG("producer", schedule=timedelta(seconds=20), catchup=False, max_active_runs=1, **COMMON):

    @task(outlets=[ORDERS])
    def export():
        if (HOME / "dry").exists():
            raise AirflowSkipException("no new orders")

    export()

with DAG("consumer", schedule=[ORDERS], **COMMON):
    EmptyOperator(task_id="read")

# Never run: it shows how Airflow stores the rules.
with DAG(
    "ruled",
    schedule=ORDERS & (Asset("file:///rates.csv") | Asset("file:///old_rates.csv")),
    start_date=TODAY,
    max_active_tasks=3,
    default_args={"depends_on_past": True, "retry_delay": timedelta(minutes=7)},
):

    @task(max_active_tis_per_dag=2, wait_for_downstream=True)
    def plain():
        pass

    @task(max_active_tis_per_dagrun=1, outlets=[Asset("file:///parts.csv")])
    def mapped(part):
        pass

    plain() >> mapped.expand(part=[1, 2])
