"""Loads the config file and the environment variables into one validated object."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, SecretStr

from airflow_oncall.grafana.settings import GrafanaSettings
from airflow_oncall.web.settings import LoginSettings
from alerting.settings import AlertingSettings
from exporter.settings import Secret, tidy_key, validate
from exporter.words import some_of
from exporter.yaml_text import read_yaml

DEFAULT_FILE = Path("airflow-oncall.yaml")
ENV_PREFIX = "AIRFLOW_ONCALL_"


class Config(AlertingSettings):
    hook_token: Secret | None = None
    """The bearer token that the POST endpoints require. Without a token, they are off."""
    series_budget: int = Field(100_000, gt=0)
    """When the exporter would serve more series than this, it leaves out detail."""
    series_detail: bool = True
    """Set to false to leave out the series that the on-call wall and the alert rules do not need."""
    login: LoginSettings | None = None
    """See docs/web-ui.md. Without it the web UI is open and read-only, and shows no error text."""
    grafana: GrafanaSettings = GrafanaSettings()
    """See docs/dashboards.md."""

    def secrets(self) -> set[str]:
        """Returns the values of all secret settings, so that they can be masked in any output."""
        return set(_secrets_in(self))


def _secrets_in(value: object) -> Iterator[str]:
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, BaseModel | Mapping):
        yield from _secrets_in(list(dict(value).values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secrets_in(item)


def load_config(path: Path | None = None) -> Config:
    """Loads and validates the config. Environment variables override the file."""
    path = path or (DEFAULT_FILE if DEFAULT_FILE.exists() else None)
    given = (read_yaml(path) if path else None) or {}
    overrides = _environment_keys()
    for keys, value in overrides:
        given = _with_value(given, keys, value)
    variables = some_of([ENV_PREFIX + "__".join(keys).upper() for keys, _ in overrides], 10)
    origins = ([str(path)] if path else []) + ([f"the environment ({variables})"] if overrides else [])
    return validate(Config, given, " and ".join(origins))


def _environment_keys() -> list[tuple[list[str], str]]:
    found = []
    for name, value in sorted(os.environ.items()):
        keys = name[len(ENV_PREFIX) :].lower().split("__")
        # Ignore unknown top-level names: Kubernetes sets AIRFLOW_ONCALL_PORT and the like for a Service of that name.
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
