"""Polls the chat for commands in a background thread, so that a slow chat delays no message and no decision."""

import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from sqlalchemy import select

from alerting.chat.client import ChatError, RateLimited
from alerting.chat.listeners.listener import POLL_INTERVAL, Cursors, HeardCommand, Listener, OpenThread, thread_cursor
from alerting.isolation import isolated
from alerting.outbox.pacing import LONGEST_RETRY_AFTER
from alerting.store.backend import StateError
from alerting.store.records import RECENTLY_CLOSED
from alerting.store.state import State
from alerting.store.store import StateStore
from alerting.store.tables import OutboxMessage, ThreadRow
from exporter.errors import first_line
from exporter.settings import MINUTE

log = logging.getLogger(__name__)

_CURSOR = "cursor"
CLOSED_THREADS_POLLED = 5
CHECK_EVERY = 5 * MINUTE
LONGEST_CATCHING_UP = 2 * MINUTE


class Poller:
    def __init__(
        self,
        listener: Listener[Any],
        store: StateStore,
        handle: Callable[[HeardCommand, State], None],
        on_heard: Callable[[], None],
    ) -> None:
        self._listener, self._store, self._handle, self._on_heard = listener, store, handle, on_heard
        self._faults: dict[str, str | None] = {}
        """The current errors: the last poll's under the key "", and each channel's last check under its name."""
        self._checked_at = dict.fromkeys(listener.clients, -math.inf)
        self._catching_up_until = -math.inf
        self._stopped = threading.Event()

    def start(self) -> None:
        self._start_catching_up()
        threading.Thread(target=self._loop, name="chat commands", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    @property
    def works(self) -> bool | None:
        """Whether commands can be read from the chat. None before the first poll, and on a standby replica."""
        faults = list(self._faults.values())
        return not any(faults) if faults else None

    @property
    def catching_up(self) -> bool:
        """Whether a command that was written while no service was polling may still be unread."""
        return time.monotonic() < self._catching_up_until

    def poll(self) -> float:
        """Reads and handles new commands, if this replica is the leader. Returns the seconds until the next poll."""
        if not self._store.leading:
            self._faults = {}
            self._start_catching_up()
            return POLL_INTERVAL / 5
        try:
            self._read_commands()
            self._record_result("", None)
            self._check_one_channel()
        except StateError:
            # The store logs its own errors. Commands that it did not save are read again at the next poll.
            return POLL_INTERVAL
        except RateLimited as error:
            self._record_result("", error)
            return max(POLL_INTERVAL, min(error.retry_after, LONGEST_RETRY_AFTER))
        except Exception as error:
            self._record_result("", error)
        if self._listener.has_read_all or self._faults[""]:
            self._catching_up_until = -math.inf
        return POLL_INTERVAL

    def _loop(self) -> None:
        while not self._stopped.wait(self.poll()):
            pass

    def _start_catching_up(self) -> None:
        self._catching_up_until = time.monotonic() + LONGEST_CATCHING_UP

    def _read_commands(self) -> None:
        with self._store.transaction() as state:
            threads, cursors = open_threads(state), read_cursors(state)
        for batch in self._listener.poll(threads, cursors):
            if self._stopped.is_set():
                return
            with self._store.transaction() as state:
                if not self._store.leading:
                    return
                for heard in batch.commands:
                    with isolated(f"a command in {heard.thread}"):
                        self._handle(heard, state)
                move_cursors(state, batch.cursors)
            if batch.commands:
                self._on_heard()

    def _check_one_channel(self) -> None:
        """Checks that one channel's commands can be read, and deletes the cursors of its closed threads.

        This finds a missing permission before somebody needs a command. A poll checks only one channel, to stay within
        the rate limit.
        """
        destination = min(self._checked_at, key=self._checked_at.__getitem__)
        if time.monotonic() - self._checked_at[destination] < CHECK_EVERY or self._stopped.is_set():
            return
        self._checked_at[destination] = time.monotonic()
        try:
            self._listener.obstacles(destination)
            self._record_result(destination, None)
        except ChatError as error:
            self._record_result(destination, error)
        with suppress(StateError), self._store.transaction() as state:
            drop_cursors_of_closed_threads(state, [destination])

    def _record_result(self, where: str, error: Exception | None) -> None:
        reason = None
        if error:
            reason = str(error) if isinstance(error, ChatError) else f"{type(error).__name__}: {first_line(error)}"
        if reason and reason not in self._faults.values():
            log.warning("cannot read commands from the chat: %s", reason)
        self._faults = self._faults | {where: reason}


def open_threads(state: State) -> list[OpenThread]:
    """Returns the chat threads to poll: the open ones, newest first, then a few that have just closed.

    People often write down the fix just after a thread has closed. A thread whose first message has not been delivered
    yet is left out.
    """
    closed = select(ThreadRow.id).where(ThreadRow.closed > state.now - RECENTLY_CLOSED)
    just_closed = closed.order_by(ThreadRow.closed.desc(), ThreadRow.id).limit(CLOSED_THREADS_POLLED)
    query = (
        select(OutboxMessage.thread, OutboxMessage.key, OutboxMessage.destination, OutboxMessage.remote_id)
        .join(ThreadRow, ThreadRow.id == OutboxMessage.thread)
        .where(ThreadRow.closed.is_(None) | ThreadRow.id.in_(just_closed.correlate(None)))
        .order_by(ThreadRow.closed.is_not(None), ThreadRow.opened.desc(), OutboxMessage.id)
    )
    roots, replies = [], defaultdict(list)
    for thread, key, destination, remote_id in state.session.execute(query):
        if destination and remote_id and key == thread:
            roots.append((thread, destination, remote_id))
        elif remote_id:
            replies[thread, destination].append(remote_id)
    return [OpenThread(key, destination, [root, *replies[key, destination]]) for key, destination, root in roots]


def read_cursors(state: State) -> Cursors:
    found = {name: state.get(_CURSOR, name) for name in state.keys(_CURSOR)}
    return {name: value for name, value in found.items() if value is not None}


def move_cursors(state: State, cursors: Cursors) -> None:
    for name, value in cursors.items():
        state.put(_CURSOR, name, value)


def drop_cursors_of_closed_threads(state: State, destinations: Collection[str]) -> None:
    """Deletes the stored read positions of the threads in these channels that are no longer polled.

    Such a thread is never polled again.
    """
    kept = {
        thread_cursor(thread.destination, message_id)
        for thread in open_threads(state)
        for message_id in thread.message_ids
    }
    in_these_channels = tuple(thread_cursor(destination, "") for destination in destinations)
    for name in state.keys(_CURSOR):
        if name.startswith(in_these_channels) and name not in kept:
            state.delete(_CURSOR, name)
