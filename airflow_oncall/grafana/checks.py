"""Read-only checks of a Grafana. Each returns a line, or raises an error that says what to fix."""

from airflow_oncall.grafana.api import ALERTING, GrafanaApi, connect
from airflow_oncall.grafana.policies import receivers
from airflow_oncall.grafana.settings import GrafanaSettings
from alerting.rules.for_grafana import FOLDER, grafana_title
from alerting.rules.grafanalib_compat import Json
from alerting.rules.monitoring import watchdog
from alerting.rules.queries import JobQueries
from alerting.rules.rule import SEVERITY_LABELS
from exporter.errors import ConfigError

_STOCK_ADDRESS = "example@email.com"
_LEADS_NOWHERE = "airflow-oncall-silent"
"""A contact point that 0.1.0 made."""


def check_datasource(settings: GrafanaSettings) -> str:
    api = connect(settings)
    uid = settings.datasource_uid
    datasource = api.find(f"/api/datasources/uid/{uid}")
    if datasource and datasource["type"] == "prometheus":
        return f"datasource {datasource['name']!r} is of type prometheus"
    fault = f"datasource {uid} is of type {datasource['type']}" if datasource else f"no datasource has the uid {uid}"
    fitting = [f"{one['uid']} ({one['name']!r})" for one in api.get("/api/datasources") if one["type"] == "prometheus"]
    remedy = "set grafana.datasource_uid to " + (
        " or ".join(fitting[:10]) or "that of a new one of type prometheus, which serves VictoriaMetrics too"
    )
    raise ConfigError(f"in Grafana, {fault}: {remedy}")


def check_watchdog_is_heard(settings: GrafanaSettings) -> str:
    api = connect(settings)
    integrations = api.get(f"{ALERTING}/contact-points") or []
    require_contact_points(api, settings)
    told = [settings.contact_point] if settings.contact_point else _routed_to(api, settings)
    heard = sorted({one["name"] for one in integrations if one["name"] in told and _reaches_somebody(one)})
    if not heard:
        raise ConfigError(
            f"nobody would hear that the exporter is down: Grafana sends that alert to {_listed(told)}, with no real"
            " recipient; add a contact point in Grafana and name it in grafana.contact_point"
        )
    return f"if the exporter is down, Grafana tells {_listed(heard)}"


def require_contact_points(api: GrafanaApi, settings: GrafanaSettings) -> None:
    for key in ("contact_point", "escalation_contact_point"):
        if name := getattr(settings, key):
            _require_contact_point(api, key, name)


def _require_contact_point(api: GrafanaApi, key: str, name: str) -> None:
    integrations = api.get(f"{ALERTING}/contact-points") or []
    if all(one["name"] != name for one in integrations):
        usable = sorted({one["name"] for one in integrations if _reaches_somebody(one)})
        remedy = f"set grafana.{key} to one of {_listed(usable[:10])}" if usable else "add it in Grafana"
        raise ConfigError(f"Grafana has no contact point {name!r} with an integration: {remedy}")


def _routed_to(api: GrafanaApi, settings: GrafanaSettings) -> list[str]:
    rule = watchdog(JobQueries(settings.job))
    title = grafana_title(rule, settings.job)
    labels = {
        "alertname": title,
        "grafana_folder": FOLDER,
        "severity": SEVERITY_LABELS[rule.severity],
        "job": settings.job,
    }
    return receivers(api.get(f"{ALERTING}/policies"), labels)


def _reaches_somebody(integration: Json) -> bool:
    addresses = str(integration["settings"].get("addresses")).strip("<> ")
    return bool(integration["name"] != _LEADS_NOWHERE and addresses != _STOCK_ADDRESS)


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names))
