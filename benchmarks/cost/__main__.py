"""Prints the database rows, CPU and memory that each refresh costs: `python -m benchmarks.cost [CASE...]`."""

import argparse
import os
import platform
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from benchmarks.cost.cases import BASE, BESIDE_THE_PEER, CASES
from benchmarks.cost.ours import Cost, measure_ours
from benchmarks.cost.peer import PeerCost, measure_peer
from benchmarks.cost.server import BenchPostgres
from benchmarks.cost.warehouse import Warehouse
from tests.support.servers import Postgres


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def report(title: str, cost: Cost, base: Cost | None) -> None:
    rows, cpu = f"{cost.rows:,.0f}", f"{cost.exporter_cpu * 1000:.0f} + {cost.database_cpu * 1000:.0f} ms"
    if base and base is not cost:
        rows, cpu = f"{rows} ({cost.rows / base.rows:.1f}×)", f"{cpu} ({cost.cpu / base.cpu:.1f}×)"
    series = f"{cost.series:,} ({cost.dags_with_verdicts:,})"
    row(title, rows, cpu, f"{cost.first_read_cpu:.1f} s", f"{max(cost.megabytes):.0f} MB", series)


def compare(ours: Cost, peer: PeerCost) -> None:
    heading("", "airflow-exporter, a scrape", "Ours, a refresh", "Ratio")
    row("Rows read", f"{peer.rows:,.0f}", f"{ours.rows:,.0f}", f"{peer.rows / ours.rows:,.0f}")
    row("CPU", f"{peer.cpu * 1000:,.0f} ms", f"{ours.cpu * 1000:.0f} ms", f"{peer.cpu / ours.cpu:.0f}")
    row("Scrape", f"{peer.scrape * 1000:,.0f} ms", f"{ours.scrape * 1000:.1f} ms", f"{peer.scrape / ours.scrape:.0f}")
    row("Series", f"{peer.series:,}", f"{ours.series:,}", "")


def main(postgres: Postgres, names: Iterable[str]) -> None:
    load = os.getloadavg()[0]
    print(f"{platform.machine()}, {os.cpu_count()} cores, load {load:.1f}, Python {platform.python_version()}")
    heading("Case", "Rows a refresh", "CPU, ours + database", "CPU of the first", "Memory", "Series (DAGs judged)")
    costs, peer = {}, None
    for name in names:
        case = CASES[name]
        with closing(Warehouse(postgres, case.shape)) as warehouse:
            if case.prepare:
                case.prepare(warehouse)
            costs[name] = measure_ours(warehouse, case.refreshes, case.settings)
            report(case.title, costs[name], costs.get(BASE))
            if name == BESIDE_THE_PEER:
                peer = measure_peer(warehouse, scrapes=10)
    if peer:
        compare(costs[BESIDE_THE_PEER], peer)
    if "long" in costs:
        print("\nMB after each tenth of the long case:", ", ".join(f"{each:.0f}" for each in costs["long"].megabytes))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cost")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"all by default: {', '.join(CASES)}")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the databases there, for the next run")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - CASES.keys():
        parser.error(f"no case {min(unknown)}; there are {', '.join(CASES)}")
    with BenchPostgres(arguments.keep) as server:
        main(server, [name for name in CASES if name in (arguments.cases or CASES)])
