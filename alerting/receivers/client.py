"""The interface of a receiver's client, its errors, and an HTTP helper that keeps the receiver's URL secret."""

from contextlib import suppress
from typing import Any, Protocol
from urllib.parse import urlsplit, urlunsplit

import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from alerting.chat.client import Pace
from alerting.receivers.alert_text import AlertText
from alerting.routes import Receiver
from exporter.errors import OncallError, SourceError
from exporter.sources.http import HttpAccess, HttpClient

_REFUSALS = (400, 413, 422)


class ReceiverError(OncallError):
    """A request to a receiver failed, and will be tried again. The error's text contains no secret."""

    def __init__(self, reason: str, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class AlertRefused(ReceiverError):
    """The receiver rejected the message itself, so sending it again unchanged would not help."""


class ReceiverClient(Protocol):
    pace: Pace

    def send(self, text: AlertText) -> None:
        """Sends one message about an alert. An action that this kind of receiver does not support is skipped."""

    def check(self) -> str:
        """Tests the receiver without paging anybody, and returns what it verified, or raises `ReceiverError`."""


def connect(receiver: Receiver) -> ReceiverClient:
    """Returns the client for a receiver, without making a request.

    Each kind's module is imported only when it is used, since Apprise takes 20 MB of memory.
    """
    match receiver.settings.kind:
        case "pagerduty":
            from alerting.receivers.pagerduty import PagerDuty

            return PagerDuty(receiver.settings)
        case "webhook":
            from alerting.receivers.webhook import Webhook

            return Webhook(receiver.settings)
        case "apprise":
            from alerting.receivers.one_way import OneWay

            return OneWay(receiver)


class Endpoint:
    """Makes HTTP requests to a secret URL.

    Errors show no part of the URL, since even the host's name can hold the secret.
    """

    def __init__(self, url: str, access: HttpAccess) -> None:
        parts = urlsplit(url)
        self._origin, self._host = f"{parts.scheme}://{parts.netloc}", parts.hostname or ""
        self._path = urlunsplit(("", "", parts.path, parts.query, ""))
        self._http = HttpClient(self._origin, access)

    def answer(self, method: str, **options: Any) -> requests.Response:
        """Makes a request and returns the response, whatever its status. Raises `ReceiverError` if there is none."""
        try:
            # A redirect would turn a POST into a GET, whose success delivers nothing.
            return self._http.request(method, self._path, allow_redirects=False, **options)
        except SourceError as error:
            reason = str(error).replace(f"{self._origin}: ", "").replace(self._origin, "it")
            raise ReceiverError(reason.replace(self._host, "its host")) from None

    def request(self, method: str, **options: Any) -> requests.Response:
        """Makes a request and returns the response. Raises `ReceiverError` unless the status is 2xx.

        The error never quotes the response's body, which may repeat secrets from the request.
        """
        answer, retry_after = self.answer(method, **options), 0.0
        if 200 <= answer.status_code < 300:
            return answer
        if answer.status_code in _REFUSALS:
            raise AlertRefused(f"HTTP {answer.status_code}, it refuses the request; check its url and key")
        with suppress(InvalidHeader):
            retry_after = Retry().parse_retry_after(answer.headers.get("Retry-After", "0"))
        is_passing = answer.status_code in (408, 429) or answer.status_code >= 500
        raise ReceiverError(f"HTTP {answer.status_code}{'' if is_passing else '; check its url and key'}", retry_after)
