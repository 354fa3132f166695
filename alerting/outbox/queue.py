"""Which message goes next, and what each outcome means for it. Nothing here talks to the chat."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import delete, func, select, update

from alerting.chat.markup import Message, Span, parse, text_of, without_mentions
from alerting.chat.shorten import shorten
from alerting.state.state import State
from alerting.state.tables import Letter, new_nonce
from exporter.settings import DAY

KEEP_REPLY_TEXT = 7 * DAY
# Longer than a year, so that the thread of a yearly DAG can still be closed.
KEEP_THREAD = 400 * DAY
SIMPLIFIED_LENGTH = 1500


@dataclass(frozen=True)
class Delivery:
    """One request: an edit if it has a `message_id`, else a post."""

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
    """In the last day."""


class Queue:
    def __init__(self, state: State, destination: str) -> None:
        self._state = state
        self._session = state.session
        self._destination = destination

    def take(self, except_threads: Collection[str]) -> Delivery | None:
        """Posts go before edits, and threads in which a mention waits before the others; else the oldest first."""
        waiting = Letter.waiting_since > 0
        is_edit = Letter.remote_id.is_not(None)
        urgent = Letter.thread.in_(select(Letter.thread).where(waiting, Letter.mentions, ~is_edit, ~Letter.reposted))
        candidates = select(Letter.key).where(waiting, Letter.thread.not_in(except_threads))
        key = self._session.scalar(candidates.order_by(is_edit, ~urgent, Letter.id).limit(1))
        return None if key is None else self._prepare(self._letter(key))

    def delivered(self, delivery: Delivery, message_id: str) -> None:
        if letter := self._state.letter(delivery.key):
            letter.destination, letter.remote_id, letter.given_up_at = self._destination, message_id, None
            shown = delivery.revision if delivery.message_id else letter.first_tried_revision
            if shown == letter.revision:
                letter.waiting_since = None

    def refused(self, delivery: Delivery) -> None:
        """It gets two more tries: short and without styles, and then without mentions too."""
        letter = self._state.letter(delivery.key)
        if letter and letter.revision == delivery.revision:
            letter.refusals += 1
            if letter.refusals > 2:
                letter.waiting_since, letter.given_up_at = None, self._state.now

    def target_gone(self, delivery: Delivery) -> None:
        """What was to be edited or replied to is posted again. If that root goes too, the reply stands alone."""
        letter, root = self._state.letter(delivery.key), self._state.letter(delivery.thread)
        if letter and delivery.message_id:
            self._repost(letter)
        elif root and delivery.root_id and not root.reposted:
            self._repost(root)
        elif letter and delivery.root_id:
            letter.thread = letter.key
        else:
            self.refused(delivery)

    def backlog(self) -> Backlog:
        waiting = select(func.count(), func.min(Letter.waiting_since)).where(Letter.waiting_since > 0)
        given_up = select(func.count()).where(Letter.given_up_at > self._state.now - DAY)
        count, oldest = self._session.execute(waiting).one()
        return Backlog(count, oldest, self._session.scalar(given_up) or 0)

    def prune(self) -> None:
        """Replies hold the tracebacks, so their text goes early. Their keys stay, lest they be posted again."""
        now, done, is_reply = self._state.now, Letter.waiting_since.is_(None), Letter.thread != Letter.key
        old_text = (Letter.changed_at < now - KEEP_REPLY_TEXT) & (Letter.text != "")
        self._session.execute(update(Letter).where(done, is_reply, old_text).values(text=""))
        old = done & (Letter.changed_at < now - KEEP_THREAD)
        self._session.execute(delete(Letter).where(old, Letter.key.not_in(select(Letter.thread).where(~old))))

    def _letter(self, key: str) -> Letter:
        return self._session.scalars(select(Letter).filter_by(key=key)).one()

    def _prepare(self, letter: Letter) -> Delivery:
        self._follow_destination(letter)
        root = self._state.letter(letter.thread) if letter.thread != letter.key and not letter.remote_id else None
        if root:
            self._follow_destination(root)
            if root.remote_id is None and root.waiting_since is not None:
                letter, root = root, None
        if letter.first_tried_revision is None:
            letter.first_tried_revision = letter.revision
        message: Message = parse(letter.text) or [Span("(an empty message)")]
        if letter.reposted or letter.refusals > 1:
            message = without_mentions(message)
        if letter.refusals:
            message = _simplified(message)
        nonce = f"{letter.nonce}-{letter.revision}" if letter.remote_id else letter.nonce
        root_id = root.remote_id if root else None
        return Delivery(letter.key, letter.thread, letter.revision, message, nonce, letter.remote_id, root_id)

    def _follow_destination(self, letter: Letter) -> None:
        if letter.remote_id and letter.destination != self._destination:
            self._repost(letter)

    def _repost(self, letter: Letter) -> None:
        letter.remote_id, letter.first_tried_revision, letter.nonce, letter.reposted = None, None, new_nonce(), True
        if letter.waiting_since is None:
            letter.waiting_since = self._state.now


def _simplified(message: Message) -> Message:
    plain = [span if span.who or span.pre else Span(span.text) for span in message]
    return shorten(plain, lambda short: len(text_of(short)) <= SIMPLIFIED_LENGTH)
