"""Finds the error behind each failed run, and whether it was seen before, for `status` and `explain`.

This works without a running `serve`. The results hold error text, which the web UI must not show without a login.
"""

import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import tzinfo
from functools import partial
from typing import Any, NamedTuple

from airflow_oncall.config import Config
from airflow_oncall.wiring import open_store
from alerting.incidents.failures import attempt_of
from alerting.incidents.incident import SeenBefore, key_of
from alerting.incidents.ledger import Ledger
from alerting.review.errors import seen_before
from alerting.review.wording import seen_before_text
from alerting.store.backend import StateError
from alerting.tracebacks.cache import TracebackCache
from alerting.tracebacks.search import LogSearch
from alerting.tracebacks.trace import Attempt, Trace
from exporter.checks.model import AirflowVerdicts
from exporter.problems.failed_runs import FailedRun
from exporter.problems.problem import Problem
from exporter.words import day_and_time

READERS = 4
TIMEOUT = 5.0
"""How many seconds to spend on reading all the task logs. A reason that is not found by then is unknown."""


class Reason(NamedTuple):
    trace: Trace
    seen: SeenBefore | None = None
    """Earlier occurrences of the error. None if the state database is unreadable, or the error too vague to match."""

    def lines(self, zone: tzinfo, *, in_full: bool) -> Iterator[str]:
        when = partial(day_and_time, zone=zone)
        yield self.trace.headline
        if in_full and self.trace.text:
            yield from (f"  {line}" for line in self.trace.excerpt)
        if self.seen and self.seen.times:
            yield f"Seen before {seen_before_text(self.seen, when)}"
            for note in self.seen.notes if in_full else self.seen.notes[:1]:
                yield f"Note by {note.by}, {when(note.at)}: {note.text}"


def reason_as_json(reason: Reason | None) -> dict[str, Any]:
    """Returns the fields that `status --json` gives for a failure's reason. A field is None where it is unknown."""
    trace, seen = reason or (None, None)
    return {
        "reason": trace and trace.headline,
        "excerpt": trace and trace.excerpt,
        "fingerprint": trace.fingerprint if trace and trace.complete else None,
        "seen_before": seen and {name: value for name, value in asdict(seen).items() if name != "fingerprint"},
    }


def find_reasons(
    config: Config, airflow: AirflowVerdicts | None, problems: Iterable[Problem], ledger: Ledger
) -> dict[str, Reason]:
    """Returns the error of the first failed task of each failed run among `problems`, by the problem's id.

    Errors that `serve` has stored are used first. The others are read from task logs, in the order of `problems`, until
    `TIMEOUT`. A problem whose error is not found is left out.
    """
    by_id = {problem.id: problem for problem in problems}
    runs = {key: run for key, each in by_id.items() if isinstance(run := each.details, FailedRun) and run.tasks}
    attempts = {key: attempt_of(by_id[key].subject, run, run.tasks[0]) for key, run in runs.items()}
    if airflow is None or not attempts:
        return {}
    traces: dict[Attempt, Trace] = {}
    with suppress(StateError), open_store(config) as store, store.reading() as state:
        traces = TracebackCache(state).of_each(attempts.values()) if state else {}
    unread = [each for each in attempts.values() if each not in traces or not traces[each].complete]
    traces |= _read_logs(config, airflow, unread)
    reasons = {key: Reason(traces[attempt]) for key, attempt in attempts.items() if attempt in traces}
    incidents = ledger.by_key()
    with suppress(StateError), open_store(config) as store, store.reading() as state:
        for key, (trace, _) in reasons.items():
            if state and trace.complete:
                own, failed_at = incidents.get(key_of(by_id[key])), runs[key].time
                seen = seen_before(state, attempts[key], trace.fingerprint, failed_at, own.id if own else "")
                reasons[key] = Reason(trace, seen)
    return reasons


def _read_logs(config: Config, airflow: AirflowVerdicts, attempts: Iterable[Attempt]) -> Mapping[Attempt, Trace]:
    search = LogSearch(config.tracebacks, config.secrets(), lambda _: None, config.airflow)
    waiting, found, deadline = deque(attempts), dict[Attempt, Trace](), time.monotonic() + TIMEOUT

    def read() -> None:
        with suppress(IndexError):
            while time.monotonic() < deadline:
                attempt = waiting.popleft()
                if trace := search.trace_of(attempt, airflow.links.release):
                    found[attempt] = trace

    # Daemon threads, so that a frozen log server cannot keep the command from exiting.
    readers = [threading.Thread(target=read, name="task log", daemon=True) for _ in range(READERS)]
    for reader in readers:
        reader.start()
    for reader in readers:
        reader.join(max(deadline - time.monotonic(), 0))
    return dict(found)
