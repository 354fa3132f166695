"""Turns a DAG run's record, from the database or the REST API, into a `Run`."""

import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from hashlib import blake2b
from sys import intern
from typing import Any

from exporter.errors import ConfigError
from exporter.model.facts import FINISHED_RUN_STATES, NO_CONF, NO_STATE, Run, RunKind
from exporter.model.schedule import Schedule

EARLIEST = datetime(1000, 1, 1, tzinfo=UTC).timestamp()
LATEST = datetime(9000, 1, 1, tzinfo=UTC).timestamp()
UNKNOWN_CONF = "unknown"
"""The placeholder for a run's `conf` that cannot be read. A real `conf` is an object, so it never equals this."""
_EMPTY_PICKLE = re.compile(rb"\x80.(\}(\x94|q.)?|N)\.", re.DOTALL)
"""Matches a pickled `{}` or `None`, in pickle protocols 2 to 5."""


def clamp_time(moment: float | None) -> float | None:
    """Clamps a time to the years 1000 to 9000.

    Near the calendar's ends, adding a time zone or an interval overflows.
    """
    return moment and min(max(moment, EARLIEST), LATEST)


def hash_conf(conf: object) -> int | None:
    """Returns a hash of a run's `conf`: `NO_CONF` if the `conf` is empty, and None if it is unknown.

    Only the hash is kept, since `conf` can hold secrets. Before Airflow 3 it is a pickle, which is never loaded.
    """
    if isinstance(conf, bytes | memoryview):
        if _EMPTY_PICKLE.fullmatch(conf):
            return NO_CONF
        stored = bytes(conf)
    elif conf == UNKNOWN_CONF:
        return None
    elif not conf or conf in ("{}", "null"):
        return NO_CONF
    else:
        # The drivers of MySQL and SQLite hand JSON over as text.
        stored = (conf if isinstance(conf, str) else json.dumps(conf, sort_keys=True)).encode(errors="replace")
    return int.from_bytes(blake2b(stored, digest_size=7).digest())


def _kind_of(run_type: str | None) -> RunKind:
    if (run_type or "").startswith("scheduled"):
        return RunKind.SCHEDULED
    return RunKind.BACKFILL if (run_type or "").startswith("backfill") else RunKind.TRIGGERED


def to_run(row: Sequence[Any], schedule: Schedule) -> Run:
    pk, dag_id, run_id, run_type, state, date, due, started, ended, clears, queued, conf = row
    misdated = False
    for moment in (date, due, started, ended, queued):
        if moment and not EARLIEST <= moment <= LATEST:
            misdated = True
    if misdated:
        date, due, started, ended, queued = map(clamp_time, (date, due, started, ended, queued))
    kind = _kind_of(run_type)
    if due is None and date is not None:
        due = date if kind is RunKind.TRIGGERED else schedule.tick_after(date) or date
    state = intern(state or NO_STATE)
    if kind is RunKind.TRIGGERED and state in FINISHED_RUN_STATES and due and ended:
        # A run that was triggered for a future date and marked by hand must not count as the newest until that date.
        due = min(due, ended)
    # Up to half a million runs are in memory, so equal values share one object. DAGs on one schedule share run ids.
    due = (date if due == date else due) or started or 0
    dag_id, run_id = intern(dag_id), intern(run_id or "")
    conf_hash = hash_conf(conf) if kind is RunKind.TRIGGERED else None
    return Run(pk, dag_id, run_id, kind, state, date, due, started, ended, clears or 0, queued, misdated, conf_hash)


def no_such_run(dag_id: str, run_id: str | None) -> ConfigError:
    return ConfigError(f"DAG {dag_id!r} has no run {run_id!r}" if run_id else f"DAG {dag_id!r} has never run")
