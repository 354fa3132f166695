"""Two DAGs from git. The bad commit changes only the file that they read."""

from pathlib import Path

from airflow import DAG
from airflow.decorators import task


def convert():
    float(Path(__file__).with_name("rate.txt").read_text())


for dag_id in ("invoices", "refunds"):
    with DAG(dag_id, schedule=None, is_paused_upon_creation=False):
        task(task_id="work")(convert)()
