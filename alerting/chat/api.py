"""The HTTP code that the Slack, Mattermost, Matrix and Telegram clients share."""

import hashlib
import logging
from dataclasses import dataclass, replace
from typing import Any

from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from alerting.chat.client import ChatError, MessageFailed, MessageRefused, Pace, RateLimited
from alerting.chat.markup import Message
from alerting.chat.settings import HANDLES, ChatSettings
from exporter.errors import SourceError, first_line
from exporter.sources.http import HttpClient

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ApiResponse:
    status: int
    body: dict[str, Any]
    """The response's JSON object. Empty if the body is anything else, such as a proxy's error page."""
    retry_after: float
    items: list[Any] | None
    """The response's body if it is a JSON array, or else None."""


class ApiClient:
    """The base class of the Slack, Mattermost, Matrix and Telegram clients."""

    default_pace: Pace
    pace_is_per_token = False
    token_in_header = True

    def __init__(self, settings: ChatSettings) -> None:
        self.kind = settings.kind
        self.channel = settings.channel
        self.destination = f"{settings.kind} {settings.channel}"
        self.pace = self.default_pace._replace(per_minute=settings.per_minute or self.default_pace.per_minute)
        self.token = settings.token.get_secret_value() if settings.token else ""
        self.account = f"{self.kind} {hashlib.sha256(f'{settings.api_url} {self.token}'.encode()).hexdigest()[:16]}"
        """An id for the bot's account, made from a hash so that it does not reveal the token."""
        self.pace_shared_by = self.account if self.pace_is_per_token else self.destination
        access = settings if self.token_in_header else settings.model_copy(update={"token": None})
        self._http = HttpClient(settings.api_url, access)

    def request(self, method: str, path: str, **options: Any) -> ApiResponse:
        try:
            # A redirect would turn a POST into a GET, whose success delivers nothing.
            response = self._http.request(method, path, allow_redirects=False, **options)
        except SourceError as error:
            # `from None`: the underlying errors quote the URL, which can hold the token.
            raise ChatError(self.describe(error)) from None
        try:
            body = response.json()
        except ValueError:
            body = None
        try:
            retry_after = Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
        except InvalidHeader:
            retry_after = 0
        items = body if isinstance(body, list) else None
        return ApiResponse(response.status_code, body if isinstance(body, dict) else {}, retry_after, items)

    def describe(self, cause: object) -> str:
        return f"{self.kind}: {first_line(str(cause).replace(self.token, '***'))}"

    def fault(self, answer: ApiResponse, cause: object) -> ChatError:
        """Returns the `ChatError` to raise for a failed response, chosen by its HTTP status.

        `cause` is the chat service's own error text, if it gave one.
        """
        if not cause:
            cause = "too many requests" if answer.status == 429 else "the answer is not from its API; check chat.url"
        reason = self.describe(f"HTTP {answer.status}, {cause}")
        if answer.status == 429 or answer.retry_after:
            return RateLimited(reason, answer.retry_after)
        if answer.status == 401:
            return ChatError(f"{reason}; check chat.token")
        if answer.status == 413:
            return MessageRefused(reason)
        if answer.status in (502, 503, 504):
            return ChatError(self.describe(f"HTTP {answer.status}, the service is unavailable"))
        return MessageFailed(reason)

    def with_known_handles(self, message: Message) -> Message:
        """Returns the message with the @ removed from each mention's handle.

        A malformed handle could break the message, so that person's name is shown as plain text.
        """
        return [replace(span, who=self._handle(span.who)) if span.who else span for span in message]

    def _handle(self, written: str) -> str | None:
        form = HANDLES[self.kind]
        if form.matches(written):
            return written.removeprefix("@")
        log.warning("%s cannot mention %r: the rota must give %s", self.kind, written, form.description)
        return None
