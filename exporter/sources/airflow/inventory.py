"""The small tables, read whole on every refresh: DAGs, tags, pools, import errors; and the scheduler's heartbeat."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from sqlalchemy import Boolean, Connection, Text, cast, func, or_, select, type_coerce

from exporter.sources.airflow.facts import Dag, ImportFault, Pool, Structure
from exporter.sources.airflow.schedule import parse_schedule
from exporter.sources.airflow.schema import Schema, as_time


class DagRow(NamedTuple):
    """A DAG as its own table has it; its time zone is elsewhere."""

    dag_id: str
    paused: bool
    owners: str | None
    tags: tuple[str, ...]
    schedule: str | None
    next_due: float | None
    max_active_runs: int | None
    import_error: bool

    def to_dag(self, structure: Structure | None, default_zone: tzinfo) -> Dag:
        owners = tuple(sorted({name for owner in (self.owners or "").split(",") if (name := owner.strip())}))
        limit = self.max_active_runs
        if limit is None and structure:
            limit = structure.max_active_runs
        schedule = parse_schedule(self.schedule, _zone(structure) or default_zone)
        return Dag(self.dag_id, self.paused, owners, self.tags, schedule, self.next_due, limit, self.import_error)


def _zone(structure: Structure | None) -> tzinfo | None:
    try:
        return ZoneInfo(structure.timezone) if structure and structure.timezone else None
    except (ValueError, ZoneInfoNotFoundError):
        return None


class Inventory(NamedTuple):
    dags: Mapping[str, DagRow]
    pools: tuple[Pool, ...]
    import_faults: tuple[ImportFault, ...]
    scheduler_heartbeat: float | None


class InventoryQueries:
    def __init__(self, schema: Schema) -> None:
        exists = type_coerce(schema.dag_exists, Boolean)
        flagged = type_coerce(schema.optional("dag.has_import_errors"), Boolean)
        self._dags = select(
            schema["dag.dag_id"],
            exists,
            flagged,
            schema["dag.fileloc"],
            schema.optional("dag.relative_fileloc"),
            schema.optional("dag.bundle_name"),
            schema["dag.is_paused"],
            schema.optional("dag.is_subdag"),
            schema["dag.owners"],
            cast(schema.dag_schedule, Text),
            as_time(schema.optional("dag.next_dagrun_create_after")),
            schema.optional("dag.max_active_runs"),
        )
        if schema.has("dag.has_import_errors"):
            self._dags = self._dags.where(or_(exists, flagged))
        self._tags = select(schema["dag_tag.dag_id"], schema["dag_tag.name"]) if schema.has("dag_tag") else None
        self._pools = select(
            schema["slot_pool.pool"], schema["slot_pool.slots"], schema.optional("slot_pool.include_deferred")
        )
        self._faults = select(
            schema["import_error.filename"],
            schema.optional("import_error.bundle_name"),
            schema["import_error.stacktrace"],
        )
        # A scheduler that was killed stays `running`, and one that was stopped is judged by its silence all the same.
        self._heartbeat = select(as_time(func.max(schema["job.latest_heartbeat"]))).where(
            schema["job.job_type"] == "SchedulerJob"
        )

    def read(self, connection: Connection) -> Inventory:
        faults = connection.execute(self._faults).all()
        pools = connection.execute(self._pools).all()
        return Inventory(
            dags=self._read_dags(connection, {(bundle, file) for file, bundle, _ in faults}),
            pools=tuple(
                sorted(Pool(name, -1 if size is None else size, bool(flag)) for name, size, flag in pools if name)
            ),
            import_faults=tuple(sorted(ImportFault(file or "", _last_line(trace)) for file, _, trace in faults)),
            scheduler_heartbeat=connection.scalar(self._heartbeat),
        )

    def _read_dags(self, connection: Connection, broken_files: set[tuple[str | None, str]]) -> dict[str, DagRow]:
        tags = defaultdict(list)
        for dag_id, tag in connection.execute(self._tags).all() if self._tags is not None else ():
            tags[dag_id].append(tag)
        dags = {}
        for row in connection.execute(self._dags).all():
            dag_id, exists, flagged, path, relative, bundle, paused, is_subdag, owners, schedule, due, limit = row
            # The flag outlives a broken file that was then deleted, so a DAG that is gone needs the error's row too.
            broken = bool(exists and flagged) or bool(broken_files and _is_in(broken_files, bundle, path, relative))
            if exists or broken:
                # A SubDAG has a schedule, but only its parent starts it.
                schedule = "null" if is_subdag else schedule
                dags[dag_id] = DagRow(
                    dag_id, bool(paused), owners, tuple(sorted(tags[dag_id])), schedule, due, limit, broken
                )
        return dict(sorted(dags.items()))


def _is_in(files: set[tuple[str | None, str]], bundle: str | None, *paths: str | None) -> bool:
    names = {name for path in paths if path for name in (path, path.partition(".zip/")[0] + ".zip")}
    return any((bundle, name) in files or (None, name) in files for name in names)


def _last_line(trace: str | None) -> str:
    return (trace or "").strip().rpartition("\n")[2][:500]
