"""The threads to listen to, and how far each has been read."""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import select

from alerting.chat.listeners.listener import Cursors, OpenThread, thread_cursor
from alerting.store.messages import OutboxMessage, Thread
from alerting.store.state import State

_CURSOR = "cursor"


def open_threads(state: State) -> list[OpenThread]:
    """Those whose root the chat has, newest first."""
    query = (
        select(OutboxMessage.thread, OutboxMessage.key, OutboxMessage.destination, OutboxMessage.remote_id)
        .join(Thread, Thread.id == OutboxMessage.thread)
        .where(Thread.closed.is_(None))
        .order_by(Thread.opened.desc(), OutboxMessage.id)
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
    """A thread that has closed never opens again."""
    kept = {
        thread_cursor(thread.destination, message_id)
        for thread in open_threads(state)
        for message_id in thread.message_ids
    }
    in_these_channels = tuple(thread_cursor(destination, "") for destination in destinations)
    for name in state.keys(_CURSOR):
        if name.startswith(in_these_channels) and name not in kept:
            state.delete(_CURSOR, name)
