"""Runs and DAGs for scenes in which one DAG's sensor waits for another DAG."""

from exporter.model.edges import Sensor
from tests.support.announcements import bad, dag, good
from tests.support.facts import run, structure, task

STORM = [dag(good(), bad(), dag_id=f"other_{number}") for number in range(6)]
"""Enough unrelated failures to share one message."""


def waiting_for(upstream, dag_id, *runs, **fields):
    """A DAG whose sensor `wait` waits for the DAG `upstream`, before its task `build`."""
    graph = structure({"wait": ["build"]}, sensors=(Sensor("wait", upstream),))
    return dag(*runs, dag_id=dag_id, structure=graph, **fields)


def gave_up_on(upstream_run, state="failed"):
    due = upstream_run[0].due
    return run(state, due, 50), [task("wait", "failed", due, due + 50), task("build", "upstream_failed")]


def waiting_in_vain(upstream_run, dag_id="mart", **fields):
    """A DAG whose sensor has given up on that failed run of `etl`."""
    return waiting_for("etl", dag_id, gave_up_on(upstream_run), **fields)


def failed_at(task_id, due, *other_tasks, state="failed"):
    return run(state, due, 30), [task(task_id, "failed", due, due + 30), *other_tasks]
