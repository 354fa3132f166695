"""Read-only checks of Grafana's datasource and contact points. A failed check raises an error that says what to fix."""

import re
from collections.abc import Iterator, Mapping

from airflow_oncall.grafana.api import ALERTING, GrafanaApi, connect
from airflow_oncall.grafana.settings import GrafanaSettings
from alerting.rules.for_grafana import FOLDER, grafana_title
from alerting.rules.grafanalib_compat import Json
from alerting.rules.monitoring import watchdog
from alerting.rules.queries import JobQueries
from alerting.rules.rule import SEVERITY_LABELS
from exporter.errors import ConfigError, OncallError, SourceError

_STOCK_ADDRESS = "example@email.com"
_SILENT_CONTACT_POINT = "airflow-oncall-silent"
"""The name of a contact point that release 0.1.0 created, and that notifies nobody."""
_WRITTEN_MATCHER = re.compile(r'\s*"?(.+?)"?\s*(=~|!~|!=|=)\s*"?(.*?)"?\s*')


class UnconfirmedError(OncallError):
    """Raised when Grafana's alerting may be set up correctly, but our account has no right to check it."""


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


def check_watchdog_notifies(settings: GrafanaSettings) -> str:
    """Checks that Grafana's "exporter is down" alert reaches a real recipient, and returns a line that names it."""
    api = connect(settings)
    integrations = api.get(f"{ALERTING}/contact-points") or []
    require_contact_points(api, settings)
    notified = [settings.contact_point] if settings.contact_point else _routed_to(api, settings)
    real = [one for one in integrations if one["name"] in notified and _reaches_somebody(one)]
    if not real:
        raise ConfigError(
            f"nobody would hear that the exporter is down: Grafana sends that alert to {_listed(notified)}, with no"
            " real recipient; add a contact point in Grafana and name it in grafana.contact_point"
        )
    working = _working_contact_points(api, real, "that the exporter is down")
    if escalation := [one for one in integrations if one["name"] == settings.escalation_contact_point]:
        _working_contact_points(api, escalation, "that a page is unacknowledged")
    return f"if the exporter is down, Grafana notifies {_listed(working)}"


def _working_contact_points(api: GrafanaApi, integrations: list[Json], alert_text: str) -> list[str]:
    """Returns the names of the contact points among `integrations` that do not depend on e-mail.

    If all of them are e-mail, returns those, but raises unless Grafana is known to have a mail server. The error's
    message uses `alert_text` to say which alert would be lost.
    """
    if others := {one["name"] for one in integrations if one["type"] != "email"}:
        return sorted(others)
    names, has_smtp = sorted({one["name"] for one in integrations}), _has_smtp(api)
    if has_smtp is None:
        raise UnconfirmedError(
            f"only e-mail to {_listed(names)} would report {alert_text}. That needs [smtp] in Grafana's config, which"
            " is off by default and which only a server admin may read: send a test from the contact point's page"
        )
    if not has_smtp:
        raise ConfigError(
            f"nobody would hear {alert_text}: {_listed(names)} is e-mail, and Grafana has no mail server; enable"
            " [smtp] in its config, or GF_SMTP_ENABLED in the compose stack's .env"
        )
    return names


def _has_smtp(api: GrafanaApi) -> bool | None:
    try:
        enabled = api.get("/api/admin/settings").get("smtp", {}).get("enabled")
    except SourceError:
        return None
    return None if enabled is None else str(enabled).lower() in ("1", "t", "true", "y", "yes", "on")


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
    return _receivers(api.get(f"{ALERTING}/policies"), labels)


def _receivers(policy: Json, labels: Mapping[str, str], inherited: str = "") -> list[str]:
    """Returns the contact points to which Grafana's notification `policy` sends an alert with these labels.

    As in Alertmanager, the first child policy that matches wins, unless it has `continue`.
    """
    own = policy.get("receiver") or inherited
    found: list[str] = []
    for child in policy.get("routes") or []:
        if all(_matcher_fits(labels.get(label, ""), operator, value) for label, operator, value in _matchers(child)):
            found += _receivers(child, labels, own)
            if not child.get("continue"):
                break
    return found or [own]


def _matchers(policy: Json) -> Iterator[tuple[str, ...]]:
    yield from policy.get("object_matchers") or []
    yield from (parts.groups() for parts in map(_WRITTEN_MATCHER.fullmatch, policy.get("matchers") or []) if parts)
    for key, operator in (("match", "="), ("match_re", "=~")):
        yield from ((label, operator, value) for label, value in (policy.get(key) or {}).items())


def _matcher_fits(actual: str, operator: str, value: str) -> bool:
    try:
        same = bool(re.fullmatch(value, actual)) if "~" in operator else actual == value
    except re.error:  # Go's dialect has a few forms that Python's lacks.
        return False
    return same != operator.startswith("!")


def _reaches_somebody(integration: Json) -> bool:
    addresses = str(integration["settings"].get("addresses")).strip("<> ")
    return bool(integration["name"] != _SILENT_CONTACT_POINT and addresses != _STOCK_ADDRESS)


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names))
