"""The dashboard row about the selected DAG, which shows where the time of its newest run went."""

from dashboards.common import CLOCK, RUNNING_LONG, TO_THE_TOP
from dashboards.kit.charts import BAR, Series, bar_gauge, graph, task_bars
from dashboards.kit.colours import AIRFLOW_STATES, ALARM, BLUE, GREY, MARK, NEUTRAL, ORANGE, WARNING
from dashboards.kit.grafana import Band, Heading, Panel
from dashboards.kit.links import GANTT_PANEL
from dashboards.kit.notices import Notice
from dashboards.kit.promql import (
    chosen,
    either,
    gauge,
    labelled,
    over_range,
    prefer,
    series,
    trusted_mean,
    unless,
    where,
)
from dashboards.kit.tables import Column, seconds, table
from dashboards.kit.tiles import TEXT, number_tile, text_tile
from exporter.metrics import catalog
from exporter.metrics.metric import Metric

# Match the DAG exactly: as a pattern, `sales.eu` would also match `sales_eu`.
_THIS_DAG = 'dag_id="$dag_id"'


def _of_dag(metric: Metric) -> str:
    return gauge(metric, _THIS_DAG)


def _of_tasks(metric: Metric, *matchers: str) -> str:
    return gauge(metric, _THIS_DAG, *matchers, by="task_id")


_POSITION = _of_tasks(catalog.TASK_POSITION)
_DURATION = _of_tasks(catalog.TASK_LAST_DURATION)
_USUAL = _of_tasks(catalog.TASK_USUAL_DURATION)
_WAIT = _of_tasks(catalog.TASK_LAST_WAIT)
_CRITICAL = _of_tasks(catalog.TASK_CRITICAL)

_NO_SUCH_DAG = Notice("no such DAG", when=unless("vector(1)", _of_dag(catalog.DAG_INFO)))
_NEVER_RAN = Notice("never ran", when=unless("vector(1)", _of_dag(catalog.DAG_LAST_RUN_STATE)))
_LEFT_OUT = Notice(
    "Left out to stay within the series budget", when=unless(f"({gauge(catalog.SERIES_LEFT_OUT)} > 0)", _POSITION)
)
_NO_EDGES = Notice("Airflow stores no dependencies for this DAG", when=f"({_of_dag(catalog.DAG_HAS_EDGES)} == 0)")
_NOT_STARTED = Notice("No task has started")
_NO_TASKS = [_NO_SUCH_DAG, _NEVER_RAN, _LEFT_OUT, _NOT_STARTED]
_NO_PATH = [_NO_SUCH_DAG, _NO_EDGES, _LEFT_OUT, _NOT_STARTED]


def bands() -> list[Band]:
    return [
        Band(4, [5, 5, 5, 5, 4], _tiles()),
        Band(7, [24], [_history()]),
        Band(15, [12, 12], [_grid(), _gantt()]),
        Band(12, [12, 12], [_last_against_usual(), _critical_path()]),
        Band(8, [8, 16], [_working_against_waiting(), _task_means()]),
    ]


def dag_ranking() -> str:
    """Returns PromQL that ranks the DAGs by how much they need attention, to order the dashboard's DAG picker."""
    elapsed, usual = gauge(catalog.DAG_RUN_ELAPSED), gauge(catalog.DAG_USUAL_DURATION)
    most_pressing_first = (
        where(elapsed, RUNNING_LONG, "dag_id"),
        f"({gauge(catalog.DAG_STUCK_TASKS)} > 0)",
        f"({gauge(catalog.DAG_FAILING)} == 1)",
        f"({gauge(catalog.DAG_GETTING_SLOWER)} == 1)",
        elapsed,
        usual,
    )
    lifted = [f"{each} + {lift * TO_THE_TOP:.0f}" for lift, each in enumerate(reversed(most_pressing_first), start=1)]
    return chosen(either(*reversed(lifted)))


def _tiles() -> list[Panel]:
    elapsed = labelled(_of_dag(catalog.DAG_RUN_ELAPSED), "run", "so far")
    last = labelled(_of_dag(catalog.DAG_LAST_DURATION), "run", "last run")
    finish = labelled(_of_dag(catalog.DAG_EXPECTED_FINISH), "end", "at about")
    finish_range = either(
        labelled(_of_dag(catalog.DAG_FINISH_EARLIEST), "end", "from"),
        labelled(_of_dag(catalog.DAG_FINISH_LATEST), "end", "to"),
    )
    return [
        _state(),
        number_tile(
            Heading(28, "Duration", "How long has the running run taken, or else how long did the last one take?"),
            {NEUTRAL: prefer(elapsed, last)},
            empty=[_NO_SUCH_DAG, Notice("no run yet")],
            unit="s",
            decimals=1,
            caption="{{run}}",
        ),
        number_tile(
            Heading(29, "Usual", "How long should the running run take, or else the next one?"),
            {NEUTRAL: _of_dag(catalog.DAG_USUAL_DURATION)},
            empty=[_NO_SUCH_DAG, Notice("no baseline")],
            unit="s",
            decimals=1,
        ),
        number_tile(
            Heading(30, "Expected finish", "When will the run end? A run past its usual time gets a range."),
            {NEUTRAL: f"({prefer(finish_range, finish)} * 1000)"},
            empty=[_NO_SUCH_DAG, Notice("cannot tell", when=elapsed), Notice("not running")],
            unit=CLOCK,
            caption="{{end}}",
        ),
        number_tile(
            Heading(31, "Success rate", "What share of the last 20 finished runs succeeded?"),
            {NEUTRAL: _of_dag(catalog.DAG_SUCCESS_RATIO)},
            empty=[_NO_SUCH_DAG, Notice("no run yet")],
            unit="percentunit",
        ),
    ]


def _state() -> Panel:
    def flag(metric: Metric, text: str) -> str:
        return labelled(f"{_of_dag(metric)} > 0", TEXT, text)

    failing = flag(catalog.DAG_FAILING, "failing")
    warnings = either(
        flag(catalog.DAG_IMPORT_ERROR, "import error"),
        flag(catalog.DAG_STUCK_TASKS, "stuck"),
        flag(catalog.DAG_LONG_RUNNING, "running long"),
        flag(catalog.DAG_OVERDUE, "overdue"),
    )
    newest = labelled(f"topk(1, {_of_dag(catalog.DAG_LAST_RUN_STATE)})", TEXT, "$1", "state")
    otherwise = prefer(flag(catalog.DAG_PAUSED, "paused"), newest)
    return text_tile(
        Heading(27, "State", "What is wrong with this DAG? If nothing is, the state of its newest run."),
        {ALARM: failing, WARNING: warnings, NEUTRAL: unless(otherwise, either(failing, warnings))},
        source="airflow",
        empty=[_NO_SUCH_DAG, _NEVER_RAN],
    )


def _changes() -> Series:
    """Returns the series that marks on a graph when the selected DAG's code or settings changed.

    The series is 1 at the graph's step in which a change happened. The exporter publishes a change's time late: for a
    Variable, only after a run has failed. So each step also reads the gauge 15 minutes ahead, and at the end of the
    time range.
    """
    changes = series(catalog.DAG_LAST_CHANGE, _THIS_DAG)
    ages = (
        f"(time() - max by (change) (last_over_time({changes}{window})))"
        for window in ("[15m] offset -15m", "[$__range] @ end()")
    )
    in_this_step = (f"(({age} / ($__interval_ms / 1000) >= 0) < 1)" for age in ages)
    return Series("{{change}} changed", f"(0 * {either(*in_this_step)} + 1)", MARK)


def _history() -> Panel:
    return graph(
        Heading(
            32,
            "Duration history",
            "How did each run compare with its usual time and limit, and when did the DAG change?",
        ),
        [
            Series("elapsed", _of_dag(catalog.DAG_RUN_ELAPSED), BLUE),
            Series("last finished run", _of_dag(catalog.DAG_LAST_DURATION), AIRFLOW_STATES["other"]),
            Series("usual", _of_dag(catalog.DAG_USUAL_DURATION), GREY, dashed=True),
            Series("limit", _of_dag(catalog.DAG_DURATION_LIMIT), ORANGE, dashed=True),
        ],
        unit="s",
        empty=[Notice("no run yet")],
        marks=_changes(),
    )


def _grid() -> Panel:
    # Each column holds a run's duration and its tasks' states. The states are negative, to tell them from seconds.
    short = {"none": " ", "upstream_failed": "upstream", "up_for_retry": "retry", "up_for_reschedule": "sensing"}
    states = {
        -1 - code: (short.get(state, state), AIRFLOW_STATES[state]) for state, code in catalog.TASK_STATE_CODES.items()
    }

    def whole_run(expr: str) -> str:
        return labelled(expr, "task_id", "(whole run)")

    def run(runs_ago: int) -> Column:
        matcher = f'runs_ago="{runs_ago}"'
        duration = gauge(catalog.DAG_RUN_DURATION, _THIS_DAG, matcher, by="")
        cells = either(f"-1 - {_of_tasks(catalog.TASK_STATE, matcher)}", whole_run(duration))
        title = f"{runs_ago} before" if runs_ago else "Newest"
        return Column(title, expr=cells, key="task_id", width=90, unit="s", decimals=1, words=states, blank=" ")

    return table(
        Heading(33, "Tasks by runs", "Which tasks failed in the newest seven runs? In dependency order."),
        either(f"-1 - {_POSITION}", whole_run(where("vector(0)", _POSITION))),
        [Column("Task", "task_id"), *map(run, reversed(range(catalog.RUNS_DEEP)))],
        _NO_TASKS,
    )


def _gantt() -> Panel:
    start = _of_tasks(catalog.TASK_LAST_START_OFFSET)
    ready = either(f"clamp_min({start} - {_WAIT}, 0)", start)
    state = _of_tasks(catalog.TASK_STATE, 'runs_ago="0"')
    named = {name: f"({state} == {catalog.TASK_STATE_CODES[name]})" for name in ("success", "running", "failed")}
    return task_bars(
        Heading(
            GANTT_PANEL,
            "Gantt of the newest run (30 tasks at most)",
            "When did each task wait and work? For a larger DAG it shows the failed and running tasks, then the"
            " critical path, then the longest.",
        ),
        [
            Series("offset", ready),
            Series("waiting", f"({start} - {ready})", AIRFLOW_STATES["queued"]),
            *(Series(name, where(_DURATION, has, "task_id"), AIRFLOW_STATES[name]) for name, has in named.items()),
            Series("other", unless(_DURATION, either(*named.values()), "task_id"), AIRFLOW_STATES["other"]),
        ],
        position=_POSITION,
        importance=either(
            f"{where(_DURATION, either(named['failed'], named['running']), 'task_id')} + {2 * TO_THE_TOP}",
            f"{where(_DURATION, _CRITICAL, 'task_id')} + {TO_THE_TOP}",
            _DURATION,
            where(f"-{_POSITION}", _DURATION),
        ),
        limit=30,
        empty=_NO_TASKS,
        stacked=True,
    )


def _last_against_usual() -> Panel:
    return task_bars(
        Heading(35, "Task durations (the 15 longest)", "Which tasks took longer than usual in the newest run?"),
        [Series("newest run", _DURATION, BLUE), Series("usual", _USUAL, GREY)],
        position=_POSITION,
        importance=either(_DURATION, _USUAL),
        limit=15,
        empty=_NO_TASKS,
        stacked=False,
    )


def _critical_path() -> Panel:
    return table(
        Heading(36, "Critical path", "Which chain of tasks decided the newest run's length, and which lost the time?"),
        where(f"-{_POSITION}", _CRITICAL, "task_id"),
        [
            Column("Task", "task_id"),
            seconds("Waited", _WAIT, "task_id"),
            seconds("Took", _DURATION, "task_id"),
            seconds("Usual", _USUAL, "task_id"),
            seconds("Over usual", f"clamp_min({_DURATION} - {_USUAL}, 0)", "task_id", bar=True),
        ],
        _NO_PATH,
    )


def _working_against_waiting() -> Panel:
    def on_the_path(expr: str, name: str) -> str:
        return labelled(f"sum({where(expr, _CRITICAL, 'task_id')})", BAR, name)

    return bar_gauge(
        Heading(37, "Working against waiting", "Along the critical path, did the time go into tasks or between them?"),
        {BLUE: on_the_path(_DURATION, "working"), GREY: on_the_path(_WAIT, "waiting")},
        _NO_PATH,
        unit="s",
    )


def _task_means() -> Panel:
    means = trusted_mean(catalog.TASK_MEAN_DURATION, catalog.TASK_STATSD_DISTRUSTED, _THIS_DAG)
    typical = over_range("avg_over_time", series(catalog.TASK_MEAN_DURATION, _THIS_DAG), "task_id")
    return graph(
        Heading(38, "Task means over time", "Which of the eight slowest tasks has changed? From statsd if trusted."),
        [Series("{{task_id}}", where(f"max by (task_id) {means}", f"topk(8, {typical})", "task_id"))],
        unit="s",
        empty=[Notice("no mean in the window")],
        marks=_changes(),
    )
