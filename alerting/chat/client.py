"""What the outbox asks of a chat service, and the ways in which that can fail."""

from collections.abc import Collection
from typing import NamedTuple, Protocol

from alerting.chat.markup import Message
from exporter.errors import OncallError


class ChatError(OncallError):
    """No message can get through for now: an outage, or a fault that needs a person."""


class RateLimited(ChatError):
    def __init__(self, reason: str, retry_after: float) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class MessageFailed(ChatError):
    """The request failed, and the response does not show whether the service or this message is at fault."""


class MessageRefused(ChatError):
    """The service will never take this message as it is."""


class MessageGone(ChatError):
    """The message to edit or to reply to was deleted, or is closed to us."""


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
        """Returns the new message's id."""

    def edit(self, message: Message, nonce: str, message_id: str) -> None: ...

    def check(self) -> str:
        """Tests the credentials and the channel without posting, and says what it found."""

    def unreachable(self, handles: Collection[str]) -> Unreachable:
        """Returns which people are not members of the channel. `handles` are written as in the rota."""
