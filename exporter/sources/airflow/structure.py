"""Reads a DAG's task graph, dates and start rules from `serialized_dag`, in the format of any Airflow version."""

import json
import logging
import zlib
from collections.abc import Collection
from sys import intern
from typing import Any

from sqlalchemy import Connection, Text, bindparam, cast, select

from exporter.errors import first_line
from exporter.model.facts import Structure
from exporter.model.runbook_link import find_runbook
from exporter.model.schedule import last_date
from exporter.sources.airflow.batches import KEYS, by_index_only, rows_for
from exporter.sources.airflow.schema import Schema
from exporter.sources.airflow.serialized_rules import parse_outlets, parse_start_rules, unwrap
from exporter.sources.airflow.unix_time import as_time
from exporter.sources.airflow_common import edges

log = logging.getLogger(__name__)

AIRFLOW_DEFAULT_MAX_ACTIVE_RUNS = 16


def _number(value: Any) -> float | None:
    return float(value) if isinstance(value := unwrap(value), int | float) else None


def _time_based_part(timetable: Any) -> Any:
    """Returns the time-based timetable inside one that combines assets and time. Any other is returned as it is."""
    inner = unwrap(timetable).get("timetable")
    return inner if isinstance(inner, dict) else timetable


def parse_structure(document: Any, stored: float | None = None) -> Structure:
    dag = document["dag"]
    tasks = {intern(task["task_id"]): task for task in map(unwrap, dag["tasks"])}
    downstream = {}
    for task_id, task in tasks.items():
        children = unwrap(task.get("downstream_task_ids") or task.get("_downstream_task_ids") or ())
        downstream[task_id] = tuple(sorted(intern(child) for child in children if child in tasks))
    # A failed teardown task does not fail its run, unless it sets `on_failure_fail_dagrun`.
    deciding = {
        name for name, task in tasks.items() if not task.get("is_teardown") or task.get("on_failure_fail_dagrun")
    }
    timetable = _time_based_part(dag.get("timetable") or {})
    timezone = unwrap(unwrap(timetable).get("timezone", dag.get("timezone")))
    return Structure(
        downstream,
        leaves=frozenset(name for name in deciding if deciding.isdisjoint(downstream[name])),
        timezone=timezone if isinstance(timezone, str | int) else None,
        start_date=_number(dag.get("start_date")),
        end_date=last_date(_number(dag.get("end_date")), [_number(task.get("end_date")) for task in tasks.values()]),
        max_active_runs=int(_number(dag.get("max_active_runs")) or AIRFLOW_DEFAULT_MAX_ACTIVE_RUNS),
        rules=parse_start_rules(dag, tasks),
        outlets=parse_outlets(tasks),
        sensors=edges.sensors(tasks),
        triggers=edges.triggers(tasks),
        groups=edges.groups(dag),
        on_listed_dates="event_dates" in unwrap(timetable),
        runbook_url=find_runbook(dag.get("doc_md"), unwrap(dag.get("owner_links"))),
        stored=stored,
    )


class StructureQueries:
    def __init__(self, schema: Schema) -> None:
        self._stored = schema.has("serialized_dag")
        if self._stored:
            dag_id = schema["dag.dag_id"]
            joined = schema.table("dag").join(schema.table("serialized_dag"), schema.current_serialized_dag)
            stamp = schema["serialized_dag.last_updated"], schema.optional("serialized_dag.dag_hash")
            self._stamps = select(dag_id, *stamp).select_from(joined).where(dag_id.in_(KEYS))
            self._document = (
                select(
                    cast(schema["serialized_dag.data"], Text),
                    schema.optional("serialized_dag.data_compressed"),
                    as_time(schema["serialized_dag.last_updated"]),
                )
                .select_from(joined)
                .where(dag_id == bindparam("dag_id"))
            )

    def stamps(self, connection: Connection, dag_ids: Collection[str]) -> dict[str, object]:
        """Returns, for each DAG in `serialized_dag`, a value that changes whenever the serialized DAG changes."""
        if not (self._stored and dag_ids):
            return {}
        # While `dag_version` is small, the planner would read all of it twice for each DAG.
        with by_index_only(connection):
            return {row[0]: tuple(row[1:]) for row in rows_for(connection, self._stamps, dag_ids)}

    def read(self, connection: Connection, dag_id: str) -> Structure | None:
        row = connection.execute(self._document, {"dag_id": dag_id}).first() if self._stored else None
        if row is None:
            return None
        plain, compressed, stored = row
        try:
            return parse_structure(json.loads(zlib.decompress(compressed) if compressed else plain), stored)
        except (AttributeError, KeyError, TypeError, ValueError, zlib.error) as error:
            log.warning(
                "cannot parse serialized DAG %r, so its task dependencies are unknown: %s",
                dag_id,
                first_line(repr(error)),
            )
            return None
