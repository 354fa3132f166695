"""The on-call dashboard's bottom strip: fresh metrics by project, runs per hour and unfinished tasks."""

from dashboards.kit.charts import Series, graph
from dashboards.kit.colours import AIRFLOW_STATES, BLUE, CALM, NEUTRAL, WARNING
from dashboards.kit.grafana import Band, Heading, Panel
from dashboards.kit.promql import chosen, gauge, total, unless, where
from dashboards.kit.tiles import number_tile
from dashboards.oncall.verdicts import SOME_METRICS_UNKNOWN, STALE
from exporter.metrics import catalog

# Avoid green: past data stays on the wall when the monitoring is down, and must not suggest that all is well.
_HISTORY_COLOURS = AIRFLOW_STATES | {"success": BLUE, "running": BLUE}


def bands() -> list[Band]:
    return [Band(5, [13, 5, 6], [_fresh_projects(), _outcomes(), _unfinished_tasks()])]


def _fresh_projects() -> Panel:
    share = f"(1 - avg by (project) ({STALE}))"
    all_fresh = unless(f"({share} == 1)", gauge(catalog.PRODUCT_METRIC_UNKNOWN), "project")
    return number_tile(
        Heading(14, "Fresh metrics by project", "What share of each project's metrics is up to date?"),
        {
            WARNING: f"({share} < 1)",
            CALM: unless(all_fresh, SOME_METRICS_UNKNOWN),
            # Not green, because a source that cannot be read may hold more metrics of any project.
            NEUTRAL: where(all_fresh, SOME_METRICS_UNKNOWN),
        },
        source="freshness",
        unit="percentunit",
        caption="{{project}}",
    )


def _outcomes() -> Panel:
    def ended_in(state: str) -> Series:
        runs = chosen(gauge(catalog.DAG_FINISHED_RUNS_LAST_HOUR, f'state="{state}"'))
        return Series(state, total(runs), _HISTORY_COLOURS[state])

    heading = Heading(15, "Runs per hour", "How many runs succeeded and failed, hour by hour?")
    return graph(heading, [ended_in("failed"), ended_in("success")], stacked=True)


def _unfinished_tasks() -> Panel:
    named = ("running", "queued", "scheduled")
    waiting = gauge(catalog.TASKS, f'state!~"none|{"|".join(named)}"')
    return graph(
        Heading(16, "Unfinished tasks", "Is work piling up, and in which state? Tasks with no state yet are left out."),
        [
            *(Series(state, gauge(catalog.TASKS, f'state="{state}"'), _HISTORY_COLOURS[state]) for state in named),
            Series("waiting", total(waiting), _HISTORY_COLOURS["up_for_reschedule"]),
        ],
        stacked=True,
    )
