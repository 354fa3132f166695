"""Writes the dashboards, Grafana's provisioning files, and the rule file for Prometheus or vmalert."""

import json
import stat
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from airflow_oncall.config import Config
from airflow_oncall.grafana.content import dashboards, rule_set
from airflow_oncall.grafana.settings import OWN_DATASOURCE, GrafanaSettings
from alerting.rules.for_grafana import FOLDER, grafana_group
from alerting.rules.for_prometheus import prometheus_rules
from alerting.rules.grafanalib_compat import Json
from exporter.errors import ConfigError

_READ_VERBATIM = ("annotations", "model")
_PATH_FOR_A_COPY = "/var/lib/grafana/dashboards/airflow-oncall"
_HIDDEN_BY_SYSTEMD = ("/home", "/root", "/run/user", "/tmp", "/var/tmp")
"""Folders that Grafana cannot see when systemd runs it, because its unit sets ProtectHome and PrivateTmp."""


class Build(NamedTuple):
    files: list[Path]
    still_to_do: str | None


def build_files(config: Config, directory: Path) -> Build:
    rules = rule_set(config)
    files = [
        _write(directory / f"dashboards/{board['uid']}.json", json.dumps(board, indent=2, ensure_ascii=False) + "\n")
        for board in dashboards(config)
    ]
    dashboards_path, still_to_do = _dashboards_path(config.grafana, directory.resolve() / "dashboards")
    group = grafana_group(rules, config.grafana.datasource_uid)
    texts = {
        "provisioning/datasources/airflow-oncall.yaml": _provisioning(_datasources(config.grafana)),
        "provisioning/dashboards/airflow-oncall.yaml": _provisioning(_providers(dashboards_path)),
        f"provisioning/alerting/{rules.name}-rules.yaml": _provisioning({"groups": [group.to_json_data()]}),
        f"prometheus/{rules.name}-rules.yaml": _yaml(prometheus_rules(rules, config.grafana.url)),
    }
    return Build(files + [_write(directory / name, text) for name, text in texts.items()], still_to_do)


def _dashboards_path(settings: GrafanaSettings, built: Path) -> tuple[str, str | None]:
    """Returns the folder from which Grafana should load the dashboards, and an instruction for the user or None.

    The folder is `grafana.dashboards_path` if that is set, and otherwise `built`, where the files were written. If
    other users may not enter `built`, Grafana would refuse to start, so the user is asked to copy the files to another
    folder. Grafana waits for a folder that does not exist yet.
    """
    if settings.dashboards_path:
        return settings.dashboards_path, None
    closed = [folder for folder in (built, *built.parents) if not folder.stat().st_mode & stat.S_IXOTH]
    if not closed:
        return str(built), _note_if_hidden(built)
    return _PATH_FOR_A_COPY, (
        f"{closed[-1]} is closed to other users, such as Grafana's: copy {built} to {_PATH_FOR_A_COPY},"
        " or set grafana.dashboards_path"
    )


def _note_if_hidden(built: Path) -> str | None:
    hidden = next((folder for folder in _HIDDEN_BY_SYSTEMD if built.is_relative_to(folder)), None)
    return hidden and (
        f"Grafana's systemd unit hides {hidden}, so as a service it cannot read {built}: build into a folder such as"
        " /srv/airflow-oncall, or copy the dashboards and set grafana.dashboards_path"
    )


def retire_rules(path: Path) -> int:
    """Rewrites a provisioning file so that Grafana pauses its rules and then deletes them. Returns their number.

    Grafana 13.2.0 can ignore `deleteRules`. The rules then stay, but paused.
    """
    try:
        content = yaml.safe_load(path.read_bytes())
        rules = [(group.get("orgId", 1), rule) for group in content["groups"] for rule in group["rules"]]
        content["deleteRules"] = [{"orgId": org, "uid": rule["uid"]} for org, rule in rules]
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}") from None
    except (yaml.YAMLError, LookupError, TypeError, AttributeError):
        raise ConfigError(f"{path} holds no Grafana rules; give a file from provisioning/alerting") from None
    for _, rule in rules:
        rule["isPaused"] = True
    _write(path, _yaml(content))
    return len(rules)


def _datasources(settings: GrafanaSettings) -> Json:
    """Returns the provisioning entry for our Prometheus datasource, or no entry if the user has chosen their own.

    Our datasource has a distinctive name, because Grafana would overwrite an existing one of the same name. It is not
    marked as the default, because Grafana refuses to start with two defaults.
    """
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
    # Give no folderUid: Grafana has already made the folder for the rules, with a random uid.
    return {"providers": [{"name": FOLDER, "type": "file", "folder": FOLDER, "options": {"path": path}}]}


def _provisioning(content: Json) -> str:
    return _yaml(_escaped({"apiVersion": 1} | content))


def _yaml(content: Json) -> str:
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, width=120)


def _escaped(value: Any) -> Any:
    """Doubles each `$`, because Grafana expands $NAME in provisioning files, except in annotations and queries."""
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
