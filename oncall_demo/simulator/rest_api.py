"""Imitates the endpoints of Airflow 3's REST API that the `clear` command uses.

A cleared task's scripted fault does not recur. A cleared sensor can still time out again.
"""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from flask import Blueprint, abort, request

from oncall_demo.simulator import tables
from oncall_demo.simulator.rows import Row
from oncall_demo.simulator.warehouse import Warehouse
from oncall_demo.world.world import World

VERSION = "3.3.2"
_BROKEN = ("failed", "upstream_failed")


def rest_api(world: World, warehouse: Warehouse, clear: Callable[[str, str], bool]) -> Blueprint:
    """Returns the Flask routes that imitate Airflow's REST API, with data from the simulated database.

    To clear a run they call `clear(dag_id, run_id)`, which reruns the failed tasks, or returns False if it cannot.
    """
    api = Blueprint("api", __name__, url_prefix="/api/v2")

    def found(rows: list[Row]) -> Row:
        return rows[0] if rows else abort(404)

    @api.get("/version")
    def version() -> Row:
        return {"version": VERSION}

    @api.get("/dags/<dag_id>")
    def dag(dag_id: str) -> Row:
        return _as_json(found(warehouse.read(tables.DAG, dag_id=dag_id)))

    @api.get("/dags/<dag_id>/dagRuns")
    def runs(dag_id: str) -> Row:
        rows = [_as_json(row) for row in warehouse.read(tables.DAG_RUN, dag_id=dag_id)]
        return _page("dag_runs", sorted(filter(_matches_filters, rows), key=lambda row: row["run_after"], reverse=True))

    @api.get("/dags/<dag_id>/dagRuns/<run_id>")
    def run(dag_id: str, run_id: str) -> Row:
        return _as_json(found(warehouse.read(tables.DAG_RUN, dag_id=dag_id, run_id=run_id)))

    @api.get("/dags/<dag_id>/dagRuns/<run_id>/taskInstances")
    def instances(dag_id: str, run_id: str) -> Row:
        rows = warehouse.read(tables.TASK_INSTANCE, dag_id=dag_id, run_id=run_id)
        return _page("task_instances", [_as_json(row) for row in rows])

    @api.post("/dags/<dag_id>/clearTaskInstances")
    def clear_task_instances(dag_id: str) -> Row:
        body = request.get_json()
        task_ids, run_id = set(body["task_ids"]), body["dag_run_id"]
        # A DAG's tasks are listed upstream first.
        for task in world.dags[dag_id].tasks if body["include_downstream"] else ():
            if task_ids.intersection(task.upstream):
                task_ids.add(task.task_id)
        rows = warehouse.read(tables.TASK_INSTANCE, dag_id=dag_id, run_id=run_id)
        if not body["dry_run"] and not clear(dag_id, run_id):
            abort(409)
        return _page(
            "task_instances", [_as_json(r) for r in rows if r["task_id"] in task_ids and r["state"] in _BROKEN]
        )

    return api


def _as_json(row: Row) -> Row:
    def shown(value: Any) -> Any:
        return value.strftime("%Y-%m-%dT%H:%M:%S.%f+00:00") if isinstance(value, datetime) else value

    return {"dag_run_id" if name == "run_id" else name: shown(value) for name, value in row.items()}


def _matches_filters(run: Row) -> bool:
    earliest = {name: request.args.get(f"{name}_gte", "") for name in ("run_after", "end_date")}
    is_late_enough = all((run[name] or "") >= bound for name, bound in earliest.items())
    return is_late_enough and run["state"] == request.args.get("state", run["state"])


def _page(field: str, rows: list[Row]) -> Row:
    offset, limit = request.args.get("offset", 0, int), request.args.get("limit", len(rows), int)
    return {field: rows[offset : offset + limit], "total_entries": len(rows)}
