"""Limits the damage of a failed request to the REST API: its data becomes unknown, and the refresh goes on."""

import logging
import time
from collections.abc import Callable
from enum import Enum
from typing import NamedTuple, TypeVar

from exporter.errors import SourceError
from exporter.model.gaps import Gap
from exporter.sources.airflow_api.api import ALL, Api
from exporter.sources.airflow_api.transport import RefusedError
from exporter.sources.airflow_common.settings import AirflowSettings

log = logging.getLogger(__name__)
T = TypeVar("T")

BAD_ANSWER = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)
"""The exceptions that parsing raises when a row lacks a field, or has a value of the wrong type."""
_MOST_TIMEOUTS = 3
"""A refresh is given up once its failed requests have taken as long as this many timeouts."""
_SLOW_FAILURE_PAUSE = 10
"""A part that keeps failing is left alone for this many times as long as its last attempt took."""


class Part(Enum):
    """A kind of data whose read can fail without failing the whole refresh. Each value is its name in messages."""

    # Of the whole Airflow.
    RIGHTS = "all DAGs"
    IMPORT_ERRORS = "import errors"
    POOLS = "pools"
    ASSETS = "assets"
    # Of one DAG. `CHANGES` is also tried for all DAGs at once.
    ENTRY = "entry in the list of DAGs"
    CHANGES = "latest runs"
    RUNS = "runs and tasks"
    ROWS = "rows"
    HISTORY = "history"
    DEFINITION = "definition"
    ARRIVALS = "asset events"
    BACKFILLS = "backfills"
    SKIPS = "history of skipped tasks"


class _Failure(NamedTuple):
    error: SourceError
    retry_at: float


def bad_answer(url: str, error: Exception) -> SourceError:
    """Returns the error for a malformed response. It quotes no value from the response, which can hold secrets."""
    fault = f"the field {error} is missing" if isinstance(error, KeyError) else "a field has an unusable value"
    return SourceError(f"{url} did not answer as Airflow does: {fault}")


class Parts:
    """Runs the reads of one refresh, and records which have failed and why, by kind of data (`Part`) and by DAG."""

    _api: Api

    def __init__(self, settings: AirflowSettings) -> None:
        self._settings = settings
        self._now = self._lost_seconds = 0.0
        self._failed: dict[tuple[Part, str], _Failure] = {}
        self._failed_before: dict[tuple[Part, str], _Failure] = {}

    def begin(self, api: Api, now: float) -> None:
        """Starts a new refresh, in which no read has failed yet. `now` is the web server's time."""
        self._api, self._now, self._lost_seconds = api, now, 0.0
        self._failed_before, self._failed = self._failed, {}

    def attempt(self, part: Part, dag_id: str, read: Callable[[], T]) -> T | None:
        """Calls `read` and returns its result. If the call fails, records the error and returns None.

        The call is skipped, and None returned, if it has already failed in this refresh, or if its earlier failures
        were slow and a retry is not yet due. An error is raised only if the web server as a whole cannot be read, or if
        failed reads have taken too much time.
        """
        key, began = (part, dag_id), time.monotonic()
        if key in self._failed:
            return None
        earlier = self._failed_before.get(key)
        if earlier and self._now < earlier.retry_at:
            self._failed[key] = earlier
            return None
        try:
            result = read()
        except SourceError as error:
            self._note_failure(key, error, time.monotonic() - began)
        except BAD_ANSWER as error:
            self._note_failure(key, bad_answer(self._api.transport.url, error), time.monotonic() - began)
        else:
            return result
        return None

    def fail(self, part: Part, dag_id: str, error: SourceError) -> None:
        """Records that some data cannot be read, for a caller that knows this without making a request."""
        self._failed[part, dag_id] = _Failure(error, 0)

    def error(self, part: Part, dag_id: str = ALL) -> SourceError | None:
        failure = self._failed.get((part, dag_id))
        return failure.error if failure else None

    def gap(self, part: Part, dag_id: str = ALL) -> Gap | None:
        error = self.error(part, dag_id)
        if isinstance(error, RefusedError):
            return Gap(f"our login may not read {part.value}", f"the right to read {part.value}")
        return Gap(str(error)) if error else None

    def _note_failure(self, key: tuple[Part, str], error: SourceError, seconds: float) -> None:
        pause = 0.0
        if key in self._failed_before:
            pause = _SLOW_FAILURE_PAUSE * seconds - self._settings.refresh
        else:
            # In an outage or with a revoked login, `ping` ends the refresh, so that no single DAG is blamed.
            self._api.ping()
            part, dag_id = key
            log.warning("cannot read %s (%s): %s", "Airflow" if dag_id == ALL else f"DAG {dag_id!r}", part.value, error)
        self._failed[key] = _Failure(error, self._now + pause if pause > 0 else 0)
        self._lost_seconds += seconds
        if self._lost_seconds >= _MOST_TIMEOUTS * self._settings.timeout:
            raise SourceError(f"gave up this refresh, since failed requests took too long; the last error: {error}")
