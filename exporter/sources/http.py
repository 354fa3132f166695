"""Requests to a server that the config names."""

from typing import Any, Self

import requests
from pydantic import FilePath, model_validator
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from exporter.errors import SourceError, first_line
from exporter.settings import Interval, Secret, Section


class HttpAccess(Section):
    """The keys of every section that names a server."""

    username: str | None = None
    """For basic authentication."""
    password: Secret | None = None
    token: Secret | None = None
    """A bearer token."""
    ca_file: FilePath | None = None
    """The certificate of a private CA."""
    timeout: Interval = 20
    """Of one request or SQL statement."""

    @model_validator(mode="after")
    def _one_kind_of_login(self) -> Self:
        if self.token and self.username:
            raise ValueError("give either token, or username and password")
        if bool(self.username) != bool(self.password):
            raise ValueError("username and password go together")
        if self.token and not all("!" <= character <= "~" for character in self.token.get_secret_value()):
            raise ValueError("token has a space, a line break or a character outside ASCII")
        return self


class HttpClient:
    def __init__(self, base_url: str, access: HttpAccess) -> None:
        self.base_url = base_url
        self._access = access
        self._session = requests.Session()
        if access.token:
            self._session.headers["Authorization"] = f"Bearer {access.token.get_secret_value()}"
        elif access.username and access.password:
            self._session.auth = (access.username.encode(), access.password.get_secret_value().encode())  # type: ignore[assignment]

    def retry(self, policy: Retry) -> None:
        self._session.mount(self.base_url, HTTPAdapter(max_retries=policy))

    def close(self) -> None:
        self._session.close()

    def request(self, method: str, path: str, **options: Any) -> requests.Response:
        """The answer, whatever its status. No answer is a `SourceError`, which never shows `path`."""
        verify = str(self._access.ca_file) if self._access.ca_file else True
        try:
            return self._session.request(
                method, self.base_url + path, timeout=self._access.timeout, verify=verify, **options
            )
        except requests.Timeout as error:
            raise SourceError(f"{self.base_url} did not answer within {self._access.timeout:g} s") from error
        except requests.RequestException as error:
            raise SourceError(f"{self.base_url}: {_root_cause(error)}") from error


def _root_cause(error: BaseException) -> str:
    """The outer errors repeat the whole URL, and some APIs put their token in it."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return first_line(error) if not isinstance(error, requests.RequestException) else type(error).__name__
