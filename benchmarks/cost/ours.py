"""The exporter in a process of its own, refreshed on the warehouse's clock so that hours pass in minutes."""

import multiprocessing
import time
from multiprocessing.connection import Connection
from statistics import median
from typing import NamedTuple

import psutil
import requests

from benchmarks.cost.warehouse import Warehouse
from tests.support.servers import execute

STATISTICS_DELAY = 11
"""PostgreSQL publishes an idle session's counters after 10 s."""


class Cost(NamedTuple):
    first_read: float
    """Seconds until the first gauges are written."""
    rows: float
    exporter_cpu: float
    database_cpu: float
    """These three are means per refresh."""
    scrape: float
    series: int
    dags_with_verdicts: int
    megabytes: list[float]
    """Resident, after each tenth of the refreshes."""

    @property
    def cpu(self) -> float:
        return self.exporter_cpu + self.database_cpu


def _serve(url: str, orders: Connection) -> None:
    # The whole program is loaded, so that memory is what `serve` takes.
    import airflow_oncall.cli  # noqa: F401
    from airflow_oncall.config import Config
    from airflow_oncall.web.app import create_app
    from airflow_oncall.web.server import WebServer
    from airflow_oncall.wiring import build_alerting, build_monitor
    from exporter.metrics.exposition import Exposition

    config = Config.model_validate({"airflow": {"database_url": url, "ui_url": "https://airflow.example.org"}})
    now = 0.0
    monitor, exposition = build_monitor(config, lambda: now), Exposition()

    def scrape() -> bytes:
        return exposition.render(monitor.snapshot())

    server = WebServer(create_app(config, monitor, build_alerting(config, monitor), scrape), "127.0.0.1:0")
    server.start()
    orders.send(server.url)
    while now := orders.recv():
        monitor.refresh_all()
        scrape()
        orders.send(monitor.snapshot().airflow.error)


def cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:4])


def measure_ours(warehouse: Warehouse, refreshes: int) -> Cost:
    orders, its_orders = multiprocessing.Pipe()
    child = multiprocessing.get_context("spawn").Process(target=_serve, args=(warehouse.url, its_orders), daemon=True)
    child.start()
    its_orders.close()
    url, exporter = orders.recv(), psutil.Process(child.pid)

    def refresh() -> None:
        orders.send(warehouse.now)
        if error := orders.recv():
            raise RuntimeError(error)

    began = time.perf_counter()
    refresh()
    first_read = time.perf_counter() - began
    [(pid,)] = execute(
        warehouse.admin_url, "SELECT pid FROM pg_stat_activity WHERE application_name = 'airflow-oncall'"
    )
    backend = psutil.Process(pid)

    def counters() -> tuple[float, float, float]:
        time.sleep(STATISTICS_DELAY)
        return warehouse.rows_read(), cpu_seconds(exporter), cpu_seconds(backend)

    before, scrapes, megabytes, body = counters(), [], [], b""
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
    rows, exporter_cpu, database_cpu = (
        (end - start) / refreshes for start, end in zip(before, counters(), strict=True)
    )
    orders.send(0)
    child.join()
    series, verdicts = body.count(b"\nairflow_oncall_"), body.count(b"\nairflow_oncall_dag_failing{")
    return Cost(first_read, rows, exporter_cpu, database_cpu, median(scrapes), series, verdicts, megabytes)
