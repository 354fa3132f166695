"""Keeps the newest 500 tracebacks in the state database, whether or not their failures have been posted."""

import hashlib
from collections.abc import Collection, Mapping

from pydantic import ValidationError
from sqlalchemy import delete, select

from alerting.store.state import State
from alerting.store.tables import TracebackRow
from alerting.tracebacks.trace import Attempt, Trace

CAPACITY = 500


class TracebackCache:
    def __init__(self, state: State) -> None:
        self._state = state
        self._session = state.session

    def add(self, traces: Mapping[str, Trace]) -> None:
        """Stores the traces by key, and deletes the oldest beyond `CAPACITY`.

        An incomplete trace never replaces a complete one.
        """
        for key, trace in traces.items():
            known = self._trace(key)
            if known and known.complete and not trace.complete:
                continue
            if known and known.text and trace.from_log and not trace.text:
                trace = trace.model_copy(update={"text": known.text})
            self._session.merge(TracebackRow(key=_checksum(key), received=self._state.now, trace=trace.model_dump()))
        newest = select(TracebackRow.key).order_by(TracebackRow.received.desc()).limit(CAPACITY)
        self._session.execute(delete(TracebackRow).where(TracebackRow.key.not_in(newest)))

    def of(self, attempt: Attempt) -> Trace | None:
        return next(filter(None, map(self._trace, attempt.keys)), None)

    def of_each(self, attempts: Collection[Attempt]) -> dict[Attempt, Trace]:
        """Returns the stored traceback of each task try in `attempts`. A try that has none is left out.

        One query finds out which tries have one, so that asking about many others is cheap.
        """
        stored = set(self._session.scalars(select(TracebackRow.key))) if attempts else set()
        known = (each for each in attempts if stored and any(_checksum(key) in stored for key in each.keys))
        return {attempt: trace for attempt in known if (trace := self.of(attempt))}

    def _trace(self, key: str) -> Trace | None:
        row = self._session.get(TracebackRow, _checksum(key))
        try:
            return Trace.model_validate(row.trace) if row else None
        except ValidationError:
            return None


def _checksum(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
