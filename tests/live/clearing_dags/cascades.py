"""Two cascades of three DAGs. `ingest` fails on the first and the third day. For Airflow 2.11 and 3."""

from datetime import UTC, datetime, timedelta

from airflow import __version__
from airflow.timetables.interval import CronDataIntervalTimetable

if __version__.startswith("3"):
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.providers.standard.operators.python import PythonOperator
    from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
    from airflow.sdk import DAG
else:
    from airflow import DAG
    from airflow.operators.empty import EmptyOperator
    from airflow.operators.python import PythonOperator
    from airflow.sensors.external_task import ExternalTaskSensor

FIXED = False
LAST_DAY = datetime(2026, 1, 5, tzinfo=UTC)


def daily(dag_id, days=1):
    dates = {"start_date": LAST_DAY - timedelta(days=days - 1), "end_date": LAST_DAY + timedelta(hours=23)}
    return DAG(dag_id, schedule=CronDataIntervalTimetable("0 1 * * *", "UTC"), catchup=True, max_active_runs=1, **dates)


def extract(region, ds):
    if region == "emea" and ds != "2026-01-04" and not FIXED:
        raise ValueError("no such currency")


def waits_for(dag_id, task_id):
    states = {"failed_states": ["failed", "upstream_failed"], "poke_interval": 2}
    return ExternalTaskSensor(task_id="wait", external_dag_id=dag_id, external_task_id=task_id, **states)


for name in ("chat", "web"):
    with daily(f"{name}_ingest", days=3):
        mapped = PythonOperator.partial(task_id="extract", python_callable=extract)
        mapped.expand(op_args=[["amer"], ["emea"]]) >> EmptyOperator(task_id="load")
    with daily(f"{name}_mart"):
        waits_for(f"{name}_ingest", "load") >> EmptyOperator(task_id="build")
    with daily(f"{name}_board"):
        waits_for(f"{name}_mart", "build")
