"""The state file's tables. A change here needs a migration, and `SCHEMA_VERSION` set to its revision."""

from uuid import uuid4

from sqlalchemy import Dialect, Float, Text, TypeDecorator
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

SCHEMA_VERSION = "1"


class _AnyText(TypeDecorator[str]):
    """SQLite refuses lone surrogates, which JSON and badly decoded logs can hold."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.encode(errors="replace").decode()


class Table(DeclarativeBase):
    type_annotation_map = {str: _AnyText, float: Float}  # noqa: RUF012


def new_nonce() -> str:
    return uuid4().hex


class Record(Table):
    __tablename__ = "records"

    kind: Mapped[str] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[str]
    """JSON."""


class Letter(Table):
    """A message in the outbox. It stays after delivery, to be edited and replied to."""

    __tablename__ = "messages"

    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(unique=True)
    thread: Mapped[str] = mapped_column(index=True)
    """The root's key, which for a root is its own."""
    mentions: Mapped[bool]
    revision: Mapped[int] = mapped_column(default=0)
    changed_at: Mapped[float]
    waiting_since: Mapped[float | None] = mapped_column(index=True)
    """None once the chat shows this revision, or we have given up."""
    given_up_at: Mapped[float | None] = mapped_column(index=True)
    nonce: Mapped[str] = mapped_column(default=new_nonce)
    first_tried_revision: Mapped[int | None]
    """A service that knows the nonce answers a retry with the message of the first try, whatever its text."""
    destination: Mapped[str | None]
    remote_id: Mapped[str | None]
    refusals: Mapped[int] = mapped_column(default=0)
    reposted: Mapped[bool] = mapped_column(default=False)
    text: Mapped[str]
