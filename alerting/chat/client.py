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
    """The answer does not tell whether the service or this message is at fault."""


class MessageRefused(ChatError):
    """The service will never take this message as it is."""


class MessageGone(ChatError):
    """The message to edit or to reply to was deleted, or is closed to us."""


class Pace(NamedTuple):
    """`burst` requests at once, then `per_minute`."""

    burst: int
    per_minute: float


class Unreachable(NamedTuple):
    handles: list[str]
    """Those whom a mention in the channel would not notify."""
    doubt: str = ""
    """Why the service cannot tell about some others."""


class ChatClient(Protocol):
    """A `nonce` is the same for each retry of one request, so that a service can tell a repeat."""

    destination: str
    """The service and channel in which the ids that `post` returns hold."""
    pace: Pace
    pace_shared_by: str
    """The same for all clients whose messages count against one limit."""

    def post(self, message: Message, nonce: str, root_id: str | None = None) -> str:
        """Returns the new message's id."""

    def edit(self, message: Message, nonce: str, message_id: str) -> None: ...

    def check(self) -> str:
        """Tests the credentials and the channel without posting, and says what it found."""

    def unreachable(self, handles: Collection[str]) -> Unreachable:
        """Looks for the people among the channel's members. Handles are as the rota writes them."""
