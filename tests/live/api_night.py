"""The bad night and a cascade on a real Airflow, stopped at some moments so that both readers see the same."""

import shutil
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.live.airflow_server import PATIENCE
from tests.live.conftest import RUN_ID
from tests.support.servers import wait_for

BAD_NIGHT = ("etl", "killed", "mapped")
_WAITS = {
    "staging": "up_for_reschedule",
    "mart": "up_for_reschedule",
    "retrying": "up_for_retry",
    "deferring": "deferred",
    "sleeper": "running",
}


@contextmanager
def running(airflow):
    airflow.install()
    settings = {
        # Two slots are held by tasks that wait.
        "AIRFLOW__CORE__PARALLELISM": "4",
        "AIRFLOW__SCHEDULER__MIN_FILE_PROCESS_INTERVAL": "30",
        "AIRFLOW__SCHEDULER__DAG_DIR_LIST_INTERVAL": "10",
        "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "10",
        "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "120",
    }
    with airflow.running(**settings):
        # Only now, since on Airflow 3 a task fails if the web server is not up.
        shutil.copytree(Path(__file__).with_name("api_dags"), airflow.home / "dags", dirs_exist_ok=True)
        yield


@contextmanager
def standing_still(airflow):
    """Only the web server goes on."""
    ours = [child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE]
    roots = [each for each in ours if any(word in " ".join(each.cmdline()) for word in ("scheduler", "dag-processor"))]
    family = [member for root in roots for member in (root, *root.children(recursive=True))]
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.suspend()
    # A request that is under way may still write.
    time.sleep(1)
    try:
        yield
    finally:
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.resume()


def moments(airflow, meanwhile=lambda: None):
    """Yields the name of each while Airflow stands still. `meanwhile` is called again and again in between."""

    def until(query, *parameters):
        wait_for(lambda: (meanwhile(), airflow.sql(query, *parameters))[1], f"{query} {parameters}", 3 * PATIENCE)

    def until_run(dag_id, state):
        until("SELECT 1 FROM dag_run WHERE dag_id = %s AND state = %s", dag_id, state)

    until("SELECT 1 FROM dag WHERE dag_id = 'fragile'")
    with (airflow.home / "dags/fragile.py").open("a") as file:
        file.write("import no_such_module\n")
    for dag_id in BAD_NIGHT:
        airflow.trigger(dag_id, RUN_ID)
    for dag_id in (*BAD_NIGHT, "ingest", "finance", "caller"):
        until_run(dag_id, "failed")
    until_run("rates", "success")
    for dag_id, state in _WAITS.items():
        until("SELECT 1 FROM task_instance WHERE dag_id = %s AND state = %s", dag_id, state)
    until("SELECT 1 FROM import_error")
    with standing_still(airflow):
        yield "broken"

    (airflow.home / "fixed").touch()
    airflow.python("-m", "airflow", "tasks", "clear", "--yes", "ingest")
    until_run("ingest", "success")
    until_run("revenue", "success")
    with standing_still(airflow):
        yield "fixed"
