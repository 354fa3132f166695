"""Everything that `serve` runs: the sources, the chat and the HTTP server."""

import logging
from typing import Self

from airflow_oncall.config import Config
from airflow_oncall.web.app import create_app
from airflow_oncall.web.server import WebServer
from airflow_oncall.wiring import build_alerting, build_monitor
from exporter.metrics.exposition import Exposition

log = logging.getLogger(__name__)

DEFAULT_LISTEN = "127.0.0.1:9112"


class Service:
    def __init__(self, config: Config, listen: str = DEFAULT_LISTEN) -> None:
        self.monitor = build_monitor(config)
        self.alerting = build_alerting(config, self.monitor)
        self._exposition = Exposition(config.series_budget)
        self._server = WebServer(create_app(config, self.monitor, self.alerting, self._scrape), listen)
        self.url = self._server.url

    def __enter__(self) -> Self:
        self.alerting.start()
        self.monitor.start(self._on_refresh)
        self._server.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()
        self.alerting.stop()
        self.monitor.close()

    def _scrape(self) -> bytes:
        return self._exposition.render(self.monitor.snapshot(), self.alerting.samples())

    def _on_refresh(self) -> None:
        self.alerting.on_refresh()
        try:
            # Now, so that no scrape has to wait for it.
            self._scrape()
        except Exception:
            log.exception("cannot write the gauges")
