"""A client for Grafana's HTTP API. Each failed request becomes a one-line error message."""

from http import HTTPStatus
from typing import Any

import requests

from airflow_oncall.grafana.settings import GrafanaSettings
from alerting.rules.grafanalib_compat import Json
from exporter.errors import ConfigError, SourceError, first_line
from exporter.sources.http import HttpClient

ALERTING = "/api/v1/provisioning"


class GrafanaApi:
    def __init__(self, settings: GrafanaSettings) -> None:
        if settings.url is None:
            raise ConfigError("grafana.url is not set, in the config file or as AIRFLOW_ONCALL_GRAFANA__URL")
        self.url = settings.url
        self._client = HttpClient(settings.url, settings)

    def get(self, path: str) -> Any:
        return self._body(self._request("GET", path), f"GET {path}")

    def find(self, path: str) -> Any:
        """Returns the JSON at `path`, or None if Grafana answers 404 or 403.

        The two are treated alike, because only an admin can distinguish a missing object from a forbidden one.
        """
        answer = self._request("GET", path)
        unseen = answer.status_code in (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN)
        return None if unseen else self._body(answer, f"GET {path}")

    def send(self, method: str, path: str, body: Json) -> None:
        self._body(self._request(method, path, json=body), f"{method} {path}")

    def _request(self, method: str, path: str, **options: Any) -> requests.Response:
        # Do not follow redirects: a redirected POST becomes a GET, which would look like a success.
        return self._client.request(method, path, allow_redirects=False, **options)

    def _body(self, answer: requests.Response, call: str) -> Any:
        said = f"{self.url} answered {answer.status_code} to {call}"
        if answer.is_redirect:
            target = first_line(answer.headers["Location"].partition("?")[0])
            raise SourceError(f"{said}, pointing to {target}: grafana.url must be Grafana's final address")
        if answer.status_code == HTTPStatus.UNAUTHORIZED:
            raise SourceError(f"{said}: check grafana.token, or grafana.username and grafana.password")
        if answer.status_code == HTTPStatus.FORBIDDEN:
            raise SourceError(f"{said}: the account needs the Editor role, and the right to edit our folder")
        if call == "POST /api/folders" and answer.status_code in (HTTPStatus.CONFLICT, HTTPStatus.PRECONDITION_FAILED):
            raise SourceError(f"{said}: the folder exists; let the account edit it, or rename it if it is not ours")
        try:
            body = answer.json()
        except ValueError:
            raise SourceError(f"{said}, not in JSON: is Grafana up, and grafana.url right, with its path?") from None
        if not answer.ok:
            raise SourceError(f"{said}: {first_line(body.get('message', body) if isinstance(body, dict) else body)}")
        return body


def connect(settings: GrafanaSettings) -> GrafanaApi:
    """Returns a client, after checking that `grafana.url` leads to Grafana 11 or newer.

    Without this check, a URL with a wrong path would make every dashboard and rule seem missing.
    """
    api = GrafanaApi(settings)
    health = api.get("/api/health")
    if not isinstance(health, dict) or "database" not in health:
        raise SourceError(f"{api.url} does not answer like Grafana: check grafana.url")
    major = str(health.get("version")).partition(".")[0]  # Grafana can hide its version.
    if major.isdigit() and int(major) < 11:
        raise SourceError(f"{api.url} is Grafana {major}, and the rules need 11 or newer")
    return api
