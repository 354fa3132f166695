"""The dashboard row about finished runs: which DAGs are slowest, getting slower or erratic."""

from dashboards.common import RUNNING_LONG, TO_THE_TOP, USUAL
from dashboards.kit.charts import Series, graph
from dashboards.kit.colours import BLUE, CALM, ORANGE, PLAIN, WARNING
from dashboards.kit.grafana import Band, Heading, Panel
from dashboards.kit.notices import Notice
from dashboards.kit.promql import chosen, either, gauge, total, trusted_mean, where
from dashboards.kit.tables import DAG, Column, seconds, table
from exporter.metrics import catalog

_TOO_EARLY = Notice("Too few successful runs so far")
_NO_MEANS = Notice("Nothing has succeeded in the window")
_FROM = Column("From", "source", width=95)


def bands() -> list[Band]:
    return [
        Band(8, [8, 8, 8], [_last_against_usual(), _slowest(), _getting_slower()]),
        Band(8, [7, 9, 8], [_erratic(), _share_of_interval(), _dag_means()]),
        Band(8, [12, 12], [_task_means(), _long_runs()]),
    ]


def _flagged_first(expr: str, flag: str) -> str:
    return chosen(either(f"{where(expr, f'({flag} == 1)', 'dag_id')} + {TO_THE_TOP}", expr))


def _verdict(flag: str, text: str) -> Column:
    return Column("Verdict", expr=flag, width=115, words={0: ("–", PLAIN), 1: (text, WARNING)})


def _last_against_usual() -> Panel:
    last, usual = gauge(catalog.DAG_LAST_DURATION), gauge(catalog.DAG_LAST_USUAL_DURATION)
    return table(
        Heading(11, "Last run against usual", "Which DAGs' last run was furthest over its usual time?"),
        chosen(f"({last} - {usual} > 0)"),
        [DAG, seconds("Last", last), seconds("Usual", usual), seconds("Over by")],
        [Notice("No last run took longer than usual", CALM, usual), _TOO_EARLY],
    )


def _slowest() -> Panel:
    return table(
        Heading(12, "Slowest DAGs", "Which DAGs usually take the longest?"),
        chosen(USUAL),
        [DAG, seconds("Usual", bar=True)],
        [_TOO_EARLY],
    )


def _getting_slower() -> Panel:
    trend, flag = gauge(catalog.DAG_TREND_RATIO), gauge(catalog.DAG_GETTING_SLOWER)
    return table(
        Heading(13, "Getting slower", "Which DAGs' recent runs take longer than their earlier ones?"),
        _flagged_first(trend, flag),
        [DAG, Column("Recent / earlier", expr=trend, width=135, unit="suffix:×", decimals=2), _verdict(flag, "slower")],
        [_TOO_EARLY],
    )


def _erratic() -> Panel:
    return table(
        Heading(14, "Most erratic", "Which DAGs' durations vary most, and so have the widest limits?"),
        chosen(gauge(catalog.DAG_SPREAD_RATIO)),
        [DAG, Column("Typical deviation", unit="percentunit", decimals=0, bar=True)],
        [_TOO_EARLY],
    )


def _share_of_interval() -> Panel:
    interval, flag = gauge(catalog.DAG_SCHEDULE_INTERVAL), gauge(catalog.DAG_ABOUT_TO_OVERRUN)
    share = f"({USUAL} / ({interval} > 0))"
    return table(
        Heading(15, "Nearly as long as their interval", "Which DAGs leave the least time before their next run?"),
        _flagged_first(share, flag),
        [
            DAG,
            seconds("Interval", interval),
            Column("Usual / interval", expr=share, width=170, unit="percentunit", decimals=0, bar=True),
            _verdict(flag, "will overrun"),
        ],
        [Notice("No scheduled DAG has a baseline yet")],
    )


def _dag_means() -> Panel:
    return table(
        Heading(
            16,
            "Mean DAG duration",
            "How long does a successful run take on average? From statsd's _sum and _count, or from the database"
            " where statsd has no mean, or one that is far off.",
        ),
        chosen(trusted_mean(catalog.DAG_MEAN_DURATION, catalog.DAG_STATSD_DISTRUSTED)),
        [DAG, seconds("Mean", bar=True), _FROM],
        [_NO_MEANS],
    )


def _task_means() -> Panel:
    return table(
        Heading(17, "Slowest tasks", "Which 50 tasks take the longest on average? From statsd, else the database."),
        f"topk(50, {chosen(trusted_mean(catalog.TASK_MEAN_DURATION, catalog.TASK_STATSD_DISTRUSTED))})",
        [DAG, Column("Task", "task_id"), seconds("Mean", bar=True), _FROM],
        [_NO_MEANS],
    )


def _long_runs() -> Panel:
    return graph(
        Heading(18, "Long runs over time", "Are long runs becoming more common, and do they come together?"),
        [
            Series("ended over their limit in the 24 h before", total(chosen(gauge(catalog.DAG_LONG_RUNS))), BLUE),
            Series("running long", total(chosen(RUNNING_LONG)), ORANGE),
        ],
    )
