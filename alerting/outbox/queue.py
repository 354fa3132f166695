"""The stored messages for the chat: picks the next one to deliver, and records each outcome.

The requests themselves are made in `sender.py`.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, bindparam, delete, func, select, update

from alerting.chat.markup import Message, Span, parse, text_of, without_mentions
from alerting.chat.shorten import shorten
from alerting.store.pruning import KEPT
from alerting.store.state import State
from alerting.store.tables import OutboxMessage, new_nonce
from exporter.settings import DAY

KEEP_REPLY_TEXT = 7 * DAY
SIMPLIFIED_LENGTH = 1500


@dataclass(frozen=True)
class Delivery:
    """One request to the chat: an edit if `message_id` is set, otherwise a new post."""

    key: str
    thread: str
    revision: int
    message: Message
    nonce: str
    message_id: str | None
    root_id: str | None


class Backlog(NamedTuple):
    waiting: int
    oldest_since: float | None
    given_up: int
    """How many messages were given up in the last day."""


class ChannelRoutes(NamedTuple):
    """Selects the outbox messages of one chat channel, by the names of their routes.

    It selects the routes in `routes` or, if `all_but` is set, all other routes. The top-level channel uses `all_but`,
    so it also gets the messages of routes that were removed from the config.
    """

    routes: frozenset[str] = frozenset()
    all_but: bool = True

    @property
    def condition(self) -> ColumnElement[bool]:
        named = OutboxMessage.route.in_(self.routes)
        return ~named if self.all_but else named


# Each channel's statements are built once, since building one costs more than running it.
@cache
def _next_message(routes: ChannelRoutes) -> Select[OutboxMessage]:
    waiting, is_edit = OutboxMessage.waiting_since > 0, OutboxMessage.remote_id.is_not(None)
    urgent = OutboxMessage.thread.in_(
        select(OutboxMessage.thread).where(waiting, OutboxMessage.mentions, ~is_edit, ~OutboxMessage.reposted)
    )
    wanted = OutboxMessage.thread.not_in(bindparam("except_threads", expanding=True))
    candidates = select(OutboxMessage).where(waiting, routes.condition, wanted)
    return candidates.order_by(is_edit, ~urgent, OutboxMessage.id).limit(1)


@cache
def _backlog(routes: ChannelRoutes) -> Select[int, float | None, Any]:
    given_up = select(func.count()).where(routes.condition, OutboxMessage.given_up_at > bindparam("given_up_since"))
    figures = func.count(), func.min(OutboxMessage.waiting_since), given_up.correlate(None).scalar_subquery()
    return select(*figures).where(routes.condition, OutboxMessage.waiting_since > 0)


class Queue:
    """The outbox's messages for one channel, within one transaction."""

    def __init__(self, state: State, destination: str, routes: ChannelRoutes) -> None:
        self._routes = routes
        self._state = state
        self._session = state.session
        self._destination = destination

    def take(self, except_threads: Collection[str]) -> Delivery | None:
        """Returns the next message to deliver, skipping `except_threads`, or None if none waits.

        New posts go before edits. Threads with an unsent mention go before other threads. Otherwise the oldest message
        goes first.
        """
        row = self._session.scalar(_next_message(self._routes), {"except_threads": list(except_threads)})
        return self._prepare(row) if row else None

    def delivered(self, delivery: Delivery, message_id: str) -> None:
        if row := self._state.message(delivery.key):
            row.destination, row.remote_id, row.given_up_at = self._destination, message_id, None
            row.first_text = None
            shown = delivery.revision if delivery.message_id else row.first_tried_revision
            if shown == row.revision:
                row.waiting_since = None

    def refused(self, delivery: Delivery) -> None:
        """Records a refusal. The message gets two more tries: shortened and plain, and then also without mentions."""
        row = self._state.message(delivery.key)
        if row and row.revision == delivery.revision:
            row.refusals += 1
            if row.refusals > 2:
                row.waiting_since, row.given_up_at = None, self._state.now

    def target_gone(self, delivery: Delivery) -> None:
        """Handles the deletion of the message that a delivery edits or replies to, by posting that message again.

        If a thread's first message is deleted a second time, the reply is posted on its own.
        """
        row, root = self._state.message(delivery.key), self._state.message(delivery.thread)
        if row and delivery.message_id:
            self._repost(row)
        elif root and delivery.root_id and not root.reposted:
            self._repost(root)
        elif row and delivery.root_id:
            row.thread = row.key
        else:
            self.refused(delivery)

    def backlog(self) -> Backlog:
        figures = self._session.execute(_backlog(self._routes), {"given_up_since": self._state.now - DAY})
        return Backlog(*figures.one())

    def prune(self) -> None:
        """Deletes old messages from the outbox.

        Replies can hold tracebacks, so their text is erased after a week. Their keys stay, so that they are not posted
        again.
        """
        now = self._state.now
        done = OutboxMessage.waiting_since.is_(None)
        is_reply = OutboxMessage.thread != OutboxMessage.key
        old_text = (OutboxMessage.changed_at < now - KEEP_REPLY_TEXT) & (OutboxMessage.text != "")
        self._session.execute(update(OutboxMessage).where(done, is_reply, old_text).values(text=""))
        old = done & (OutboxMessage.changed_at < now - KEPT)
        self._session.execute(
            delete(OutboxMessage).where(old, OutboxMessage.key.not_in(select(OutboxMessage.thread).where(~old)))
        )

    def _prepare(self, row: OutboxMessage) -> Delivery:
        self._repost_if_channel_changed(row)
        root = self._state.message(row.thread) if row.thread != row.key and not row.remote_id else None
        if root:
            self._repost_if_channel_changed(root)
            if root.remote_id is None and root.waiting_since is not None:
                row, root = root, None
        if row.first_tried_revision is None:
            row.first_tried_revision = row.revision
        message: Message = parse(row.first_text or row.text) or [Span("(an empty message)")]
        if row.reposted or row.refusals > 1:
            message = without_mentions(message)
        if row.refusals:
            message = _simplified(message)
        nonce = f"{row.nonce}-{row.revision}" if row.remote_id else row.nonce
        root_id = root.remote_id if root else None
        return Delivery(row.key, row.thread, row.revision, message, nonce, row.remote_id, root_id)

    def _repost_if_channel_changed(self, row: OutboxMessage) -> None:
        """Queues a delivered message to be posted again, if its route now posts to a different channel."""
        if row.remote_id and row.destination != self._destination:
            self._repost(row)

    def _repost(self, row: OutboxMessage) -> None:
        row.remote_id, row.first_tried_revision, row.nonce, row.reposted = None, None, new_nonce(), True
        if row.waiting_since is None:
            row.waiting_since = self._state.now


def _simplified(message: Message) -> Message:
    plain = [span if span.who or span.pre else Span(span.text) for span in message]
    return shorten(plain, lambda short: len(text_of(short)) <= SIMPLIFIED_LENGTH)
