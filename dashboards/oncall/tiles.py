"""The large stat panels at the top of the on-call dashboard, such as who is on duty and how many DAGs are failing."""

from dashboards.common import (
    monitoring_tile,
    running_long_tile,
)
from dashboards.kit.colours import ALARM, CALM, NEUTRAL, UNKNOWN, WARNING
from dashboards.kit.grafana import Band, Heading, Panel
from dashboards.kit.notices import NO_ANSWER, Notice
from dashboards.kit.promql import chosen, either, gauge, info, joined, labelled, sources, total, unless, where
from dashboards.kit.tiles import TEXT, count_tile, exporter_tile, number_tile, text_tile
from dashboards.oncall.verdicts import FAILING, NEXT_RUN_UNKNOWN, OVERDUE, SOME_METRICS_UNKNOWN, STALE
from exporter.metrics import catalog
from exporter.problems import kinds


def bands() -> list[Band]:
    return [Band(3, [3, 3, 2, 2, 3, 2, 3, 3, 3], _tiles())]


def _tiles() -> list[Panel]:
    return [
        monitoring_tile(),
        _on_duty(),
        count_tile(
            Heading(3, "Failing DAGs", "How many DAGs' newest finished run failed, or is green with a failed task?"),
            total(chosen(FAILING)),
            ALARM,
        ),
        count_tile(
            Heading(4, "Stuck tasks", "How many tasks are making no progress?"),
            total(chosen(gauge(catalog.DAG_STUCK_TASKS))),
            WARNING,
        ),
        running_long_tile(5),
        _overdue(),
        _stale_metrics(),
        _workers(),
        _processes(),
    ]


def _on_duty() -> Panel:
    person = info(catalog.ON_DUTY_INFO, "")
    rota_ok = where(gauge(catalog.ROTA_OK), sources())
    readable, broken = f"({rota_ok} == 1)", f"({rota_ok} == 0)"
    no_rota = unless(f"max({sources()})", rota_ok)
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


def _overdue() -> Panel:
    overdue = total(OVERDUE, "count")
    return number_tile(
        Heading(6, "Overdue", "How many DAGs should have started a run by now, and have not?"),
        {WARNING: f"({overdue} > 0)", CALM: unless(f"({overdue} == 0)", NEXT_RUN_UNKNOWN)},
        empty=[Notice("some unknown", UNKNOWN)],
    )


def _stale_metrics() -> Panel:
    return number_tile(
        Heading(7, "Stale metrics", "How many product metrics are late or missing?"),
        {WARNING: f"(sum({STALE}) > 0)", CALM: unless(f"(sum({STALE}) == 0)", SOME_METRICS_UNKNOWN)},
        source="freshness",
        empty=[Notice(NO_ANSWER, UNKNOWN)],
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


def _processes() -> Panel:
    up = gauge(catalog.PROCESS_UP)
    idle = gauge(catalog.PROBLEM, f'kind="{kinds.SCHEDULER_IDLE.name}"', by="kind")
    faults = either(labelled(f"({up} == 0)", TEXT, "$1 silent", "process"), labelled(idle, TEXT, "$1", "kind"))
    alive = labelled(f'count_values("number", count({up}))', TEXT, "$1 / $1 up", "number")
    return text_tile(
        Heading(9, "Airflow's processes", "Are the scheduler, and any triggerer and DAG processor, running?"),
        {ALARM: faults, CALM: unless(alive, faults)},
        source="airflow",
        empty=[Notice(NO_ANSWER, UNKNOWN)],
    )
