"""One source, refreshed on its own clock, and how far its last answer can be trusted."""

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
HURRIED_REFRESHES = 3
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Reading(Generic[T_co]):
    source: str
    value: T_co | None = None
    """None before the first success, and again after three missed refreshes."""
    error: str | None = "not read yet"
    """Why the source is not up. For three refreshes there can be both an error and a value."""
    tried: bool = False
    """False while the first refresh is under way."""
    last_success: float | None = None
    refresh_seconds: float | None = None
    source_name: str = ""
    """What a message calls the source, where that depends on the config."""

    @property
    def up(self) -> bool:
        return self.error is None


class Feed(Generic[T]):
    def __init__(
        self,
        source: str,
        read: Callable[[], T],
        interval: float,
        progress: Callable[[], str | None] = lambda: None,
        clock: Callable[[], float] = time.monotonic,
        source_name: str = "",
    ) -> None:
        """`progress` says how far a long first read has come."""
        self.source = source
        self._read = read
        self.interval = interval
        self._progress = progress
        self._clock = clock
        self._last: tuple[Reading[T], float] = (Reading(source, source_name=source_name), clock())
        self._hurried = 0
        self._tried = threading.Event()
        self._wake = threading.Event()
        self._stopped = threading.Event()

    def reading(self) -> Reading[T]:
        """Goes by the clock and not by a count of errors, because a read that hangs reports none."""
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
        """For a minute at most."""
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
        """Its last refresh succeeded, but too long ago."""
        return self._last[0].up and not self.reading().up

    def start(self, on_refresh: Callable[[], None]) -> None:
        # A daemon, so that a frozen database cannot hold up the exit.
        threading.Thread(target=self._loop, args=(on_refresh,), name=self.source, daemon=True).start()

    def prompt(self) -> None:
        """Brings the next few refreshes forward: Airflow calls back before it commits what it reports."""
        self._hurried = HURRIED_REFRESHES
        self._wake.set()

    def stop(self) -> None:
        self._stopped.set()
        self._wake.set()

    def _loop(self, on_refresh: Callable[[], None]) -> None:
        while not self._stopped.is_set():
            self._wake.clear()
            self._hurried = max(self._hurried - 1, 0)
            self.refresh()
            # The time that `on_refresh` takes is part of the wait, so that it does not put off the next refresh.
            refreshed = time.monotonic()
            on_refresh()
            # However often it is prompted, the source gets a short rest between reads.
            self._stopped.wait(refreshed + min(self.interval, 2) - time.monotonic())
            if not self._hurried:
                self._wake.wait(refreshed + self.interval - time.monotonic())
