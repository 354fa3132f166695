"""Logs in to Airflow's web server by password, token, Google or MWAA. Each login gives headers for every request."""

from base64 import b64encode
from functools import partial
from typing import Any, Protocol

from exporter.errors import SourceError, first_line
from exporter.sources.http import HttpAccess, HttpClient

Headers = dict[str, str]


class Login(Protocol):
    def base_url(self) -> str: ...

    def headers(self, path: str) -> Headers:
        """Returns the headers that authenticate a request for `path`, logging in first if necessary."""

    def forget(self) -> bool:
        """Drops the current session after a refused request. Returns True if logging in again may help."""


def anonymous(url: str, access: HttpAccess) -> HttpClient:
    return HttpClient(url, HttpAccess(ca_file=access.ca_file, timeout=access.timeout))


def _bearer(token: str) -> Headers:
    return {"Authorization": f"Bearer {token}"}


def _missing(extra: str, key: str) -> SourceError:
    return SourceError(
        f"airflow.{key} needs a package that is not installed: run pip install '.[{extra}]' in the checkout"
    )


class PlainLogin:
    """Logs in with a fixed token, as on Astro, or with a user name and password.

    Airflow 2 takes the password as basic authentication. Airflow 3 exchanges it for a token.
    """

    def __init__(self, url: str, access: HttpAccess) -> None:
        self._url, self._access = url, access
        self._token: str | None = None

    def base_url(self) -> str:
        return self._url

    def headers(self, path: str) -> Headers:
        access = self._access
        if access.token:
            return _bearer(access.token.get_secret_value())
        # These paths need no login. We must read the version first, to know which kind of login to use.
        if not access.password or path in ("/api/v2/version", "/api/v2/monitor/health"):
            return {}
        password = access.password.get_secret_value()
        if not path.startswith("/api/v2/"):
            return {"Authorization": "Basic " + b64encode(f"{access.username}:{password}".encode()).decode()}
        self._token = self._token or self._fetch_token(password)
        return _bearer(self._token)

    def forget(self) -> bool:
        had_one, self._token = self._token is not None, None
        return had_one

    def _fetch_token(self, password: str) -> str:
        login = {"username": self._access.username, "password": password}
        response = anonymous(self._url, self._access).request("POST", "/auth/token", json=login, allow_redirects=False)
        try:
            return str(response.json()["access_token"])
        except (ValueError, KeyError, TypeError):
            raise SourceError(f"{self._url} answered {response.status_code} to the login, with no token") from None


class GoogleLogin:
    """Logs in to Cloud Composer with Google credentials."""

    _SCOPE = "https://www.googleapis.com/auth/cloud-platform"

    def __init__(self, url: str, access: HttpAccess) -> None:
        self._url, self._timeout = url, access.timeout
        self._credentials: Any = None

    def base_url(self) -> str:
        return self._url

    def headers(self, path: str) -> Headers:
        try:
            import google.auth
            from google.auth.exceptions import GoogleAuthError
            from google.auth.transport.requests import Request
        except ImportError:
            raise _missing("google", "auth") from None
        headers: Headers = {}
        try:
            self._credentials = self._credentials or google.auth.default([self._SCOPE])[0]
            self._credentials.before_request(partial(Request(), timeout=self._timeout), "GET", self._url, headers)
        except GoogleAuthError as error:
            raise SourceError(f"cannot log in to Google: {first_line(error)}") from None
        return headers

    def forget(self) -> bool:
        self._credentials = None
        return True


class MwaaLogin:
    """Logs in to Amazon MWAA with a web login token.

    `InvokeRestApi` is not used: it takes paths of 64 characters at most, too few to name a run or a log.
    """

    _PATHS = ("/aws_mwaa/login", "/pluginsv2/aws_mwaa/login")
    """The login paths of Airflow 2 and of Airflow 3."""

    def __init__(self, environment: str, url: str | None, access: HttpAccess) -> None:
        """Prepares the login, with no request. If `url` is given, it replaces the web server's address from AWS."""
        self._environment, self._url, self._access = environment, url, access
        self._headers: Headers = {}

    def base_url(self) -> str:
        if self._url is None:
            self._log_in()
        return str(self._url)

    def headers(self, path: str) -> Headers:
        if not self._headers:
            self._log_in()
        return self._headers

    def forget(self) -> bool:
        self._headers = {}
        return True

    def _log_in(self) -> None:
        statuses = []
        for path in self._PATHS:
            host, token = self._web_login_token()
            url = self._url or f"https://{host}"
            answer = anonymous(url, self._access).request("POST", path, data={"token": token}, allow_redirects=False)
            cookies = answer.cookies.get_dict() if answer.ok else {}
            if bearer := cookies.get("_token"):
                self._url, self._headers = url, _bearer(bearer)
                return
            if path == self._PATHS[0] and (session := cookies.get("session")):
                self._url, self._headers = url, {"Cookie": f"session={session}"}
                return
            statuses.append(str(answer.status_code))
        raise SourceError(f"{url} answered {' and '.join(statuses)} to MWAA's login, with no session")

    def _web_login_token(self) -> tuple[str, str]:
        try:
            import boto3
            from botocore.config import Config
            from botocore.exceptions import BotoCoreError, ClientError
        except ImportError:
            raise _missing("aws", "mwaa") from None
        timeout = self._access.timeout
        patience = Config(connect_timeout=timeout, read_timeout=timeout, retries={"mode": "standard"})
        try:
            answer = boto3.Session().client("mwaa", config=patience).create_web_login_token(Name=self._environment)
        except (BotoCoreError, ClientError) as error:
            raise SourceError(f"cannot log in to MWAA: {first_line(error)}") from None
        return answer["WebServerHostname"], answer["WebToken"]
