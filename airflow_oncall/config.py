"""The config file and the environment, as one checked object."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, SecretStr

from airflow_oncall.grafana.settings import GrafanaSettings
from alerting.chat.settings import ChatSettings
from alerting.rota.settings import RotaSettings
from alerting.settings import ReportSettings, TracebackSettings
from exporter.errors import ConfigError
from exporter.settings import UTC, Secret, Section, Zone, tidy_key, validate
from exporter.sources.airflow.settings import AirflowSettings
from exporter.sources.freshness import FreshnessSettings
from exporter.sources.statsd.settings import StatsdSettings
from exporter.sources.workers import WorkersSettings
from exporter.verdicts.thresholds import VerdictSettings
from exporter.yaml_text import read_yaml

DEFAULT_FILE = Path("airflow-oncall.yaml")
ENV_PREFIX = "AIRFLOW_ONCALL_"


class Config(Section):
    timezone: Zone = UTC
    state_dir: Path = Path("state")
    hook_token: Secret | None = None
    series_budget: int = Field(100_000, gt=0)
    airflow: AirflowSettings | None = None
    verdicts: VerdictSettings = VerdictSettings()
    statsd: StatsdSettings | None = None
    workers: WorkersSettings = WorkersSettings()
    freshness: FreshnessSettings | None = None
    chat: ChatSettings | None = None
    rota: RotaSettings | None = None
    reports: ReportSettings = ReportSettings()
    tracebacks: TracebackSettings = TracebackSettings()
    grafana: GrafanaSettings = GrafanaSettings()

    def require_airflow(self) -> AirflowSettings:
        if self.airflow is None:
            raise ConfigError(
                f"airflow.database_url is not set, in {DEFAULT_FILE} or as {ENV_PREFIX}AIRFLOW__DATABASE_URL"
            )
        return self.airflow

    def secrets(self) -> set[str]:
        """Every value that must never be shown."""
        return set(_secrets_in(self))


def _secrets_in(section: BaseModel) -> Iterator[str]:
    for _, value in section:
        if isinstance(value, SecretStr):
            yield value.get_secret_value()
        elif isinstance(value, BaseModel):
            yield from _secrets_in(value)


def load_config(path: Path | None = None) -> Config:
    """The environment wins over the file."""
    path = path or (DEFAULT_FILE if DEFAULT_FILE.exists() else None)
    given = (read_yaml(path) if path else None) or {}
    overrides = _environment_keys()
    for keys, value in overrides:
        given = _with_value(given, keys, value)
    origins = ([str(path)] if path else []) + (["the environment"] if overrides else [])
    return validate(Config, given, " and ".join(origins))


def _environment_keys() -> list[tuple[list[str], str]]:
    found = []
    for name, value in sorted(os.environ.items()):
        keys = name[len(ENV_PREFIX) :].lower().split("__")
        # Kubernetes sets AIRFLOW_ONCALL_PORT and the like for a service of our name: those are not mistakes.
        ours = len(keys) > 1 or keys[0].removesuffix("_file") in Config.model_fields
        if name.upper().startswith(ENV_PREFIX) and ours and value:
            found.append((keys, value))
    return found


def _with_value(given: Any, keys: list[str], value: str) -> Any:
    if not keys:
        return value
    section = dict(given) if isinstance(given, Mapping) else {}
    # A secret and its `_file` form are one setting.
    same = [key for key in section if tidy_key(key).removesuffix("_file") == keys[0].removesuffix("_file")]
    if len(keys) > 1 and same:
        return section | {same[0]: _with_value(section[same[0]], keys[1:], value)}
    return {key: old for key, old in section.items() if key not in same} | {keys[0]: _with_value({}, keys[1:], value)}
