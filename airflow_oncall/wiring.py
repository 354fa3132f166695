"""Builds the program's parts from the config."""

from contextlib import closing

from airflow_oncall.config import Config
from alerting.service import AlertingService
from exporter.monitor import Monitor
from exporter.snapshot import Snapshot


def read_once(config: Config) -> Snapshot:
    """Writes nothing."""
    with closing(Monitor(config, read_only=True)) as monitor:
        monitor.refresh_all()
        return monitor.snapshot()


def build_alerting(config: Config, monitor: Monitor) -> AlertingService:
    return AlertingService(
        chat=config.chat,
        rota=config.rota,
        reports=config.reports,
        tracebacks=config.tracebacks,
        airflow=config.require_airflow(),
        timezone=config.timezone,
        state_dir=config.state_dir,
        secrets=config.secrets(),
        snapshot=monitor.snapshot,
        prompt_refresh=monitor.airflow.prompt,
    )
