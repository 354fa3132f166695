"""One transaction on the state database, with access to its key-value records and to the chat's outbox."""

import json
import logging
from functools import cached_property
from typing import Any
from uuid import uuid4

from sqlalchemy import bindparam, delete, insert, select, true, union_all, update
from sqlalchemy.orm import Session

from alerting.chat.markup import parse
from alerting.store.tables import AlertMessage, OutboxMessage, Record
from exporter.printable import storable
from exporter.settings import DAY

log = logging.getLogger(__name__)

# Built once: these run in every step, and building a statement costs more than running it.
_RECORDS = select(Record.kind, Record.key, Record.value)
_THE_RECORD = (Record.kind == bindparam("its_kind")) & (Record.key == bindparam("its_key"))
_NEW_RECORD = insert(Record)
_CHANGED_RECORD = update(Record).where(_THE_RECORD)
_MESSAGE = select(OutboxMessage).where(OutboxMessage.key == bindparam("key"))
_UNDELIVERED_POSTS = select(
    OutboxMessage.key, OutboxMessage.mentions & OutboxMessage.remote_id.is_(None) & ~OutboxMessage.reposted
).where((OutboxMessage.waiting_since > 0) | (OutboxMessage.given_up_at > bindparam("refused_since")))
_UNDELIVERED_ALERTS = select(AlertMessage.key, true()).where(AlertMessage.delivered_at.is_(None))
_UNDELIVERED = union_all(_UNDELIVERED_POSTS, _UNDELIVERED_ALERTS)


class State:
    def __init__(self, session: Session, now: float) -> None:
        self.session = session
        self.now = now
        self.has_posted = False
        """True if this transaction has put anything in the outbox."""

    def get(self, kind: str, key: str, default: Any = None) -> Any:
        """Returns the JSON value stored under `kind` and `key`, or `default`.

        A record that is not valid JSON is logged, and counts as absent.
        """
        record = self._records.get((kind, storable(key)))
        try:
            return json.loads(record) if record is not None else default
        except ValueError:
            log.warning("the record %s/%s in the state is garbled, and is ignored", kind, key)
            return default

    @property
    def version(self) -> str | None:
        """A token that changes whenever any process changes an incident, a thread or a silence.

        While it stays the same, a copy of them in memory is still current.
        """
        version: str | None = self.get("service", "version")
        return version

    def note_change(self) -> str:
        self.put("service", "version", version := uuid4().hex)
        return version

    def keys(self, kind: str) -> list[str]:
        return sorted(key for its_kind, key in self._records if its_kind == kind)

    def put(self, kind: str, key: str, value: object) -> None:
        """Stores a record. `value` is anything that JSON can hold. Nothing is written if the value is unchanged."""
        key, text = storable(key), json.dumps(value)
        if (kind, key) not in self._records:
            self.session.connection().execute(_NEW_RECORD, {"kind": kind, "key": key, "value": text})
        elif self._records[kind, key] != text:
            self.session.connection().execute(_CHANGED_RECORD, {"its_kind": kind, "its_key": key, "value": text})
        self._records[kind, key] = text

    def delete(self, kind: str, key: str) -> None:
        if self._records.pop((kind, storable(key)), None) is not None:
            self.session.execute(delete(Record).filter_by(kind=kind, key=key))

    def post(self, key: str, text: str, thread: str | None = None, route: str = "") -> None:
        """Queues a chat message, unless one with this `key` exists. `thread` is the key of the message to reply to."""
        if self.message(key) is None:
            self._add(key, text, thread, route)

    def edit(self, key: str, text: str) -> None:
        """Queues a new text for a message.

        Of several waiting edits only the last is sent. An unknown `key` is ignored.
        """
        if message := self.message(key):
            self._revise(message, text)

    def post_or_edit(self, key: str, text: str, thread: str | None = None, route: str = "") -> None:
        if message := self.message(key):
            self._revise(message, text)
        else:
            self._add(key, text, thread, route)

    def reroute(self, thread: str, route: str) -> None:
        """Moves a chat thread's messages to another route.

        If that route has another channel, the thread's first message is posted there with the next reply or edit.
        """
        self.session.execute(update(OutboxMessage).filter_by(thread=thread).values(route=route))

    def undelivered(self) -> list[tuple[str, bool]]:
        """Returns (key, is_page) for each outgoing message that is waiting, or that the chat refused in the last day.

        `is_page` is True for a chat mention that was never posted, and for any message to a receiver such as PagerDuty.
        """
        self.session.flush()
        rows = self.session.connection().execute(_UNDELIVERED, {"refused_since": self.now - DAY})
        return [(key, bool(unsent)) for key, unsent in rows]

    def message(self, key: str) -> OutboxMessage | None:
        return self.session.scalar(_MESSAGE, {"key": key})

    @cached_property
    def _records(self) -> dict[tuple[str, str], str]:
        """All key-value records, as JSON text by kind and key. They are few and small, so one query loads them all."""
        rows = self.session.connection().execute(_RECORDS)
        return {(kind, key): value for kind, key, value in rows}

    def _add(self, key: str, text: str, thread: str | None, route: str) -> None:
        root = self.message(thread) if thread else None
        message = OutboxMessage(key=key, thread=thread or key, route=root.route if root else route)
        self._write(message, text)
        self.session.add(message)

    def _revise(self, message: OutboxMessage, text: str) -> None:
        if message.text == storable(text):
            return
        if message.mentions and message.revision == 0 and message.remote_id is None and message.waiting_since:
            message.first_text, message.first_tried_revision = message.text, 0
        message.revision += 1
        message.refusals = 0
        self._write(message, text)

    def _write(self, message: OutboxMessage, text: str) -> None:
        message.text = storable(text)
        message.mentions = any(span.who for span in parse(message.first_text or text))
        message.changed_at, self.has_posted = self.now, True
        if message.waiting_since is None:
            message.waiting_since = self.now
