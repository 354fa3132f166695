"""The tables of the state database. A change to one needs a migration, and `SCHEMA_VERSION` set to its revision."""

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
    """A column that stores a dictionary as JSON. A garbled value is read as `{}`, so that it fails no query."""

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
    """A stored `Incident`. Fields that the history reads have columns, and the rest are JSON in `tracking`."""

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
    """One error of one task, in one incident or retried run. These rows show whether an error was seen before."""

    __tablename__ = "errors"

    id: Mapped[int] = mapped_column(primary_key=True)
    dag_id: Mapped[str] = mapped_column(index=True)
    task_id: Mapped[str]
    fingerprint: Mapped[str]
    occasion: Mapped[str]
    """The id of the incident or, if a retry ended the error, of the run."""
    headline: Mapped[str]
    time: Mapped[float]
    """When the task last failed with this error, in that incident or run."""
    ended_by: Mapped[str]
    """What ended the error, as a value of `EndedBy`. Empty if unknown."""


class SeenFailureRow(Table):
    __tablename__ = "seen_failures"

    dag_id: Mapped[str] = mapped_column(primary_key=True)
    run_id: Mapped[str] = mapped_column(primary_key=True)
    tries: Mapped[Json]
    run_started: Mapped[float | None]
    first_seen: Mapped[float]


class ThreadRow(Table):
    """A stored chat `Thread`. Its members and the other fields that have no column are JSON in `tracking`."""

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
    """The silence's matchers, under `match`. `downstream` says whether it also covers the DAGs that they hold up."""
    starts: Mapped[float]
    ends: Mapped[float] = mapped_column(index=True)
    by: Mapped[str]
    reason: Mapped[str]


class PlanRow(Table):
    """A stored `Plan` to clear runs. The row is kept afterwards, as the record of who cleared what."""

    __tablename__ = "plans"

    code: Mapped[str] = mapped_column(primary_key=True)
    asked: Mapped[float] = mapped_column(index=True)
    active: Mapped[bool] = mapped_column(index=True)
    plan: Mapped[Json]


def new_nonce() -> str:
    return uuid4().hex


class OutboxMessage(Table):
    """A chat message in the outbox.

    The row is kept after delivery, so that the message can be edited and replied to.
    """

    __tablename__ = "messages"

    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(unique=True)
    thread: Mapped[str] = mapped_column(index=True)
    """The key of the thread's first message. For a first message, that is its own key."""
    route: Mapped[str] = mapped_column(default="", server_default="")
    """The name of the route whose channel gets the message. Empty for the top-level channel."""
    mentions: Mapped[bool]
    revision: Mapped[int] = mapped_column(default=0)
    changed_at: Mapped[float]
    waiting_since: Mapped[float | None] = mapped_column(index=True)
    """Since when the message or its edit has waited to be sent. None once it is delivered or given up."""
    given_up_at: Mapped[float | None] = mapped_column(index=True)
    nonce: Mapped[str] = mapped_column(default=new_nonce)
    first_tried_revision: Mapped[int | None]
    """The revision that was sent on the first try.

    If that try arrived, a chat that recognises the nonce ignores the text of a retry, so a newer revision still needs
    an edit.
    """
    destination: Mapped[str | None]
    remote_id: Mapped[str | None]
    refusals: Mapped[int] = mapped_column(default=0)
    reposted: Mapped[bool] = mapped_column(default=False)
    text: Mapped[str]
    first_text: Mapped[str | None]
    """The original text, if the message had a mention and was edited before it could be posted.

    This text is posted first, so that the mention is not lost, and is then edited to `text`.
    """


class AlertRow(Table):
    """A stored `Alert` at a receiver such as PagerDuty. The fields that have no column are JSON in `tracking`."""

    __tablename__ = "alerts"

    id: Mapped[str] = mapped_column(primary_key=True)
    receiver: Mapped[str]
    opened: Mapped[float]
    closed: Mapped[float | None] = mapped_column(index=True)
    tracking: Mapped[Json] = mapped_column(server_default="{}")


class AlertMessage(Table):
    """A message for a receiver such as PagerDuty, in the outbox. It contains neither the routing key nor the URL."""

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
    """The start of an earlier try whose outcome is unknown. That request may still arrive."""
    delivered_at: Mapped[float | None] = mapped_column(index=True)
    refused_at: Mapped[float | None]


class MetricDay(Table):
    """How many of one project's metrics were on time, late or unknown on one day."""

    __tablename__ = "metric_days"

    day: Mapped[str] = mapped_column(primary_key=True)
    """The date in the config's time zone, such as 2026-12-28."""
    project: Mapped[str] = mapped_column(primary_key=True)
    outcomes: Mapped[Json]
    """Each metric's outcome. The columns below hold their totals, so that a year of rows is quick to read."""
    on_time: Mapped[int]
    late: Mapped[int]
    unknown: Mapped[int]


class Record(Table):
    """A small JSON value, stored under a kind and a key. `State.get` and `State.put` read and write these rows."""

    __tablename__ = "records"

    kind: Mapped[str] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[str]


class TracebackRow(Table):
    __tablename__ = "tracebacks"

    key: Mapped[str] = mapped_column(primary_key=True)
    """A checksum of the try's key, which can be too long for an index."""
    received: Mapped[float] = mapped_column(index=True)
    trace: Mapped[Json]
