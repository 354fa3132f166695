"""Starts and stops all that `serve` runs: the readers of Airflow and other sources, alerting and the HTTP server."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Self

from airflow_oncall.config import Config
from airflow_oncall.memory import release_free_memory
from airflow_oncall.web.app import create_app
from airflow_oncall.web.login import SignIn
from airflow_oncall.web.server import WebServer
from airflow_oncall.wiring import build
from exporter.metrics.exposition import Exposition

log = logging.getLogger(__name__)


class Service:
    def __init__(
        self, config: Config, listen: str, clock: Callable[[], float] | None = None, sign_in: SignIn | None = None
    ) -> None:
        self.monitor, self.alerting = build(config, clock)
        self._exposition = Exposition(config.series_budget, detail=config.series_detail, public_url=config.public_url)
        # One thread renders all scrapes. If each HTTP thread did, each would hold on to megabytes of memory.
        self._renderer = ThreadPoolExecutor(1, "gauges")
        self.server = WebServer(create_app(config, self.monitor, self.alerting, self._scrape, sign_in=sign_in), listen)
        self.url = self.server.url

    def __enter__(self) -> Self:
        self.alerting.start(on_new_evaluation=self._prepare_gauges_in_background)
        self.monitor.start(self.alerting.on_refresh)
        self.server.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.server.stop()
        self.alerting.stop()
        self.monitor.close()
        self._renderer.shutdown()

    def _scrape(self) -> bytes:
        return self._renderer.submit(self._render).result()

    def _render(self) -> bytes:
        evaluation = self.monitor.evaluation()
        return self._exposition.render(evaluation, *self.alerting.gauges(evaluation))

    def _prepare_gauges_in_background(self) -> None:
        with suppress(RuntimeError):  # The service is stopping.
            self._renderer.submit(self.prepare_gauges)

    def prepare_gauges(self) -> None:
        """Renders the gauges' text for /metrics in advance, so that the next scrape is answered quickly."""
        try:
            evaluation = self.monitor.evaluation()
            _, uncovered = self.alerting.gauges(evaluation)
            self._exposition.prepare(evaluation, uncovered)
        except Exception:
            log.exception("cannot write the gauges")
        release_free_memory()
