"""Reads an older run's tasks from Airflow when somebody opens that run in the web UI.

The service keeps tasks in memory only for each DAG's newest runs.
"""

import logging
import threading
from collections.abc import Callable
from contextlib import closing
from functools import lru_cache

from exporter.errors import OncallError
from exporter.model.facts import DagFacts, Run
from exporter.settings import MINUTE
from exporter.sources.airflow_access import Archive

log = logging.getLogger(__name__)

KEPT = 8
TIMEOUT = 5.0
"""How many seconds a request waits while another request is reading a run."""
KEPT_FOR = 10 * MINUTE


class OlderRuns:
    """Reads older runs from Airflow one at a time, and caches them, so that a web page's reloads add little load."""

    def __init__(self, open_archive: Callable[[], Archive]) -> None:
        self._open_archive, self._one_at_a_time = open_archive, threading.Lock()
        self._remembered = lru_cache(KEPT)(self._read)

    def facts_up_to(self, run: Run, now: float) -> DagFacts | None:
        """Returns the DAG's runs up to `run`, with that run's tasks, or None if Airflow cannot be read."""
        try:
            return self._remembered(run, now // KEPT_FOR)
        except OncallError as error:
            log.warning("cannot read run %r of %r: %s", run.run_id, run.dag_id, error)
            return None

    def _read(self, run: Run, _period: float) -> DagFacts:
        if not self._one_at_a_time.acquire(timeout=TIMEOUT):
            raise OncallError("another run is still being read")
        try:
            with closing(self._open_archive()) as archive:
                return archive.up_to(run.dag_id, run.run_id)
        finally:
            self._one_at_a_time.release()
