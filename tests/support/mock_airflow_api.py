"""Serves the rows that a real Airflow sent, by the rules of its source: filters, order, limits and logins."""

import copy
import gzip
import json
import random
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path

from flask import Flask, abort, make_response, request

from tests.support.loopback import WsgiServer
from tests.support.task_logs import recorded_log

FOLDER = Path(__file__).parents[1] / "recordings/api"
API_RELEASES = ("2.11", "3.3")
"""With the moments `broken` and `fixed` of a bad night."""
LOGIN_RELEASES = ("2.7", "2.11", "3.0", "3.2", "3.3", "3.4")
"""With the moment `logins`: a broken DAG file, and what two logins are shown."""
LOGIN = {"username": "viewer", "password": "viewer-s3cret"}
INSTANCES = "/dags/~/dagRuns/~/taskInstances"

_FORBIDDEN = {"detail": "Forbidden"}, 403
_TASK_STATES = {"none", "removed", "scheduled", "queued", "running", "success", "restarting", "failed", "skipped"}
_TASK_STATES |= {"up_for_retry", "up_for_reschedule", "upstream_failed", "deferred"}
_ORDERS = {
    "dags": {"dag_id"},
    "pools": {"id", "name"},
    "datasets": {"id", "uri"},
    "assets": {"id", "uri", "name"},
    "backfills": {"id"},
    "event_logs": {"when"},
    "dag_versions": {"id", "version_number"},
    "dag_runs": {"id", "state", "dag_id", "start_date", "end_date", "updated_at"},
    "task_instances": {"id", "state", "start_date", "end_date", "map_index"},
}


def iso(moment):
    return None if moment is None else datetime.fromtimestamp(moment, UTC).isoformat()


def seconds(text):
    return datetime.fromisoformat(text).timestamp() if text else None


class MockAirflowApi:
    """Rows keep what the API filters by but does not show under `_updated` and `_id`."""

    def __init__(self, release, moment="broken", prefix="", certificate=None):
        self.release, self.v2 = release, release.startswith("3")
        self.date = "run_after" if self.v2 else "execution_date"
        self.version = tuple(map(int, release.split(".")))
        self.page_limit = 100
        self.visible = None
        """The ids of the DAGs that the login may read; None for all."""
        self.tokens = set()
        self.variables = None
        """None for a viewer."""
        self.backfills = []
        self.event_logs = None
        """None for a viewer."""
        self.dag_versions = []
        self.sources = {}
        """By DAG id."""
        self.requests = []
        self.before = lambda path: None
        """Called for each request; an answer that it returns is sent instead."""
        self.after = lambda response: response
        """Called with each answer; what it returns is sent."""
        self.lets_in = self._plain_login
        self._random = random.Random(1)
        self.show(moment)

        self.app = Flask(__name__)
        self.app.before_request(self._before)
        self.app.after_request(lambda response: self.after(response))
        self.app.post(f"{prefix}/auth/token")(self._token)
        self.app.get(f"{prefix}/api/{'v2' if self.v2 else 'v1'}/<path:path>")(self._get)
        self._server = WsgiServer(self.app, certificate, clock=lambda: self.now)
        self.url = self._server.url + prefix
        self.settings = {"api_url": self.url, **LOGIN}

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop()

    def show(self, moment):
        recorded = json.loads(gzip.decompress((FOLDER / self.release / f"{moment}.json.gz").read_bytes()))
        self.now, self.answers = recorded["now"], recorded["answers"]
        self.outlines = recorded.get("outlines")
        self.dags = self.answers["/dags"]["body"]["dags"]
        self.runs = self.answers["/dags/~/dagRuns"]["body"]["dag_runs"]
        self.instances = self.answers[INSTANCES]["body"]["task_instances"]
        self._run, self._instance = (copy.deepcopy(self.rows(rows, "etl")[0]) for rows in (self.runs, self.instances))
        for number, run in enumerate(self.runs):
            run["_id"] = number
        for row in (*self.runs, *self.instances):
            dates = (seconds(row.get(name)) for name in ("start_date", "end_date", "queued_when", "queued_at"))
            row["_updated"] = max(filter(None, dates), default=self.now - 60)
        self.advance(0)

    @staticmethod
    def rows(rows, dag_id, **fields):
        return [row for row in rows if row["dag_id"] == dag_id and fields.items() <= row.items()]

    def advance(self, by=15, beating=True):
        self.now += by
        self.answers["/monitor/health" if self.v2 else "/health"]["body"]["scheduler"] |= (
            {"latest_scheduler_heartbeat": iso(self.now)} if by else {}
        )
        for row in (*self.runs, *(self.instances if self.v2 and beating else ())):
            if row["state"] == "running":
                row["_updated"] = self.now

    def change(self, row, **fields):
        row.update(fields, _updated=self.now)

    def add_dag(self, dag_id, like="etl"):
        self.dags.append(self.rows(self.dags, like)[0] | {"dag_id": dag_id})
        for path in [path for path in self.answers if path.startswith(f"/dags/{like}/")]:
            self.answers[path.replace(like, dag_id)] = self.answers[path]

    def keep_dags(self, *dag_ids):
        """Deletes all others, with their runs."""
        for rows in (self.dags, self.runs, self.instances):
            rows[:] = [row for row in rows if row["dag_id"] in dag_ids]

    def add_run(self, dag_id, date, state, tasks, ended=None, run_id=None):
        """A run by hand that took a minute. `tasks` gives the state of each."""
        ended = (ended or date + 60) if state in ("success", "failed") else None
        started = ended - 60 if ended else self.now
        common = {"dag_id": dag_id, "dag_run_id": run_id or f"manual__{iso(date)}", self.date: iso(date)}
        common |= {"logical_date": iso(date), "start_date": iso(started), "_updated": ended or self.now}
        run = (
            self._run
            | common
            | {"state": state, "end_date": iso(ended), "_id": max((each["_id"] for each in self.runs), default=0) + 1}
        )
        self.runs.append(run)
        for task_id, task_state in tasks.items():
            over = iso(ended or self.now) if task_state in ("success", "failed", "skipped") else None
            own = {"task_id": task_id, "state": task_state, "end_date": over, "id": f"f{len(self.instances):09}"}
            self.instances.append(self._instance | common | own)
        return run

    def delete_run(self, run):
        self.runs.remove(run)
        for row in self.rows(self.instances, run["dag_id"], dag_run_id=run["dag_run_id"]):
            self.instances.remove(row)

    def _before(self):
        self.requests.append(request.full_path)
        return self.before(request.path)

    def _token(self):
        if not self.v2:
            abort(404)
        if request.json != LOGIN:
            return {"detail": "Invalid credentials"}, 401
        self.tokens.add(token := f"jwt-{len(self.requests)}")
        return {"access_token": token}, 201

    def _plain_login(self):
        given = request.authorization
        if self.v2:
            return given is not None and given.token in self.tokens
        return given is not None and dict(given.parameters) == LOGIN

    def _get(self, path):
        if path not in ("version", "health", "monitor/health") and not self.lets_in():
            return {"detail": "Not authenticated"}, 403 if self.v2 and request.authorization else 401
        words = path.split("/")
        recorded = self.answers.get(f"/{path}")
        if recorded and recorded["status"] == 403 and words[0] != "variables":
            return recorded["body"], 403
        answer = self._get_of_a_dag(*words[1:]) if words[0] == "dags" and words[1:] else self._get_other(words)
        if answer is not None:
            return answer
        return (recorded["body"], recorded["status"]) if recorded else ({"detail": "Not Found"}, 404)

    def _get_other(self, words):
        match words:
            case ["dags"] if self.visible == set():
                return _FORBIDDEN
            case ["dags"]:
                everything = request.args.get("exclude_stale" if self.v2 else "only_active") == "false"
                rows = [row for row in self.dags if everything or row.get("is_active", not row.get("is_stale"))]
                return self._page("dags", self._readable(rows), {"only_active"})
            case ["importErrors"]:
                return self._import_errors()
            case ["pools" | "assets" | "datasets" as field] if f"/{field}" in self.answers:
                return self._page(field, self.answers[f"/{field}"]["body"][field])
            case ["backfills"] if self.v2:
                return self._page("backfills", self.rows(self.backfills, request.args["dag_id"]))
            case ["eventLogs"]:
                return _FORBIDDEN if self.event_logs is None else self._event_logs()
            case ["dagSources", key]:
                dags = [row["dag_id"] for row in self.dags if key == row["dag_id" if self.v2 else "file_token"]]
                return {"content": self.sources.get(dags[0], "# a DAG")} if dags else self._absent("Dag source")
            case ["variables", key] if self.variables is not None:
                found = key in self.variables
                return {"key": key, "value": self.variables[key]} if found else self._absent("Variable")
        return None

    def _get_of_a_dag(self, dag_id, *words):
        # Airflow 3.0 takes `~` for the id of a DAG, on which such a login has no right.
        if self.visible is not None and dag_id not in self.visible and (dag_id != "~" or self.version == (3, 0)):
            return _FORBIDDEN
        match words:
            case []:
                found = self.rows(self.dags, dag_id)
                return found[0] if found else self._absent("DAG")
            case ["dagVersions"] if self.v2:
                return self._page("dag_versions", self.rows(self.dag_versions, dag_id))
            case ["dagRuns", run_id, "taskInstances", task_id]:
                found = self.rows(self.instances, dag_id, dag_run_id=run_id, task_id=task_id, map_index=-1)
                return _shown(found[0]) if found else self._absent("Task Instance")
            case ["dagRuns"]:
                return self._filtered("dag_runs", self.runs, dag_id, "~")
            case ["dagRuns", run_id]:
                found = self.rows(self.runs, dag_id, dag_run_id=run_id)
                return _shown(found[0]) if found else self._absent("DagRun")
            case ["dagRuns", run_id, "taskInstances"]:
                if self.v2 and run_id != "~" and not self.rows(self.runs, dag_id, dag_run_id=run_id):
                    return self._absent("DagRun")
                return self._filtered("task_instances", self.instances, dag_id, run_id)
            case ["dagRuns", _, "taskInstances", task_id, "logs", _]:
                if not self.rows(self.instances, dag_id, task_id=task_id):
                    return self._absent("TaskInstance")
                return recorded_log(self.answers["/version"]["body"]["version"], task_id)
        return None

    def _readable(self, rows):
        return rows if self.visible is None else [row for row in rows if row["dag_id"] in self.visible]

    def _import_errors(self):
        def dags_of(error):
            return [dag for dag in self.dags if error["filename"] in (dag["fileloc"], dag.get("relative_fileloc"))]

        errors = self.answers["/importErrors"]["body"]["import_errors"]
        if self.visible is not None and self.version not in ((2, 7), (3, 0)):
            errors = [each for each in errors if self._readable(dags_of(each)) or (self.v2 and not dags_of(each))]
        if self.version != (3, 2):
            return self._page("import_errors", errors)
        # It counts and pages the errors joined with their files' DAGs, and then sends each error once.
        joined = [error for error in errors for _ in dags_of(error) or [None]]
        return self._page("import_errors", joined, sent=lambda rows: [error for error, _ in groupby(rows)])

    def _event_logs(self):
        given = request.args
        names = given.getlist("included_events") if self.v2 else given["included_events"].split(",")
        after, before = seconds(given.get("after")) or 0, seconds(given.get("before")) or self.now + 1e9
        rows = [row for row in self.event_logs if row["event"] in names and after < seconds(row["when"]) < before]
        rows = self.rows(rows, given["dag_id"]) if "dag_id" in given else rows
        return self._page("event_logs", rows, {"included_events", "after", "before", "dag_id"})

    def _newer_states(self):
        return {"awaiting_input"} if self.version >= (3, 3) else set() if self.v2 else {"shutdown"}

    def _absent(self, what):
        return {"detail" if self.v2 else "title": f"{what} not found"}, 404

    def _filtered(self, field, rows, dag_id, run_id):
        rows = self._readable(rows)
        if dag_id != "~":
            rows = [row for row in rows if row["dag_id"] == dag_id and run_id in ("~", row["dag_run_id"])]
        if states := set(request.args.getlist("state")):
            if not states <= _TASK_STATES | self._newer_states():
                return {"detail": "Invalid value for state"}, 422 if self.v2 else 500
            rows = [row for row in rows if (row["state"] or "none") in states]
        if self.v2 and field == "task_instances" and (task_id := request.args.get("task_id")):
            rows = [row for row in rows if row["task_id"] == task_id]
        known = {"state"}
        for name, value in (
            ("updated_at", lambda row: row["_updated"]),
            (self.date, lambda row: seconds(row[self.date])),
            *([("logical_date", lambda row: seconds(row["logical_date"]) or 0)] if self.v2 else []),
        ):
            known |= {f"{name}_gte", f"{name}_lte"}
            if since := seconds(request.args.get(f"{name}_gte")):
                rows = [row for row in rows if value(row) >= since]
            if until := seconds(request.args.get(f"{name}_lte")):
                rows = [row for row in rows if value(row) <= until]
        return self._page(field, rows, known)

    def _page(self, field, rows, known=frozenset(), sent=list):
        unordered = field == "task_instances" and not self.v2
        # Airflow 3 ignores what it does not know.
        if not self.v2 and set(request.args) - {"limit", "offset", *known, *([] if unordered else ["order_by"])}:
            return {"title": "Bad Request", "detail": "Extra query parameter(s) not in spec"}, 400
        rows = list(rows)
        if field in ("dag_runs", "task_instances"):
            self._random.shuffle(rows)
        if order := request.args.get("order_by"):
            column = order.lstrip("-")
            allowed = _ORDERS.get(field, {"id" if self.v2 else "import_error_id"}) | {self.date}
            if column not in allowed:
                return {"detail": f"Ordering with '{column}' is disallowed"}, 400
            rows.sort(key=lambda row: self._sort_key(row, column), reverse=order.startswith("-"))
        limit, offset = request.args.get("limit", 50 if self.v2 else 100, int), request.args.get("offset", 0, int)
        page = rows[offset : offset + (limit if unordered else min(limit, self.page_limit))]
        return make_response({field: sent(map(_shown, page)), "total_entries": len(rows)})

    def _sort_key(self, row, column):
        pk = row.get("_id", row.get("id", 0))
        value = pk if column == "id" else seconds(row[column]) if column == self.date else row[column]
        return (value, pk) if self.v2 else value


def _shown(row):
    return {key: value for key, value in row.items() if not key.startswith("_")}
