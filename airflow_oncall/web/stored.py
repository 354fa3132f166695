"""Gives web requests access to the state database. Only a signed-in person's requests use it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from alerting.service import AlertingService
from alerting.store.backend import StateError
from alerting.store.state import State

TIMEOUT = 5.0
"""Seconds that a request waits for its turn."""


class StoredState:
    """Lets one request read and one write at a time, so that a hung database blocks two threads and not all."""

    def __init__(self, alerting: AlertingService) -> None:
        self._alerting = alerting
        self._reader, self._writer = threading.Lock(), threading.Lock()

    @contextmanager
    def reading(self) -> Iterator[State]:
        with self._turn(self._reader), self._alerting.store.reading() as state:
            if state is None:
                raise StateError("the service has stored nothing yet")
            yield state

    @contextmanager
    def changing(self) -> Iterator[State]:
        """Opens a transaction. After it ends, the service takes a step at once, which posts what has changed."""
        with self._turn(self._writer), self._alerting.store.transaction() as state:
            yield state
        self._alerting.on_refresh()

    @contextmanager
    def _turn(self, lock: threading.Lock) -> Iterator[None]:
        if error := self._alerting.store.error:
            raise StateError(error)
        if not lock.acquire(timeout=TIMEOUT):
            raise StateError("the state database does not answer")
        try:
            yield
        finally:
            lock.release()
