"""Builds the config with which the service watches the simulated Airflow."""

from pathlib import Path
from typing import Any

import yaml

from airflow_oncall.config import Config
from exporter.settings import validate
from oncall_demo.world.products import EXPECTED_DELAY, PUBLISH, USUAL_PRODUCER
from oncall_demo.world.specs import HOUR, MINUTE
from oncall_demo.world.world import World

Settings = dict[str, Any]

CONFIG_FILE = "airflow-oncall.yaml"
ROTA = {
    "timezone": "UTC",
    "rotation": {"from": "2024-01-01 09:00", "every": "1d", "who": ["duty-a", "duty-b", "duty-c"]},
}


def source_settings(world: World, folder: Path, database_url: str, flower_url: str, query_url: str | None) -> Settings:
    settings: Settings = {
        "state_dir": str(folder / "state"),
        "airflow": {"database_url": database_url, "ui_url": "https://airflow.example.org", "refresh": "10s"},
        "workers": {"minimum": 3, "flower_url": flower_url},
        "freshness": {
            "database_url": database_url,
            "query": "SELECT project, metric, max(day) AS latest FROM product_metrics GROUP BY 1, 2",
            "delay": f"{EXPECTED_DELAY // HOUR}h",
            "refresh": "10s",
            "produced_by": f"{USUAL_PRODUCER}/{PUBLISH}",
            "projects": _projects(world),
        },
    }
    if query_url:
        settings["statsd"] = {"query_url": query_url}
    return settings


def _projects(world: World) -> Settings:
    projects: Settings = {project: {"metrics": {name: {}}} for project, name in world.missing_metrics}
    for metric in world.metrics:
        if metric.delay and (clock := world.dags[metric.producer].clock):
            producer = f"{metric.producer}/{PUBLISH}"
            keys = {"due": clock.summary, "delay": f"{metric.delay // MINUTE}m", "produced_by": producer}
            projects.setdefault(metric.project, {"metrics": {}})["metrics"][metric.name] = keys
    return projects


def chat_settings(world: World, folder: Path) -> Settings:
    """Writes the demo's rota file, and returns the settings for the chat, the rota, the reports and the tracebacks."""
    rota = folder / "rota.yaml"
    text = yaml.safe_dump(ROTA, sort_keys=False)
    rota.write_text(text.replace("every:", "evry:") if world.rota_broken else text, encoding="utf-8")
    return {
        "chat": {"kind": "terminal"},
        "rota": {"file": str(rota), "backup": "next"},
        "runbook": "https://wiki.example.org/data/on-call",
        "reports": {"freshness_from": "00:00", "freshness_until": "24:00"},
        "tracebacks": {"log_dir": str(folder / "logs")},
    }


def to_config(settings: Settings) -> Config:
    """Builds the config. Unlike `load_config`, it ignores the environment, which may name a real database and chat."""
    return validate(Config, settings, "the demo's config")


def write_config(settings: Settings, path: Path) -> None:
    path.write_text(yaml.safe_dump(settings, sort_keys=False, width=120), encoding="utf-8")
