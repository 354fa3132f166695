"""Reads one source at a regular interval, and treats the source as unknown once its last answer is too old."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from exporter.errors import OncallError, first_line
from exporter.words import duration

log = logging.getLogger(__name__)

MISSED_REFRESHES = 3
EARLY_REFRESHES = 3
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Reading(Generic[T_co]):
    """The result of reading one source: its last answer, and whether the source is up."""

    source: str
    value: T_co | None = None
    """The source's last answer. None before the first successful read, and again after three missed refreshes."""
    error: str | None = "not read yet"
    """Why the last read failed, or None if the source is up. `value` outlasts an error for up to three refreshes."""
    tried: bool = False
    """False while the first refresh is under way."""
    last_success: float | None = None
    refresh_seconds: float | None = None
    source_name: str = ""
    """The source's name in messages, if it depends on the config, such as "Airflow's REST API"."""

    @property
    def up(self) -> bool:
        return self.error is None


class Feed(Generic[T]):
    """Calls `read` every `interval` seconds, and offers the latest result to other threads until it is too old.

    `progress` is a function that describes how far a long first read has come, or returns None.
    """

    def __init__(
        self,
        source: str,
        read: Callable[[], T],
        interval: float,
        progress: Callable[[], str | None] = lambda: None,
        clock: Callable[[], float] = time.monotonic,
        source_name: str = "",
    ) -> None:
        self.source = source
        self._read = read
        self.interval = interval
        self._progress = progress
        self._clock = clock
        self._last: tuple[Reading[T], float] = (Reading(source, source_name=source_name), clock())
        self._early_refreshes = 0
        self._tried = threading.Event()
        self._wake = threading.Event()
        self._stopped = threading.Event()

    def reading(self) -> Reading[T]:
        """Returns the latest reading, without its value if that is too old.

        The value expires by age and not by a count of errors, because a read that hangs reports no error.
        """
        reading, succeeded_at = self._last
        if not reading.tried and (progress := self._progress()):
            return replace(reading, error=progress)
        age = self._clock() - succeeded_at
        allowed = MISSED_REFRESHES * self.interval
        if reading.up:
            # Refreshes are an interval apart plus their own duration, and the third needs time to answer.
            allowed += self.interval / 2 + (reading.refresh_seconds or 0)
        if age < allowed:
            return reading
        error = reading.error if reading.tried and reading.error else f"no answer for {duration(age)}"
        return replace(reading, value=None, error=error, tried=True)

    def wait_for_first_refresh(self) -> None:
        """Waits until the first refresh has succeeded or failed, for a minute at most."""
        self._tried.wait(60)

    def refresh(self) -> None:
        before, succeeded_at = self._last
        began = self._clock()
        try:
            after = replace(before, value=self._read(), error=None, last_success=time.time())
            succeeded_at = self._clock()
            if before.tried and not before.up:
                log.info("%s can be read again", self.source)
        except Exception as error:
            expected = isinstance(error, OncallError)
            after = replace(before, error=str(error) if expected else f"{type(error).__name__}: {first_line(error)}")
            if after.error != before.error:
                log.error("cannot read %s: %s", self.source, after.error, exc_info=not expected)
        self._last = replace(after, tried=True, refresh_seconds=self._clock() - began), succeeded_at
        self._tried.set()

    @property
    def expired(self) -> bool:
        """Whether the last refresh succeeded, but so long ago that its value is no longer trusted."""
        return self._last[0].up and not self.reading().up

    def start(self, on_refresh: Callable[[], None]) -> None:
        # A daemon, so that a frozen database cannot hold up the exit.
        threading.Thread(target=self._loop, args=(on_refresh,), name=self.source, daemon=True).start()

    def refresh_soon(self) -> None:
        """Makes the next few refreshes happen early.

        One is not enough, because Airflow runs a task's callbacks before it commits the task's state.
        """
        self._early_refreshes = EARLY_REFRESHES
        self._wake.set()

    def stop(self) -> None:
        self._stopped.set()
        self._wake.set()

    def _loop(self, on_refresh: Callable[[], None]) -> None:
        while not self._stopped.is_set():
            self._wake.clear()
            self._early_refreshes = max(self._early_refreshes - 1, 0)
            self.refresh()
            # The time that `on_refresh` takes is part of the wait, so that it does not put off the next refresh.
            refreshed = time.monotonic()
            on_refresh()
            # However often `refresh_soon` is called, the source gets a short rest between reads.
            self._stopped.wait(refreshed + min(self.interval, 2) - time.monotonic())
            if not self._early_refreshes:
                self._wake.wait(refreshed + self.interval - time.monotonic())
