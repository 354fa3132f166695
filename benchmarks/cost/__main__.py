"""`python -m benchmarks.cost`: prints the tables of docs/performance.md."""

import os
import platform
from contextlib import closing

from benchmarks.cost.ours import Cost, measure_ours
from benchmarks.cost.peer import measure_peer
from benchmarks.cost.warehouse import Warehouse
from tests.support.servers import Postgres

REFRESHES = 200
"""Ten rounds of reconciliation."""


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def report(case: str, cost: Cost) -> Cost:
    cpu = f"{cost.exporter_cpu * 1000:.0f} + {cost.database_cpu * 1000:.0f} ms"
    memory, series = f"{max(cost.megabytes):.0f} MB", f"{cost.series:,} ({cost.dags_with_verdicts:,})"
    row(case, f"{cost.rows:,.0f}", cpu, f"{cost.first_read:.1f} s", f"{cost.scrape * 1000:.1f} ms", memory, series)
    return cost


def compare(measure: str, more: Cost, less: Cost) -> None:
    row(measure, f"{more.rows / less.rows:.2f} × the rows, {more.cpu / less.cpu:.2f} × the CPU")


def main(postgres: Postgres) -> None:
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    heading("Case", "Rows a refresh", "CPU, ours + database", "First read", "Scrape", "Memory", "Series (DAGs judged)")
    with closing(Warehouse(postgres, "3.3.2", dags=190, days=365)) as warehouse:
        year = report("190 DAGs, 365 days", measure_ours(warehouse, REFRESHES))
        peer = measure_peer(warehouse, scrapes=10)
        row(
            "airflow-exporter on that",
            f"{peer.rows:,.0f}",
            "",
            "",
            f"{peer.scrape * 1000:,.0f} ms",
            "",
            f"{peer.series:,}",
        )
        long = report("2,000 refreshes on that", measure_ours(warehouse, 2000))
    with closing(Warehouse(postgres, "3.3.2", dags=190, days=30)) as warehouse:
        month = report("190 DAGs, 30 days", measure_ours(warehouse, REFRESHES))
        warehouse.add_backfill(1000)
        report("with a backfill of 1,000 runs", measure_ours(warehouse, 20))
        warehouse.add_mapped_task(10_000)
        report("and a task mapped 10,000 ways", measure_ours(warehouse, 20))
    with closing(Warehouse(postgres, "3.3.2", dags=1900, days=30)) as warehouse:
        many = report("1,900 DAGs, 30 days", measure_ours(warehouse, REFRESHES // 2))
    for release in ("2.11.2", "1.10.15"):
        with closing(Warehouse(postgres, release, dags=190, days=365)) as warehouse:
            report(f"Airflow {release}, 190 DAGs, 365 days", measure_ours(warehouse, REFRESHES))

    heading("Measure", "Result")
    row("Rows read", f"{peer.rows / year.rows:,.0f} × fewer than the peer's scrape")
    row("CPU a refresh", f"1/{peer.scrape / year.cpu:.0f} of the peer's scrape time")
    row("Scrape latency", f"{peer.scrape / year.scrape:,.0f} × lower")
    row("First full read", f"{year.first_read / peer.scrape:.1f} of the peer's scrapes")
    compare("365 days against 30", year, month)
    compare("1,900 DAGs against 190", many, month)
    row("Memory after each 200 of 2,000 refreshes", ", ".join(f"{each:.0f}" for each in long.megabytes) + " MB")


if __name__ == "__main__":
    with Postgres(max_wal_size="8GB") as server:
        main(server)
