"""Measures airflow-exporter inside a real Airflow. Its collector is called directly, so HTTP is not counted."""

import os
import subprocess
import tempfile
import time
from statistics import median
from typing import NamedTuple

import psutil

from benchmarks.cost.ours import STATISTICS_DELAY, cpu_seconds
from benchmarks.cost.warehouse import Warehouse
from tests.support.environments import environment
from tests.support.servers import execute

_SCRAPE_ON_EACH_LINE = """
import sys, time
from airflow_exporter.prometheus_exporter import REGISTRY, generate_latest
for _ in sys.stdin:
    began = time.perf_counter()
    series = generate_latest(REGISTRY).count(b"\\nairflow_")
    print("scraped", time.perf_counter() - began, series, flush=True)
"""


class PeerCost(NamedTuple):
    rows: float
    cpu: float
    """The CPU seconds of airflow-exporter and the database together, per scrape."""
    scrape: float
    series: int


def _database_cpu(warehouse: Warehouse) -> float:
    sessions = execute(warehouse.admin_url, "SELECT pid FROM pg_stat_activity WHERE application_name = 'peer'")
    backends = [psutil.Process(pid) for (pid,) in sessions]
    # A parallel worker's time goes to the server's main process as it ends.
    workers = psutil.Process(backends[0].ppid()).cpu_times()
    return float(sum(map(cpu_seconds, backends)) + workers.children_user + workers.children_system)


def measure_peer(warehouse: Warehouse, scrapes: int) -> PeerCost:
    command = [environment("airflow-exporter") / "python", "-c", _SCRAPE_ON_EACH_LINE]
    url = f"{warehouse.admin_url}?application_name=peer"
    with tempfile.TemporaryDirectory() as home:
        settings = {"AIRFLOW_HOME": home, "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": url}
        pipe = subprocess.PIPE
        with psutil.Popen(command, env=os.environ | settings, stdin=pipe, stdout=pipe, text=True) as peer:

            def scrape() -> list[str]:
                warehouse.advance()
                print(file=peer.stdin, flush=True)
                answer: str = next(line for line in peer.stdout if line.startswith("scraped"))
                return answer.split()[1:]

            def counters() -> tuple[float, float]:
                time.sleep(STATISTICS_DELAY)
                return warehouse.rows_read(), cpu_seconds(peer) + _database_cpu(warehouse)

            scrape()
            before = counters()
            results = [scrape() for _ in range(scrapes)]
            rows, cpu = ((end - start) / scrapes for start, end in zip(before, counters(), strict=True))
    return PeerCost(rows, cpu, median(float(seconds) for seconds, _ in results), int(results[-1][1]))
