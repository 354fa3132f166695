"""The DAGs that both logins may see. For Airflow 2.7 and later."""

import pendulum
from airflow import DAG

try:
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.sdk import Asset
except ImportError:
    from airflow.datasets import Dataset as Asset
    from airflow.operators.bash import BashOperator

OPTIONS = {"start_date": pendulum.datetime(2020, 1, 1), "is_paused_upon_creation": False}
orders = Asset("s3://lake/orders")

with DAG("etl", schedule=None, **OPTIONS):
    ingest = BashOperator(task_id="ingest", bash_command="true", outlets=[orders])
    ingest >> BashOperator(task_id="validate", bash_command="true")

with DAG("revenue", schedule=[orders, Asset("s3://lake/rates")], **OPTIONS):
    BashOperator(task_id="join", bash_command="true")

# More task instances than fit on one page.
with DAG("wide", schedule=None, **OPTIONS):
    for number in range(120):
        BashOperator(task_id=f"part_{number:03}", bash_command="true")
