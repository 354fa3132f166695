"""The interface of a chat client, and the errors that a client raises."""

from collections.abc import Collection
from typing import NamedTuple, Protocol

from alerting.chat.markup import Message
from exporter.errors import OncallError


class ChatError(OncallError):
    """The chat cannot be used for now, because of an outage or a fault that a person must fix."""


class RateLimited(ChatError):
    def __init__(self, reason: str, retry_after: float) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class MessageFailed(ChatError):
    """The request failed, and the response does not show whether the service or this message is at fault."""


class MessageRefused(ChatError):
    """The chat service will never accept this message as it is, so a retry would not help."""


class MessageGone(ChatError):
    """The message to edit or to reply to was deleted, or the bot may no longer edit it or reply to it."""


class Pace(NamedTuple):
    """A rate limit: `burst` requests at once, and then `per_minute` requests a minute."""

    burst: int
    per_minute: float


class Unreachable(NamedTuple):
    handles: list[str]
    """The handles of the people whom a mention in the channel would not notify."""
    doubt: str = ""
    """Why the chat service could not check some of the other people. Empty if it checked all of them."""


class ChatClient(Protocol):
    """The interface of a chat service.

    Each retry of a request has the same `nonce`, so that repeats can be detected.
    """

    destination: str
    """Names the service and channel. The message ids that `post` returns are valid only there."""
    pace: Pace
    pace_shared_by: str
    """A key that is equal for all clients whose messages count against the same rate limit."""

    def post(self, message: Message, nonce: str, root_id: str | None = None) -> str:
        """Posts the message and returns its id. With `root_id`, it is posted as a reply to that message."""

    def edit(self, message: Message, nonce: str, message_id: str) -> None: ...

    def check(self) -> str:
        """Tests the token and the channel without posting. Returns a line for `doctor`, or raises `ChatError`."""

    def unreachable(self, handles: Collection[str]) -> Unreachable:
        """Returns which people are not members of the channel. `handles` are written as in the rota."""
