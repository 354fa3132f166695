"""What both dashboards show."""

from dashboards.kit.colours import ALARM, CALM, UNKNOWN, WARNING
from dashboards.kit.grafana import Heading, Panel
from dashboards.kit.notices import Notice
from dashboards.kit.promql import (
    LAST_SCRAPE_WITHIN,
    chosen,
    either,
    gauge,
    info,
    joined,
    labelled,
    prefer,
    series,
    source_up,
    total,
    unless,
    where,
)
from dashboards.kit.tiles import TEXT, count_tile, exporter_tile
from exporter.metrics import catalog

ELAPSED = chosen(gauge(catalog.DAG_RUN_ELAPSED))
USUAL = gauge(catalog.DAG_USUAL_DURATION)
RUNNING_LONG = f"({gauge(catalog.DAG_LONG_RUNNING)} == 1)"
RUNNING_RUNS = joined(ELAPSED, info(catalog.DAG_CURRENT_RUN_INFO, "dag_id"), "dag_id", "task_id, url")
CLOCK = "time:ddd HH:mm"
TO_THE_TOP = 1e10
"""Added to a row's value to sort it above the rest: more than any duration or Unix time."""


def _later_samples() -> str:
    """PromQL has no clock but the end of the chosen range. Samples from over 2 min after it show that it has passed."""
    # `up` goes on if the exporter has died since.
    selectors = (series(catalog.SOURCE_UP), 'up{job="$job"}')
    return either(*(f"count(count_over_time({selector}[30d] offset -30d2m))" for selector in selectors))


def monitoring_tile() -> Panel:
    sources = gauge(catalog.SOURCE_UP)
    # Airflow alone if it is among them: it takes statsd down with it, and the tile has little room.
    down = prefer(f"({source_up('airflow')} == 0)", f"({sources} == 0)")
    scraped = f"count_over_time({series(catalog.SOURCE_UP)}[{LAST_SCRAPE_WITHIN}])"
    current = where(sources, scraped)
    blind = either(
        labelled(where(down, scraped), TEXT, "BLIND: $1", "source"),
        labelled(unless("vector(1)", current), TEXT, "BLIND: exporter"),
    )
    live = labelled(where("vector(1)", f"(min({current}) == 1)"), TEXT, "LIVE")
    past = _later_samples()
    return exporter_tile(
        Heading(1, "Monitoring", "Can this screen be trusted? PAST means that its time range ends before now."),
        {
            ALARM: unless(f"max by ({TEXT}) {blind}", past),
            CALM: unless(live, past),
            UNKNOWN: labelled(where("vector(1)", past), TEXT, "PAST, not live"),
        },
        no_answer=Notice("BLIND", ALARM),
    )


def running_long_tile(panel_id: int) -> Panel:
    heading = Heading(panel_id, "Running long", "How many DAGs have a run that is past its own limit?")
    return count_tile(heading, total(chosen(RUNNING_LONG)), WARNING)
