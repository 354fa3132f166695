"""A run's record as a `Run`."""

from collections.abc import Sequence
from datetime import UTC, datetime
from sys import intern
from typing import Any

from exporter.model.facts import FINISHED_RUN_STATES, NO_STATE, Run, RunKind
from exporter.model.schedule import Schedule

EARLIEST = datetime(1000, 1, 1, tzinfo=UTC).timestamp()
LATEST = datetime(9000, 1, 1, tzinfo=UTC).timestamp()


def within_reason(moment: float | None) -> float | None:
    """Near the ends of the calendar, adding a time zone or an interval overflows."""
    return moment and min(max(moment, EARLIEST), LATEST)


def to_run(row: Sequence[Any], schedule: Schedule) -> Run:
    pk, dag_id, run_id, run_type, state, date, due, started, ended, clears, queued = row
    misdated = False
    for moment in (date, due, started, ended, queued):
        if moment and not EARLIEST <= moment <= LATEST:
            misdated = True
    if misdated:
        date, due, started, ended, queued = map(within_reason, (date, due, started, ended, queued))
    run_type = run_type or ""
    if run_type.startswith("scheduled"):
        kind = RunKind.SCHEDULED
    else:
        kind = RunKind.BACKFILL if run_type.startswith("backfill") else RunKind.TRIGGERED
    if due is None and date is not None:
        due = date if kind is RunKind.TRIGGERED else schedule.tick_after(date) or date
    state = intern(state or NO_STATE)
    if kind is RunKind.TRIGGERED and state in FINISHED_RUN_STATES and due and ended:
        # One that was given a date in the future, and then marked by hand, would be the newest until that date.
        due = min(due, ended)
    # Half a million runs can be held, so what is equal is kept once. DAGs on one schedule share their runs' ids.
    due = (date if due == date else due) or started or 0
    dag_id, run_id = intern(dag_id), intern(run_id or "")
    return Run(pk, dag_id, run_id, kind, state, date, due, started, ended, clears or 0, queued, misdated)
