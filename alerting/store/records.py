"""The tables of small things that are looked up by key."""

from sqlalchemy.orm import Mapped, mapped_column

from alerting.store.columns import Json, Table


class Record(Table):
    __tablename__ = "records"

    kind: Mapped[str] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[str]
    """JSON."""


class TracebackRow(Table):
    __tablename__ = "tracebacks"

    key: Mapped[str] = mapped_column(primary_key=True)
    """A checksum of the try's key, which can be too long for an index."""
    received: Mapped[float] = mapped_column(index=True)
    trace: Mapped[Json]
