"""Sets up logging to standard error, with secrets masked."""

import logging
from collections.abc import Iterable

from airflow_oncall.config import Config
from exporter.masking import mask_secrets


class _MaskingFormatter(logging.Formatter):
    """Masks secrets in each log line. Our own messages hold none, but tracebacks and libraries' messages can."""

    def __init__(self, secrets: Iterable[str]) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
        self._secrets = tuple(secrets)

    def format(self, record: logging.LogRecord) -> str:
        return mask_secrets(super().format(record), self._secrets)


def set_up_logging(config: Config, level: int = logging.INFO) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_MaskingFormatter(config.secrets()))
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler], force=True)
    for package in ("airflow_oncall", "alerting", "exporter"):
        logging.getLogger(package).setLevel(level)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
