"""Creates and updates the simulated Airflow's metadata database, in SQLite or PostgreSQL."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from pathlib import Path

from sqlalchemy import URL, Connection, DateTime, Table, bindparam, create_engine, inspect, select
from sqlalchemy.exc import DBAPIError

from exporter.errors import ConfigError, SourceError, first_line
from exporter.sources.airflow.batches import batches
from exporter.sources.database import parse_url
from oncall_demo.simulator import changes, rows, tables
from oncall_demo.simulator.rows import Row
from oncall_demo.simulator.serialized import asset
from oncall_demo.world.simulation import Progress
from oncall_demo.world.specs import Process
from oncall_demo.world.world import World

METRIC_HISTORY_DAYS = 21
READER_ROLE = "reader"
_ROWS_PER_INSERT = 200
_MINUTE_AND_SECOND = [f"{minute:02}:{second:02}." for minute in range(60) for second in range(60)]


def sqlite_url(folder: Path) -> str:
    return URL.create("sqlite", database=str(folder / "airflow.db")).render_as_string()


class Warehouse:
    """The simulated Airflow's metadata database.

    A database with tables that the simulator did not create is refused.
    """

    def __init__(self, url: str, now: float) -> None:
        self._engine = create_engine(parse_url(url))
        self._written: dict[tuple[str, ...], object] = {}
        with self._transaction() as connection:
            if not inspect(connection).has_table(tables.SIMULATION.name):
                _create(connection, now)
            else:
                _renew_outdated_tables(connection)
            opened, wound_to = connection.execute(select(tables.SIMULATION)).one()
        self.opened: float = opened
        """When the database was created."""
        self.wound_to: float | None = wound_to
        """The simulated time that an earlier process had reached in this database, or None."""

    def write(self, world: World, progress: Progress) -> None:
        """Updates the database to the simulated time `progress.now`. The first call replaces the old contents."""
        with self._transaction() as connection:
            # Update this row first: its lock makes two simulators take turns.
            connection.execute(tables.SIMULATION.update().values(wound_to=progress.now))
            if not self._written:
                _start_afresh(connection, world, progress.now)
            self._write_dags(connection, world, progress.now)
            self._write_metrics(connection, world, progress.now)
            _write_runs(connection, world, progress)
            _write_asset_queue(connection, world, progress)

    def read(self, table: Table, **wanted: str) -> list[Row]:
        with self._transaction() as connection:
            return [dict(row) for row in connection.execute(select(table).filter_by(**wanted)).mappings()]

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except DBAPIError as error:
            raise SourceError(f"the simulated database cannot be written: {first_line(error.orig)}") from error

    def _changed(self, value: object, *key: str) -> bool:
        before, self._written[key] = self._written.get(key), value
        return before != value

    def _write_dags(self, connection: Connection, world: World, now: float) -> None:
        parsed = world.last_alive(Process.DAG_PROCESSOR, now - now % rows.PARSE_INTERVAL)
        dags = [rows.dag_row(dag, now, parsed) for dag in world.dags.values()]
        _replace(connection, tables.DAG, [row for row in dags if self._changed(row, row["dag_id"])], "dag_id")
        broken = [rows.import_error_row(dag) for dag in world.dags.values() if dag.unimportable_since <= now]
        _replace(connection, tables.IMPORT_ERROR, broken, "filename")
        beat = now - now % rows.HEARTBEAT_INTERVAL
        jobs = [
            {"id": pk, "job_type": process.value, "latest_heartbeat": world.last_alive(process, beat)}
            for pk, process in enumerate(Process, 1)
        ]
        _replace(connection, tables.JOB, jobs, "id")

    def _write_metrics(self, connection: Connection, world: World, now: float) -> None:
        days = {metric: metric.newest_day(world.dags[metric.producer], world.planner, now) for metric in world.metrics}
        loaded = [
            {"project": metric.project, "metric": metric.name, "day": date(1970, 1, 1) + timedelta(newest - back)}
            for metric, newest in days.items()
            if self._changed(newest, metric.project, metric.name)
            for back in range(METRIC_HISTORY_DAYS)
        ]
        _replace(connection, tables.PRODUCT_METRICS, loaded, "project", "metric")


def _create(connection: Connection, now: float) -> None:
    inspector = inspect(connection)
    for schema in set(inspector.get_schema_names()) - {"information_schema"}:
        if found := inspector.get_table_names(schema) + inspector.get_view_names(schema):
            raise ConfigError(f"the simulator refuses a database that it did not create: this one has {found[0]!r}")
    if connection.dialect.name == "sqlite":
        # In WAL mode, writing never keeps the exporter from reading.
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    tables.METADATA.create_all(connection)
    connection.execute(tables.SIMULATION.insert().values(opened=now))
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"CREATE ROLE {READER_ROLE} LOGIN IN ROLE pg_read_all_data")


def _renew_outdated_tables(connection: Connection) -> None:
    """Drops and recreates each table whose columns differ from those that this release defines.

    The dropped rows are not needed, because the simulator rewrites its data whenever it starts.
    """
    inspector = inspect(connection)
    for table in tables.METADATA.sorted_tables:
        present = inspector.get_columns(table.name) if inspector.has_table(table.name) else []
        if {column["name"] for column in present} != set(table.columns.keys()):
            table.drop(connection, checkfirst=True)
            table.create(connection)


def _start_afresh(connection: Connection, world: World, now: float) -> None:
    for table in tables.METADATA.sorted_tables:
        if table is not tables.SIMULATION:
            connection.execute(table.delete())
    dags = world.dags.values()
    tags = [{"dag_id": dag.dag_id, "name": tag} for dag in dags for tag in dag.tags]
    versions = [{"id": dag.dag_id, "dag_id": dag.dag_id, "version_number": 1} for dag in dags]
    connection.execute(tables.DAG_TAG.insert(), tags)
    connection.execute(tables.DAG_VERSION.insert(), versions)
    _insert(connection, tables.SERIALIZED_DAG, [rows.serialized_row(dag, world.dags) for dag in dags if dag.serialized])
    _insert(connection, tables.DAG_CODE, [changes.code_row(dag, now) for dag in dags])
    _replace(connection, tables.DAG_BUNDLE, changes.bundle_rows(world), "name")
    _replace(connection, tables.LOG, changes.setting_rows(world), "id")
    assets = [{"id": pk, "name": name, "uri": asset(name)["uri"]} for name, pk in _asset_ids(world).items()]
    connection.execute(tables.ASSET.insert(), assets)
    pools = [{"pool": name, "slots": slots} for name, slots in world.pools.items()]
    connection.execute(tables.SLOT_POOL.insert(), pools)
    connection.execute(tables.ALEMBIC_VERSION.insert().values(version_num=world.revision))


def _write_runs(connection: Connection, world: World, progress: Progress) -> None:
    # Run ids rise with time, as Airflow's do, and every process gives a run the same id.
    numbers = {dag_id: number for number, dag_id in enumerate(world.dags)}
    created = (run.at(progress.now) for run in progress.runs if run.created <= progress.now)
    runs = {int(run.created) * len(numbers) + numbers[run.dag.dag_id]: run for run in created}
    tasks = [row for pk, run in runs.items() for row in rows.task_rows(run, pk, progress.now)]
    pokes = [
        {"ti_id": row["id"], "start_date": row["start_date"]} for row in tasks if row["state"] == "up_for_reschedule"
    ]
    _replace(connection, tables.DAG_RUN, [rows.run_row(run, pk, progress.now) for pk, run in runs.items()], "id")
    _replace(connection, tables.TASK_INSTANCE, tasks, "dag_id", "run_id")
    _replace(connection, tables.TASK_RESCHEDULE, pokes, "ti_id")
    timeouts = [row for pk, run in runs.items() for row in changes.heartbeat_timeout_rows(run, pk, progress.now)]
    _replace(connection, tables.LOG, timeouts, "id")


def _asset_ids(world: World) -> dict[str, int]:
    outlets = (task.outlet for dag in world.dags.values() for task in dag.tasks if task.outlet)
    return {name: pk for pk, name in enumerate(outlets, 1)}


def _write_asset_queue(connection: Connection, world: World, progress: Progress) -> None:
    """Rewrites `asset_dag_run_queue` with the updated assets of each DAG that still waits for its other assets."""
    ids = _asset_ids(world)
    queue = {
        (name, run.dag.dag_id): {"asset_id": ids[name], "target_dag_id": run.dag.dag_id, "created_at": at}
        for run in reversed(progress.runs)
        for name, at in run.arrivals
        if at <= progress.now < run.created
    }
    connection.execute(tables.ASSET_QUEUE.delete())
    if queue:
        _insert(connection, tables.ASSET_QUEUE, list(queue.values()))


def _replace(connection: Connection, table: Table, new: list[Row], *keys: str) -> None:
    """Inserts the `new` rows, after deleting the rows that have the same values in the columns `keys`."""
    if new:
        groups = set(zip(*(map(itemgetter(key), new) for key in keys), strict=True))
        delete = table.delete().where(*(table.c[key] == bindparam(key) for key in keys))
        connection.execute(delete, [dict(zip(keys, group, strict=True)) for group in groups])
        _insert(connection, table, new)


def _insert(connection: Connection, table: Table, new: list[Row]) -> None:
    """Inserts rows that all have the same keys.

    It converts them column by column. SQLAlchemy converts row by row, which would take a fifth of the demo's start.
    """
    dialect, names = connection.dialect, list(new[0])
    on_sqlite = dialect.name == "sqlite"
    columns: list[Iterable[object]] = []
    for name in names:
        kind, values = table.c[name].type, map(itemgetter(name), new)
        if isinstance(kind, DateTime):
            columns.append(map(_as_sqlite_time, values) if on_sqlite else values)
        else:
            convert = kind.dialect_impl(dialect).bind_processor(dialect)
            columns.append(map(convert, values) if convert else values)
    start = f"INSERT INTO {table.name} ({', '.join(names)}) VALUES "
    for_postgresql = ("to_timestamp(%s)" if isinstance(table.c[name].type, DateTime) else "%s" for name in names)
    marks = f"({', '.join('?' * len(names) if on_sqlite else for_postgresql)})"
    for batch in batches(list(zip(*columns, strict=True)), _ROWS_PER_INSERT):
        connection.exec_driver_sql(start + ", ".join([marks] * len(batch)), tuple(chain.from_iterable(batch)))


def _as_sqlite_time(seconds: float | None) -> str | None:
    """Returns the text that SQLAlchemy would store for a Unix time, nearly twice as fast as a `datetime` would."""
    if seconds is None:
        return None
    hour, microseconds = divmod(round(seconds * 1_000_000), 3_600_000_000)
    second, microseconds = divmod(microseconds, 1_000_000)
    return f"{_date_and_hour(hour)}{_MINUTE_AND_SECOND[second]}{microseconds:06}"


@lru_cache(1000)
def _date_and_hour(hours_since_1970: int) -> str:
    return f"{datetime.fromtimestamp(hours_since_1970 * 3600, UTC):%Y-%m-%d %H:}"
