"""An Airflow DAG with a task for each run of each planted fault."""

import json
from pathlib import Path
from string import Template

from airflow import DAG
from airflow.operators.bash import BashOperator
from airflow.operators.python import PythonOperator
from planted import FAULTS

PLAN = json.loads(Path(__file__).with_name("plan.json").read_text())


def run(code):
    exec(code, {"__name__": "task"})


with DAG("failures", schedule=None, is_paused_upon_creation=False):
    for fault in (each for each in FAULTS if each.name in PLAN["faults"]):
        for name, values in PLAN["rounds"].items():
            command, task_id = fault.good_command if name == "good" else fault.command, f"{fault.name}-{name}"
            if command and fault.in_process:
                code = Template(command).substitute(values)
                PythonOperator(task_id=task_id, python_callable=run, op_args=[code])
            elif command:
                # The braces in a dbt model are not for Airflow to render.
                BashOperator(task_id=task_id, bash_command="{% raw %}" + command + "{% endraw %}", env=values)
