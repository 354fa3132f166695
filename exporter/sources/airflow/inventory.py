"""Reads the small tables whole on every refresh (DAGs, tags, pools, import errors), and the jobs' heartbeats."""

from collections import defaultdict

from sqlalchemy import Boolean, Connection, Text, cast, func, select, type_coerce

from exporter.sources.airflow.schema import Schema
from exporter.sources.airflow.unix_time import as_time
from exporter.sources.airflow_common.dag_list import DagRecord, Inventory, take_inventory


class InventoryQueries:
    def __init__(self, schema: Schema) -> None:
        self._dags = select(
            schema["dag.dag_id"],
            type_coerce(schema.dag_exists, Boolean),
            as_time(schema.optional("dag.last_parsed_time", "dag.last_scheduler_run")),
            schema.optional("dag.has_import_errors"),
            schema["dag.fileloc"],
            schema.optional("dag.relative_fileloc"),
            schema.optional("dag.bundle_name"),
            type_coerce(schema.dag_paused, Boolean),
            schema.optional("dag.is_subdag"),
            schema["dag.owners"],
            cast(schema.dag_schedule, Text),
            as_time(schema.optional("dag.next_dagrun_create_after")),
            schema.optional("dag.max_active_runs"),
            cast(schema.optional("dag.asset_expression", "dag.dataset_expression"), Text),
            schema.optional("dag.max_active_tasks", "dag.concurrency"),
            schema.optional("dag.max_consecutive_failed_dag_runs"),
            schema.optional("dag.exceeds_max_non_backfill"),
            schema.optional("dag.timetable_periodic"),
        )
        self._tags = select(schema["dag_tag.dag_id"], schema["dag_tag.name"]) if schema.has("dag_tag") else None
        self._pools = select(
            schema["slot_pool.pool"], schema["slot_pool.slots"], schema.optional("slot_pool.include_deferred")
        )
        self._import_errors = select(
            schema["import_error.filename"],
            schema.optional("import_error.bundle_name"),
            schema["import_error.stacktrace"],
        )
        # Only a job's heartbeat counts, not its state: a killed process stays `running`, and a stopped one goes silent.
        newest = select(func.max(schema["job.latest_heartbeat"]))
        self._heartbeats = select(
            *(
                as_time(newest.where(schema["job.job_type"] == job_type).scalar_subquery())
                for job_type in ("SchedulerJob", "TriggererJob", "DagProcessorJob")
            )
        )

    def read(self, connection: Connection) -> Inventory:
        import_errors = [(file, bundle, trace) for file, bundle, trace in connection.execute(self._import_errors).all()]
        pools = [(name, slots, flag) for name, slots, flag in connection.execute(self._pools).all()]
        records = [DagRecord._make(row) for row in connection.execute(self._dags).all()]
        tags = defaultdict(list)
        for dag_id, tag in connection.execute(self._tags).all() if self._tags is not None else ():
            tags[dag_id].append(tag)
        return take_inventory(records, tags, import_errors, pools, connection.execute(self._heartbeats).one())
