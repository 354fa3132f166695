"""`python -m benchmarks.cost.storm [CHECKOUT...]`: the CPU time until the first page, when 1,900 DAGs fail at once.

It runs the real `serve` of each checkout, or of this one, so an earlier release can be measured in the same way.
"""

import json
import os
import sys
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path
from subprocess import DEVNULL, PIPE

import psutil

from benchmarks.cost.ours import cpu_seconds
from benchmarks.cost.server import BenchPostgres
from benchmarks.cost.shapes import TASKS, Shape
from benchmarks.cost.warehouse import Warehouse
from tests.support.airflow_rows import AirflowRows
from tests.support.servers import Postgres

DAGS = 1900
ON_DUTY = "duty-a"
PATIENCE = 900
_ALL_WELL = """
    DELETE FROM task_instance WHERE task_id <> %(task)s;
    UPDATE task_instance SET state = 'success', end_date = start_date + interval '1 minute', duration = 60;
    UPDATE dag_run SET state = 'success', end_date = start_date + interval '1 minute';
    UPDATE dag SET next_dagrun_create_after = now() + interval '1 day', timetable_summary = 'None';
    UPDATE job SET latest_heartbeat = now() + interval '1 hour';
    ANALYZE;
"""
_ALL_FAIL = """
    INSERT INTO dag_run (dag_id, run_id, run_type, state, logical_date, run_after, start_date, end_date, updated_at)
    SELECT dag_id, 'storm', 'manual', 'failed', now(), now(), now(), now(), now() FROM dag;
    INSERT INTO task_instance (id, dag_id, run_id, task_id, state, start_date, end_date, try_number, max_tries,
                               pool, pool_slots, queue, operator, updated_at)
    SELECT gen_random_uuid(), dag_id, 'storm', %(task)s, 'failed', now(), now(), 1, 0,
           'default_pool', 1, 'default', 'PythonOperator', now() FROM dag;
"""


def measure(postgres: Postgres, checkout: Path) -> float:
    with (
        closing(Warehouse(postgres, Shape(dags=DAGS, days=3, serialized=False))) as warehouse,
        closing(AirflowRows(warehouse.admin_url)) as rows,
        tempfile.TemporaryDirectory() as folder,
    ):
        rows.execute(_ALL_WELL % {"task": repr(TASKS[0])})
        with _serve(checkout, Path(folder), warehouse.url) as service:
            try:
                paged = threading.Event()
                threading.Thread(target=_watch_chat, args=(service, paged), daemon=True).start()
                _wait_until_idle(service, Path(folder))
                if paged.is_set():
                    raise RuntimeError("somebody was paged before anything failed")
                before = cpu_seconds(service)
                rows.execute(_ALL_FAIL % {"task": repr(TASKS[0])})
                if not paged.wait(PATIENCE):
                    raise RuntimeError("nobody was paged")
                return cpu_seconds(service) - before
            finally:
                service.kill()


def _serve(checkout: Path, folder: Path, database_url: str) -> psutil.Popen:
    (folder / "rota.yaml").write_text(json.dumps({"people": {ON_DUTY: f"@{ON_DUTY}"}, "fallback": ON_DUTY}))
    config = {
        "airflow": {"database_url": database_url, "timeout": "2m"},
        "chat": {"kind": "terminal"},
        "rota": {"file": "rota.yaml"},
        "reports": {"triggered_only": True},
    }
    (folder / "airflow-oncall.yaml").write_text(json.dumps(config))
    command = [sys.executable, "-u", "-m", "airflow_oncall", "serve", "--listen", "127.0.0.1:0"]
    environment = os.environ | {"PYTHONPATH": str(checkout.absolute())}
    return psutil.Popen(command, cwd=folder, env=environment, stdout=PIPE, stderr=DEVNULL, text=True)


def _watch_chat(service: psutil.Popen, paged: threading.Event) -> None:
    for line in service.stdout:
        if f"@{ON_DUTY}" in line:
            paged.set()


def _wait_until_idle(service: psutil.Popen, folder: Path) -> None:
    """Waits until the service has finished its first read of Airflow, and uses almost no CPU."""
    began = time.monotonic()
    while time.monotonic() - began < PATIENCE:
        before = cpu_seconds(service)
        time.sleep(3)
        if time.monotonic() - began > 20 and (folder / "state").exists() and cpu_seconds(service) - before < 0.05:
            return
    raise RuntimeError("the service never came to rest")


if __name__ == "__main__":
    with BenchPostgres(None) as server:
        for path in map(Path, sys.argv[1:] or ["."]):
            print(f"{path}: {measure(server, path):.1f} s of CPU from {DAGS:,} failures to the first page", flush=True)
