"""What can be read and changed in one transaction on the state."""

import json
import logging
from typing import Any

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from alerting.chat.markup import parse
from alerting.store.columns import storable
from alerting.store.messages import OutboxMessage
from alerting.store.records import Record

log = logging.getLogger(__name__)


class State:
    def __init__(self, session: Session, now: float) -> None:
        self.session = session
        self.now = now

    def get(self, kind: str, key: str, default: Any = None) -> Any:
        """A record that is garbled counts as absent: each can be made again."""
        record = self.session.get(Record, (kind, key))
        try:
            return json.loads(record.value) if record else default
        except ValueError:
            log.warning("the record %s/%s in the state is garbled, and is ignored", kind, key)
            return default

    def keys(self, kind: str) -> list[str]:
        return list(self.session.scalars(select(Record.key).filter_by(kind=kind).order_by(Record.key)))

    def put(self, kind: str, key: str, value: object) -> None:
        """`value` is anything that JSON can hold. An unchanged one writes nothing."""
        self.session.merge(Record(kind=kind, key=key, value=json.dumps(value)))

    def delete(self, kind: str, key: str) -> None:
        self.session.execute(delete(Record).filter_by(kind=kind, key=key))

    def post(self, key: str, text: str, thread: str | None = None, route: str = "") -> None:
        """Queues a message, unless `key` is known. `thread` is the key of the message that it replies to."""
        if self.message(key) is None:
            root = self.message(thread) if thread else None
            message = OutboxMessage(key=key, thread=thread or key, route=root.route if root else route)
            self._write(message, text)
            self.session.add(message)

    def edit(self, key: str, text: str) -> None:
        """Of several edits that wait, only the last is sent. An unknown `key` has nothing to edit."""
        message = self.message(key)
        if message is None or message.text == storable(text):
            return
        if message.mentions and message.revision == 0 and message.remote_id is None and message.waiting_since:
            message.first_text, message.first_tried_revision = message.text, 0
        message.revision += 1
        message.refusals = 0
        self._write(message, text)

    def reroute(self, thread: str, route: str) -> None:
        """If that route has another channel, the root is posted there when the thread next has something to say."""
        self.session.execute(update(OutboxMessage).filter_by(thread=thread).values(route=route))

    def message(self, key: str) -> OutboxMessage | None:
        return self.session.scalar(select(OutboxMessage).filter_by(key=key))

    def _write(self, message: OutboxMessage, text: str) -> None:
        message.text = storable(text)
        message.mentions = any(span.who for span in parse(message.first_text or text))
        message.changed_at = self.now
        if message.waiting_since is None:
            message.waiting_since = self.now
