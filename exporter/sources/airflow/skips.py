"""Reads one task's state in older runs, whose tasks the reader does not keep in memory."""

from collections.abc import Sequence
from sys import intern

from sqlalchemy import Connection, bindparam, func, select

from exporter.model.facts import NO_STATE, DagFacts
from exporter.sources.airflow.batches import KEYS, rows_for
from exporter.sources.airflow.schema import Schema


def query_states(
    connection: Connection, schema: Schema, facts: DagFacts, task_id: str, unread: Sequence[int]
) -> dict[int, str]:
    # max(): "success" sorts after "skipped", so a mapped task with one successful instance does not count as skipped.
    state = select(func.max(schema["task_instance.state"])).where(
        schema.task_of_run, schema["task_instance.task_id"] == bindparam("task_id")
    )
    query = select(schema["dag_run.id"], state.scalar_subquery()).where(schema["dag_run.id"].in_(KEYS))
    return {pk: intern(found or NO_STATE) for pk, found in rows_for(connection, query, unread, task_id=task_id)}
