"""Reads task logs in the background, so that a slow log server delays no message."""

import logging
import threading
from collections.abc import Callable, Collection, Sequence

from alerting.settings import TracebackSettings
from alerting.tracebacks.log_text import failure_in_log
from alerting.tracebacks.logs import log_server, read_log
from alerting.tracebacks.trace import Attempt, Trace
from exporter.errors import SourceError
from exporter.model.facts import Release
from exporter.settings import MINUTE
from exporter.sources.airflow_common.settings import AirflowSettings

log = logging.getLogger(__name__)

READERS = 4
TRIES_OF_GOOD_RUN = 4
# Airflow can record a failure before it has written or uploaded the log.
PAUSES = (2, 30, 5 * MINUTE, float("inf"))


class LogSearch:
    def __init__(
        self,
        settings: TracebackSettings,
        secrets: Collection[str],
        on_found: Callable[[dict[str, Trace]], None],
        airflow: AirflowSettings | None = None,
    ) -> None:
        self._settings = settings
        self._server = log_server(settings, airflow)
        self._secrets = secrets
        self._on_found = on_found
        self._readers: dict[Attempt, threading.Thread] = {}
        self._reads: dict[Attempt, tuple[int, float]] = {}
        """For each attempt: how often its log was read, and when it may be read again."""

    def look_for(self, wanted: Sequence[Attempt], release: Release, now: float) -> None:
        """Starts to read the logs that are due, and returns at once. `on_found` is called from another thread."""
        if not (self._settings.log_dir or self._server):
            return
        self._readers = {attempt: reader for attempt, reader in self._readers.items() if reader.is_alive()}
        self._reads = {attempt: self._reads.get(attempt, (0, now)) for attempt in wanted}
        for attempt, (looks, due) in self._reads.items():
            if due <= now and attempt not in self._readers and len(self._readers) < READERS:
                self._reads[attempt] = looks + 1, now + PAUSES[looks]
                # A daemon, so that a frozen server cannot hold up the exit.
                reader = threading.Thread(target=self._read, args=(attempt, release), name="task log", daemon=True)
                self._readers[attempt] = reader
                reader.start()

    def trace_of(self, attempt: Attempt, release: Release) -> Trace | None:
        """Reads the try's log in the calling thread, and returns why the try failed.

        Returns None if the log is missing, cannot be read, or shows no failure.
        """
        try:
            if failure := failure_in_log(read_log(self._settings, release, attempt, self._server)):
                # Reported once, after the comparison: a reason that changed later would count as a new error.
                return failure.trace(self._secrets, lambda: self._good_log(attempt, release))
        except SourceError as error:
            log.warning("cannot read the log of %r in %r: %s", attempt.task_id, attempt.dag_id, error)
        return None

    def _read(self, attempt: Attempt, release: Release) -> None:
        if trace := self.trace_of(attempt, release):
            self._on_found({attempt.keys[0]: trace})

    def _good_log(self, attempt: Attempt, release: Release) -> str:
        """Returns the task's log from the DAG's last successful run, or "" if there is none.

        Tries that failed in that run are skipped.
        """
        if attempt.last_good is None or attempt.in_loop:
            return ""
        run_id, execution_date = attempt.last_good
        for try_number in range(1, TRIES_OF_GOOD_RUN + 1):
            good = attempt._replace(run_id=run_id, execution_date=execution_date, try_number=try_number)
            try:
                text = read_log(self._settings, release, good, self._server)
            except SourceError as error:
                log.info("cannot read the last good log of %r in %r: %s", attempt.task_id, attempt.dag_id, error)
                break
            if not ((failure := failure_in_log(text)) and failure.certain):
                return text
        return ""
