"""Sends requests to Airflow's web server, renews the login when needed, and turns bad responses into errors."""

import math
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any, Self

import requests
from urllib3 import Retry

from exporter.errors import SourceError
from exporter.sources.airflow_api.logins import GoogleLogin, Login, MwaaLogin, PlainLogin, anonymous
from exporter.sources.airflow_common.settings import AirflowSettings
from exporter.sources.http import HttpAccess, HttpClient

Json = dict[str, Any]

_UNAVAILABLE_STATUSES = (429, 502, 503, 504)
# Wait 5 s at most for a `Retry-After`. Longer would delay the refresh, and the next refresh asks again anyway.
_RETRY = Retry(
    total=2,
    read=0,
    status_forcelist=_UNAVAILABLE_STATUSES,
    backoff_factor=0.5,
    retry_after_max=5,
    raise_on_status=False,
)
_LOGIN_PAUSE = 30
"""If a new login did not help, a 403 or a 500 leads to no further login for this many seconds."""
_NAMES_WHAT_IS_ABSENT = re.compile(r"dag|queue|variable|task instance", re.IGNORECASE)


class RefusedError(SourceError):
    """Airflow refused a request, because the login is wrong or lacks a right."""


class AbsentError(SourceError):
    """Airflow answered 404: the DAG, run or other object does not exist. A proxy's 404 does not count."""


class CrashedError(SourceError):
    """The web server answered 500: it is up, but this request made it raise an exception."""


class UnavailableError(SourceError):
    """The web server did not answer in full and in time, or answered 429, 502, 503 or 504."""


class Transport:
    def __init__(self, login: Login, access: HttpAccess, follow_redirects: bool = False) -> None:
        self.requests = 0
        self.timeout = access.timeout
        self._login, self._access, self._follow_redirects = login, access, follow_redirects
        self._client: HttpClient | None = None
        self._futile_login = -math.inf
        self._deadline = math.inf

    @classmethod
    def to(cls, airflow: AirflowSettings) -> Self:
        """Returns a transport with the login that the settings call for, without making any request."""
        if airflow.mwaa:
            return cls(MwaaLogin(airflow.mwaa, airflow.api_url, airflow), airflow)
        return cls((GoogleLogin if airflow.auth else PlainLogin)(str(airflow.api_url), airflow), airflow)

    @property
    def url(self) -> str:
        return self._login.base_url()

    def get(self, path: str, query: Json, accept: str = "application/json", stream: bool = False) -> requests.Response:
        """Sends a GET and returns the response, whatever its status. If the login may have expired, it tries again."""
        response = self._send(path, query, accept, stream)
        if not _login_may_have_expired(response):
            return response
        # Some requests always get a 403 or a 500. They must not cause a new login each time.
        is_ambiguous = response.status_code in (HTTPStatus.FORBIDDEN, HTTPStatus.INTERNAL_SERVER_ERROR)
        if is_ambiguous and time.monotonic() < self._futile_login + _LOGIN_PAUSE:
            return response
        if self._login.forget() or response.status_code == HTTPStatus.INTERNAL_SERVER_ERROR:
            response.close()
            response = self._send(path, query, accept, stream)
            if _login_may_have_expired(response):
                self._futile_login = time.monotonic()
        return response

    def send_once(self, method: str, path: str, query: Json, body: Json) -> requests.Response:
        """Sends a POST or a PATCH, which is never retried. Make a GET first, since only a GET renews the login."""
        return self._send(path, query, "application/json", False, method, body)

    @contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        """Sets a deadline for the `with` block: a request that has not ended after `seconds` fails."""
        self._deadline = time.monotonic() + seconds
        try:
            yield
        finally:
            self._deadline = math.inf

    def allow_login(self) -> None:
        """Ends the pause between logins, so that the next refused request leads to a new login at once."""
        self._futile_login = -math.inf

    def read(self, response: requests.Response, what: str) -> Json:
        """Returns the JSON object of a successful response. Otherwise raises a `SourceError` that fits the status.

        `what` names the requested data in the error. The error never quotes the response, which can hold secrets.
        """
        status = response.status_code
        try:
            body = response.json()
        except ValueError:
            body = None
        if status == HTTPStatus.OK and isinstance(body, dict):
            return body
        said = f"{self.url} answered {status} to a request for {what}"
        if response.is_redirect:
            raise RefusedError(f"{said}, which is a redirect to a login page or another address")
        if _is_refusal(response):
            raise RefusedError(f"{said}: the login is wrong, or may not read that")
        if status == HTTPStatus.NOT_FOUND and isinstance(body, dict) and _names_what_is_absent(body):
            raise AbsentError(said)
        if status == HTTPStatus.INTERNAL_SERVER_ERROR:
            raise CrashedError(said)
        if status in _UNAVAILABLE_STATUSES:
            raise UnavailableError(said)
        raise SourceError(f"{said}, but not as Airflow does" if status == HTTPStatus.OK else said)

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _send(
        self, path: str, query: Json, accept: str, stream: bool, method: str = "GET", body: Json | None = None
    ) -> requests.Response:
        if (time_left := self._deadline - time.monotonic()) <= 0:
            raise UnavailableError(f"{self.url} did not answer in time")
        if self._client is None:
            self._client = anonymous(self.url, self._access)
            self._client.retry(_RETRY)
        login = self._login.headers(path)
        self.requests += 1
        try:
            return self._client.request(
                method,
                path,
                within=time_left,
                params=query,
                json=body,
                headers={"Accept": accept, **login},
                # Without this, a .netrc file would replace the login.
                auth=(lambda request: request) if login else None,
                stream=stream,
                allow_redirects=self._follow_redirects,
            )
        except SourceError as error:
            raise UnavailableError(str(error)) from error


def _login_may_have_expired(response: requests.Response) -> bool:
    """Returns whether the response could be due to an expired login: a redirect, a 401, a 403 or a 500.

    Airflow 3 answers some expired tokens with 403, and its Keycloak provider answers with 500. A managed service may
    redirect to its login page.
    """
    return _is_refusal(response) or response.status_code == HTTPStatus.INTERNAL_SERVER_ERROR


def _is_refusal(response: requests.Response) -> bool:
    return response.is_redirect or response.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


def _names_what_is_absent(body: Json) -> bool:
    return bool(_NAMES_WHAT_IS_ABSENT.search(f"{body.get('title')} {body.get('detail')}"))
