"""Revision 2 of the state database: moves incidents, threads and tracebacks from JSON in `records` to tables."""

import hashlib
import json
import logging
from collections.abc import Iterator
from typing import Any

from alembic import op
from sqlalchemy import Boolean, Column, Float, ForeignKey, Integer, Table, Text, text

revision = "2"
down_revision = "1"

log = logging.getLogger("alerting.store")

Json = dict[str, Any]
Row = tuple[str, Json]
_KINDS = {"failure": "failing", "running_long": "running long", "import_error": "import error"}
_PAGES = ("blind", "scheduler", "workers", "queue", "failure")
_ABOUT_A_DAG = ("failure", "stuck", "overdue", "running_long")


def upgrade() -> None:
    op.add_column("messages", Column("route", Text, nullable=False, server_default=""))
    op.add_column("messages", Column("first_text", Text))
    tables = {table.name: table for table in _create_tables()}
    connection = op.get_bind()
    query = text("SELECT kind, key, value FROM records WHERE kind IN ('incidents', 'traceback')")
    for kind, key, value in connection.execute(query).all():
        try:
            stored = json.loads(value)
            rows = list(_from_memory(stored)) if kind == "incidents" else [_from_traceback(key, stored)]
        except (KeyError, TypeError, ValueError):
            log.error("a record of %s in the state file is garbled; it is left there, and not used", kind)
            continue
        for name, row in rows:
            _insert(tables.get(name), row)
        connection.execute(text("DELETE FROM records WHERE kind = :kind AND key = :key"), {"kind": kind, "key": key})


def _insert(table: Table | None, row: Json) -> None:
    if table is None:
        op.get_bind().execute(text("INSERT INTO records (kind, key, value) VALUES (:kind, :key, :value)"), row)
        return
    values = {name: json.dumps(value) if isinstance(value, dict) else _encodable(value) for name, value in row.items()}
    op.get_bind().execute(table.insert().values(values))


def _encodable(value: object) -> object:
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _required(kind: Any, *names: str, default: object = None, index: bool = False) -> Iterator[Column[Any]]:
    return (Column(name, kind, nullable=False, default=default, index=index) for name in names)


def _optional(kind: Any, *names: str, index: bool = False) -> Iterator[Column[Any]]:
    return (Column(name, kind, index=index) for name in names)


def _create_tables() -> Iterator[Table]:
    yield op.create_table(
        "incidents",
        Column("id", Text, primary_key=True),
        *_required(Text, "kind", "subject", "run_id", "problem_id", "severity", "status", "detail", "url", default=""),
        *_required(Text, "labels", "details", "impact", default="{}"),
        *_optional(Text, "cause", "sequel_to", "acknowledged_by", "snoozed_by", "recovered_by", "error"),
        *_required(Integer, "stage", "failed_runs", default=0),
        *_required(Boolean, "at_first_sight", "flapping", "escalated", "interrupted", default=False),
        *_required(Float, "opened", index=True),
        *_required(Float, "status_since"),
        *_optional(Float, "closed", index=True),
        *_optional(Float, "unexplained_since", "absent_since", "snoozed_until", "unanswered_since"),
    )
    yield op.create_table(
        "events",
        Column("id", Integer, primary_key=True),
        Column("incident_id", Text, ForeignKey("incidents.id"), nullable=False, index=True),
        *_required(Float, "time", index=True),
        *_required(Text, "type", "by", default=""),
        *_required(Text, "data", default="{}"),
        *_required(Boolean, "pending", default=False, index=True),
    )
    yield op.create_table(
        "seen_failures",
        Column("dag_id", Text, primary_key=True),
        Column("run_id", Text, primary_key=True),
        *_required(Text, "tries"),
        *_optional(Float, "run_started"),
        *_required(Float, "first_seen"),
    )
    yield op.create_table(
        "silences",
        Column("id", Integer, primary_key=True),
        *_required(Text, "match", "by", "reason"),
        *_required(Float, "starts"),
        *_required(Float, "ends", index=True),
    )
    yield op.create_table(
        "metric_days",
        Column("day", Text, primary_key=True),
        Column("project", Text, primary_key=True),
        *_required(Text, "outcomes"),
        *_required(Integer, "on_time", "late", "unknown"),
    )
    yield op.create_table(
        "threads",
        Column("id", Text, primary_key=True),
        *_required(Text, "route", "shape", "topic", default=""),
        *_required(Text, "on_duty", "shown", default="{}"),
        *_required(Float, "opened", index=True),
        *_optional(Float, "closed", index=True),
        *_optional(Float, "mentioned_at"),
        *_optional(Text, "mentioned"),
        *_required(Integer, "replies", "untold", default=0),
        *_required(Float, "replied_at", default=0),
    )
    yield op.create_table(
        "members",
        Column("id", Integer, primary_key=True),
        Column("thread_id", Text, ForeignKey("threads.id"), nullable=False, index=True),
        Column("incident_id", Text, ForeignKey("incidents.id"), nullable=False, index=True),
        *_required(Text, "role"),
        *_required(Boolean, "moved", "silenced", default=False),
        *_optional(Text, "owed", "mentioned"),
        *_optional(Float, "mentioned_at"),
    )
    yield op.create_table(
        "awaited_tracebacks",
        Column("key", Text, primary_key=True),
        *_required(Text, "thread_id", "incident_id", "context"),
        *_required(Float, "since"),
        *_optional(Text, "shown"),
    )
    yield op.create_table(
        "tracebacks",
        Column("key", Text, primary_key=True),
        *_required(Float, "received", index=True),
        *_required(Text, "trace"),
    )


def _from_traceback(key: str, stored: Json) -> Row:
    trace = {"headline": stored["headline"], "text": stored["text"]}
    return "tracebacks", {
        "key": hashlib.sha256(key.encode()).hexdigest(),
        "received": stored["received"],
        "trace": trace,
    }


def _from_memory(memory: Json) -> Iterator[Row]:
    for key in ("serial", "sources_met", "horizon"):
        yield "records", {"kind": "ledger", "key": key, "value": json.dumps(memory[key])}
    for dag_id, runs in memory["seen"].items():
        for run_id, seen in runs.items():
            yield "seen_failures", {"dag_id": dag_id, "run_id": run_id, "first_seen": memory["horizon"], **seen}

    incidents = {each["id"]: each for each in memory["incidents"]}
    current = [each for each in incidents.values() if each["status"] != "moved"]
    for incident in current:
        yield from _from_incident(incident)
    digests = {each["id"]: each for each in memory["digests"]}
    for digest in digests.values():
        yield _from_digest(digest)
    for incident in incidents.values():
        yield from _place(incident, digests.get(incident["digest"]), current)
    for reply in memory["replies"]:
        if (incident := incidents.get(reply["incident"])) and incident["status"] != "moved":
            yield _from_reply(reply, incident)


def _from_incident(incident: Json) -> Iterator[Row]:
    problem = incident["problem"]
    family, name, details = problem["kind"], problem["name"], problem["details"]
    kind = _KINDS.get(family, family)
    kept = ("id", "opened", "status", "closed", "flapping", "absent_since", "failed_runs", "recovered_by", "error")
    row = {key: incident[key] for key in kept} | {
        "kind": kind,
        "subject": name,
        "run_id": problem["run_id"],
        "problem_id": ":".join(filter(None, [kind.replace(" ", "_"), name, problem["run_id"]])),
        "severity": "page" if family in _PAGES else "notice",
        "url": details.get("url", ""),
        "labels": {"dag": name, "owners": details.get("owners", [])} if family in _ABOUT_A_DAG else {},
        "details": details,
        "status_since": incident["status_since"] or incident["opened"],
        "interrupted": incident["status"] != "open",
    }
    yield "incidents", row
    event = {"incident_id": incident["id"], "time": incident["opened"]}
    yield "events", event | {"type": "opened"}
    for run_id, task_id in incident["announced"]:
        yield "events", event | {"type": "failed", "data": {"failures": [[run_id, task_id]]}}
    if family in _PAGES and incident["paged"]:
        yield "events", event | {"type": "mentioned", "by": incident["paged"][0]}
    if incident["status"] != "open":
        yield "events", event | {"time": row["status_since"], "type": "status", "data": {"status": incident["status"]}}


def _person(pair: list[str] | None) -> Json:
    return {"name": pair[0], "handle": pair[1]} if pair else {}


def _mention(pair: list[str] | None, time: float) -> Json:
    return {"mentioned": pair[1] if pair else "", "mentioned_at": time}


def _from_digest(digest: Json) -> Row:
    row = {
        "id": digest["id"],
        "shape": "summary" if digest["first_start"] else "storm",
        "opened": digest["opened"],
        "on_duty": _person(digest["paged"]) | {"mentions": digest["urgent"]},
        "shown": {"end": "told"} if digest["ended"] else {},
    }
    mentioned = [digest["paged"]] * digest["urgent"] + digest["paged_later"]
    return "threads", row | (_mention(mentioned[-1], digest["opened"]) if mentioned else {})


def _place(incident: Json, digest: Json | None, current: list[Json]) -> Iterator[Row]:
    problem = incident["problem"]
    is_page = problem["kind"] in _PAGES
    mention = _mention(incident["paged"], incident["paged_at"] or incident["opened"]) if is_page else {}
    if digest is None:
        counts = {key: incident[key] for key in ("id", "opened", "closed", "replies", "replied_at", "untold")}
        on_duty = _person(incident["paged"]) | {"mentions": is_page}
        yield "threads", counts | mention | {"shape": "single", "on_duty": on_duty}
        yield "members", {"thread_id": incident["id"], "incident_id": incident["id"], "role": "lead"} | mention
        return
    member = {"thread_id": digest["id"], "incident_id": incident["id"], "role": "listed"} | mention
    if incident["status"] != "moved":
        yield "members", member
        return
    # A failure that left a digest was closed there, and opened again under a new id.
    successors = [
        each
        for each in current
        if (each["problem"]["kind"], each["problem"]["name"]) == (problem["kind"], problem["name"])
        and each["opened"] >= incident["opened"]
    ]
    if successors and successors[0]["digest"] != digest["id"]:
        yield "members", member | {"incident_id": successors[0]["id"], "moved": True}


def _from_reply(reply: Json, incident: Json) -> Row:
    context = reply["context"] | {"attempt": reply["attempt"]}
    if not reply["posted"]:
        data = {key: value for key, value in context.items() if key != "item"} | {"resumed": reply["mention"]}
        return "events", {
            "incident_id": incident["id"],
            "time": reply["created"],
            "type": "failed",
            "data": data,
            "pending": True,
        }
    return "awaited_tracebacks", {
        "key": reply["id"],
        "thread_id": incident["digest"] or incident["id"],
        "incident_id": incident["id"],
        "since": reply["created"],
        "context": context,
        "shown": "" if reply["showed_error"] else None,
    }
