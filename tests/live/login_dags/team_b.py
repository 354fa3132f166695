"""A DAG that only the Viewer may see."""

import pendulum
from airflow import DAG

try:
    from airflow.providers.standard.operators.bash import BashOperator
except ImportError:
    from airflow.operators.bash import BashOperator

with DAG("billing", schedule=None, start_date=pendulum.datetime(2020, 1, 1), is_paused_upon_creation=False):
    BashOperator(task_id="invoice", bash_command="true")
