"""The cases that the cost benchmark measures, each a size of Airflow database and a situation in it."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from benchmarks.cost.shapes import FREQUENT, LARGE, Shape
from benchmarks.cost.warehouse import Warehouse

AN_HOUR = 240
"""The number of refreshes in an hour, which is how long the reader's slowest periodic reread takes."""


class Case(NamedTuple):
    title: str
    shape: Shape = Shape()
    refreshes: int = 40
    prepare: Callable[[Warehouse], None] | None = None
    settings: Mapping[str, str] = {}


CASES = {
    "base": Case("190 DAGs, 30 days", refreshes=60),
    "year": Case("365 days, for an hour", Shape(days=365), AN_HOUR, Warehouse.fill_audit_log),
    "log": Case("10 million rows in `log`", refreshes=60, prepare=Warehouse.fill_audit_log),
    "large": Case("ten more DAGs of 2,000 tasks, all running", Shape(family=LARGE), 60),
    "frequent": Case("twenty more DAGs that run each minute", Shape(family=FREQUENT), 60),
    "leftovers": Case(
        "84,000 `scheduled` tasks in finished runs", prepare=lambda each: each.leave_scheduled_tasks(7000)
    ),
    "many": Case("5,000 DAGs", Shape(dags=5000), 20),
    "no-detail": Case("`series_detail: false`", settings={"SERIES_DETAIL": "false"}),
    "2.11": Case("Airflow 2.11", Shape("2.11.2")),
    "1.10": Case("Airflow 1.10", Shape("1.10.15")),
    "backfill": Case("a backfill of 1,000 runs", refreshes=20, prepare=lambda each: each.add_backfill(1000)),
    "mapped": Case("a task mapped 10,000 ways", refreshes=20, prepare=lambda each: each.add_mapped_task(10_000)),
    "bad-night": Case("100 DAGs failed", prepare=lambda each: each.fail_dags(100)),
    "long": Case("for two hours", refreshes=2 * AN_HOUR),
}
BASE = "base"
"""The case that the others are compared with. It is short, since DAGs that become overdue would raise its cost."""
BESIDE_THE_PEER = "year"
