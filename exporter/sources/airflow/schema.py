"""Hides the differences between the schemas of Airflow's versions. A version is recognised by its columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Double,
    TableClause,
    Text,
    and_,
    case,
    cast,
    column,
    func,
    inspect,
    literal,
    literal_column,
    null,
    or_,
    select,
    table,
    text,
    true,
)

from exporter.errors import SourceError
from exporter.model.facts import Release

REQUIRED_TABLES = ("dag", "dag_run", "task_instance", "task_reschedule", "job", "slot_pool", "import_error")
# Tables that old versions lack. Each maps to a column whose presence proves that the table must exist.
_MARKER_COLUMNS = {
    "dag_tag": "task_instance.pool_slots",
    "serialized_dag": "task_instance.pool_slots",
    "dag_version": "dag_run.run_after",
}
OPTIONAL_TABLES = tuple(_MARKER_COLUMNS)

Expression = ColumnElement[Any]


def table_exists(connection: Connection, name: str) -> bool:
    if connection.dialect.name == "mysql":
        # List all tables: asked about one table that the role has no grant on, MySQL raises an error.
        return name in inspect(connection).get_table_names()
    return inspect(connection).has_table(name)


def may_read(connection: Connection, name: str) -> bool | None:
    """Returns whether our role may read the table, or None if no such table is visible.

    It does not try to read the table, because a refused read would abort the transaction.
    """
    if connection.dialect.name == "postgresql":
        privilege = func.has_any_column_privilege(func.to_regclass(name), "SELECT")
        allowed: bool | None = connection.scalar(select(privilege))
        return allowed
    return table_exists(connection, name) or None


def _revision(connection: Connection) -> str | None:
    if not may_read(connection, "alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT max(version_num) FROM alembic_version"))
    return revision


def _has_row_versions(connection: Connection, table_name: str) -> bool:
    if connection.dialect.name != "postgresql":
        return False
    # A view has no `xmin`, and grants on single columns leave it out.
    allowed = f"SELECT has_table_privilege(oid, 'SELECT') FROM pg_class WHERE oid = to_regclass('{table_name}')"
    return bool(connection.scalar(text(f"{allowed} AND relkind = 'r'")))


@dataclass(frozen=True)
class Schema:
    """The tables and columns of one Airflow database, and SQL expressions that work on any version of it."""

    columns: Mapping[str, tuple[str, ...]]
    revision: str | None = None
    """The Alembic revision of Airflow's database. None if our role may not read `alembic_version`."""
    with_row_versions: tuple[str, ...] = ()
    """The tables in which we can read PostgreSQL's `xmin`."""

    @classmethod
    def probe(cls, connection: Connection) -> "Schema":
        present = [name for name in REQUIRED_TABLES + OPTIONAL_TABLES if table_exists(connection, name)]
        schema = cls(
            {name: tuple(connection.execute(text(f"SELECT * FROM {name} LIMIT 0")).keys()) for name in present},
            _revision(connection),
            tuple(name for name in ("dag_run", "task_instance") if _has_row_versions(connection, name)),
        )
        # MySQL hides a table that is not granted. Do not mistake that for an older version of Airflow.
        expected = REQUIRED_TABLES + tuple(name for name, marker in _MARKER_COLUMNS.items() if schema.has(marker))
        if absent := [name for name in expected if name not in present]:
            raise SourceError(
                f"no table {absent[0]}: this is not Airflow's metadata database, or our role has no grant on it"
            )
        return schema

    @cached_property
    def _tables(self) -> Mapping[str, TableClause]:
        return {name: table(name, *map(column, columns)) for name, columns in self.columns.items()}

    def has(self, name: str) -> bool:
        """Returns whether a table, or a `table.column`, exists."""
        table_name, _, column_name = name.partition(".")
        return table_name in self.columns and (not column_name or column_name in self.columns[table_name])

    def table(self, name: str) -> TableClause:
        return self._tables[name]

    def __getitem__(self, name: str) -> Expression:
        if not self.has(name):
            raise SourceError(f"no column {name}: this version of Airflow is not supported, or is being migrated")
        table_name, _, column_name = name.partition(".")
        return self._tables[table_name].c[column_name]

    def row_version(self, table_name: str) -> Expression | None:
        """Returns SQL for a number that changes each time that a row is written, or None if the table has none."""
        if table_name not in self.with_row_versions:
            return None
        return cast(cast(literal_column(f"{table_name}.xmin"), Text), Double)

    def optional(self, *names: str) -> Expression:
        """Returns the first of the named columns that exists, or NULL if none does."""
        return next((self[name] for name in names if self.has(name)), null())

    @property
    def release(self) -> Release:
        if self.has("dag_run.run_after"):
            return Release.V3
        if self.has("slot_pool.include_deferred"):
            return Release.V2_7
        if self.has("dag.processor_subdir"):
            return Release.V2_4
        if self.has("task_instance.map_index"):
            return Release.V2_3
        return Release.V2_0 if self.has("dag_run.run_type") else Release.V1_10

    @property
    def dag_exists(self) -> Expression:
        return ~self["dag.is_stale"] if self.has("dag.is_stale") else self["dag.is_active"]

    @property
    def dag_schedule(self) -> Expression:
        return self["dag.timetable_summary" if self.has("dag.timetable_summary") else "dag.schedule_interval"]

    @property
    def run_date(self) -> Expression:
        return self["dag_run.logical_date" if self.has("dag_run.logical_date") else "dag_run.execution_date"]

    @property
    def run_type(self) -> Expression:
        """SQL for a run's type: text that starts with `scheduled` or `backfill` for those two kinds of run."""
        if self.has("dag_run.run_type"):
            return self["dag_run.run_type"]
        return case((self["dag_run.external_trigger"], literal("manual")), else_=self["dag_run.run_id"])

    @property
    def run_due(self) -> Expression:
        """SQL for when a run was due to start. It is NULL if the row does not say; `to_run` then computes the time."""
        by_schedule = self.run_type.in_(("scheduled", "backfill"))
        if self.has("dag_run.run_after"):
            # A run triggered today for an old date has today's `run_after`. Use its logical date, so that it does not
            # count as newer than today's scheduled run.
            run_after = self["dag_run.run_after"]
            return case((~by_schedule & (self.run_date < run_after), self.run_date), else_=run_after)
        if self.has("dag_run.data_interval_end"):
            return case((by_schedule, self["dag_run.data_interval_end"]))
        return null()

    @property
    def dag_paused(self) -> Expression:
        """Whether a DAG is paused. A draining DAG counts: it gets no new runs, and is paused when its last run ends."""
        if self.has("dag.is_draining"):
            return or_(self["dag.is_paused"], self["dag.is_draining"])
        return self["dag.is_paused"]

    @property
    def current_try(self) -> Expression:
        """The SQL condition that selects only the current try of each task instance.

        Every query on `task_instance` needs it, since Airflow 3.4 keeps earlier tries in that table.
        """
        return self["task_instance.working_set"].is_(true()) if self.has("task_instance.working_set") else true()

    @property
    def task_of_run(self) -> Expression:
        """The condition that joins a run to the current tries of its task instances."""
        key = "run_id" if self.has("task_instance.run_id") else "execution_date"
        return and_(self._same("task_instance", "dag_run", "dag_id", key), self.current_try)

    @property
    def task_index(self) -> Expression:
        """A task instance's map index or, in a loop of Airflow 3.4, the number of its pass. NULL before 2.3."""
        return self.optional("task_instance.region_index", "task_instance.map_index")

    @property
    def tries_started(self) -> Expression:
        """How many tries of a task instance have started.

        From Airflow 3.4 on, `try_number` already counts the next try once the last one has failed or been cleared.
        """
        tries, state = self["task_instance.try_number"], self["task_instance.state"]
        if not self.has("task_instance.working_set"):
            return tries
        return case((and_(tries > 0, or_(state.is_(None), state == "up_for_retry")), tries - 1), else_=tries)

    @property
    def last_try_ended(self) -> Expression:
        """When the last try of a task in `up_for_retry` ended. From Airflow 3.4 on, an earlier row holds that date."""
        ended = self["task_instance.end_date"]
        if not self.has("task_instance.working_set"):
            return ended
        earlier = self.table("task_instance").alias("earlier")
        keys = ("dag_id", "task_id", "run_id", "region_id", "region_index")
        same_task = [earlier.c[key] == self[f"task_instance.{key}"] for key in keys]
        return select(func.max(earlier.c.end_date)).where(*same_task).scalar_subquery()

    @property
    def task_heartbeat(self) -> Expression:
        if self.has("task_instance.last_heartbeat_at"):
            return self["task_instance.last_heartbeat_at"]
        own_job = self["job.id"] == self["task_instance.job_id"]
        return select(self["job.latest_heartbeat"]).where(own_job).scalar_subquery()

    @property
    def task_scheduled_at(self) -> Expression:
        return self.optional("task_instance.scheduled_dttm", "task_instance.updated_at")

    @property
    def sensor_first_poke(self) -> Expression:
        """When a rescheduled sensor first poked. From Airflow 2 on, the sensor's `start_date` is its latest poke."""
        return select(func.min(self["task_reschedule.start_date"])).where(self._own_pokes).scalar_subquery()

    @property
    def sensor_next_poke(self) -> Expression:
        """SQL for when a rescheduled sensor is due to poke next.

        The time is never before the sensor's latest poke, even if `airflow db clean` has deleted rows.
        """
        if not self.has("task_reschedule.reschedule_date"):
            return null()
        asked_for, started = self["task_reschedule.reschedule_date"], self["task_instance.start_date"]
        latest = func.max(case((asked_for < started, started), else_=asked_for))
        return select(latest).where(self._own_pokes).correlate(self.table("task_instance")).scalar_subquery()

    @property
    def _own_pokes(self) -> Expression:
        if self.has("task_reschedule.ti_id"):
            return self["task_reschedule.ti_id"] == self["task_instance.id"]
        keys = ("dag_id", "task_id", "run_id", "execution_date", "map_index")
        shared = [key for key in keys if self.has(f"task_reschedule.{key}") and self.has(f"task_instance.{key}")]
        return self._same("task_reschedule", "task_instance", *shared)

    @property
    def current_serialized_dag(self) -> Expression:
        """The condition that joins a DAG to its newest `serialized_dag` row. Airflow 3 keeps a row per version."""
        if not self.has("serialized_dag.dag_version_id"):
            return self["serialized_dag.dag_id"] == self["dag.dag_id"]
        newest = (
            select(self["dag_version.id"])
            .where(self["dag_version.dag_id"] == self["dag.dag_id"])
            .order_by(self["dag_version.version_number"].desc())
            .limit(1)
            .correlate(self.table("dag"))
        )
        return self["serialized_dag.dag_version_id"] == newest.scalar_subquery()

    def _same(self, left: str, right: str, *keys: str) -> Expression:
        return and_(*(self[f"{left}.{key}"] == self[f"{right}.{key}"] for key in keys))
