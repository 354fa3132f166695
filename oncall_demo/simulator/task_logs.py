"""Writes a log file for each simulated try that failed, in Airflow 3's layout and format."""

import json
from pathlib import Path

from oncall_demo.simulator.rows import run_id
from oncall_demo.world.plans import RunPlan, TaskPlan
from oncall_demo.world.simulation import Progress

_OPERATOR = "/opt/airflow/venv/lib/python3.12/site-packages/airflow/providers/standard/operators/python.py"


def write_task_logs(folder: Path, progress: Progress) -> None:
    for run in progress.runs:
        for task in run.tasks:
            for number, attempt in enumerate(task.tries if task.error else (), start=1):
                if attempt.outcome in ("failed", "up_for_retry") and attempt.ended <= progress.now:
                    path = folder / _log_path(run, task, number)
                    if not path.exists():
                        path.parent.mkdir(parents=True, exist_ok=True)
                        path.write_text(_failure_event(run, task, task.error), encoding="utf-8")


def _log_path(run: RunPlan, task: TaskPlan, try_number: int) -> Path:
    mapped = f"map_index={task.map_index}" if task.map_index >= 0 else ""
    names = f"dag_id={run.dag.dag_id}", f"run_id={run_id(run)}", f"task_id={task.spec.task_id}", mapped
    return Path(*names, f"attempt={try_number}.log")


def _failure_event(run: RunPlan, task: TaskPlan, error: str) -> str:
    kind, _, message = error.partition(": ")
    frames = [
        {"filename": _OPERATOR, "lineno": 240, "name": "execute"},
        {"filename": _OPERATOR, "lineno": 300, "name": "execute_callable"},
        {"filename": f"/opt/airflow/dags/{run.dag.file}", "lineno": 43, "name": task.spec.task_id},
    ]
    detail = [{"exc_type": kind, "exc_value": message, "is_cause": False, "frames": frames}]
    return json.dumps({"level": "error", "event": "Task failed with exception", "error_detail": detail}) + "\n"
