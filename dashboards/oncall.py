"""The wall screen: what needs a person now."""

from dashboards import LONG_RUNNING_UID, ONCALL_UID
from dashboards.common import (
    ELAPSED,
    RUNNING_LONG,
    RUNNING_RUNS,
    TO_THE_TOP,
    USUAL,
    monitoring_tile,
    running_long_tile,
)
from dashboards.kit.charts import Series, graph
from dashboards.kit.colours import AIRFLOW_STATES, ALARM, CALM, NEUTRAL, PLAIN, UNKNOWN, WARNING
from dashboards.kit.grafana import Band, Heading, Json, Panel, dashboard
from dashboards.kit.links import TO_AIRFLOW, to_dashboard
from dashboards.kit.notices import NO_ANSWER, Notice
from dashboards.kit.promql import chosen, either, gauge, info, joined, labelled, total, unless, where
from dashboards.kit.tables import DAG, Column, seconds, table
from dashboards.kit.tiles import TEXT, count_tile, exporter_tile, number_tile, text_tile
from dashboards.kit.variables import shared_variables
from exporter.metrics import catalog

_RUN = "dag_id, run_id"
_FAILING = f"({gauge(catalog.DAG_FAILING)} == 1)"
_OVERDUE = chosen(f"({gauge(catalog.DAG_OVERDUE)} > 0)")
_STALE = gauge(catalog.PRODUCT_METRIC_STALE)


def oncall_dashboard(datasource_uid: str, job: str) -> Json:
    return dashboard(
        datasource_uid,
        [
            Band(4, [3, 3, 2, 2, 3, 2, 3, 3, 3], _tiles()),
            Band(8, [13, 11], [_failed_runs(), _stuck_tasks()]),
            Band(8, [13, 11], [_running_and_overdue(), _stale_metrics()]),
            Band(6, [8, 5, 5, 6], [_fresh_projects(), _outcomes(), _unfinished_tasks(), _obstacles()]),
        ],
        shared_variables(job),
        uid=ONCALL_UID,
        title="Airflow on call",
        description="What failed, what is stuck, what is slow and what is late.",
        refresh="5m",
        links=[to_dashboard(LONG_RUNNING_UID, "Long-running DAGs")],
    )


def _tiles() -> list[Panel]:
    return [
        monitoring_tile(),
        _on_duty(),
        count_tile(
            Heading(3, "Failing DAGs", "How many DAGs' newest finished run failed, or is green with a failed task?"),
            total(chosen(_FAILING)),
            ALARM,
        ),
        count_tile(
            Heading(4, "Stuck tasks", "How many tasks are making no progress?"),
            total(chosen(gauge(catalog.DAG_STUCK_TASKS))),
            WARNING,
        ),
        running_long_tile(5),
        count_tile(
            Heading(6, "Overdue", "How many DAGs should have started a run by now, and have not?"),
            total(_OVERDUE, "count"),
            WARNING,
        ),
        count_tile(
            Heading(7, "Stale metrics", "How many product metrics are late or missing?"),
            f"sum({_STALE})",
            WARNING,
            source="freshness",
        ),
        _workers(),
        _heartbeat(),
    ]


def _on_duty() -> Panel:
    person = info(catalog.ON_DUTY_INFO, "")
    rota_ok = gauge(catalog.ROTA_OK)
    readable, broken = f"({rota_ok} == 1)", f"({rota_ok} == 0)"
    no_rota = unless(f"max({gauge(catalog.SOURCE_UP)})", rota_ok)
    return exporter_tile(
        Heading(2, "On duty", "Who is mentioned when something needs a person?"),
        {
            NEUTRAL: either(labelled(where(person, readable), TEXT, "$1", "name"), labelled(no_rota, TEXT, "no rota")),
            WARNING: either(
                labelled(unless(readable, person), TEXT, "nobody"),
                labelled(where(person, broken), TEXT, "$1 (old rota)", "name"),
                labelled(unless(broken, person), TEXT, "rota unreadable"),
            ),
        },
        no_answer=Notice(NO_ANSWER, UNKNOWN),
    )


def _workers() -> Panel:
    active = f'count_values("active", {gauge(catalog.WORKERS_ACTIVE)})'
    minimum = f'count_values("minimum", {gauge(catalog.WORKERS_MINIMUM)})'
    text = f'label_join({joined(active, minimum, "", "minimum")}, "{TEXT}", " / ", "active", "minimum")'
    short = gauge(catalog.WORKERS_SHORT)
    return text_tile(
        Heading(8, "Workers / minimum", "Are enough workers alive?"),
        {ALARM: where(text, f"({short} == 1)"), CALM: where(text, f"({short} == 0)")},
        source="workers",
    )


def _heartbeat() -> Panel:
    age, silent = gauge(catalog.SCHEDULER_HEARTBEAT_AGE), gauge(catalog.SCHEDULER_SILENT)
    return number_tile(
        Heading(9, "Scheduler heartbeat", "How long ago did a scheduler last show that it is alive?"),
        {ALARM: where(age, f"({silent} == 1)"), CALM: where(age, f"({silent} == 0)")},
        empty=[Notice("never", ALARM)],
        unit="s",
    )


def _failed_runs() -> Panel:
    def having(status: str) -> str:
        return info(catalog.RUN_FAILURE_INFO, _RUN, f'status="{status}"')

    failing, unfinished = having("failing"), having("unfinished")
    # A failing DAG's earlier failures are its streak, and would crowd out the other DAGs.
    earlier = unless(having("earlier"), _FAILING, "dag_id")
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
        late(_OVERDUE, "overdue") + f" + {TO_THE_TOP}",
        late(blocked, "next run blocked"),
        labelled(unless(RUNNING_RUNS, RUNNING_LONG, "dag_id"), "state", "running"),
    )
    ages = either(
        labelled(ELAPSED, "state", "running long"),
        labelled(ELAPSED, "state", "running"),
        labelled(_OVERDUE, "state", "overdue"),
        labelled(blocked, "state", "next run blocked"),
    )
    words = {state: (state, WARNING) for state in ("running long", "overdue")}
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
        where(either(overdue, missing), f"({_STALE} == 1)", key),
        [
            Column("Project", "project"),
            Column("Metric", "metric"),
            Column("State", expr=missing, key=key, width=130, words=words),
            seconds("Late by", f"({overdue} > 0)", key),
        ],
        [Notice("Every metric is fresh", CALM, _STALE), Notice("No metrics found", UNKNOWN)],
        source="freshness",
    )


def _fresh_projects() -> Panel:
    share = f"(1 - avg by (project) ({_STALE}))"
    return number_tile(
        Heading(14, "Fresh metrics by project", "What share of each project's metrics is up to date?"),
        {WARNING: f"({share} < 1)", CALM: f"({share} == 1)"},
        source="freshness",
        unit="percentunit",
        caption="{{project}}",
    )


def _outcomes() -> Panel:
    def ended_in(state: str) -> Series:
        runs = chosen(gauge(catalog.DAG_FINISHED_RUNS_LAST_HOUR, f'state="{state}"'))
        return Series(state, total(runs), AIRFLOW_STATES[state])

    heading = Heading(15, "Runs per hour", "How many runs succeeded and failed, hour by hour?")
    return graph(heading, [ended_in("success"), ended_in("failed")], stacked=True)


def _unfinished_tasks() -> Panel:
    return graph(
        Heading(16, "Unfinished tasks", "Is work piling up, and in which state?"),
        [Series("{{state}}", gauge(catalog.TASKS))],
        stacked=True,
        colours=AIRFLOW_STATES,
    )


def _obstacles() -> Panel:
    files = labelled(gauge(catalog.IMPORT_ERROR_INFO), "subject", "$1", "file")
    pools = labelled(f"{gauge(catalog.POOL_FULL)} == 1", "subject", "$1", "pool")
    rows = either(labelled(f"2 * {files}", "problem", "import error"), labelled(pools, "problem", "pool full"))
    words = {"import error": ("import error", WARNING), "pool full": ("pool full", NEUTRAL)}
    return table(
        Heading(17, "Import errors and full pools", "Which DAG files cannot be imported, and which pools are full?"),
        f"max by (problem, subject) {rows}",
        [Column("File or pool", "subject"), Column("Problem", "problem", width=115, words=words)],
        [Notice("No import errors, no full pools", CALM)],
    )
