"""The tables of the state. A change to any of them needs a migration, and `SCHEMA_VERSION` set to its revision."""

import json
from typing import Any
from uuid import uuid4

from sqlalchemy import Dialect, Float, ForeignKey, Text, TypeDecorator
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from exporter.printable import storable

SCHEMA_VERSION = "3"
Json = dict[str, Any]


class _AnyText(TypeDecorator[str]):
    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and storable(value)


class _JsonText(TypeDecorator[Json]):
    """A value that is garbled comes back empty, so that it costs one row its details and no other row anything."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Json | None, dialect: Dialect) -> str:
        return json.dumps(value or {})

    def process_result_value(self, value: str | None, dialect: Dialect) -> Json:
        try:
            parsed = json.loads(value or "")
        except ValueError:
            return {}
        return parsed if isinstance(parsed, dict) else {}


class Table(DeclarativeBase):
    type_annotation_map = {str: _AnyText, float: Float, Json: _JsonText}  # noqa: RUF012


class IncidentRow(Table):
    """An `Incident`. What the history reads has a column, and the other fields are in `tracking`."""

    __tablename__ = "incidents"

    id: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str]
    subject: Mapped[str]
    run_id: Mapped[str]
    problem_id: Mapped[str]
    severity: Mapped[str]
    detail: Mapped[str]
    url: Mapped[str]
    error: Mapped[str | None]
    labels: Mapped[Json]
    details: Mapped[Json]
    cause: Mapped[str | None]
    follows: Mapped[str | None]
    opened: Mapped[float] = mapped_column(index=True)
    status: Mapped[str]
    status_since: Mapped[float]
    closed: Mapped[float | None] = mapped_column(index=True)
    unposted_since: Mapped[float | None] = mapped_column(index=True)
    tracking: Mapped[Json] = mapped_column(server_default="{}")


class EventRow(Table):
    __tablename__ = "events"

    id: Mapped[int] = mapped_column(primary_key=True)
    incident_id: Mapped[str] = mapped_column(ForeignKey("incidents.id"), index=True)
    time: Mapped[float] = mapped_column(index=True)
    type: Mapped[str]
    by: Mapped[str]
    data: Mapped[Json]


class ErrorRow(Table):
    """One error of one task, on one occasion."""

    __tablename__ = "errors"

    id: Mapped[int] = mapped_column(primary_key=True)
    dag_id: Mapped[str] = mapped_column(index=True)
    task_id: Mapped[str]
    fingerprint: Mapped[str]
    occasion: Mapped[str]
    """The id of the incident or, if a retry ended the error, of the run."""
    headline: Mapped[str]
    time: Mapped[float]
    """Of its last failure on that occasion."""
    ended_by: Mapped[str]
    """Empty if unknown."""


class SeenFailureRow(Table):
    __tablename__ = "seen_failures"

    dag_id: Mapped[str] = mapped_column(primary_key=True)
    run_id: Mapped[str] = mapped_column(primary_key=True)
    tries: Mapped[Json]
    run_started: Mapped[float | None]
    first_seen: Mapped[float]


class ThreadRow(Table):
    """A `Thread`. Its members and the other fields that have no column are in `tracking`."""

    __tablename__ = "threads"

    id: Mapped[str] = mapped_column(primary_key=True)
    route: Mapped[str]
    shape: Mapped[str]
    topic: Mapped[str]
    opened: Mapped[float] = mapped_column(index=True)
    closed: Mapped[float | None] = mapped_column(index=True)
    tracking: Mapped[Json] = mapped_column(server_default="{}")


class SilenceRow(Table):
    __tablename__ = "silences"

    id: Mapped[int] = mapped_column(primary_key=True)
    match: Mapped[Json]
    """The matchers under `match`, and under `downstream` whether it reaches what they hold up."""
    starts: Mapped[float]
    ends: Mapped[float] = mapped_column(index=True)
    by: Mapped[str]
    reason: Mapped[str]


class PlanRow(Table):
    """A `Plan` to clear runs. It stays as the record of who cleared what."""

    __tablename__ = "plans"

    code: Mapped[str] = mapped_column(primary_key=True)
    asked: Mapped[float] = mapped_column(index=True)
    active: Mapped[bool] = mapped_column(index=True)
    plan: Mapped[Json]


def new_nonce() -> str:
    return uuid4().hex


class OutboxMessage(Table):
    """It stays after delivery, to be edited and replied to."""

    __tablename__ = "messages"

    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(unique=True)
    thread: Mapped[str] = mapped_column(index=True)
    """The root's key, which for a root is its own."""
    route: Mapped[str] = mapped_column(default="", server_default="")
    """The name of the route whose channel it goes to; empty for the top level's."""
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
    first_text: Mapped[str | None]
    """Posted before `text`, if an edit overtook a mention that was still waiting."""


class AlertRow(Table):
    """An `Alert`. The fields that have no column are in `tracking`."""

    __tablename__ = "alerts"

    id: Mapped[str] = mapped_column(primary_key=True)
    receiver: Mapped[str]
    opened: Mapped[float]
    closed: Mapped[float | None] = mapped_column(index=True)
    tracking: Mapped[Json] = mapped_column(server_default="{}")


class AlertMessage(Table):
    """One request to a receiver. It holds no key or address."""

    __tablename__ = "alert_messages"

    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(unique=True)
    alert: Mapped[str] = mapped_column(index=True)
    receiver: Mapped[str]
    content: Mapped[Json]
    queued_at: Mapped[float]
    tried_at: Mapped[float | None]
    """When the latest try began."""
    doubt_since: Mapped[float | None]
    """When a try began whose outcome is unknown, so that it may still arrive."""
    delivered_at: Mapped[float | None] = mapped_column(index=True)
    refused_at: Mapped[float | None]


class MetricDay(Table):
    """How punctual one project's metrics were on one day."""

    __tablename__ = "metric_days"

    day: Mapped[str] = mapped_column(primary_key=True)
    """As in 2026-12-28, in the config's time zone."""
    project: Mapped[str] = mapped_column(primary_key=True)
    outcomes: Mapped[Json]
    """By metric. The counts repeat it, so that a year of them is quick to read."""
    on_time: Mapped[int]
    late: Mapped[int]
    unknown: Mapped[int]


class Record(Table):
    """A small value that is looked up by key."""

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
