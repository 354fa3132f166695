"""The base of the Matrix and Telegram listeners, which read all of a bot's channels as one stream of events."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel

from alerting.chat.commands import Command
from alerting.chat.listeners.listener import (
    Author,
    Batch,
    ClientT,
    Cursors,
    HeardCommand,
    Listener,
    OpenThread,
    thread_cursor,
)

MOST_STRAYS = 50


class StreamCommand(NamedTuple):
    id: str
    destination: str
    parent_id: str
    """The id of the message that the command replies or reacts to, or of its thread's first message."""
    command: Command
    author: Author
    at: float


class StreamCursor(BaseModel):
    position: Any = None
    strays: list[StreamCommand] = []
    """Commands that reply to a message which is not in the state.

    They are kept for later polls, because the bot may have posted that message just before a crash, without storing its
    id.
    """


class StreamListener(Listener[ClientT]):
    @abstractmethod
    def _read(self, position: Any) -> Iterator[tuple[list[StreamCommand], Any]]:
        """Yields pages of the commands after `position`, each with the stream's position after that page.

        There is always at least one page, which may be empty. A page may repeat earlier commands.
        """

    def _poll(self, threads: Sequence[OpenThread], cursors: Cursors) -> Iterator[Batch]:
        by_message = {(thread.destination, sent): thread for thread in threads for sent in thread.message_ids}
        stream, cursors = self._any_client.account, dict(cursors)
        state = StreamCursor.model_validate(cursors.get(stream, {}))
        for page, position in self._read(state.position):
            commands, moved, strays = [], dict[str, Any](), {}
            for said in [*state.strays, *page]:
                if (thread := by_message.get((said.destination, said.parent_id))) is None:
                    strays[said.destination, said.id] = said
                    continue
                cursor = thread_cursor(thread.destination, thread.message_ids[0])
                if said.id not in cursors.get(cursor, ()):
                    moved[cursor] = cursors[cursor] = [*cursors.get(cursor, ()), said.id]
                    commands.append(HeardCommand(thread.key, said.id, said.command, said.author, said.at))
            before, state = state, StreamCursor(position=position, strays=list(strays.values())[-MOST_STRAYS:])
            if state != before:
                moved[stream] = state.model_dump(mode="json")
            if moved:
                yield Batch(commands, moved)
