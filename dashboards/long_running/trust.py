"""The dashboard row that shows whether the durations can be trusted, mainly by comparing statsd with the database."""

from dashboards.kit.charts import Series, graph
from dashboards.kit.colours import NEUTRAL, PLAIN, WARNING
from dashboards.kit.grafana import Band, Heading, Panel
from dashboards.kit.notices import Notice
from dashboards.kit.promql import chosen, either, gauge
from dashboards.kit.tables import DAG, Column, seconds, table
from dashboards.kit.tiles import number_tile
from exporter.metrics import catalog


def bands() -> list[Band]:
    return [Band(8, [5, 10, 9], [_without_quantile(), _disagreements(), _refresh_times()])]


def _without_quantile() -> Panel:
    return number_tile(
        Heading(
            39,
            "statsd timers with no usable quantile",
            "How much would a dashboard built on statsd's quantiles miss? The means here use _sum and _count.",
        ),
        {NEUTRAL: f"({gauge(catalog.STATSD_TIMERS_WITHOUT_QUANTILE)} / ({gauge(catalog.STATSD_TIMERS)} > 0))"},
        source="statsd",
        empty=[Notice("no timers")],
        unit="percentunit",
    )


def _disagreements() -> Panel:
    def mean(source: str) -> str:
        return gauge(catalog.DAG_MEAN_DURATION, f'source="{source}"', by="dag_id")

    ratio = gauge(catalog.DAG_STATSD_RATIO)
    distrusted = either(gauge(catalog.DAG_STATSD_DISTRUSTED), f"0 * {ratio}")
    return table(
        Heading(40, "statsd against the database", "Where do the two disagree most about a DAG's mean duration?"),
        # Sort by logarithm, so that half is as far off as double. clamp_min keeps the logarithm finite.
        chosen(f"abs(ln(clamp_min({ratio}, 1e-9)))"),
        [
            DAG,
            seconds("statsd", mean("statsd")),
            seconds("Database", mean("database")),
            Column("Ratio", expr=ratio, width=90, unit="suffix:×", decimals=3),
            Column("Shown", expr=distrusted, width=100, words={0: ("statsd", PLAIN), 1: ("database", WARNING)}),
        ],
        [Notice("No DAG has a mean in both")],
        source="statsd",
    )


def _refresh_times() -> Panel:
    return graph(
        Heading(41, "Refresh time per source", "How long does the exporter take to read each source?"),
        [Series("{{source}}", gauge(catalog.SOURCE_REFRESH_DURATION))],
        unit="s",
        source=None,
    )
