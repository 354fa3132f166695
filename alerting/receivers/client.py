"""What the outbox asks of a receiver, the ways in which that can fail, and requests to an address that is a secret."""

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
    """The message is kept, and tried again. The text holds no secret."""

    def __init__(self, reason: str, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class AlertRefused(ReceiverError):
    """The receiver will never take this message."""


class ReceiverClient(Protocol):
    pace: Pace

    def send(self, text: AlertText) -> None:
        """Sends nothing for an action that means nothing to this kind of receiver."""

    def check(self) -> str:
        """Tests what can be tested without paging, and says what it found."""


def connect(receiver: Receiver) -> ReceiverClient:
    """Makes no request. Each kind is imported only if it is used, since Apprise takes 20 MB."""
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
    """No error shows any part of its address: some services put the secret in the host's name."""

    def __init__(self, url: str, access: HttpAccess) -> None:
        parts = urlsplit(url)
        self._origin, self._host = f"{parts.scheme}://{parts.netloc}", parts.hostname or ""
        self._path = urlunsplit(("", "", parts.path, parts.query, ""))
        self._http = HttpClient(self._origin, access)

    def answer(self, method: str, **options: Any) -> requests.Response:
        """Whatever its status."""
        try:
            # A redirect would turn a POST into a GET, whose success delivers nothing.
            return self._http.request(method, self._path, allow_redirects=False, **options)
        except SourceError as error:
            reason = str(error).replace(f"{self._origin}: ", "").replace(self._origin, "it")
            raise ReceiverError(reason.replace(self._host, "its host")) from None

    def request(self, method: str, **options: Any) -> requests.Response:
        """Raises unless it succeeds. The body of an answer is never shown, as it may repeat the request."""
        answer, retry_after = self.answer(method, **options), 0.0
        if 200 <= answer.status_code < 300:
            return answer
        if answer.status_code in _REFUSALS:
            raise AlertRefused(f"HTTP {answer.status_code}, it refuses the request; check its url and key")
        with suppress(InvalidHeader):
            retry_after = Retry().parse_retry_after(answer.headers.get("Retry-After", "0"))
        is_passing = answer.status_code in (408, 429) or answer.status_code >= 500
        raise ReceiverError(f"HTTP {answer.status_code}{'' if is_passing else '; check its url and key'}", retry_after)
