"""Airflow DAGs that ask airflow-oncall for its reports. Copy to the DAG folder; they need oncall_callback.py."""

from datetime import datetime, timezone

from oncall_callback import airflow_version, post  # type: ignore[import-not-found]

if airflow_version() >= (3, 0):
    from airflow.providers.standard.operators.python import PythonOperator
    from airflow.sdk import DAG
elif airflow_version() >= (2, 0):
    from airflow import DAG
    from airflow.operators.python import PythonOperator
else:
    from airflow import DAG
    from airflow.operators.python_operator import PythonOperator

REPORT_SECONDS = 60


def request_report(name: str) -> None:
    post(f"/reports/{name}", {}, REPORT_SECONDS)


def report_dag(name: str, cron: str) -> DAG:
    dag = DAG(
        f"oncall_{name}",
        description=f"Asks airflow-oncall for its {name} report",
        start_date=datetime(2024, 1, 1, tzinfo=timezone.utc),
        catchup=False,
        max_active_runs=1,
        default_args={"retries": 0},
        **{"schedule" if airflow_version() >= (2, 4) else "schedule_interval": cron},
    )
    PythonOperator(task_id="request_report", python_callable=request_report, op_args=[name], dag=dag)
    return dag


hourly = report_dag("hourly", "0 * * * *")
freshness = report_dag("freshness", "*/15 * * * *")
