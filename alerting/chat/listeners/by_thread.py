"""The base of the Slack and Mattermost listeners, which read one thread at a time within a rate limit.

One request for each channel, the scan, shows which threads have changed, and those are read first. The other threads
are read in turn, so a command that the scan misses is still found, but later.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from alerting.chat.client import ChatError, RateLimited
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
from alerting.chat.settings import ChatSettings

REACTION = "reaction"
"""The prefix of a reaction's id. A reaction that is removed and added again counts as a new command."""


class FoundCommand(NamedTuple):
    """A command found in a thread, before its author is known to be a person in the channel."""

    id: str
    user: str
    command: Command
    at: float | None


class Root(NamedTuple):
    destination: str
    id: str


class ThreadListener(Listener[ClientT]):
    scans_per_poll: int
    reads_per_poll: int
    polls_between_rereads: int

    def __init__(self, channels: Sequence[ChatSettings]) -> None:
        super().__init__(channels)
        self._polls = 0
        self._scanned_in: dict[str, int] = {}
        self._read_in: dict[Root, int] = {}
        self._changed: set[Root] = set()
        self._faults: dict[str, ChatError] = {}

    @abstractmethod
    def _scan(self, client: ClientT, root_ids: Sequence[str]) -> set[str]:
        """Returns the threads that seem changed since the last call. Threads are named by their first message's id."""

    @abstractmethod
    def _read(self, client: ClientT, root_id: str, thread: OpenThread) -> list[FoundCommand]:
        """Returns all the commands in the thread whose first message is `root_id`, oldest first."""

    @abstractmethod
    def _author(self, client: ClientT, said: FoundCommand) -> Author | None:
        """Returns the command's author, or None if that is a bot or somebody outside the channel."""

    def _root_ids(self, thread: OpenThread) -> Sequence[str]:
        return thread.message_ids[:1]

    def _is_beyond_the_scan(self, root: Root) -> bool:
        """Whether the thread is too far back to appear in the request that lists the channel's changed threads."""
        return False

    def _poll(self, threads: Sequence[OpenThread], cursors: Cursors) -> Iterator[Batch]:
        self._polls += 1
        roots = {Root(thread.destination, root_id): thread for thread in threads for root_id in self._root_ids(thread)}
        self._read_in = {root: poll for root, poll in self._read_in.items() if root in roots}
        self._changed &= roots.keys()
        self._scan_channels(list(roots))
        faults = [*self._faults.values()]
        for root in self._due(list(roots)):
            try:
                yield from self._new_commands(root, roots[root], cursors)
            except RateLimited:
                raise
            except ChatError as error:
                faults.append(error)
            self._read_in[root] = self._polls
            self._changed.discard(root)
        self.has_read_all = all(root in self._read_in for root in roots)
        if faults:
            raise faults[0]

    def _scan_channels(self, roots: Sequence[Root]) -> None:
        destinations = sorted({root.destination for root in roots}, key=lambda name: self._scanned_in.get(name, 0))
        self._faults = {name: fault for name, fault in self._faults.items() if name in destinations}
        for destination in destinations[: self.scans_per_poll]:
            self._scanned_in[destination] = self._polls
            root_ids = [root.id for root in roots if root.destination == destination]
            try:
                changed = self._scan(self.clients[destination], root_ids)
            except RateLimited:
                raise
            except ChatError as error:
                self._faults[destination] = error
            else:
                self._faults.pop(destination, None)
                self._changed |= {Root(destination, root_id) for root_id in changed}

    def _due(self, roots: Sequence[Root]) -> list[Root]:
        def polls_unread(root: Root) -> float:
            return self._polls - self._read_in.get(root, -math.inf)

        readable = sorted(
            (root for root in roots if root.destination not in self._faults), key=polls_unread, reverse=True
        )
        changed = [root for root in readable if root in self._changed]
        # Only one in each poll, so that many old threads cannot use up the rate limit.
        old = [root for root in readable if self._is_beyond_the_scan(root)][:1]
        in_turn = [root for root in readable if polls_unread(root) >= self.polls_between_rereads]
        return list(dict.fromkeys([*changed, *old, *in_turn]))[: self.reads_per_poll]

    def _new_commands(self, root: Root, thread: OpenThread, cursors: Cursors) -> Iterator[Batch]:
        client, cursor = self.clients[root.destination], thread_cursor(*root)
        found = self._read(client, root.id, thread)
        present, stored = {said.id for said in found}, cursors.get(cursor, [])
        counted = [said_id for said_id in stored if said_id in present or not said_id.startswith(REACTION)]
        if counted != stored:
            yield Batch([], {cursor: counted})
        for said in found:
            if said.id not in counted:
                author = self._author(client, said)
                counted = [*counted, said.id]
                commands = [HeardCommand(thread.key, said.id, said.command, author, said.at)] if author else []
                yield Batch(commands, {cursor: counted})
