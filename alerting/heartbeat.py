"""Calls `heartbeat_url` each minute while the service can read Airflow and send pages.

An outside monitor raises the alarm when the calls stop.
"""

import logging
import threading
import time
from collections.abc import Callable

from pydantic import SecretStr

from alerting.receivers.client import Endpoint, ReceiverError
from exporter.settings import MINUTE
from exporter.sources.http import HttpAccess

log = logging.getLogger(__name__)

INTERVAL = MINUTE
RETRY = 5.0


class Heartbeat:
    def __init__(self, url: SecretStr | None, is_well: Callable[[], bool]) -> None:
        self._endpoint = Endpoint(url.get_secret_value(), HttpAccess()) if url else None
        self._is_well = is_well
        self._error: str | None = None
        self._stopped = threading.Event()

    def start(self) -> None:
        if self._endpoint:
            threading.Thread(target=self._loop, name="heartbeat", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def beat(self) -> bool:
        """Calls the URL if the service is healthy. Returns True if a call was made, even one that failed."""
        if self._endpoint is None or not self._is_well():
            return False
        try:
            self._endpoint.request("GET")
            self._error = None
        except ReceiverError as error:
            if str(error) != self._error:
                log.error("cannot call heartbeat_url: %s", error)
            self._error = str(error)
        return True

    def _loop(self) -> None:
        while not self._stopped.is_set():
            began, pause = time.monotonic(), INTERVAL
            try:
                # With no call made, try again soon, so that a start or a takeover leaves no two-minute gap.
                pause = INTERVAL if self.beat() else RETRY
            except Exception as error:
                log.error("cannot call heartbeat_url: %s", type(error).__name__)
            self._stopped.wait(began + pause - time.monotonic())
