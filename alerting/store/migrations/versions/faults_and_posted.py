"""Revision 3 of the state database: tracks pages and acknowledgements for each fault, such as one failed task.

Revision 2 had one acknowledgement for a whole incident, the pages in `members`, and unposted changes as pending events.
Now an incident stores its faults, and a chat thread stores what it has posted about each incident. This revision also
adds the tables for errors, clearing plans and receivers' alerts.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from alembic import op
from sqlalchemy import Boolean, Column, Float, Integer, Text, text

revision = "3"
down_revision = "2"

Json = dict[str, Any]

_COMMANDS = ("acknowledged", "unacknowledged", "snoozed")
_DROPPED = {
    "incidents": "stage impact unexplained_since at_first_sight flapping absent_since acknowledged_by snoozed_by"
    " snoozed_until unanswered_since escalated failed_runs interrupted recovered_by",
    "threads": "on_duty mentioned_at mentioned replies replied_at untold shown",
    "events": "pending",
}


def upgrade() -> None:
    old = _Revision2()
    op.add_column("incidents", Column("unposted_since", Float))
    for table in ("incidents", "threads"):
        op.add_column(table, Column("tracking", Text, nullable=False, server_default="{}"))
    _update("incidents", [old.incident(row) for row in old.incidents.values()])
    _update("threads", [old.thread(row) for row in old.threads.values()])
    # Until now every silence reached what its match held up, and one that is stored keeps that reach.
    _update(
        "silences",
        [{"id": row["id"], "match": _json(row["match"]) | {"downstream": True}} for row in _rows("silences")],
    )
    op.drop_table("members")
    op.drop_table("awaited_tracebacks")
    op.drop_index("ix_events_pending", "events")
    op.alter_column("incidents", "sequel_to", new_column_name="follows")
    for table, columns in _DROPPED.items():
        with op.batch_alter_table(table) as batch:
            for column in columns.split():
                batch.drop_column(column)
    op.create_index("ix_incidents_unposted_since", "incidents", ["unposted_since"])
    op.create_table(
        "errors",
        Column("id", Integer, primary_key=True),
        Column("dag_id", Text, nullable=False, index=True),
        *(Column(name, Text, nullable=False) for name in ("task_id", "fingerprint", "occasion", "headline")),
        Column("time", Float, nullable=False),
        Column("ended_by", Text, nullable=False),
    )
    op.create_table(
        "plans",
        Column("code", Text, primary_key=True),
        Column("asked", Float, nullable=False, index=True),
        Column("active", Boolean, nullable=False, index=True),
        Column("plan", Text, nullable=False),
    )
    _create_alert_tables()


def _create_alert_tables() -> None:
    op.create_table(
        "alerts",
        Column("id", Text, primary_key=True),
        Column("receiver", Text, nullable=False),
        Column("opened", Float, nullable=False),
        Column("closed", Float, index=True),
        Column("tracking", Text, nullable=False, server_default="{}"),
    )
    op.create_table(
        "alert_messages",
        Column("id", Integer, primary_key=True),
        Column("key", Text, nullable=False, unique=True),
        Column("alert", Text, nullable=False, index=True),
        Column("receiver", Text, nullable=False),
        Column("content", Text, nullable=False),
        Column("queued_at", Float, nullable=False),
        Column("tried_at", Float),
        Column("doubt_since", Float),
        Column("delivered_at", Float, index=True),
        Column("refused_at", Float),
    )


def _rows(table: str, order: str = "1") -> list[Json]:
    return [dict(row) for row in op.get_bind().execute(text(f"SELECT * FROM {table} ORDER BY {order}")).mappings()]


def _update(table: str, rows: Sequence[Json]) -> None:
    if rows:
        columns = ", ".join(f'"{name}" = :{name}' for name in rows[0] if name != "id")
        values = [
            {name: json.dumps(each) if isinstance(each, dict) else each for name, each in row.items()} for row in rows
        ]
        op.get_bind().execute(text(f"UPDATE {table} SET {columns} WHERE id = :id"), values)


def _json(stored: str | None) -> Json:
    try:
        parsed = json.loads(stored or "")
    except ValueError:
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _by(rows: Sequence[Json], column: str) -> Mapping[str, list[Json]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row[column]].append(row)
    return grouped


def _fault_name(run_id: str, task_id: str) -> str:
    return ("backfill " if run_id.startswith("backfill_") else "") + (f"task {task_id}" if task_id else "run")


class _Revision2:
    """Reads the rows of revision 2, and converts each incident and thread to its form in revision 3."""

    def __init__(self) -> None:
        self.incidents = {row["id"]: row for row in _rows("incidents")}
        self.threads = {row["id"]: row for row in _rows("threads")}
        members = _rows("members", "id")
        self._members = _by(members, "thread_id")
        self._places = {each["incident_id"]: each for each in members if not each["moved"]}
        self._events = _by([row | {"data": _json(row["data"])} for row in _rows("events", "id")], "incident_id")
        self._seen = _by(_rows("seen_failures"), "dag_id")
        self._awaited = _by(_rows("awaited_tracebacks", "since"), "incident_id")
        unsent = "SELECT thread, key FROM messages WHERE mentions AND remote_id IS NULL AND waiting_since IS NOT NULL"
        self._unsent_pages = {row.thread: row.key for row in op.get_bind().execute(text(unsent))}

    def incident(self, row: Json) -> Json:
        news = [each["time"] for each in self._of(row, "opened", "failed") if each["pending"]]
        impact, failures = _json(row["impact"]), self._of(row, "failed")
        endings = (each for each in self._of(row, "status") if each["data"].get("status") not in ("open", "cleared"))
        at_risk = [(each["metric"], each["due"]) for each in impact.get("at_risk", ())]
        tracking = {
            "stage": row["stage"],
            "impact": impact | {"at_risk": at_risk},
            "faults": list(self._faults(row)),
            "at_first_read": bool(row["at_first_sight"] and news),
            "endings": [each["time"] for each in endings][-2:],
            "flapping": bool(row["flapping"]),
            "recovered_by": row["recovered_by"],
            "latest_failure": self._latest_failure(row),
            "failures": len(failures),
            "failed_runs": row["failed_runs"],
            "worsenings": len(self._of(row, "worsened")),
            "latest_command": self._command(self._of(row, *_COMMANDS)),
        }
        return {"id": row["id"], "unposted_since": min(news, default=None), "tracking": tracking}

    def thread(self, row: Json) -> Json:
        shown, named = _json(row["shown"]), _json(row["on_duty"])
        addressee = {"name": named.get("name"), "handle": named.get("handle", "")}
        tracking = {
            "members": [self._member(each) for each in self._members.get(row["id"], ())],
            "addressee": addressee | {"paged": bool(named.get("mentions")), "hint": bool(named.get("hint"))},
            "latest_page": self._page(row, row["id"], ""),
            "kept": [part for part in shown if part not in ("", "end")],
            "failure_replies": row["replies"],
            "replied_at": row["replied_at"],
            "unposted_failures": row["untold"],
            "ended": "end" in shown,
        }
        return {"id": row["id"], "tracking": tracking}

    def _of(self, incident: Json, *types: str) -> list[Json]:
        return [event for event in self._events.get(incident["id"], ()) if event["type"] in types]

    def _command(self, events: Sequence[Json]) -> Json | None:
        if not events:
            return None
        last = events[-1]
        return {"type": last["type"], "by": last["by"], "at": last["time"], "until": last["data"].get("until")}

    def _page(self, mentioned: Json, thread_id: str, name: str) -> Json | None:
        """Returns revision 3's record of who was paged and when, from revision 2's record of a chat mention.

        Returns None if nobody was mentioned.
        """
        if not mentioned.get("mentioned"):
            return None
        handle, message = mentioned["mentioned"], self._unsent_pages.get(thread_id, "")
        return {"name": name or handle, "handle": handle, "at": mentioned["mentioned_at"], "message": message}

    def _latest_failure(self, row: Json) -> Json | None:
        details = _json(row["details"])
        if "run_state" not in details:
            return None
        last = next(reversed(self._of(row, "failed")), {"time": row["opened"], "data": {}})
        first_task = next((task["id"] for task in details.get("causes", ())), "")
        flags = {name: bool(last["data"].get(name)) for name in ("again", "same_run", "after_clearing", "superseded")}
        run = details["run_id"], details["due"], details["time"]
        return flags | {"fault": _fault_name(details["run_id"], first_task), "run": run, "noticed": last["time"]}

    def _faults(self, row: Json) -> Iterator[Json]:
        shared, latest = self._paging(row), self._latest_failure(row)
        if latest is None or row["stage"]:
            yield shared | {"name": ""}
        if latest is None:
            return
        failures = self._of(row, "failed")
        failed = [(run_id, task_id) for each in failures for run_id, task_id in each["data"].get("failures", ())]
        # The events name only the first task of each failure, and the others must not page at the upgrade.
        for seen in self._seen.get(row["subject"], ()) if row["closed"] is None else ():
            failed += [(seen["run_id"], task_id) for task_id in _json(seen["tries"]) or [""]]
        runs: dict[str, list[str]] = {latest["fault"]: [latest["run"][0]]}
        for run_id, task_id in failed:
            runs.setdefault(_fault_name(run_id, task_id), []).append(run_id)
        unposted = next((each["data"] for each in failures[-1:] if each["pending"]), None)
        for name, run_ids in runs.items():
            fault = shared | {"name": name, "failure": latest["run"], "failed_runs": list(dict.fromkeys(run_ids))[-20:]}
            if name == latest["fault"] and failures:
                fault |= {"attempt": failures[-1]["data"].get("attempt"), "failed_again": unposted is not None}
                if unposted and (unposted.get("resumed") or unposted.get("after_clearing")):
                    fault["owed"] = fault["owed"] or "again"
            yield fault

    def _paging(self, row: Json) -> Json:
        """Converts an incident's revision 2 row to the fields that say who was paged and who acknowledged.

        Revision 3 keeps these fields for each fault, such as one failed task, so all the incident's faults get them.
        """
        place = self._places.get(row["id"], {})
        name = next((each["by"] for each in reversed(self._of(row, "mentioned"))), "")
        thread = self.threads.get(place.get("thread_id", ""), {})
        # A follow-up (role "sequel") had no page of its own, and shared its thread's.
        page = self._page(thread if place.get("role") == "sequel" else place, thread.get("id", ""), name)
        resolved = row["status"] != "open"
        owed = place.get("owed") or (None if page or (resolved and place) else "new")
        taken = None
        if row["acknowledged_by"]:
            taken = {"by": row["acknowledged_by"]}
        elif row["snoozed_until"]:
            taken = {"by": row["snoozed_by"] or "", "until": row["snoozed_until"]}
        if place.get("silenced") and not row["acknowledged_by"]:
            owed = owed or "unsilenced"
        if row["closed"] is not None and not any(each["pending"] for each in self._of(row, "opened", "failed")):
            owed = place.get("owed")
        return {
            "since": row["opened"],
            "absent_since": row["status_since"] if resolved else row["absent_since"],
            "causes": [row["cause"]] if row["cause"] else [],
            "unexplained_since": row["unexplained_since"],
            "cover": {"cause": row["cause"], "by": row["cause"]} if row["cause"] and thread.get("mentioned") else None,
            "owed": owed,
            "page": page,
            "acknowledgement": taken,
            "unanswered_since": row["unanswered_since"],
            "escalated": bool(row["escalated"]),
            "interrupted": bool(row["interrupted"]),
        }

    def _member(self, row: Json) -> Json:
        incident = self.incidents[row["incident_id"]]

        def posted(*types: str) -> list[Json]:
            return [each for each in self._of(incident, *types) if not each["pending"]]

        status = incident["status"]
        if any(each["pending"] for each in self._of(incident, "status")):
            status = next((each["data"].get("status", "open") for each in reversed(posted("status"))), "open")
        awaited = [
            {"attempt": attempt, "since": each["since"], "key": each["key"], "headline": each["shown"]}
            for each in self._awaited.get(row["incident_id"], ())
            if each["thread_id"] == row["thread_id"] and (attempt := _json(each["context"]).get("attempt"))
        ]
        return {
            "incident_id": row["incident_id"],
            "role": "follow_up" if row["role"] == "sequel" else row["role"],
            "moved": bool(row["moved"]),
            "posted": {
                "status": status,
                "failures": len(posted("failed")),
                "worsenings": len(posted("worsened")),
                "command": self._command(posted(*_COMMANDS)),
                "muted": bool(row["silenced"]),
            },
            "awaited": awaited,
        }
