"""Gives web requests access to the state database. Only a signed-in person's requests use it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from alerting.service import AlertingService
from alerting.store.backend import StateError
from alerting.store.state import State

TIMEOUT = 5.0
"""How many seconds a request waits for its turn at the state database."""


class StoredState:
    """Opens the state database for web requests, and allows only one reader and one writer at a time.

    A hung database then blocks two of the server's threads, and not all of them.
    """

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
        """Opens a write transaction, and afterwards wakes the alerting service so that it posts the change at once."""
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
