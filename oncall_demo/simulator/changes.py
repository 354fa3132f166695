"""Builds the simulated rows of the Airflow tables that record changes: `dag_code`, `dag_bundle` and the audit log."""

from collections.abc import Iterator
from hashlib import sha1

from itsdangerous import URLSafeSerializer

from oncall_demo.simulator.rows import FIRST_WRITTEN, Row, run_id
from oncall_demo.world.plans import RunPlan
from oncall_demo.world.specs import DagSpec, Fate
from oncall_demo.world.world import World

_MOST_TASKS = 100


def bundle_rows(world: World) -> list[Row]:
    """Returns the rows of Airflow's `dag_bundle` table: a git bundle for each DAG that the scenario deploys."""
    return [
        {"name": dag.dag_id, "signed_url_template": _signed_url(dag), "template_params": {}}
        for dag in world.dags.values()
        if dag.commit_at(0)
    ]


def _signed_url(dag: DagSpec) -> str:
    url = f"https://git.example.org/data/{dag.dag_id}/tree/{{version}}"
    return URLSafeSerializer("demo").dumps({"url": url, "bundle_name": dag.dag_id})


def code_row(dag: DagSpec, now: float) -> Row:
    written = dag.deployed if dag.deployed <= now else FIRST_WRITTEN
    source_hash = sha1(f"{dag.dag_id} {written}".encode(), usedforsecurity=False).hexdigest()
    return {"dag_version_id": dag.dag_id, "last_updated": written, "source_code_hash": source_hash}


def setting_rows(world: World) -> list[Row]:
    return [
        {"id": pk, "dttm": time, "event": event, "owner": owner}
        for pk, (time, event, owner) in enumerate(world.audit_log, 1)
    ]


def heartbeat_timeout_rows(run: RunPlan, pk: int, now: float) -> Iterator[Row]:
    for number, task in enumerate(run.tasks):
        if task.fate is Fate.IS_LOST and task.done <= now:
            yield {
                "id": pk * _MOST_TASKS + number,
                "dttm": task.done,
                "event": "heartbeat timeout",
                "dag_id": run.dag.dag_id,
                "run_id": run_id(run),
                "task_id": task.spec.task_id,
                "map_index": task.map_index,
                "try_number": task.earlier_tries + len(task.tries),
            }
