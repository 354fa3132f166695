"""Finds task failures that somebody has cleared, in the history of tries that Airflow keeps from 2.10 on."""

from collections import defaultdict
from collections.abc import Mapping

from sqlalchemy import Connection, column, select, table

from exporter.model.facts import DagFacts, Task
from exporter.sources.airflow.batches import KEYS, rows_for
from exporter.sources.airflow.schema import Schema
from exporter.sources.airflow.unix_time import as_time

HISTORY = "task_instance_history"
_COLUMNS = ("dag_id", "run_id", "task_id", "state", "try_number", "max_tries", "start_date", "end_date", "updated_at")


def keeps_tries_in_place(schema: Schema) -> bool:
    return schema.has("task_instance.working_set")


def read_cleared_failures(
    connection: Connection, schema: Schema, dags: Mapping[str, DagFacts]
) -> dict[int, tuple[Task, ...]]:
    """Returns the tasks that failed and were then cleared, grouped by `Run.id`.

    If a task was cleared several times in one run, only its last failure is given.
    """
    in_place = keeps_tries_in_place(schema)
    tries = (schema.table("task_instance") if in_place else table(HISTORY, *map(column, (*_COLUMNS, "map_index")))).c
    query = (
        select(
            schema["dag_run.id"],
            tries.task_id,
            tries.try_number,
            schema.task_index if in_place else tries.map_index,
            *map(as_time, (tries.start_date, tries.end_date, tries.updated_at)),
        )
        .where(schema["dag_run.id"].in_(KEYS), tries.dag_id == schema["dag_run.dag_id"])
        .where(tries.run_id == schema["dag_run.run_id"], *([tries.working_set.is_(None)] if in_place else ()))
        .where(tries.state == "failed", tries.try_number > tries.max_tries)
        .order_by(tries.end_date)
    )
    tried_again = [
        pk
        for facts in dags.values()
        for pk, tasks in facts.tasks.items()
        if facts.runs_by_id[pk].clears or any(task.retries for task in tasks)
    ]
    failures: dict[int, dict[str, Task]] = defaultdict(dict)
    for pk, task_id, try_number, index, started, ended, updated in rows_for(connection, query, tried_again):
        # A try that is cleared while it runs is also kept as failed, with the moment of the clearing as its end.
        if ended and updated and updated > ended + (1 if in_place else 0):
            failures[pk][task_id] = Task(
                task_id, "failed", started, ended, failed=1, try_number=try_number, map_index=index
            )
    return {pk: tuple(tasks.values()) for pk, tasks in failures.items()}
