"""DAGs whose code stays the same. They go wrong once the test has made the file `trouble`, or changed a Variable."""

import os
import signal
import time
from pathlib import Path

from airflow import DAG
from airflow.decorators import task
from airflow.models import Variable


def in_trouble():
    return (Path(os.environ["AIRFLOW_HOME"]) / "trouble").exists()


def fail():
    assert not in_trouble()


def read_the_limit():
    int(Variable.get("row_limit"))


def hang():
    time.sleep(600)


def freeze():
    """As when the host stops: the process that sends the task's heartbeats does nothing more."""
    os.kill(os.getppid(), signal.SIGSTOP)
    os.kill(os.getpid(), signal.SIGSTOP)


work = {"unchanged": fail, "reads_variable": read_the_limit, "marked": hang} | {f"lost_{n}": freeze for n in range(4)}
for dag_id, function in work.items():
    with DAG(dag_id, schedule=None, is_paused_upon_creation=False):
        task(task_id="work")(function)()
