"""Logging to standard error, with no secret in it."""

import logging
from collections.abc import Iterable

from airflow_oncall.config import Config
from exporter.errors import mask_url_passwords


class _MaskingFormatter(logging.Formatter):
    """Our own messages hold no secrets; this guards against those of libraries, and against tracebacks."""

    def __init__(self, secrets: Iterable[str]) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
        self._secrets = sorted(secrets, key=len, reverse=True)

    def format(self, record: logging.LogRecord) -> str:
        text = super().format(record)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return mask_url_passwords(text)


def set_up_logging(config: Config, level: int = logging.INFO) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_MaskingFormatter(config.secrets()))
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler], force=True)
    for package in ("airflow_oncall", "alerting", "exporter"):
        logging.getLogger(package).setLevel(level)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
