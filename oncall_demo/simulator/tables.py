"""Defines the simulated database: Airflow 3's tables, with only the columns that the exporter reads.

Two more tables hold the product metrics and the simulator's own clock.
"""

from typing import Any

from sqlalchemy import JSON, BigInteger, Boolean, Column, Date, DateTime, Double, Index, Integer, MetaData, Table, Text

METADATA = MetaData()
_TIME = DateTime(timezone=True)


def _table(table_name: str, key: str, /, **columns: Any) -> Table:
    made = (Column(name, kind, primary_key=name in key.split(), autoincrement=False) for name, kind in columns.items())
    return Table(table_name, METADATA, *made)


# fmt: off
DAG = _table("dag", "dag_id",
    dag_id=Text, is_paused=Boolean, is_stale=Boolean, has_import_errors=Boolean, fileloc=Text, relative_fileloc=Text,
    owners=Text, timetable_summary=Text, max_active_runs=Integer, next_dagrun_create_after=_TIME,
    asset_expression=JSON, last_parsed_time=_TIME, max_consecutive_failed_dag_runs=Integer,
    bundle_name=Text, bundle_version=Text)
DAG_TAG = _table("dag_tag", "dag_id name", dag_id=Text, name=Text)
DAG_VERSION = _table("dag_version", "id", id=Text, dag_id=Text, version_number=Integer)
SERIALIZED_DAG = _table("serialized_dag", "dag_version_id", dag_version_id=Text, dag_id=Text, data=JSON,
    last_updated=_TIME)
DAG_RUN = _table("dag_run", "id",
    id=BigInteger, dag_id=Text, run_id=Text, run_type=Text, state=Text, logical_date=_TIME, run_after=_TIME,
    queued_at=_TIME, start_date=_TIME, end_date=_TIME, clear_number=Integer, bundle_version=Text)
TASK_INSTANCE = _table("task_instance", "dag_id run_id task_id map_index",
    dag_id=Text, run_id=Text, task_id=Text, map_index=Integer, id=Text, state=Text, try_number=Integer,
    scheduled_dttm=_TIME, queued_dttm=_TIME, start_date=_TIME, end_date=_TIME, duration=Double,
    last_heartbeat_at=_TIME, pool=Text, pool_slots=Integer, queue=Text, operator=Text, hostname=Text)
DAG_CODE = _table("dag_code", "dag_version_id", dag_version_id=Text, last_updated=_TIME, source_code_hash=Text)
DAG_BUNDLE = _table("dag_bundle", "name", name=Text, signed_url_template=Text, template_params=JSON)
LOG = _table("log", "id",
    id=BigInteger, dttm=_TIME, event=Text, owner=Text, dag_id=Text, run_id=Text, task_id=Text, map_index=Integer,
    try_number=Integer)
TASK_RESCHEDULE = _table("task_reschedule", "ti_id", ti_id=Text, start_date=_TIME)
ASSET = _table("asset", "id", id=Integer, name=Text, uri=Text)
ASSET_QUEUE = _table("asset_dag_run_queue", "asset_id target_dag_id", asset_id=Integer, target_dag_id=Text,
    created_at=_TIME)
ALEMBIC_VERSION = _table("alembic_version", "version_num", version_num=Text)
JOB = _table("job", "id", id=Integer, job_type=Text, latest_heartbeat=_TIME)
SLOT_POOL = _table("slot_pool", "pool", pool=Text, slots=Integer)
IMPORT_ERROR = _table("import_error", "filename", filename=Text, stacktrace=Text)

PRODUCT_METRICS = _table("product_metrics", "project metric day", project=Text, metric=Text, day=Date)
SIMULATION = _table("airflow_oncall_simulation", "opened", opened=Double, wound_to=Double)
"""The table that marks a database as the simulator's own. Its one row says how far the simulation has run."""
# fmt: on

Index("dag_run_dag_id", DAG_RUN.c.dag_id, DAG_RUN.c.run_id)
Index("dag_run_state", DAG_RUN.c.state)
Index("dag_version_dag_id", DAG_VERSION.c.dag_id)
Index("ti_state", TASK_INSTANCE.c.state)
