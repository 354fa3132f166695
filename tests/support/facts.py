"""Builders of facts, for tests of verdicts and of what repeats them."""

import itertools
from datetime import UTC, datetime

from exporter.evaluate import Judge
from exporter.model.facts import (
    ActiveTask,
    AirflowFacts,
    Dag,
    DagFacts,
    Release,
    Run,
    RunKind,
    Structure,
    Task,
)
from exporter.model.retention import newest_first
from exporter.model.schedule import parse_schedule
from exporter.settings import UTC as UTC_ZONE
from exporter.sources.airflow_common.settings import AirflowSettings
from exporter.thresholds import VerdictSettings

NOW = datetime(2026, 11, 4, 3, tzinfo=UTC).timestamp()
UI_URL = "https://airflow.example.org"
_ids = itertools.count(1)


def run(state="success", due=NOW - 3600, seconds=600, dag_id="etl", kind=RunKind.SCHEDULED, **fields):
    """Starts when it is due and, if it is finished, takes `seconds`."""
    run_id = f"{kind}__{datetime.fromtimestamp(due, UTC).isoformat()}"
    ended = due + seconds if state in ("success", "failed") else None
    started = None if state == "queued" else due
    return Run(next(_ids), dag_id, run_id, kind, state, due, due, started, ended, 0)._replace(**fields)


def task(task_id, state="success", started=None, ended=None, **fields):
    succeeded = state == "success" and None not in (started, ended)
    return Task(
        task_id,
        state,
        started,
        ended,
        failed=int(state == "failed"),
        blocked=int(state == "upstream_failed"),
        succeeded=int(succeeded),
        success_seconds=ended - started if succeeded else 0,
        try_number=int(started is not None),
    )._replace(**fields)


def active(of_run, task_id="work", state="running", since=NOW - 60, **fields):
    return ActiveTask(
        of_run.dag_id, of_run.id, of_run.run_id, task_id, -1, state, since, NOW, "default_pool", 1, "default", "Bash", 1
    )._replace(**fields)


def structure(downstream, **fields):
    downstream = {child: () for children in downstream.values() for child in children} | downstream
    leaves = frozenset(name for name, children in downstream.items() if not children)
    return Structure({name: tuple(children) for name, children in downstream.items()}, leaves, **fields)


def dag_facts(runs=(), tasks=None, dag_id="etl", schedule="None", structure=None, **dag_fields):
    """`tasks` maps runs to their tasks."""
    return DagFacts(
        Dag(dag_id, schedule=parse_schedule(schedule, UTC_ZONE), **dag_fields),
        tuple(newest_first(each._replace(dag_id=dag_id) for each in runs)),
        {each.id: tuple(sorted(its_tasks)) for each, its_tasks in (tasks or {}).items()},
        structure,
    )


def airflow_facts(*dags, now=NOW, **fields):
    defaults = {
        "release": Release.V3,
        "active_tasks": (),
        "pools": (),
        "import_errors": (),
        "scheduler_heartbeat": now - 5,
        "triggerer_heartbeat": now - 5,
        "queue_last_start": {},
    }
    return AirflowFacts(now=now, dags={each.dag.dag_id: each for each in dags}, **defaults | fields)


def new_judge(ui_url=UI_URL, **verdict_settings):
    return Judge(VerdictSettings(**verdict_settings), AirflowSettings(database_url="sqlite://", ui_url=ui_url))


def judge(facts, **settings):
    return new_judge(**settings).judge(facts)
