"""The on-call dashboard's tables of failed runs, stuck tasks, and running or overdue DAGs.

A row that is only a symptom of another problem is grey, and sorts lower.
"""

from dataclasses import replace

from dashboards.common import RUNNING_LONG, TO_THE_TOP, USUAL
from dashboards.kit.colours import ALARM, CALM, NEUTRAL, PLAIN, UNKNOWN, WARNING
from dashboards.kit.grafana import Band, Heading, Panel
from dashboards.kit.links import TO_AIRFLOW
from dashboards.kit.notices import Notice
from dashboards.kit.promql import chosen, either, gauge, info, joined, or_else, prefer, series, unless, where
from dashboards.kit.tables import DAG, Column, Fit, in_state, seconds, state_column, table
from dashboards.oncall.verdicts import FAILING
from exporter.metrics import catalog
from exporter.problems import kinds
from exporter.problems.brief import STUCK_REASONS
from exporter.problems.kind import Kind

_RUN = "dag_id, run_id"
_FIT = Fit(4)


def bands() -> list[Band]:
    return [Band(7, [8, 8, 8], [_failed_runs(), _stuck_tasks(), _running_and_overdue()])]


def _held_up(*unless_root_of: Kind) -> str:
    """Returns PromQL for the DAGs that are delayed or blocked by a problem elsewhere, such as a failed upstream DAG.

    A DAG is left out if it is itself the root cause of a problem of a kind in `unless_root_of`.
    """
    own = series(catalog.PROBLEM_INFO, f'kind=~"{"|".join(kind.name for kind in unless_root_of)}"')
    return unless(series(catalog.DAG_HELD_UP), own, "dag_id")


def _highest(key: str, *states: str) -> str:
    """Returns PromQL that picks, for each value of the labels `key`, the first query in `states` that has a series.

    Earlier queries get higher values, so that their rows sort first.
    """
    lifted = (f"{state} + {lift * TO_THE_TOP:.0f}" for lift, state in enumerate(reversed(states)))
    return f"topk by ({key}) (1, {either(*lifted)})"


def _failed_runs() -> Panel:
    def having(status: str) -> str:
        return series(catalog.RUN_FAILURE_INFO, f'status=~"{status}"')

    failed_at = gauge(catalog.RUN_FAILURE_TIME)
    held_up = _held_up(kinds.FAILING, kinds.FAILED_TASK, kinds.PAUSED_BY_AIRFLOW)
    own = unless(failed_at, held_up, "dag_id")
    states = _highest(
        _RUN,
        in_state(where(own, having("failing"), _RUN), ALARM, "failing"),
        in_state(where(own, having("unfinished"), _RUN), ALARM, "still running"),
        in_state(where(failed_at, having("failing|unfinished"), _RUN), NEUTRAL, "held up"),
        # Leave out a failing DAG's earlier failed runs, which would crowd out the other DAGs.
        in_state(unless(failed_at, FAILING, "dag_id"), PLAIN, "earlier run"),
    )
    rows = joined(states, info(catalog.RUN_FAILURE_INFO, _RUN), _RUN, "cause, url")
    return table(
        Heading(10, "Failed runs", "Which task broke which run, and how many tasks does it block?"),
        chosen(or_else(rows, "cause", "no failed task")),
        [
            state_column("State", 110),
            DAG,
            Column("Failed task", "cause", link=TO_AIRFLOW),
            Column("Blocked", expr=gauge(catalog.RUN_BLOCKED_TASKS), key=_RUN, width=75),
        ],
        [Notice("No failed runs", CALM)],
        fit=_FIT,
    )


def _stuck_tasks() -> Panel:
    key = "dag_id, run_id, task_id, reason"
    stuck = gauge(catalog.TASK_STUCK)
    states = _highest(
        key,
        in_state(unless(stuck, _held_up(kinds.STUCK), "dag_id"), WARNING, "$1", "reason"),
        in_state(stuck, NEUTRAL, "$1", "reason"),
    )
    for code, words in STUCK_REASONS.items():
        states = f'label_replace({states}, "state", "$1 {words}", "state", "(.*) {code}")'
    return table(
        Heading(11, "Why tasks are stuck", "Which tasks are making no progress, why, and for how long?"),
        chosen(joined(states, info(catalog.TASK_STUCK_INFO, key), key, "url")),
        [state_column("Reason", 120), DAG, Column("Task", "task_id", link=TO_AIRFLOW), seconds("For", stuck, key)],
        [Notice("No stuck tasks", CALM)],
        fit=_FIT,
    )


def _running_and_overdue() -> Panel:
    overdue, blocked = f"({gauge(catalog.DAG_OVERDUE)} > 0)", gauge(catalog.DAG_BLOCKED)
    elapsed = gauge(catalog.DAG_RUN_ELAPSED)
    held_up = _held_up(kinds.RUNNING_LONG, kinds.OVERDUE)
    next_unknown = unless(gauge(catalog.DAG_INFO, by="dag_id"), series(catalog.DAG_OVERDUE), "dag_id")
    states = _highest(
        "dag_id",
        in_state(unless(where(elapsed, RUNNING_LONG, "dag_id"), held_up, "dag_id"), WARNING, "running long"),
        in_state(unless(overdue, held_up, "dag_id"), WARNING, "overdue"),
        in_state(next_unknown, UNKNOWN, "next unknown"),
        in_state(unless(f"max by (dag_id) {held_up}", FAILING, "dag_id"), NEUTRAL, "held up"),
        in_state(blocked, NEUTRAL, "next blocked"),
        in_state(elapsed, PLAIN, "running"),
    )
    addresses = prefer(info(catalog.DAG_CURRENT_RUN_INFO, "dag_id"), info(catalog.DAG_INFO, "dag_id"), "dag_id")
    ages = either(unless(elapsed, unless(overdue, RUNNING_LONG, "dag_id"), "dag_id"), overdue, blocked)
    return table(
        Heading(12, "Running and overdue", "Which runs are under way or should be, and is their time usual?"),
        chosen(or_else(joined(states, addresses, "dag_id", "task_id, url"), "task_id", "none")),
        [
            state_column("State", 120),
            DAG,
            Column("Current task", "task_id", link=TO_AIRFLOW),
            replace(seconds("For", ages), width=85),
            replace(seconds("Usual", USUAL), width=85),
        ],
        [Notice("Nothing is running or overdue", CALM)],
        fit=_FIT,
    )
