"""The PromQL queries and stat panels that both Grafana dashboards use."""

from dashboards.kit.colours import ALARM, CALM, UNKNOWN, WARNING
from dashboards.kit.grafana import Heading, Panel
from dashboards.kit.notices import Notice
from dashboards.kit.promql import (
    chosen,
    either,
    gauge,
    info,
    joined,
    labelled,
    prefer,
    series,
    source_up,
    sources,
    total,
    unless,
    where,
)
from dashboards.kit.tiles import TEXT, count_tile, exporter_tile
from exporter.metrics import catalog
from exporter.problems import kinds

ELAPSED = chosen(gauge(catalog.DAG_RUN_ELAPSED))
USUAL = gauge(catalog.DAG_USUAL_DURATION)
RUNNING_LONG = f"({gauge(catalog.DAG_LONG_RUNNING)} == 1)"
RUNNING_RUNS = joined(ELAPSED, info(catalog.DAG_CURRENT_RUN_INFO, "dag_id"), "dag_id", "task_id, url")
SOURCES_DOWN = f"({sources()} == 0)"
UNTESTED = f"({gauge(catalog.SCHEMA_UNTESTED)} == 1)"
FACTS_UNKNOWN = gauge(catalog.FACT_UNKNOWN)
CLOCK = "time:ddd HH:mm"
TO_THE_TOP = 1e10
"""A number that is added to a table row's value to sort it above the rest. It exceeds any duration or Unix time."""


def _later_samples() -> str:
    """Returns PromQL that has a series only if the dashboard's time range ends in the past.

    In PromQL, `time()` is the end of that range, not the real time. So the query looks for samples that are over 2 min
    newer than that end.
    """
    # Prometheus keeps writing `up` even if the exporter has died since.
    selectors = (series(catalog.SOURCE_UP), 'up{job="$job"}')
    return either(*(f"count(count_over_time({selector}[30d] offset -30d2m))" for selector in selectors))


def monitoring_tile() -> Panel:
    # If Airflow is down, name only Airflow: statsd is then down too, and the tile has little room.
    down = prefer(f"({source_up('airflow')} == 0)", SOURCES_DOWN)
    blind = either(
        labelled(down, TEXT, "BLIND: $1", "source"),
        labelled(unless("vector(1)", sources()), TEXT, "BLIND: exporter"),
    )
    sighted = where("vector(1)", f"(min({sources()}) == 1)")
    unchecked = gauge(catalog.PROBLEM, f'kind="{kinds.CHECK_FAILED.name}"', by="")
    doubts = either(
        labelled(where(sighted, unchecked), TEXT, kinds.CHECK_FAILED.name),
        labelled(where(sighted, UNTESTED), TEXT, "untested Airflow"),
        labelled(where(FACTS_UNKNOWN, sighted), TEXT, "no grant: $1", "fact"),
    )
    past = _later_samples()
    return exporter_tile(
        Heading(
            1,
            "Monitoring",
            "Is this screen current? BLIND names what cannot be read. PAST means that the time range ends before now.",
        ),
        {
            ALARM: unless(f"max by ({TEXT}) {blind}", past),
            CALM: unless(labelled(sighted, TEXT, "LIVE"), either(past, unchecked, UNTESTED, FACTS_UNKNOWN)),
            UNKNOWN: prefer(labelled(where("vector(1)", past), TEXT, "PAST, not live"), f"max by ({TEXT}) {doubts}"),
        },
        no_answer=Notice("BLIND", ALARM),
    )


def running_long_tile(panel_id: int) -> Panel:
    heading = Heading(panel_id, "Running long", "How many DAGs have a run that is past its long-running limit?")
    return count_tile(heading, total(chosen(RUNNING_LONG)), WARNING)
