"""The demo's orders pipeline: one ingest DAG, and nine DAGs that depend on it through sensors, triggers and assets."""

from collections.abc import Iterator

from oncall_demo.world.specs import DAY, MINUTE, Clock, DagSpec, SensorMode, chain, sensor, sql, trigger
from oncall_demo.world.specs import TaskSpec as Task

ROOT = "ingest_orders"
DUE_AGO = 50 * MINUTE
GIVES_UP = ("stock_forecast", "replenishment")
"""The DAGs whose sensors time out. They must be cleared after the fix, in this order."""


def orders_clock(demo_start: int) -> Clock:
    return Clock(DAY, demo_start - DUE_AGO)


def orders_dags(demo_start: int) -> Iterator[DagSpec]:
    """Yields the pipeline's DAGs. Their tasks are short, so that the demo's user sees all of them recover."""

    def dag(dag_id: str, owner: str, *tasks: Task, assets: tuple[str, ...] = (), triggered: bool = False) -> DagSpec:
        clock, tags = orders_clock(demo_start), ("orders", "tier1")
        return DagSpec(dag_id, owner, tags, clock, chain(*tasks), assets=assets, triggered=triggered)

    yield dag(ROOT, "data-eng", Task("extract", 0.8), Task("validate", 0.2), sql("load", 0.4, outlet="orders"))
    yield dag("exchange_rates", "finance", Task("fetch", 0.5), sql("load", 0.2, outlet="exchange_rates"))

    yield dag(
        "orders_staging",
        "commerce",
        sensor("wait_for_orders", ROOT, "load", SensorMode.RESCHEDULE),
        sql("staging.dedupe", 0.5),
        sql("staging.enrich", 0.7),
        sql("publish", 0.2, outlet="orders_clean"),
    )
    yield dag(
        "shop_revenue",
        "commerce",
        sensor("wait_for_staging", "orders_staging", mode=SensorMode.DEFERRED),
        sql("aggregate", 1),
        sql("publish", 0.2),
    )
    yield dag(
        "stock_forecast",
        "commerce",
        sensor("wait_for_orders", ROOT, timeout=20 * MINUTE),
        Task("fit", 1),
        sql("publish", 0.2),
    )
    yield dag(
        "replenishment",
        "commerce",
        sensor("wait_for_forecast", "stock_forecast", "publish", SensorMode.RESCHEDULE, timeout=30 * MINUTE),
        Task("plan", 0.6),
        Task("send_to_suppliers", 0.3),
    )

    yield dag(
        "orders_ledger",
        "finance",
        sensor("wait_for_staging", "orders_staging", "staging"),
        sql("book", 0.8),
        trigger("export", "ledger_export", waits=True),
    )
    yield dag("ledger_export", "finance", Task("write", 0.5), Task("upload", 0.3), triggered=True)
    margin = sql("costs", 0.8), sql("margin", 0.6), sql("publish", 0.2)
    yield dag("billing_margin", "finance", *margin, assets=("orders_clean", "exchange_rates"))

    yield dag("campaign_audiences", "growth", sql("segment", 1), trigger("send", "send_campaigns"), assets=("orders",))
    yield dag("send_campaigns", "growth", Task("render", 0.5), Task("send", 0.8), triggered=True)
