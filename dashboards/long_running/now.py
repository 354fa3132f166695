"""The top row of the long-running dashboard, which compares the DAG runs in progress with their usual durations."""

from dashboards.common import (
    CLOCK,
    ELAPSED,
    RUNNING_LONG,
    RUNNING_RUNS,
    TO_THE_TOP,
    USUAL,
    monitoring_tile,
    running_long_tile,
)
from dashboards.kit.charts import BAR, Series, bar_gauge, timeline
from dashboards.kit.colours import BLUE, CALM, DIM_BLUE, NEUTRAL, ORANGE, PLAIN, WARNING
from dashboards.kit.grafana import Band, Heading, Panel
from dashboards.kit.links import TO_AIRFLOW
from dashboards.kit.notices import Notice
from dashboards.kit.promql import chosen, either, gauge, labelled, over_range, series, total, unless, where
from dashboards.kit.tables import DAG, Column, Fit, seconds, table
from dashboards.kit.tiles import number_tile
from exporter.metrics import catalog

_LIMIT = gauge(catalog.DAG_DURATION_LIMIT)
_SHARE_OF_LIMIT = f"({ELAPSED} / {_LIMIT})"
_IDLE = Notice("Nothing is running")


def bands() -> list[Band]:
    return [
        Band(4, [4] * 6, _tiles()),
        Band(12, [16, 8], [_running_runs(), _share_of_limit()]),
        Band(9, [10, 14], [_tasks_over_usual(), _ran_long()]),
    ]


def _tiles() -> list[Panel]:
    worst = f"topk(1, {ELAPSED} / ({USUAL} > 0))"
    without_baseline = unless(
        f"({gauge(catalog.DAG_HAS_BASELINE)} == 0)", f"({gauge(catalog.DAG_PAUSED)} == 1)", "dag_id"
    )
    return [
        monitoring_tile(),
        number_tile(
            Heading(2, "Runs in progress", "How many runs are running now?"),
            {NEUTRAL: total(chosen(gauge(catalog.DAG_ACTIVE_RUNS, 'state="running"')))},
        ),
        running_long_tile(3),
        number_tile(
            Heading(4, "Worst ratio to usual", "How many times its usual duration has the worst run taken so far?"),
            {WARNING: where(worst, RUNNING_LONG, "dag_id"), NEUTRAL: unless(worst, RUNNING_LONG, "dag_id")},
            empty=[Notice("no baseline", when=ELAPSED), Notice("no runs")],
            unit="suffix:×",
            decimals=1,
        ),
        number_tile(
            Heading(5, "Total time over usual", "By how much have the running runs passed their usual time, in all?"),
            {NEUTRAL: total(f"{ELAPSED} - {USUAL} > 0")},
            unit="s",
            decimals=1,
        ),
        number_tile(
            Heading(6, "DAGs with no baseline", "How many unpaused DAGs have too few successes to know what is usual?"),
            {NEUTRAL: total(chosen(without_baseline), "count")},
        ),
    ]


def _running_runs() -> Panel:
    no_baseline = f"({gauge(catalog.DAG_HAS_BASELINE)} == 0)"
    may_overrun = f"({gauge(catalog.DAG_ABOUT_TO_OVERRUN)} == 1)"
    verdict = either(f"3 * {RUNNING_LONG}", f"2 * {may_overrun}", f"1 + {no_baseline}", f"0 * {ELAPSED}")
    words = {
        3: ("running long", WARNING),
        2: ("will overrun", WARNING),
        1: ("no baseline", NEUTRAL),
        0: ("within limit", PLAIN),
    }
    rank = either(f"{where(_SHARE_OF_LIMIT, RUNNING_LONG, 'dag_id')} + {TO_THE_TOP}", _SHARE_OF_LIMIT)
    # A run that is past its usual duration has a range of finish times instead of one.
    earliest = either(gauge(catalog.DAG_FINISH_EARLIEST), gauge(catalog.DAG_EXPECTED_FINISH))
    return table(
        Heading(
            7,
            "Running runs",
            "How far along is each DAG's oldest running run, and when will it end? A run that is past its usual time"
            " gets a range of finish times.",
        ),
        f"({RUNNING_RUNS} * 0 + on (dag_id) group_left () {rank})",
        [
            DAG,
            Column("Verdict", expr=verdict, width=120, words=words, link=TO_AIRFLOW),
            seconds("Elapsed", ELAPSED),
            seconds("Usual", USUAL),
            seconds("Limit", _LIMIT),
            Column("Expected finish", expr=f"{earliest} * 1000", width=130, unit=CLOCK),
            Column("or as late as", expr=f"{gauge(catalog.DAG_FINISH_LATEST)} * 1000", width=110, unit=CLOCK),
            Column("Current task", "task_id"),
        ],
        [_IDLE],
        fit=Fit(10, "task_id"),
    )


def _share_of_limit() -> Panel:
    closest = labelled(f"topk(8, {_SHARE_OF_LIMIT})", BAR, "$1", "dag_id")
    return bar_gauge(
        Heading(8, "Elapsed, as a share of the limit", "Which 8 runs are closest to their limit, or furthest past?"),
        {ORANGE: where(closest, RUNNING_LONG, "dag_id"), BLUE: unless(closest, RUNNING_LONG, "dag_id")},
        [_IDLE],
        unit="percentunit",
        full=1,
    )


def _tasks_over_usual() -> Panel:
    over = gauge(catalog.TASK_OVER_USUAL)
    return table(
        Heading(
            9, "Tasks over their usual time", "Which running tasks have already taken longer than they usually do?"
        ),
        chosen(over),
        [DAG, Column("Task", "task_id"), seconds("Over by", over, "dag_id, task_id", bar=True)],
        [Notice("No task is over its usual time", CALM)],
        fit=Fit(6, "task_id"),
    )


def _ran_long() -> Panel:
    long = series(catalog.DAG_LONG_RUNNING)
    # Looks back over each step, so that a short spell is not missed.
    was_long = f"(max by (dag_id) (max_over_time({long}[$__interval])) == 1)"
    state = either(was_long, RUNNING_LONG, f"0 * {gauge(catalog.DAG_RUN_ELAPSED)}")
    time_long = chosen(over_range("sum_over_time", long, "dag_id"))
    return timeline(
        Heading(10, "DAGs that ran long", "Which DAGs spent the most time past their limit, and when?"),
        Series("{{dag_id}}", where(state, f"topk(12, {time_long})", "dag_id")),
        {0: ("within its limit", DIM_BLUE), 1: ("running long", ORANGE)},
        Notice("none ran long", NEUTRAL, unless("vector(1)", time_long)),
    )
