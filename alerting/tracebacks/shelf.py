"""Tracebacks that wait for their failure to be announced."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress

from alerting.state.store import StateError, StateStore
from alerting.tracebacks.trace import Trace

CAPACITY = 500
_KIND = "traceback"


class _Saved(Trace):
    received: float


class Shelf:
    """Holds the newest in memory, with a copy in the state file for as long as that can be written."""

    def __init__(self, store: StateStore, clock: Callable[[], float]) -> None:
        self._store = store
        self._clock = clock
        self._lock = threading.Lock()
        self._traces: dict[str, Trace] = {}
        self._unsaved: set[str] = set()
        self._loaded = False

    def add(self, traces: Mapping[str, Trace]) -> None:
        with self._lock:
            self._keep(self._traces | dict(traces))
            self._unsaved = (self._unsaved | traces.keys()) & self._traces.keys()
        with suppress(StateError):
            self.sync()

    def traces(self) -> Mapping[str, Trace]:
        return self._traces

    def sync(self) -> None:
        with self._lock:
            if self._loaded and not self._unsaved:
                return
            with self._store.transaction() as state:
                saved = state.models(_KIND, _Saved)
                oldest_first = sorted(saved, key=lambda key: saved[key].received)
                older: dict[str, Trace] = {key: saved[key] for key in oldest_first if key not in self._traces}
                self._keep(older | self._traces)
                for key in self._unsaved:
                    state.put(_KIND, key, self._traces[key].model_dump() | {"received": self._clock()})
                for key in saved.keys() - self._traces.keys():
                    state.delete(_KIND, key)
            self._unsaved, self._loaded = set(), True

    def _keep(self, oldest_first: dict[str, Trace]) -> None:
        self._traces = dict(list(oldest_first.items())[-CAPACITY:])
