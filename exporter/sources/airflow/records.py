"""Reads what helps explain a failure from Airflow's database: the audit log, DAG code and DAG versions.

The audit log's column `extra` is never selected, since it can hold the value of a Variable.
"""

import hashlib
import json
import math
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from itsdangerous import URLSafeSerializer
from sqlalchemy import Connection, Select, TableClause, Text, cast, column, func, null, select, table, text

from exporter.model.audit_events import SETTING_ACTIONS
from exporter.model.facts import Release, TaskKey
from exporter.model.gaps import Gap
from exporter.model.records import MOST_EVENTS, ChangeKind, Event, NotShownError, Placement, Stamp
from exporter.sources.airflow.batches import KEYS, by_index_only, rows_for
from exporter.sources.airflow.schema import Expression, Schema, may_read
from exporter.sources.airflow.unix_time import as_time
from exporter.sources.database import Database

NAME_FUNCTION = "airflow_oncall_changed_name"
"""The SQL function that returns only the name from an audit log's `extra`. deploy/reader-role-names.sql creates it."""
_SHORTEST_TIMEOUT = 0.001
"""The lower limit for a statement's timeout, since the database takes 0 to mean no timeout."""
_LOG_COLUMNS = {"id", "dttm", "event", "owner", "dag_id", "task_id"}
_BUNDLE_COLUMNS = {"name", "signed_url_template", "template_params"}
_READABLE_COLUMNS = {
    "postgresql": "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(:name) AND attnum > 0"
    " AND NOT attisdropped AND has_column_privilege(attrelid, attnum, 'SELECT')",
    "mysql": "SELECT column_name FROM information_schema.columns"
    " WHERE table_schema = DATABASE() AND table_name = :name AND privileges LIKE '%select%'",
    "sqlite": "SELECT name FROM pragma_table_info(:name)",
}


class Access:
    """Knows which columns of the tables `log`, `dag_code` and `dag_bundle` our database role may read."""

    def __init__(self, connection: Connection, schema: Schema, read_source: bool) -> None:
        """Finds the readable columns by looking up the role's privileges.

        It does not try to read them, since the database logs each refused read.
        """
        self.schema = schema
        self._read_source = read_source
        self._columns = {
            name: set(connection.scalars(text(_READABLE_COLUMNS[connection.dialect.name]), {"name": name}))
            for name in ("log", "dag_code", "dag_bundle")
        }
        # MySQL hides a table that is not granted.
        hides = connection.dialect.name == "mysql"
        expected = {"log": True, "dag_code": schema.release is not Release.V1_10, "dag_bundle": self._has_bundle_urls}
        self._absent = {
            name
            for name, columns in self._columns.items()
            if not columns and may_read(connection, name) is None and not (hides and expected[name])
        }
        self.names = connection.dialect.name == "postgresql" and bool(
            connection.scalar(select(func.has_function_privilege(func.to_regproc(NAME_FUNCTION), "EXECUTE")))
        )
        """Whether our role may call `NAME_FUNCTION`."""

    @property
    def _has_bundle_urls(self) -> bool:
        """Whether this Airflow stores the URLs of DAG bundles.

        They came with Airflow 3.1, as did the column `dag_run.triggering_user_name`.
        """
        return self.schema.has("dag_run.triggering_user_name") or self.has("dag_bundle", "signed_url_template")

    def has(self, table_name: str, column_name: str) -> bool:
        return column_name in self._columns[table_name]

    def table(self, name: str) -> TableClause:
        return table(name, *map(column, sorted(self._columns[name] - {"extra"})))

    @property
    def log_gap(self) -> Gap | None:
        return self._gap("log", _LOG_COLUMNS)

    @property
    def code_gap(self) -> Gap | None:
        if not self.schema.has("serialized_dag"):
            return Gap("this Airflow does not store it")
        if self.schema.release is Release.V3:
            return self._gap("dag_code", {"dag_version_id", "last_updated", "source_code_hash"})
        return self._gap("dag_code", {"fileloc_hash", "last_updated"})

    @property
    def source_gap(self) -> Gap | None:
        """Why our role cannot read the text of DAG files. None if it can, or if the text is not needed.

        The text is needed only with `airflow.read_source`, and never on Airflow 3, which stores a hash of it.
        """
        wanted = self._read_source and self.schema.release is not Release.V3
        return self._gap("dag_code", {"source_code"}) if wanted else None

    @property
    def hashes_source(self) -> bool:
        return self._read_source and self.schema.release is not Release.V3 and self.source_gap is None

    @property
    def bundle_gap(self) -> Gap | None:
        if not self._has_bundle_urls:
            return Gap("this Airflow does not store it")
        return self._gap("dag_bundle", _BUNDLE_COLUMNS)

    def _gap(self, name: str, columns: set[str]) -> Gap | None:
        if name in self._absent:
            return Gap(f"this Airflow has no table {name}")
        if missing := sorted(columns - self._columns[name]):
            return Gap(f"our role cannot read {name}", f"SELECT ({', '.join(missing)}) on {name}")
        return None


class DatabaseRecords:
    """Queries Airflow's database for what helps explain a failure: the audit log, DAG code and DAG versions.

    It shares `database` with `AirflowReader`. `schema` is a function that returns the schema which that reader last
    detected.
    """

    dags_per_refresh = 1000

    def __init__(self, database: Database, schema: Callable[[], Schema], read_source: bool) -> None:
        self._database, self._schema, self._read_source = database, schema, read_source
        self._access: Access | None = None
        self._deadline = math.inf
        self._source_hashes: dict[int, tuple[float, str]] = {}
        """Each DAG file's date and hash, by `fileloc_hash`, so that each version of a file is fetched only once."""

    def expire_access(self) -> None:
        """Makes the next query look up our role's privileges again, since the role may have got a new grant."""
        self._access = None

    @contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        self._deadline = time.monotonic() + seconds
        try:
            yield
        finally:
            self._deadline = math.inf

    def stamps(self, dag_ids: Collection[str]) -> Mapping[str, Mapping[ChangeKind, Stamp]]:
        stamps: dict[str, dict[ChangeKind, Stamp]] = {}
        with self._reading() as (connection, access), by_index_only(connection):
            if not access.schema.has("serialized_dag"):
                return {}
            rows = rows_for(connection, _stamp_query(access), dag_ids)
            for dag_id, structure_hash, structure_written, file, code_hash, code_written in rows:
                if access.hashes_source and code_written is not None:
                    code_hash = self._source_hash(connection, access, file, code_written)
                found = {
                    ChangeKind.STRUCTURE: Stamp(structure_hash, structure_written),
                    ChangeKind.CODE: Stamp(code_hash, code_written),
                }
                stamps[dag_id] = {kind: stamp for kind, stamp in found.items() if stamp != (None, None)}
        return stamps

    def stamp_gap(self, kind: ChangeKind) -> Gap | None:
        return self._access.code_gap if self._access and kind is ChangeKind.CODE else None

    def commit(self, dag_id: str, run_id: str) -> str | None:
        schema = self._schema()
        if not schema.has("dag_run.bundle_version"):
            return None
        of_run = schema["dag_run.dag_id"] == dag_id, schema["dag_run.run_id"] == run_id
        return self._text(select(schema["dag_run.bundle_version"]).where(*of_run))

    def latest_commit(self, dag_id: str) -> str | None:
        schema = self._schema()
        return self._text(select(schema.optional("dag.bundle_version")).where(schema["dag.dag_id"] == dag_id))

    def repository_url(self, dag_id: str) -> str | None:
        with self._reading() as (connection, access):
            if access.bundle_gap:
                return None
            bundle, schema = access.table("dag_bundle").c, access.schema
            query = select(bundle.signed_url_template, cast(bundle.template_params, Text))
            row = connection.execute(
                query.where(bundle.name == schema["dag.bundle_name"], schema["dag.dag_id"] == dag_id)
            ).first()
        return _unsigned_url(*row) if row and row[0] else None

    def placement(self, task: TaskKey, map_index: int) -> Placement | None:
        schema, (dag_id, run_id, task_id) = self._schema(), task
        columns = (schema.optional(f"task_instance.{name}") for name in ("hostname", "queue", "pool", "try_number"))
        query = select(*columns).where(
            schema["dag_run.dag_id"] == dag_id,
            schema["dag_run.run_id"] == run_id,
            schema.task_of_run,
            schema["task_instance.task_id"] == task_id,
            *([schema.task_index == map_index] if map_index >= 0 else ()),
        )
        with self._reading() as (connection, _):
            row = connection.execute(query.order_by(schema["task_instance.start_date"].desc()).limit(1)).first()
        return Placement(row[0] or "", row[1] or "", row[2] or "", row[3] or 0) if row else None

    def silent_tasks(self, since: float) -> Sequence[tuple[str, str]]:
        schema = self._schema()
        query = select(schema.optional("task_instance.hostname"), schema["task_instance.dag_id"]).where(
            schema["task_instance.state"] == "running", schema.current_try, as_time(schema.task_heartbeat) < since
        )
        with self._reading() as (connection, _):
            return [(host or "", dag_id) for host, dag_id in connection.execute(query)]

    def events(self, names: Collection[str], since: float, until: float, dag_id: str) -> Sequence[Event]:
        with self._reading() as (connection, access):
            if not dag_id and not access.log_gap and not access.has("log", "try_number"):
                # Before 2.10 the scheduler writes no events, and no index may serve a search in all DAGs.
                return []
            return _read_events(connection, access, names, (since, until), dag_id or None, about_settings=False)

    def setting_events(self, since: float, until: float) -> Sequence[Event]:
        with self._reading() as (connection, access):
            return _read_events(connection, access, SETTING_ACTIONS, (since, until), None, about_settings=True)

    @contextmanager
    def _reading(self) -> Iterator[tuple[Connection, Access]]:
        with self._database.reading(max(self._deadline - time.monotonic(), _SHORTEST_TIMEOUT)) as connection:
            if self._access is None:
                self._access = Access(connection, self._schema(), self._read_source)
            yield connection, self._access

    def _text(self, query: Select[Any]) -> str | None:
        with self._reading() as (connection, _):
            found: str | None = connection.scalar(query)
            return found

    def _source_hash(self, connection: Connection, access: Access, file: int, written: float) -> str:
        if self._source_hashes.get(file, (None,))[0] != written:
            code = access.table("dag_code").c
            source = connection.scalar(select(code.source_code).where(code.fileloc_hash == file)) or ""
            self._source_hashes[file] = written, hashlib.sha256(source.encode()).hexdigest()
        return self._source_hashes[file][1]


def _stamp_query(access: Access) -> Select[Any]:
    schema = access.schema
    joined = schema.table("dag").join(schema.table("serialized_dag"), schema.current_serialized_dag)
    # Airflow 1.10 writes a serialized DAG again and again, whether or not it has changed.
    written = null() if schema.release is Release.V1_10 else schema["serialized_dag.last_updated"]
    of_code: list[Expression] = [null(), null(), null()]
    if access.code_gap is None:
        code = access.table("dag_code")
        key = "dag_version_id" if schema.release is Release.V3 else "fileloc_hash"
        joined = joined.outerjoin(code, code.c[key] == schema[f"serialized_dag.{key}"])
        stored_hash = code.c.source_code_hash if schema.release is Release.V3 else null()
        of_code = [code.c[key], stored_hash, as_time(code.c.last_updated)]
    query = select(schema["dag.dag_id"], schema.optional("serialized_dag.dag_hash"), as_time(written), *of_code)
    return query.select_from(joined).where(schema["dag.dag_id"].in_(KEYS))


def _read_events(
    connection: Connection,
    access: Access,
    names: Collection[str],
    span: tuple[float, float],
    dag_id: str | None,
    *,
    about_settings: bool,
) -> list[Event]:
    if gap := access.log_gap:
        raise NotShownError(gap)
    log = access.table("log").c
    optional = (log[name] if access.has("log", name) else null() for name in ("run_id", "map_index", "try_number"))
    # If we may not read the logical date, assume that the row has one. A row without one can mean a mark by hand.
    has_date = log.execution_date.is_not(None) if access.has("log", "execution_date") else text("1 = 1")
    name = getattr(func, NAME_FUNCTION)(log.id) if about_settings and access.names else null()
    query = select(as_time(log.dttm), log.event, log.owner, log.dag_id, log.task_id, *optional, has_date, name)
    query = query.where(log.event.in_(sorted(names)), as_time(log.dttm) > span[0], as_time(log.dttm) <= span[1])
    if dag_id or about_settings:
        # Before Airflow 2.3 this is the only column with an index.
        query = query.where(log.dag_id == dag_id)
    # Sort by an expression. Otherwise the planner may scan an index backwards, through every task's rows.
    newest_first = query.order_by((log.id + 0).desc()).limit(MOST_EVENTS)
    events = map(Event._make, connection.execute(newest_first))
    return [event._replace(owner=event.owner or "") for event in events]


def _unsigned_url(token: str, parameters: str | None) -> str | None:
    """Returns the URL template in a bundle's `signed_url_template`, with its parameters filled in, or None.

    The signature is not checked. That would need Airflow's secret key, whereas the URL itself is only encoded.
    """
    _, payload = URLSafeSerializer("").loads_unsafe(token)
    if not isinstance(payload, dict) or not isinstance(url := payload.get("url"), str):
        return None
    for name, value in (json.loads(parameters or "{}") or {}).items():
        url = url.replace(f"{{{name}}}", str(value))
    return url
