"""The part of Airflow's REST API that clears tasks, by its source in 2.4, 2.11 and 3.0 to 3.3.

It starts from facts. No scheduler runs: a test ends a run with `finish`.
"""

from datetime import UTC, datetime

from flask import Flask, abort, jsonify, make_response, request

from exporter.model.facts import NO_STATE
from tests.support.loopback import WsgiServer

LOGIN = {"username": "clearer", "password": "clearer-s3cret"}
OLD_COMMIT, NEW_COMMIT = "a1" * 20, "b2" * 20
_BROKEN = ("failed", "upstream_failed")
_FIELDS = {"dry_run", "start_date", "end_date", "only_failed", "only_running", "reset_dag_runs", "task_ids"}
_FIELDS |= {"dag_run_id", "include_upstream", "include_downstream", "include_future", "include_past"}
_FIELDS_FROM = {(3, 1): "run_on_latest_version", (3, 2): "prevent_running_task", (3, 3): "note"}


def _stamp(moment):
    return None if moment is None else datetime.fromtimestamp(moment, UTC).isoformat()


def _refuse(status, detail):
    abort(make_response(jsonify(detail=detail), status))


class MockClearingApi:
    def __init__(self, version="3.3.2"):
        self.version_text, self.version = version, tuple(map(int, version.split(".")[:2]))
        self.v2 = self.version >= (3, 0)
        self.dags, self.runs, self.instances, self._downstream = {}, {}, {}, {}
        self.changes = []
        """Each request that was no GET and no dry run: the DAG, and the run or "unpause"."""
        self.requests = 0
        self.may_edit = True
        self.before_a_clear = self.after_a_clear = lambda: None
        """Either may return an answer, which is sent in place of Airflow's."""
        self.away = False
        self._server = WsgiServer(self._app())
        self.url = self._server.url

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop()

    def settings(self, **keys):
        return {"api_url": self.url, **LOGIN, **keys}

    def load(self, *dags):
        for facts in dags:
            dag_id = facts.dag.dag_id
            self.dags[dag_id] = {"dag_id": dag_id, "is_paused": facts.dag.paused} | self._versioned(NEW_COMMIT)
            self._downstream[dag_id] = facts.structure.downstream if facts.structure else {}
            for run in facts.runs:
                self.add_run(dag_id, run, facts.tasks.get(run.id, ()))

    def add_run(self, dag_id, run, tasks):
        keys = {"dag_id": dag_id, "dag_run_id": run.run_id}
        keys["run_after" if self.v2 else "execution_date"] = _stamp(run.due)
        times = {"start_date": _stamp(run.started), "end_date": _stamp(run.ended)}
        self.runs[dag_id, run.run_id] = keys | times | {"state": run.state} | self._versioned(OLD_COMMIT)
        self.instances[dag_id, run.run_id] = [
            keys
            | {"id": f"{task.task_id} {index}", "task_id": task.task_id, "map_index": index, "note": None}
            | {"try_number": task.try_number, "end_date": _stamp(task.ended), "operator": task.operator}
            | {"state": "success" if 0 < task.failed <= index else None if task.state == NO_STATE else task.state}
            for task in tasks
            for index in (range(task.instances) if task.instances > 1 else [-1])
        ]

    def finish(self, dag_id, run_id, failing=None):
        """The tasks that have no state run, and all succeed but `failing`. A run that is not queued stays as it is."""
        run, rows = self.runs[dag_id, run_id], self.instances[dag_id, run_id]
        if run["state"] not in ("queued", "running") or self.dags[dag_id]["is_paused"]:
            return
        failed = {failing, *(row["task_id"] for row in rows if row["state"] == "failed")}
        blocked = self._with_downstream(dag_id, failed) - failed
        for row in rows:
            if row["state"] not in ("success", *_BROKEN):
                state = "upstream_failed" if row["task_id"] in blocked else "success"
                row |= {"state": "failed" if row["task_id"] == failing else state}
                row["try_number"] += row["state"] != "upstream_failed"
        run["state"] = "failed" if any(row["state"] in _BROKEN for row in rows) else "success"

    def states(self, dag_id, run_id):
        return {(row["task_id"], row["map_index"]): row["state"] for row in self.instances[dag_id, run_id]}

    def _versioned(self, commit):
        return {"bundle_version": commit} if self.v2 else {}

    def _with_downstream(self, dag_id, task_ids):
        found = set(task_ids)
        while new := {each for task_id in found for each in self._downstream[dag_id].get(task_id, ())} - found:
            found |= new
        return found

    def _app(self):
        app, prefix = Flask(__name__), f"/api/v{1 + self.v2}"
        app.before_request(self._admit)
        app.add_url_rule(f"{prefix}/version", "version", lambda: {"version": self.version_text})
        app.add_url_rule("/auth/token", "token", self._token, methods=["POST"])
        for path, view, method in (
            ("", self._dag, "GET"),
            ("", self._patch, "PATCH"),
            ("/dagRuns", self._runs, "GET"),
            ("/dagRuns/<run_id>", self._run, "GET"),
            ("/dagRuns/<run_id>/taskInstances", self._instances, "GET"),
            ("/clearTaskInstances", self._clear, "POST"),
        ):
            app.add_url_rule(f"{prefix}/dags/<dag_id>{path}", view_func=view, methods=[method])
        return app

    def _admit(self):
        self.requests += 1
        if self.away:
            _refuse(502, "Bad Gateway")
        if request.endpoint in ("version", "token", None):
            return
        given = request.authorization
        if not given or (given.token != "t0ken" if self.v2 else dict(given.parameters) != LOGIN):
            _refuse(401, "Not authenticated")
        # A dry run needs the same right as a clear.
        if request.method != "GET" and not self.may_edit:
            _refuse(403, "Forbidden")

    def _token(self):
        return {"access_token": "t0ken"} if self.v2 and request.json == LOGIN else _refuse(401, "Invalid credentials")

    def _dag(self, dag_id):
        return self.dags.get(dag_id) or _refuse(404, f"Dag with id {dag_id} was not found")

    def _patch(self, dag_id):
        assert request.args["update_mask"] == "is_paused"
        self._dag(dag_id)["is_paused"] = request.json["is_paused"]
        self.changes.append((dag_id, "unpause"))
        return self._dag(dag_id)

    def _run(self, dag_id, run_id):
        return self.runs.get((dag_id, run_id)) or _refuse(404, f"Dag Run id {run_id} not found in dag {dag_id}")

    def _runs(self, dag_id):
        rows = _filtered(row for row in self.runs.values() if row["dag_id"] == dag_id)
        return _page("dag_runs", sorted(rows, key=lambda row: row[request.args["order_by"][1:]], reverse=True))

    def _instances(self, dag_id, run_id):
        runs = [key for key in self.runs if key[0] == dag_id and run_id in ("~", key[1])]
        return _page("task_instances", _filtered(row for key in runs for row in self.instances[key]))

    def _clear(self, dag_id):
        known = _FIELDS | {field for first, field in _FIELDS_FROM.items() if self.version >= first}
        body = {"dry_run": True, "only_failed": True, "reset_dag_runs": self.v2} | request.json
        if body.keys() - known or body.get("task_ids") == []:
            _refuse(422 if self.v2 else 400, "Unknown field, or an empty list")
        run_ids = [self._run(dag_id, body["dag_run_id"])["dag_run_id"]] if "dag_run_id" in body else None
        rows = [row for key, rows in self.instances.items() if key[0] == dag_id for row in rows]
        task_ids = body.get("task_ids") or {row["task_id"] for row in rows}
        task_ids = self._with_downstream(dag_id, task_ids) if body.get("include_downstream") else task_ids
        rows = [
            row for row in rows if row["task_id"] in task_ids and row["dag_run_id"] in (run_ids or [row["dag_run_id"]])
        ]
        rows = [row for row in rows if row["state"] in _BROKEN or not body["only_failed"]]
        if not body["dry_run"]:
            if answer := self.before_a_clear():
                return answer
            self._reset(dag_id, rows, body)
            if answer := self.after_a_clear():
                return answer
        shown = rows if self.v2 else [{key: row[key] for key in ("dag_id", "dag_run_id", "task_id")} for row in rows]
        return {"task_instances": shown}

    def _reset(self, dag_id, rows, body):
        self.changes.append((dag_id, body.get("dag_run_id")))
        for row in rows:
            row |= {"state": None, "note": body.get("note", row["note"])}
            run = self.runs[dag_id, row["dag_run_id"]]
            if body["reset_dag_runs"] and run["state"] in ("success", "failed"):
                run |= {"state": "queued", "start_date": None}
            if body.get("run_on_latest_version"):
                run["bundle_version"] = self.dags[dag_id]["bundle_version"]


def _filtered(rows):
    for name, wanted in request.args.items():
        field, _, bound = name.rpartition("_")
        if bound in ("gte", "lte"):
            rows = [
                row for row in rows if row[field] and (row[field] >= wanted if bound == "gte" else row[field] <= wanted)
            ]
        elif name == "state":
            rows = [row for row in rows if row["state"] == wanted]
    return list(rows)


def _page(field, rows):
    offset, limit = request.args.get("offset", 0, int), request.args.get("limit", 100, int)
    return {field: rows[offset : offset + limit], "total_entries": len(rows)}
