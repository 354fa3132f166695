"""The interface of the listeners, and the values that they take and return."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from alerting.chat.api import ApiClient
from alerting.chat.commands import Command
from alerting.chat.settings import ChatSettings

POLL_INTERVAL = 5.0
"""The pause between two polls, on which each listener's budget of requests rests."""

Cursors = Mapping[str, Any]
"""How far each thread and stream has been read, as JSON values."""


class OpenThread(NamedTuple):
    key: str
    destination: str
    message_ids: Sequence[str]
    """The ids of all our messages in the thread, the root first."""


class Author(NamedTuple):
    name: str
    handles: Sequence[str]
    """Each way in which a rota could write this person, without the @."""


class HeardCommand(NamedTuple):
    thread: str
    id: str
    command: Command
    author: Author
    at: float | None
    """By the chat's clock, if it says."""


class Batch(NamedTuple):
    """To be stored in one transaction, before the next is asked for."""

    commands: list[HeardCommand]
    cursors: Cursors
    """Only the cursors that have moved."""


ClientT = TypeVar("ClientT", bound=ApiClient)


class Listener(ABC, Generic[ClientT]):
    """Listens in the channels of one token, over connections of its own, so that no post waits for it."""

    client_type: type[ClientT]
    has_read_all = True
    """False while the last poll's budget has left a thread that was never read."""

    def __init__(self, channels: Sequence[ChatSettings]) -> None:
        clients = [self.client_type(channel) for channel in channels]
        self.clients = {client.destination: client for client in clients}
        self._any_client = clients[0]

    def poll(self, threads: Sequence[OpenThread], cursors: Cursors) -> Iterator[Batch]:
        """The commands that `cursors` do not cover. A channel's `ChatError` is raised after the others were read."""
        return self._poll([thread for thread in threads if thread.destination in self.clients], cursors)

    @abstractmethod
    def obstacles(self, destination: str) -> list[str]:
        """Why reactions cannot be heard in the channel. Raises if replies cannot be heard. Consumes no command."""

    def second_reader(self, cursors: Cursors | None) -> str | None:
        """Says so if another program takes the commands that are meant for us.

        `cursors` are those of our running service. With None, no service runs, and the chat itself is asked.
        """
        return None

    @abstractmethod
    def _poll(self, threads: Sequence[OpenThread], cursors: Cursors) -> Iterator[Batch]: ...


def thread_cursor(destination: str, root_id: str) -> str:
    """Names the list of the thread's commands that have been counted. It outlasts a change of token."""
    return f"{destination} {root_id}"
