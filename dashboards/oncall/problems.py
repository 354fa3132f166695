"""What to act on."""

from dashboards.common import (
    ELAPSED,
    RUNNING_LONG,
    RUNNING_RUNS,
    TO_THE_TOP,
    USUAL,
)
from dashboards.kit.colours import ALARM, CALM, PLAIN, UNKNOWN, WARNING
from dashboards.kit.grafana import Band, Heading, Panel
from dashboards.kit.links import TO_AIRFLOW
from dashboards.kit.notices import Notice
from dashboards.kit.promql import chosen, either, gauge, info, joined, labelled, unless, where
from dashboards.kit.tables import DAG, Column, seconds, table
from dashboards.oncall.verdicts import FAILING, NEXT_RUN_UNKNOWN, OVERDUE, SOME_METRICS_UNKNOWN, STALE
from exporter.metrics import catalog

_RUN = "dag_id, run_id"
_NO_SCHEDULE = "next run unknown"


def bands() -> list[Band]:
    return [
        Band(8, [13, 11], [_failed_runs(), _stuck_tasks()]),
        Band(8, [13, 11], [_running_and_overdue(), _stale_metrics()]),
    ]


def _failed_runs() -> Panel:
    def having(status: str) -> str:
        return info(catalog.RUN_FAILURE_INFO, _RUN, f'status="{status}"')

    failing, unfinished = having("failing"), having("unfinished")
    # A failing DAG's earlier failures are its streak, and would crowd out the other DAGs.
    earlier = unless(having("earlier"), FAILING, "dag_id")
    runs = chosen(f"topk by ({_RUN}) (1, {either(failing, unfinished, earlier)})")
    failed_at = gauge(catalog.RUN_FAILURE_TIME)
    rank = either(unless(failed_at, having("earlier"), _RUN) + f" + {TO_THE_TOP}", failed_at)
    history = either(
        f"max by ({_RUN}) ({failing} * on (dag_id) group_left () {gauge(catalog.DAG_FAILURE_STREAK)})",
        f"max by ({_RUN}) ({unfinished}) * 0",
        f"max by ({_RUN}) ({earlier}) * -1",
    )
    rows = joined(rank, runs, _RUN, "cause, url")
    words = {1: ("one-off", ALARM), 0: ("still running", WARNING), -1: ("earlier run", PLAIN)}
    return table(
        Heading(10, "Failed runs", "Which task broke which run, what does it block, and for how many runs in a row?"),
        joined(rows, info(catalog.DAG_INFO, "dag_id"), "dag_id", "owners"),
        [
            DAG,
            Column("Failed task", "cause", link=TO_AIRFLOW, blank="no failed task"),
            Column("Broken for", expr=history, key=_RUN, width=120, unit="suffix: runs", words=words, colour=ALARM),
            Column("Blocked", expr=gauge(catalog.RUN_BLOCKED_TASKS), key=_RUN, width=80),
            Column("When", expr=f"{failed_at} * 1000", key=_RUN, width=150, unit="dateTimeFromNow"),
            Column("Owner", "owners", width=150),
        ],
        [Notice("No failed runs", CALM)],
    )


def _stuck_tasks() -> Panel:
    key = "dag_id, run_id, task_id, reason"
    reasons = {
        "leftover": "left running",
        "no_heartbeat": "no heartbeat",
        "queued": "queue stalled",
        "pool_full": "pool full",
        "scheduled": "never queued",
        "too_long": "too long",
    }
    return table(
        Heading(11, "Why tasks are stuck", "Which tasks are making no progress, why, and for how long?"),
        chosen(joined(gauge(catalog.TASK_STUCK), info(catalog.TASK_STUCK_INFO, key), key, "url")),
        [
            DAG,
            Column("Task", "task_id", link=TO_AIRFLOW),
            Column("Reason", "reason", width=130, words={code: (text, WARNING) for code, text in reasons.items()}),
            seconds("For"),
        ],
        [Notice("No stuck tasks", CALM)],
    )


def _running_and_overdue() -> Panel:
    def late(expr: str, state: str) -> str:
        return labelled(joined(expr, info(catalog.DAG_INFO, "dag_id"), "dag_id", "url"), "state", state)

    blocked = chosen(gauge(catalog.DAG_BLOCKED))
    rows = either(
        labelled(where(RUNNING_RUNS, RUNNING_LONG, "dag_id"), "state", "running long") + f" + {2 * TO_THE_TOP}",
        late(OVERDUE, "overdue") + f" + {TO_THE_TOP}",
        late(blocked, "next run blocked"),
        late(NEXT_RUN_UNKNOWN, _NO_SCHEDULE) + f" + {TO_THE_TOP}",
        labelled(unless(RUNNING_RUNS, RUNNING_LONG, "dag_id"), "state", "running"),
    )
    ages = either(
        labelled(ELAPSED, "state", "running long"),
        labelled(ELAPSED, "state", "running"),
        labelled(OVERDUE, "state", "overdue"),
        labelled(blocked, "state", "next run blocked"),
    )
    words = {state: (state, WARNING) for state in ("running long", "overdue")} | {_NO_SCHEDULE: (_NO_SCHEDULE, UNKNOWN)}
    return table(
        Heading(12, "Running and overdue", "Which runs are under way or should be, and is their time usual?"),
        rows,
        [
            DAG,
            Column("State", "state", width=150, words=words, link=TO_AIRFLOW),
            Column("Current task", "task_id"),
            seconds("For", ages, "dag_id, state"),
            seconds("Usual", USUAL),
        ],
        [Notice("Nothing is running or overdue", CALM)],
    )


def _stale_metrics() -> Panel:
    key = "project, metric"
    missing, overdue = gauge(catalog.PRODUCT_METRIC_MISSING), gauge(catalog.PRODUCT_METRIC_OVERDUE)
    words = {0: ("late", WARNING), 1: ("missing", WARNING)}
    return table(
        Heading(13, "Late and missing metrics", "Which product metrics are late or missing, and by how much?"),
        where(either(overdue, missing), f"({STALE} == 1)", key),
        [
            Column("Project", "project"),
            Column("Metric", "metric"),
            Column("State", expr=missing, key=key, width=130, words=words),
            seconds("Late by", f"({overdue} > 0)", key),
        ],
        [
            Notice("Some metrics are unknown", UNKNOWN, SOME_METRICS_UNKNOWN),
            Notice("Every metric is fresh", CALM, STALE),
            Notice("No metrics found", UNKNOWN),
        ],
        source="freshness",
    )
