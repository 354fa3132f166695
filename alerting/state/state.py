"""What can be read and changed in one transaction on the state file."""

import json
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from sqlalchemy import delete, select
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.orm import Session

from alerting.chat.markup import parse
from alerting.state.tables import Letter, Record

Model = TypeVar("Model", bound=BaseModel)


class GarbledRecord(Exception):
    """Damage that SQLite cannot notice."""


class State:
    def __init__(self, session: Session, now: float) -> None:
        self.session = session
        self.now = now

    def records(self, kind: str) -> dict[str, Any]:
        rows = self.session.execute(select(Record.key, Record.value).filter_by(kind=kind))
        try:
            return {key: json.loads(value) for key, value in rows}
        except ValueError as error:
            raise GarbledRecord(f"a record of {kind} is garbled") from error

    def models(self, kind: str, model: type[Model]) -> dict[str, Model]:
        try:
            return {key: model.model_validate(value) for key, value in self.records(kind).items()}
        except ValidationError as error:
            raise GarbledRecord(f"a record of {kind} is garbled") from error

    def put(self, kind: str, key: str, value: object) -> None:
        """`value` is anything that JSON can hold."""
        row = insert(Record).values(kind=kind, key=key, value=json.dumps(value))
        self.session.execute(row.on_conflict_do_update(set_={"value": row.excluded.value}))

    def delete(self, kind: str, key: str) -> None:
        self.session.execute(delete(Record).filter_by(kind=kind, key=key))

    def post(self, key: str, message: str, thread: str | None = None) -> None:
        """Queues a message, unless `key` is known. `thread` is the key of the message that it replies to."""
        if self.letter(key) is None:
            letter = Letter(key=key, thread=thread or key)
            self._write(letter, message)
            self.session.add(letter)

    def edit(self, key: str, message: str) -> None:
        """Of several edits that wait, only the last is sent. An unknown `key` has nothing to edit."""
        letter = self.letter(key)
        if letter is not None and letter.text != message.encode(errors="replace").decode():
            letter.revision += 1
            letter.refusals = 0
            self._write(letter, message)

    def letter(self, key: str) -> Letter | None:
        return self.session.scalar(select(Letter).filter_by(key=key))

    def _write(self, letter: Letter, message: str) -> None:
        letter.text = message
        letter.mentions = any(span.who for span in parse(message))
        letter.changed_at = self.now
        if letter.waiting_since is None:
            letter.waiting_since = self.now
