"""Measures the CPU, memory and database rows that the whole service uses, by running it as a separate process."""

import os
import sys
import tempfile
import time
from collections.abc import Mapping
from statistics import median
from subprocess import PIPE
from typing import NamedTuple

import psutil
import requests

from benchmarks.cost.warehouse import Warehouse
from tests.support.servers import execute

STATISTICS_DELAY = 11
"""PostgreSQL publishes an idle session's counters after 10 s."""


class Cost(NamedTuple):
    first_read_cpu: float
    """The CPU seconds of the service and the database together, until the first gauges are written."""
    rows: float
    exporter_cpu: float
    database_cpu: float
    """`rows`, `exporter_cpu` and `database_cpu` are means per refresh."""
    scrape: float
    series: int
    dags_with_verdicts: int
    megabytes: list[float]
    """The service's resident memory after each tenth of the refreshes."""

    @property
    def cpu(self) -> float:
        return self.exporter_cpu + self.database_cpu


def cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:4])


def measure_ours(warehouse: Warehouse, refreshes: int, settings: Mapping[str, str]) -> Cost:
    with tempfile.TemporaryDirectory() as state_dir:
        usual = {"AIRFLOW__DATABASE_URL": warehouse.url, "AIRFLOW__UI_URL": "https://airflow.example.org"}
        given = {**usual, "STATE_DIR": state_dir, "CHAT__KIND": "terminal", **settings}
        environment = os.environ | {f"AIRFLOW_ONCALL_{key}": value for key, value in given.items()}
        command = [sys.executable, "-m", "benchmarks.cost.subject"]
        with psutil.Popen(command, env=environment, stdin=PIPE, stdout=PIPE, text=True) as exporter:
            return _measure(exporter, warehouse, refreshes)


def _measure(exporter: psutil.Popen, warehouse: Warehouse, refreshes: int) -> Cost:
    url = exporter.stdout.readline().strip()

    def refresh() -> None:
        print(warehouse.now, file=exporter.stdin, flush=True)
        if (error := exporter.stdout.readline()) != "\n":
            raise RuntimeError(error)

    start_up = cpu_seconds(exporter)
    refresh()
    [(pid,)] = execute(
        warehouse.admin_url,
        "SELECT pid FROM pg_stat_activity WHERE application_name = 'airflow-oncall' AND datname = current_database()",
    )
    backend = psutil.Process(pid)
    first_read = cpu_seconds(exporter) - start_up + cpu_seconds(backend)

    time.sleep(STATISTICS_DELAY)
    before = warehouse.rows_read(), cpu_seconds(exporter), cpu_seconds(backend)
    scrapes, megabytes, body = [], [], b""
    for number in range(1, refreshes + 1):
        warehouse.advance()
        refresh()
        if number % 2 == 0:
            began = time.perf_counter()
            with requests.get(f"{url}/metrics", stream=True, timeout=60) as answer:
                body = answer.raw.read()
            scrapes.append(time.perf_counter() - began)
        if number % (refreshes // 10) == 0:
            megabytes.append(exporter.memory_info().rss / 1e6)
    cpu_after = cpu_seconds(exporter), cpu_seconds(backend)
    # A session also publishes its counters as it ends.
    exporter.terminate()
    backend.wait(60)
    after = warehouse.rows_read(), *cpu_after
    rows, exporter_cpu, database_cpu = ((end - start) / refreshes for start, end in zip(before, after, strict=True))
    series, verdicts = body.count(b"\nairflow_oncall_"), body.count(b"\nairflow_oncall_dag_failing{")
    return Cost(first_read, rows, exporter_cpu, database_cpu, median(scrapes), series, verdicts, megabytes)
