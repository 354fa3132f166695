"""Builds the rows that Airflow's `dag`, `dag_run`, `task_instance` and other tables would hold at a simulated time."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from oncall_demo.simulator.serialized import asset, serialized
from oncall_demo.world.plans import FIRST_POKE, RunPlan, TaskPlan
from oncall_demo.world.specs import DagSpec, Fate

Row = dict[str, Any]
"""The values by column. In a row that is to be written, times are Unix seconds."""

HEARTBEAT_INTERVAL = 5
PARSE_INTERVAL = 300
FIRST_WRITTEN = 1_600_000_000
"""When each DAG was first stored: long before any simulated run."""
_IMPORT_ERROR = "Traceback (most recent call last):\n  ...\nModuleNotFoundError: No module named 'loyalty_client'\n"


def run_id(run: RunPlan) -> str:
    return f"{_run_type(run)}__{datetime.fromtimestamp(run.created, UTC).isoformat()}"


def _run_type(run: RunPlan) -> str:
    if run.dag.assets:
        return "asset_triggered"
    return "manual" if run.dag.triggered or run.due in run.dag.triggered_at else "scheduled"


def _if_past(seconds: float, now: float) -> float | None:
    return seconds if seconds <= now else None


def dag_row(dag: DagSpec, now: float, parsed: float) -> Row:
    """Returns the DAG's row of the `dag` table. `parsed` is when the DAG processor last parsed the files."""
    broken = dag.unimportable_since <= now
    return {
        "dag_id": dag.dag_id,
        "is_paused": dag.paused,
        "is_stale": broken or dag.gone_since <= now,
        "last_parsed_time": min(parsed, dag.gone_since, dag.unimportable_since),
        "has_import_errors": broken,
        "fileloc": f"/opt/airflow/dags/{dag.file}",
        "relative_fileloc": dag.file,
        "owners": dag.owners,
        "timetable_summary": _timetable_summary(dag),
        "asset_expression": {"all": [{"asset": asset(name)} for name in dag.assets]} if dag.assets else None,
        "max_active_runs": dag.max_active_runs,
        "max_consecutive_failed_dag_runs": dag.pauses_after,
        "bundle_name": dag.dag_id if dag.commit_at(now) else "dags-folder",
        "bundle_version": dag.commit_at(now),
        "next_dagrun_create_after": dag.next_due(now),
    }


def _timetable_summary(dag: DagSpec) -> str:
    if dag.schedule:
        return dag.timetable or dag.schedule.summary
    return "Asset" if dag.assets else "None"


def import_error_row(dag: DagSpec) -> Row:
    return {"filename": dag.file, "stacktrace": _IMPORT_ERROR}


def serialized_row(dag: DagSpec, dags: dict[str, DagSpec]) -> Row:
    data = serialized(dag, dags)
    return {"dag_version_id": dag.dag_id, "dag_id": dag.dag_id, "data": data, "last_updated": FIRST_WRITTEN}


def run_row(run: RunPlan, pk: int, now: float) -> Row:
    return {
        "id": pk,
        "dag_id": run.dag.dag_id,
        "run_id": run_id(run),
        "run_type": _run_type(run),
        "state": run.outcome if run.ended <= now else "running" if run.started <= now else "queued",
        "logical_date": None if run.dag.assets else run.created,
        "run_after": run.created,
        "queued_at": run.queued,
        "start_date": _if_past(run.started, now),
        "end_date": _if_past(run.ended, now),
        "clear_number": int(run.queued > run.created),
        "bundle_version": run.dag.commit_at(run.created),
    }


def task_rows(run: RunPlan, pk: int, now: float) -> Iterator[Row]:
    its_run_id = run_id(run)
    for number, task in enumerate(run.tasks):
        yield _task_row(task, run.dag.dag_id, its_run_id, f"{pk}-{number}", now)


def _task_row(task: TaskPlan, dag_id: str, its_run_id: str, pk: str, now: float) -> Row:
    begun = [attempt for attempt in task.tries if attempt.scheduled <= now]
    attempt = begun[-1] if begun else task.tries[0]
    state = attempt.state_at(now) if begun else None
    ended = attempt.started + FIRST_POKE if state == "up_for_reschedule" else attempt.ended
    heartbeat = min(now - now % HEARTBEAT_INTERVAL, task.last_heartbeat) if state == "running" else None
    return {
        "id": pk,
        "dag_id": dag_id,
        "run_id": its_run_id,
        "task_id": task.spec.task_id,
        "map_index": task.map_index,
        "state": state,
        "try_number": 0 if state == "upstream_failed" else task.earlier_tries + len(begun),
        "scheduled_dttm": _if_past(attempt.scheduled, now),
        "queued_dttm": _if_past(attempt.queued, now),
        "start_date": _if_past(attempt.started, now),
        "end_date": _if_past(ended, now),
        "duration": ended - attempt.started if ended <= now else None,
        "last_heartbeat_at": heartbeat,
        "pool": task.spec.pool,
        "pool_slots": 1,
        "queue": task.spec.queue,
        "operator": task.spec.operator,
        "hostname": "worker-3" if task.fate is Fate.IS_LOST else "worker-1",
    }
