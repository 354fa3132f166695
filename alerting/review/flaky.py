"""Stores the flaky tasks that cost the most, with their errors, so that the reports need not read Airflow.

A flaky task is one that often succeeds only after a retry.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from sqlalchemy import select

from alerting.incidents.failures import error_in
from alerting.incidents.incident import EndedBy
from alerting.review.errors import add_error
from alerting.settings import AlertingSettings
from alerting.store.state import State
from alerting.store.tables import ErrorRow
from alerting.tracebacks.search import LogSearch
from alerting.tracebacks.trace import Attempt, Trace
from exporter.checks.model import AirflowVerdicts
from exporter.model.links import execution_date
from exporter.printable import storable
from exporter.stats.flaky import FlakyTask

KEPT_TASKS = 30
SHOWN_ERRORS = 2
RETRIES_READ = 3
"""How many of each flaky task's newest retries have their logs read."""
_RECORD = "service", "flaky tasks"


class FlakyEntry(NamedTuple):
    dag_id: str
    task_id: str
    retried_runs: int
    runs: int
    lost_seconds: float | None
    last_retry: float
    errors: tuple[str, ...] = ()
    """The errors that caused the retries, the commonest first. Empty if no log could be read."""


def worst_flaky_tasks(airflow: AirflowVerdicts) -> list[FlakyTask]:
    found = (task for verdict in airflow.dags.values() if not verdict.dag.paused for task in verdict.activity.flaky)
    return heapq.nsmallest(KEPT_TASKS, found, key=lambda task: task.rank)


def note_flaky_tasks(state: State, airflow: AirflowVerdicts) -> None:
    entries = [
        (task.dag_id, task.task_id, len(task.retries), task.runs, task.lost_seconds, task.retries[0].task.started or 0)
        for task in worst_flaky_tasks(airflow)
    ]
    if entries or state.get(*_RECORD):
        state.put(*_RECORD, entries)


def stored_flaky_tasks(state: State, since: float) -> list[FlakyEntry]:
    """Returns the stored flaky tasks that have needed a retry since `since`, the costliest first."""
    entries = (FlakyEntry(*each) for each in state.get(*_RECORD, ()))
    return [
        each._replace(errors=retry_errors(state, each.dag_id, each.task_id, each.retried_runs))
        for each in entries
        if each.last_retry >= since
    ]


def retry_errors(state: State, dag_id: str, task_id: str, retries: int) -> tuple[str, ...]:
    """Returns the commonest errors among the task's newest `retries` retries, the commonest first."""
    query = select(ErrorRow).filter_by(dag_id=dag_id, task_id=task_id, ended_by=EndedBy.RETRY)
    rows = state.session.scalars(query.order_by(ErrorRow.time.desc()).limit(retries)).all()
    headlines = {row.fingerprint: row.headline for row in reversed(rows)}
    return tuple(headlines[each] for each, _ in Counter(row.fingerprint for row in rows).most_common(SHOWN_ERRORS))


class RetryLogs:
    """Reads the logs of flaky tasks' failed tries, and stores their errors.

    It has its own reader threads, so that it never delays the logs that a page needs.
    """

    def __init__(
        self, settings: AlertingSettings, secrets: Collection[str], submit: Callable[[Callable[[State], None]], object]
    ) -> None:
        self._search = LogSearch(settings.tracebacks, secrets, self._store, settings.airflow)
        self._submit = submit
        self._airflow: AirflowVerdicts | None = None
        self._wanted: dict[str, tuple[Attempt, float]] = {}
        self._found: set[str] = set()

    def look(self, airflow: AirflowVerdicts, now: float) -> None:
        if airflow is not self._airflow:
            self._airflow = airflow
            self._wanted = {each[0].keys[0]: each for each in _retried_attempts(worst_flaky_tasks(airflow))}
            self._found &= self._wanted.keys()
        unread = [attempt for key, (attempt, _) in self._wanted.items() if key not in self._found]
        self._search.look_for(unread, airflow.links.release, now)

    def _store(self, traces: dict[str, Trace]) -> None:
        for key, trace in traces.items():
            if wanted := self._wanted.get(key):
                self._found.add(key)
                self._submit(partial(_add_retry, *wanted, trace))


def _retried_attempts(flaky: Iterable[FlakyTask]) -> Iterator[tuple[Attempt, float]]:
    """Yields, for each recent retry, the last failed try and the time at which the successful try started.

    Mapped tasks are left out, because it is not known which instance was retried.
    """
    for each in flaky:
        for run, task, _ in each.retries[:RETRIES_READ]:
            if task.map_index < 0 and task.started:
                ids = storable(each.dag_id), storable(run.run_id), storable(task.task_id)
                region = task.region or (None, 0)
                yield Attempt(*ids, -1, task.try_number - 1, execution_date(run), *region), task.started


def _add_retry(attempt: Attempt, time: float, trace: Trace, state: State) -> None:
    add_error(state, attempt, error_in(trace), attempt.run_id, time, EndedBy.RETRY)
