"""The interface of the listeners, and the values that they take and return."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from alerting.chat.api import ApiClient
from alerting.chat.commands import Command
from alerting.chat.settings import ChatSettings

POLL_INTERVAL = 5.0
"""The seconds between two polls. Each listener's requests per poll are set to fit the rate limit at this interval."""

Cursors = Mapping[str, Any]
"""How far each thread and stream has been read, as JSON values."""


class OpenThread(NamedTuple):
    key: str
    destination: str
    message_ids: Sequence[str]
    """The ids of all the bot's messages in the thread, starting with the thread's first message."""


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
    """When the command was written, by the chat server's clock. None if the chat does not report it."""


class Batch(NamedTuple):
    """New commands, with the read positions after them.

    The caller must store a batch in one transaction before it asks for the next.
    """

    commands: list[HeardCommand]
    cursors: Cursors
    """Only the cursors that have moved."""


ClientT = TypeVar("ClientT", bound=ApiClient)


class Listener(ABC, Generic[ClientT]):
    """Polls the channels of one bot token for commands.

    It has its own HTTP connections, so that polling never delays a post.
    """

    client_type: type[ClientT]
    has_read_all = True
    """False while some thread has never been read, because the last poll reached its limit of requests."""

    def __init__(self, channels: Sequence[ChatSettings]) -> None:
        clients = [self.client_type(channel) for channel in channels]
        self.clients = {client.destination: client for client in clients}
        self._any_client = clients[0]

    def poll(self, threads: Sequence[OpenThread], cursors: Cursors) -> Iterator[Batch]:
        """Yields batches of the commands that are new since `cursors`.

        If one channel fails, its `ChatError` is raised after the other channels have been read.
        """
        return self._poll([thread for thread in threads if thread.destination in self.clients], cursors)

    @abstractmethod
    def obstacles(self, destination: str) -> list[str]:
        """Checks that commands can be read in the channel, without consuming any.

        Returns the reasons why reactions cannot be read, or an empty list if they can. Raises `ChatError` if replies
        cannot be read.
        """

    def second_reader(self, cursors: Cursors | None) -> str | None:
        """Returns a warning if another program polls the same bot and takes its commands, or else None.

        If the service is running, pass its stored read positions as `cursors`: they record any such conflict. With
        None, the chat service is asked directly.
        """
        return None

    @abstractmethod
    def _poll(self, threads: Sequence[OpenThread], cursors: Cursors) -> Iterator[Batch]: ...


def thread_cursor(destination: str, root_id: str) -> str:
    """Returns the key under which the ids of a thread's handled commands are stored.

    The key stays the same when the bot's token changes.
    """
    return f"{destination} {root_id}"
