"""airflow-exporter, inside real Airflow. Its collector is called directly, which spares it the HTTP server."""

import os
import subprocess
import tempfile
import time
from statistics import median
from typing import NamedTuple

from benchmarks.cost.ours import STATISTICS_DELAY
from benchmarks.cost.warehouse import Warehouse
from tests.support.environments import environment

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
    scrape: float
    series: int


def measure_peer(warehouse: Warehouse, scrapes: int) -> PeerCost:
    command = [environment("airflow-exporter") / "python", "-c", _SCRAPE_ON_EACH_LINE]
    time.sleep(STATISTICS_DELAY)
    before = warehouse.rows_read()
    with tempfile.TemporaryDirectory() as home:
        settings = {"AIRFLOW_HOME": home, "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": warehouse.admin_url}
        pipe = subprocess.PIPE
        with subprocess.Popen(command, env=os.environ | settings, stdin=pipe, stdout=pipe, text=True) as peer:

            def scrape() -> list[str]:
                assert peer.stdin
                assert peer.stdout
                warehouse.advance()
                print(file=peer.stdin, flush=True)
                return next(line for line in peer.stdout if line.startswith("scraped")).split()[1:]

            results = [scrape() for _ in range(scrapes)]
    time.sleep(STATISTICS_DELAY)
    rows = (warehouse.rows_read() - before) / scrapes
    return PeerCost(rows, median(float(seconds) for seconds, _ in results), int(results[-1][1]))
