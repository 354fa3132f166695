"""An HTTP client for the servers in the config, with login, a private CA and a timeout on the whole answer."""

import http.client
import io
import math
import socket
import time
from contextvars import ContextVar
from functools import cache
from typing import Any, Self

import requests
from pydantic import FilePath, model_validator
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from exporter.errors import SourceError, first_line
from exporter.settings import Interval, Secret, Section

_deadline = ContextVar("deadline", default=math.inf)
"""When the request that this thread is making must have its whole answer, by `time.monotonic()`."""


class HttpAccess(Section):
    """The settings for reaching a server: login, CA file and timeout. Every config section for a server has them."""

    username: str | None = None
    """The user name for basic authentication, together with `password`."""
    password: Secret | None = None
    """The password for `username`."""
    token: Secret | None = None
    """A bearer token, in place of `username` and `password`."""
    ca_file: FilePath | None = None
    """The certificate file of a private CA, with which the server's certificate is verified."""
    timeout: Interval = 20
    """How long one request or SQL statement may take."""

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
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, _DeadlineAdapter())
        if access.token:
            self._session.headers["Authorization"] = f"Bearer {access.token.get_secret_value()}"
        elif access.username and access.password:
            self._session.auth = (access.username.encode(), access.password.get_secret_value().encode())  # type: ignore[assignment]

    def retry(self, policy: Retry) -> None:
        self._session.mount(self.base_url, _DeadlineAdapter(max_retries=policy))

    def close(self) -> None:
        self._session.close()

    def request(self, method: str, path: str, *, within: float = math.inf, **options: Any) -> requests.Response:
        """Sends a request and returns the response, whatever its status. Raises `SourceError` if none comes.

        The error never shows `path`. The timeout is for the whole response, and `within` can shorten it. With
        `stream=True` the caller reads the body, and must time that itself.
        """
        verify = str(self._access.ca_file) if self._access.ca_file else True
        timeout = min(within, self._access.timeout)
        earlier = _deadline.set(time.monotonic() + timeout)
        try:
            return self._session.request(method, self.base_url + path, timeout=timeout, verify=verify, **options)
        except requests.RequestException as error:
            # A timeout in the body, or under a retry policy, arrives as a ConnectionError.
            if isinstance(error, requests.Timeout) or time.monotonic() >= _deadline.get():
                raise SourceError(f"{self.base_url} did not answer within {round(timeout, 2):g} s") from error
            raise SourceError(f"{self.base_url}: {_root_cause(error)}") from error
        finally:
            _deadline.reset(earlier)


class _DeadlineAdapter(HTTPAdapter):
    """An adapter for `requests` that applies one deadline to the whole response.

    By itself, `requests` times each read from the socket, so a server that sends a byte now and then never times out.
    """

    def get_connection_with_tls_context(self, *arguments: Any, **options: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*arguments, **options)
        pool.ConnectionCls = _with_deadline(type(pool).ConnectionCls)
        return pool


@cache
def _with_deadline(connection: type) -> type:
    return type(connection.__name__, (connection,), {"response_class": _DeadlineResponse})


class _DeadlineResponse(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *arguments: Any, **options: Any) -> None:
        super().__init__(sock, *arguments, **options)
        self.fp = io.BufferedReader(_DeadlineStream(sock, self.fp.detach()))


class _DeadlineStream(io.RawIOBase):
    def __init__(self, sock: socket.socket, stream: io.RawIOBase) -> None:
        self._socket, self._stream, self._longest_read = sock, stream, sock.gettimeout()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        if (left := _deadline.get() - time.monotonic()) <= 0:
            raise TimeoutError("timed out")
        self._socket.settimeout(self._longest_read and min(left, self._longest_read))
        return self._stream.readinto(buffer)

    def close(self) -> None:
        self._stream.close()
        super().close()


def _root_cause(error: BaseException) -> str:
    """Returns the innermost error's message. The outer errors repeat the whole URL, which can hold a token."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return first_line(error) if not isinstance(error, requests.RequestException) else type(error).__name__
