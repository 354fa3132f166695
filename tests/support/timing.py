"""Histories with tasks, as facts or as rows in a copy of the Airflow 2.11 recording."""

import json
from datetime import UTC, datetime

from typer.testing import CliRunner

from airflow_oncall.cli import app
from exporter.settings import DAY
from exporter.stats.timing.dag_timing import DagTiming
from exporter.thresholds import Thresholds
from tests.support.facts import NOW, dag_facts, run, structure, task

CHAIN_EDGES = {"ingest": ["validate"], "validate": ["transform"], "transform": ["load"], "load": []}
CHAIN = {
    "ingest": (59.726, 69.992),
    "validate": (70.621, 82.843),
    "transform": (83.912, 87.693),
    "load": (87.788, 88.188),
}
FORK_EDGES = {"get_bookings": ["build_report"], "get_reviews": ["build_report"], "build_report": []}
FORK = {"get_bookings": (0, 1200), "get_reviews": (0, 600), "build_report": (1200, 2100)}
ROW_EDGES = {"get_bookings": ["get_reviews"], "get_reviews": ["build_report"], "build_report": []}
ROW = {"get_bookings": (0, 1200), "get_reviews": (1200, 1800), "build_report": (1800, 2700)}


def executed(due, spans, **run_fields):
    """`spans` gives each task's start and end after `due`. No end is running, and no start is yet to start."""
    tasks = [
        task(name, "none" if not span else "success" if span[1:] else "running", *(due + at for at in span))
        for name, span in spans.items()
    ]
    finished = all(len(span) == 2 for span in spans.values())
    seconds = max(span[1] for span in spans.values()) if finished else 0
    return {run("success" if finished else "running", due, seconds)._replace(**run_fields): tasks}


def daily(spans, days=6, until=NOW):
    """The same run on each of the days before `until`."""
    return {each: tasks for ago in range(1, days + 1) for each, tasks in executed(until - ago * DAY, spans).items()}


def facts_of(tasks_by_run, edges=None, **dag_fields):
    return dag_facts(tasks_by_run, tasks_by_run, structure=structure(edges) if edges else None, **dag_fields)


def timing_of(tasks_by_run, edges=None, **dag_fields):
    return DagTiming(facts_of(tasks_by_run, edges, **dag_fields), Thresholds())


def add_dag(recording, dag_id, tasks_by_run, edges=None):
    def at(moment):
        return moment and datetime.fromtimestamp(moment, UTC)

    def insert(table, rows):
        if rows:
            values = [tuple(row.values()) for row in rows]
            recording.execute(
                f"INSERT INTO {table} ({', '.join(rows[0])}) VALUES {', '.join(['%s'] * len(rows))}", values
            )

    limits = {"max_active_tasks": 16, "max_consecutive_failed_dag_runs": 0, "has_task_concurrency_limits": False}
    insert("dag", [{"dag_id": dag_id, "is_active": True, "is_paused": False, "schedule_interval": "null", **limits}])
    if edges:
        document = {"dag": {"tasks": [{"task_id": name, "downstream_task_ids": down} for name, down in edges.items()]}}
        file = {"fileloc": "added.py", "fileloc_hash": 0, "dag_hash": "0", "last_updated": at(NOW)}
        insert("serialized_dag", [{"dag_id": dag_id, "data": json.dumps(document), **file}])
    runs, instances = [], []
    for each, tasks in tasks_by_run.items():
        key = {"dag_id": dag_id, "run_id": each.run_id}
        dates = {"execution_date": at(each.due), "data_interval_end": at(each.due)}
        times = {"start_date": at(each.started), "end_date": at(each.ended)}
        runs.append({**key, "run_type": "scheduled", "state": each.state, **dates, **times})
        for one in tasks:
            times = {"start_date": at(one.started), "end_date": at(one.ended), "duration": one.duration}
            state = None if one.state == "none" else one.state
            names = {"task_id": one.task_id, "operator": one.operator or None}
            instances.append({**key, **names, "state": state, "pool": "p", "pool_slots": 1, **times})
    insert("dag_run", runs)
    insert("task_instance", instances)


def printed(recording, *arguments, charset="utf-8"):
    """What a command prints at 80 columns and without colour. It runs in this process, which spares its start-up."""
    settings = {"AIRFLOW_ONCALL_AIRFLOW__DATABASE_URL": recording.url, "COLUMNS": "80", "FORCE_COLOR": None}
    result = CliRunner(charset, settings).invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert (result.exit_code, result.stderr) == (0, "")
    assert max(map(len, result.stdout.splitlines())) <= 80
    return result.stdout
