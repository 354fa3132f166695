"""Prints the requests, rows and time that each refresh costs: `python -m benchmarks.rest_api [RELEASE:DAYS ...]`."""

import os
import platform
import time
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer

from benchmarks.cost.__main__ import heading, row
from benchmarks.cost.ours import STATISTICS_DELAY
from benchmarks.cost.server import BenchPostgres
from benchmarks.rest_api.served import served_warehouse
from exporter.evaluate import Judge
from exporter.sources.airflow_api.reader import ApiReader
from exporter.sources.airflow_common.settings import AirflowSettings
from exporter.thresholds import VerdictSettings
from tests.live.airflow_server import API_LOGIN
from tests.support.servers import Postgres

CASES = ("3.3.2:365", "3.3.2:30", "2.11.2:365", "2.11.2:30")
SETTLING = 20
"""How many refreshes pass before measuring, so that the periodic rereading of each DAG has begun."""
REFRESHES = 20
"""How many refreshes are measured: one full period of `airflow.reconcile`."""


def measure(postgres: Postgres, recording: str, days: int) -> None:
    with served_warehouse(postgres, recording, days) as (warehouse, url):
        settings = AirflowSettings.model_validate({"api_url": url, "username": API_LOGIN[0], "password": API_LOGIN[1]})
        reader = ApiReader(settings, lambda: warehouse.now)
        began = time.perf_counter()
        facts = reader.read()
        first_read = time.perf_counter() - began
        verdicts = Judge(VerdictSettings(), settings).judge(facts)
        if {dag_id for dag_id, dag in verdicts.dags.items() if dag.streak} != warehouse.failing():
            raise RuntimeError("the first read does not show the DAGs that are failing")
        while any(dag.filling for dag in facts.dags.values()):
            facts = reader.read()
        filled = f"{time.perf_counter() - began:.0f} s, {reader.transport.requests:,} requests"

        def refresh() -> int:
            warehouse.advance()
            before = reader.transport.requests
            reader.read()
            return reader.transport.requests - before

        def rows_read() -> tuple[int, int]:
            time.sleep(STATISTICS_DELAY)
            return warehouse.rows_read(), warehouse.history_rows_read()

        settling = [refresh() for _ in range(SETTLING)]
        rows_before, began = rows_read(), time.perf_counter()
        requests = [refresh() for _ in range(REFRESHES)]
        seconds = (time.perf_counter() - began) / REFRESHES
        rows, of_history = ((end - start) / REFRESHES for start, end in zip(rows_before, rows_read(), strict=True))
        counts = f"{fmean(requests):.0f} ({max(settling + requests)})"
        read = f"{rows:,.0f} ({of_history:,.0f})"
        row(f"{recording}, {days} days", counts, read, f"{seconds:.1f} s", f"{first_read:.0f} s", filled)


def main(
    cases: Annotated[list[str] | None, typer.Argument(metavar="[RELEASE:DAYS]...")] = None,
    keep: Annotated[Path | None, typer.Option(help="Keep the databases there, for the next run.")] = None,
) -> None:
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    heading("Airflow, history", "Requests (most)", "Rows (of runs and tasks)", "A refresh", "First read", "All history")
    with BenchPostgres(keep) as server:
        for case in cases or CASES:
            release, _, days = case.partition(":")
            measure(server, release, int(days))


if __name__ == "__main__":
    typer.run(main)
