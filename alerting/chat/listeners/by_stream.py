"""For services that give a token one stream of all that is said in its channels."""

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
    """The message that it answers, or its thread's root."""
    command: Command
    author: Author
    at: float


class StreamCursor(BaseModel):
    position: Any = None
    strays: list[StreamCommand] = []
    """Answers to messages that we do not know. One may be ours, posted just before a crash and not yet recorded."""


class StreamListener(Listener[ClientT]):
    @abstractmethod
    def _read(self, position: Any) -> Iterator[tuple[list[StreamCommand], Any]]:
        """Pages of commands, at least one, each with the position after it. They may repeat earlier ones."""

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
