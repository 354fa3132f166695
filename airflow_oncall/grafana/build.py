"""The dashboards, the files from which Grafana provisions itself, and the rules for Prometheus or vmalert."""

import json
from pathlib import Path
from typing import Any

import yaml

from airflow_oncall.config import Config
from airflow_oncall.grafana.content import dashboards, rule_set
from airflow_oncall.grafana.settings import OWN_DATASOURCE, GrafanaSettings
from alerting.rules.for_grafana import FOLDER, grafana_group
from alerting.rules.for_prometheus import prometheus_rules
from alerting.rules.grafanalib_compat import Json
from exporter.errors import ConfigError

_READ_VERBATIM = ("annotations", "model")


def build_files(config: Config, directory: Path) -> list[Path]:
    rules = rule_set(config)
    dashboards_path = config.grafana.dashboards_path or str(directory.resolve() / "dashboards")
    texts = {
        f"dashboards/{dashboard['uid']}.json": json.dumps(dashboard, indent=2, ensure_ascii=False) + "\n"
        for dashboard in dashboards(config)
    }
    texts["provisioning/datasources/airflow-oncall.yaml"] = _provisioning(_datasources(config.grafana))
    texts["provisioning/dashboards/airflow-oncall.yaml"] = _provisioning(_providers(dashboards_path))
    group = grafana_group(rules, config.grafana.datasource_uid)
    texts[f"provisioning/alerting/{rules.name}-rules.yaml"] = _provisioning({"groups": [group.to_json_data()]})
    texts[f"prometheus/{rules.name}-rules.yaml"] = _yaml(prometheus_rules(rules, config.grafana.url))
    return [_write(directory / name, text) for name, text in texts.items()]


def _datasources(settings: GrafanaSettings) -> Json:
    """Grafana overwrites a datasource of the same name, and stops at a second default: ours is neither."""
    ours = {
        "name": OWN_DATASOURCE,
        "uid": OWN_DATASOURCE,
        "type": "prometheus",
        "access": "proxy",
        "url": settings.datasource_url,
        "jsonData": {"timeInterval": "30s"},
    }
    return {"datasources": [ours] if settings.datasource_uid == OWN_DATASOURCE else []}


def _providers(path: str) -> Json:
    # No folderUid: the rules have made the folder by then, with a random one.
    return {"providers": [{"name": FOLDER, "type": "file", "folder": FOLDER, "options": {"path": path}}]}


def _provisioning(content: Json) -> str:
    return _yaml(_escaped({"apiVersion": 1} | content))


def _yaml(content: Json) -> str:
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, width=120)


def _escaped(value: Any) -> Any:
    """Grafana replaces $NAME from its environment, except in a rule's annotations and queries."""
    if isinstance(value, dict):
        return {key: inner if key in _READ_VERBATIM else _escaped(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_escaped(inner) for inner in value]
    return value.replace("$", "$$") if isinstance(value, str) else value


def _write(path: Path, text: str) -> Path:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise ConfigError(f"{path} cannot be written: {error.strerror}") from None
    return path
