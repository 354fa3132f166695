"""Defines the demo's 190 DAGs as they run when nothing is wrong."""

import itertools
from collections.abc import Iterator
from datetime import UTC, datetime
from random import Random

from oncall_demo.world.orders import orders_dags
from oncall_demo.world.specs import DAY, HOUR, MINUTE, WEEK, Clock, DagSpec, SensorMode, chain, sensor
from oncall_demo.world.specs import TaskSpec as Task

DAG_COUNT = 190
POOLS = {"default_pool": 128, "warehouse": 32, "erp": 2}
TEAMS = {
    "commerce": ("shop", "checkout", "catalog", "pricing", "returns"),
    "growth": ("ads", "email", "referrals", "loyalty", "onboarding"),
    "finance": ("payments", "billing", "payouts", "tax", "fraud"),
    "operations": ("delivery", "inventory", "couriers", "support", "suppliers"),
    "discovery": ("search", "reviews", "feed", "maps", "mobile"),
}
STREAMS = ("orders_stream", "clicks_stream", "stock_stream", "rates_stream", "tickets_stream", "sessions_stream")
STREAM_PERIOD = 15 * MINUTE

_SQL = "SQLExecuteQueryOperator"
_ETL = chain(Task("ingest", 3), Task("validate", 1), Task("transform", 6), Task("load", 2, (), _SQL, "warehouse"))
_METRICS = (
    Task("get_bookings", 12, (), _SQL),
    Task("get_reviews", 6, (), _SQL),
    Task("get_users", 8, (), _SQL),
    Task("build_report", 9, ("get_bookings", "get_reviews", "get_users")),
    Task("publish", 2, ("build_report",), _SQL, "warehouse"),
)
_MARTS = (
    Task("wait_for_sources", 4, (), "SqlSensor"),
    Task("staging.events", 14, ("wait_for_sources",), "BashOperator", "warehouse"),
    Task("staging.users", 7, ("wait_for_sources",), "BashOperator", "warehouse"),
    Task("marts.facts", 22, ("staging.events", "staging.users"), "BashOperator", "warehouse"),
    Task("marts.dimensions", 9, ("staging.users",), "BashOperator", "warehouse"),
    Task("test", 5, ("marts.facts", "marts.dimensions"), "BashOperator"),
)
_EXPORT = chain(Task("query", 7, (), _SQL), Task("write", 4), Task("upload", 3), Task("clean_up", 1, always_runs=True))
_CHECKS = chain(Task("profile", 2), Task("compare", 1), Task("record", 0.2))
_FILES = chain(Task("list_files", 1), Task("process", 6, copies=8), Task("merge", 3))
_MODEL = chain(Task("features", 2), Task("train", 55, queue="gpu"), Task("evaluate", 9), Task("register", 1))
_ERP = chain(Task("extract", 20, pool="erp"), Task("reconcile", 65), Task("load", 25, (), _SQL, "warehouse"))
_STREAM = chain(Task("poll", 0.3), Task("dedupe", 0.2), Task("append", 0.4, (), _SQL, "warehouse"))
_PARTNERS = chain(Task("wait_for_drop", 25, (), "S3KeySensor"), Task("parse", 35), Task("load", 20, (), _SQL))
_REINDEX = chain(Task("dump", 30, (), _SQL), Task("index", 110), Task("switch_alias", 1))
_PRICES = chain(Task("propose", 4), Task("approve", 8, (), "ApprovalOperator"), Task("apply", 2, (), _SQL))
_INVOICES = (
    Task("list_files", 1),
    Task("parse", 6, ("list_files",), copies=8),
    Task("wait_for_bank", 45, ("list_files",), "HttpSensor"),
    Task("match", 12, ("parse", "wait_for_bank")),
    Task("book", 4, ("match",), _SQL),
)
_PER_PROJECT = (
    ("events_ingest", HOUR, "ingest", _ETL),
    ("file_import", DAY, "ingest", _FILES),
    ("dbt_marts", DAY, "dbt", _MARTS[1:]),
    ("daily_metrics", DAY, "reports", _METRICS),
    ("quality_checks", 6 * HOUR, "quality", _CHECKS),
    ("export_s3", DAY, "exports", _EXPORT),
    ("retention_cohorts", WEEK, "reports", _METRICS),
)
_NIGHTLY_SENSORS = {
    "dbt_marts": ("wait_for_sources", "file_import", "merge", SensorMode.RESCHEDULE),
    "daily_metrics": ("wait_for_marts", "dbt_marts", "marts", SensorMode.DEFERRED),
}
_NIGHTLY = ("file_import", *_NIGHTLY_SENSORS)
"""Each project's three nightly DAGs. They are due together in the early hours, and each waits for the one before."""


def fleet(demo_start: int) -> dict[str, DagSpec]:
    dags = itertools.islice(
        itertools.chain(orders_dags(demo_start), _named_dags(demo_start), _project_dags()), DAG_COUNT
    )
    return {dag.dag_id: dag for dag in dags}


def _project_dags() -> Iterator[DagSpec]:
    rng = Random(190)
    for kind, period, tag, tasks in _PER_PROJECT:
        for team, projects in TEAMS.items():
            for project in projects:
                size = rng.uniform(0.3, 2)
                sized = tuple(task._replace(minutes=task.minutes * size * rng.uniform(0.7, 1.3)) for task in tasks)
                clock = Clock(period, rng.randrange(0, period, 5 * MINUTE))
                if kind in _NIGHTLY:
                    clock = Clock(DAY, Random(project).randrange(0, 4 * HOUR, 5 * MINUTE))
                if kind in _NIGHTLY_SENSORS:
                    task_id, awaited, target, mode = _NIGHTLY_SENSORS[kind]
                    sized = _after(sensor(task_id, f"{project}_{awaited}", target, mode), sized)
                yield DagSpec(f"{project}_{kind}", team, (tag,), clock, sized, folder="projects/")


def _after(first: Task, tasks: tuple[Task, ...]) -> tuple[Task, ...]:
    return first, *(task._replace(upstream=task.upstream or (first.task_id,)) for task in tasks)


def _named_dags(demo_start: int) -> Iterator[DagSpec]:
    """Yields the DAGs that the demo's scenarios refer to by name.

    Their schedules are relative to `demo_start`, so that the demo works at any time of day.
    """

    def every(period: int, minutes_ago: int) -> Clock:
        return Clock(period, demo_start - minutes_ago * MINUTE)

    yield DagSpec("etl_payments", "finance, data-eng", ("ingest", "tier1"), every(HOUR, 25), _ETL)
    yield DagSpec("etl_refunds", "finance", ("ingest",), every(HOUR, 10), _ETL)
    yield DagSpec("etl_shipments", "operations", ("ingest",), every(HOUR, 170), _ETL)
    yield DagSpec("crm_sync", "growth", ("ingest",), every(HOUR, 50), _ETL)
    yield DagSpec("weather_feed", "operations", ("ingest",), every(HOUR, 5), _ETL)
    yield DagSpec("sales.eu.hourly", "commerce", ("reports", "tier1"), every(HOUR, 85), _METRICS)
    yield DagSpec("board_report", "analytics", ("reports", "tier1"), every(DAY, 130), _EXPORT)
    yield DagSpec("customer_360", "analytics", ("dbt",), every(DAY, 200), _MARTS)
    yield DagSpec("attribution", "growth, analytics", ("dbt",), every(DAY, 400), _MARTS)
    yield DagSpec("lifetime_value", "growth, analytics", ("dbt",), every(DAY, 900), _MARTS)
    yield DagSpec("cost_allocation", "finance", ("dbt",), every(DAY, 40), _MARTS)
    yield DagSpec("invoice_matching", "finance", ("ingest", "tier1"), every(DAY, 35), _INVOICES)
    yield DagSpec("erp_ledger", "finance", ("erp", "tier1"), every(DAY, 7 * 60), _ERP)
    yield DagSpec("erp_stock", "operations", ("erp",), every(DAY, 75), _ERP)
    yield DagSpec("erp_purchases", "operations", ("erp",), every(DAY, 45), _ERP)
    yield DagSpec("ranking_model", "ml", ("ml",), every(DAY, 20), _MODEL)
    yield DagSpec("partner_files", "data-eng", ("ingest",), every(DAY, 55), _PARTNERS)
    yield DagSpec("legacy_mainframe", "data-eng", (), every(DAY, 600), _ETL, serialized=False)
    yield DagSpec("weekly_close", "finance", ("reports",), every(DAY, 700), _METRICS, pace=_heavy_on_mondays)
    yield DagSpec("replicate_tables", "data-eng", ("ingest",), every(DAY, 300), tuple(_replication_tasks()))
    yield DagSpec("payroll_export", "finance", ("exports",), every(DAY, 500), _EXPORT)
    yield DagSpec("price_changes", "commerce", ("reports",), every(DAY, 65), _PRICES)
    yield DagSpec("partner_webhook", "data-eng", ("ingest",), every(HOUR, 30), _STREAM, triggered=True)
    refresh = chain(Task("query", 0.05, (), _SQL), Task("render", 0.05), Task("send", 0.05))
    earlier = tuple(demo_start - days * DAY for days in (26, 19, 17, 11, 8, 3, 2))
    yield DagSpec("adhoc_extract", "analytics", ("exports",), None, refresh, triggered_at=earlier)
    yield DagSpec("reindex_search", "discovery", ("ml",), None, _REINDEX, triggered_at=earlier)
    for number, dag_id in enumerate(STREAMS):
        clock = Clock(STREAM_PERIOD, demo_start + number * STREAM_PERIOD // len(STREAMS))
        yield DagSpec(dag_id, "data-eng", ("streaming",), clock, _STREAM)


def _heavy_on_mondays(due: int) -> float:
    return 3 if datetime.fromtimestamp(due, UTC).weekday() == 0 else 1


def _replication_tasks() -> Iterator[Task]:
    """Yields 200 tasks: 198 table copies in nine parallel chains, between a first task and a last task."""
    rng = Random(200)
    lanes = [[f"copy.table_{number:03}" for number in range(lane, 198, 9)] for lane in range(9)]
    yield Task("snapshot", 2)
    for lane in lanes:
        for before, task_id in itertools.pairwise(["snapshot", *lane]):
            yield Task(task_id, rng.uniform(0.3, 4), (before,))
    yield Task("swap_schema", 1, tuple(lane[-1] for lane in lanes), _SQL)
