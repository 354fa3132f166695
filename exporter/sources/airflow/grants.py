"""Checks which of Airflow's optional tables our database role may read.

A role that was made for an older release of airflow-oncall lacks some grants.
"""

from typing import NamedTuple

from sqlalchemy import Connection

from exporter.model.gaps import Fact, Gap
from exporter.sources.airflow.cleared import HISTORY, keeps_tries_in_place
from exporter.sources.airflow.schema import Schema, may_read


class _Need(NamedTuple):
    tables: tuple[str, ...]
    marker_column: str
    """A column that Airflow added with or after `tables`. If the column exists, the tables must exist too."""


def _needs(schema: Schema) -> dict[Fact, _Need]:
    word = asset_table_name(schema)
    return {
        Fact.CLEARED_FAILURES: _Need(() if keeps_tries_in_place(schema) else (HISTORY,), "task_instance.executor"),
        Fact.ASSET_ARRIVALS: _Need((word, f"{word}_dag_run_queue"), "task_instance.updated_at"),
        Fact.PAUSED_BACKFILLS: _Need(("backfill",), "dag_run.backfill_id"),
        Fact.APPROVALS: _Need(("hitl_detail",), "dag_run.triggering_user_name"),
        Fact.TRIGGER_OWNERS: _Need(("trigger",), "task_instance.trigger_id"),
    }


def asset_table_name(schema: Schema) -> str:
    """Returns the word for an asset in this Airflow's table names: "asset", or "dataset" before Airflow 3."""
    return "asset" if schema.has("dag_run.run_after") else "dataset"


def find_gaps(connection: Connection, schema: Schema) -> dict[Fact, Gap]:
    """Returns the facts that are unknown because a table is absent or not granted.

    It looks up privileges instead of trying to read, since each refused read would add a line to the database's log.
    """
    gaps = {}
    for fact, need in _needs(schema).items():
        access = {name: may_read(connection, name) for name in need.tables}
        if all(access.values()):
            continue
        names = ", ".join(name for name, allowed in access.items() if not allowed)
        # MySQL hides a table that is not granted.
        if False in access.values() or (connection.dialect.name == "mysql" and schema.has(need.marker_column)):
            gaps[fact] = Gap(f"our role cannot read {names}", f"SELECT on {names}")
        else:
            gaps[fact] = Gap(f"this Airflow has no table {names}")
    return gaps
