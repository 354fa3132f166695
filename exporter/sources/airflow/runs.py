"""Builds and runs the SQL queries on Airflow's `dag_run` table."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from sqlalchemy import Connection, any_, bindparam, case, func, literal, null, or_, select

from exporter.model.facts import UNFINISHED_RUN_STATES
from exporter.settings import DAY
from exporter.sources.airflow.batches import KEYS, rows_for
from exporter.sources.airflow.schema import Expression, Schema
from exporter.sources.airflow.unix_time import UnixTime, as_time
from exporter.sources.airflow_common.runs import UNKNOWN_CONF

RunRow = Any
"""A row that a query of `RunQueries` returns. `to_run` turns it into a `Run`."""

# Before Airflow 2.2, SQL knows only a run's execution date, which is one schedule interval before it is due.
_DUE_SLACK = 2 * DAY


class Bookmark(NamedTuple):
    """The `dag_run` row with the highest id so far. The next refresh looks for new runs above that id.

    The other fields show whether the id has been reused for another run, as after a backup is restored.
    """

    id: int = 0
    dag_id: str = ""
    run_id: str | None = None
    queued: float | None = None


def _conf(schema: Schema) -> Expression:
    """Returns SQL that selects a run's `conf`, or NULL for a scheduled or backfill run.

    If `dag_run` has no such column, as when it is a view that hides it, the SQL selects `UNKNOWN_CONF`.
    """
    if not schema.has("dag_run.conf"):
        return literal(UNKNOWN_CONF)
    return case((schema.run_type.not_in(("scheduled", "backfill")), schema["dag_run.conf"]))


class RunQueries:
    def __init__(self, schema: Schema) -> None:
        pk, dag_id, state = schema["dag_run.id"], schema["dag_run.dag_id"], schema["dag_run.state"]
        ended = as_time(schema["dag_run.end_date"])
        runs = select(
            pk,
            dag_id,
            schema["dag_run.run_id"],
            schema.run_type,
            state,
            as_time(schema.run_date),
            as_time(schema.run_due).label("due"),
            as_time(schema["dag_run.start_date"]),
            ended,
            schema.optional("dag_run.clear_number"),
            as_time(schema.optional("dag_run.queued_at")),
            _conf(schema),
        )
        due = as_time(func.coalesce(schema.run_due, schema.run_date, schema["dag_run.start_date"]))
        of_dag = runs.where(dag_id == bindparam("dag_id"))
        self._by_id = runs.where(pk.in_(KEYS))
        version = schema.row_version("dag_run")
        self._with_versions = self._by_id.add_columns((null() if version is None else version).label("version"))
        # Only PostgreSQL has row versions, so the ids can be one array, which is far cheaper to send than a list.
        self._version_sums = select(dag_id, func.sum(version)).where(pk == any_(bindparam("keys"))).group_by(dag_id)
        self._by_run_id = of_dag.where(schema["dag_run.run_id"] == bindparam("run_id"))
        self._after_id = runs.where(pk > bindparam("after"))
        marks = select(pk, dag_id, schema["dag_run.run_id"], as_time(schema.optional("dag_run.queued_at")))
        self._bookmark = marks.where(pk <= bindparam("up_to")).order_by(pk.desc()).limit(1)
        # Query one state at a time, so that Airflow's partial indexes apply. Older versions lack those indexes, so
        # there the query also lists the DAGs.
        self._in_state = runs.where(state == bindparam("state"))
        self._partial_indexes = schema.has("dag.max_active_runs")
        self._in_state_by_dag = self._in_state.where(dag_id.in_(KEYS))
        self._since = runs.where(
            dag_id.in_(KEYS),
            or_(due >= bindparam("due_since", type_=UnixTime()), ended >= bindparam("ended_since", type_=UnixTime())),
        )
        self._newest = (
            of_dag.where(due <= bindparam("until", type_=UnixTime()))
            .order_by(due.desc(), pk.desc())
            .limit(bindparam("count"))
        )
        self._newest_successes = self._newest.where(state == "success")
        self._end_dates = select(pk, ended).where(pk > bindparam("after")).order_by(pk).limit(bindparam("count"))

    def by_id(self, connection: Connection, ids: Iterable[int]) -> Iterator[RunRow]:
        return rows_for(connection, self._by_id, ids)

    def with_versions(self, connection: Connection, ids: Iterable[int]) -> Iterator[RunRow]:
        """Returns the `dag_run` rows with these ids, each with an extra column, `version`.

        `version` is PostgreSQL's row version (`xmin`), which changes on every write. It is NULL if it cannot be read.
        """
        return rows_for(connection, self._with_versions, ids)

    def version_sums(self, connection: Connection, ids: Iterable[int]) -> Mapping[str, float]:
        """Returns the sum of these runs' row versions, by DAG id. It changes if a row is written or deleted."""
        sums: dict[str, float] = defaultdict(float)
        for dag_id, of_batch in rows_for(connection, self._version_sums, ids):
            sums[dag_id] += of_batch
        return sums

    def by_run_id(self, connection: Connection, dag_id: str, run_id: str) -> RunRow:
        return connection.execute(self._by_run_id, {"dag_id": dag_id, "run_id": run_id}).first()

    def after_id(self, connection: Connection, after: int) -> Iterable[RunRow]:
        return connection.execute(self._after_id, {"after": after}).all()

    def bookmark(self, connection: Connection, up_to: int = 2**62) -> Bookmark:
        return Bookmark(*connection.execute(self._bookmark, {"up_to": up_to}).first() or ())

    def unfinished(self, connection: Connection, dag_ids: Iterable[str]) -> Iterator[RunRow]:
        for state in UNFINISHED_RUN_STATES:
            if self._partial_indexes:
                yield from connection.execute(self._in_state, {"state": state}).all()
            else:
                yield from rows_for(connection, self._in_state_by_dag, dag_ids, state=state)

    def since(self, connection: Connection, dag_ids: Iterable[str], due: float, ended: float) -> Iterator[RunRow]:
        """Returns the rows of the runs that were due since `due` or ended since `ended`, and maybe a few more.

        The query scans the DAGs' whole history.
        """
        return rows_for(connection, self._since, dag_ids, due_since=due - _DUE_SLACK, ended_since=ended)

    def newest(self, connection: Connection, dag_id: str, count: int, until: float = 2**33) -> Iterator[RunRow]:
        """Returns the newest `count` runs, then the newest `count` successful runs. Scans the DAG's whole history."""
        for query in (self._newest, self._newest_successes):
            yield from connection.execute(query, {"dag_id": dag_id, "count": count, "until": until}).all()

    def end_dates(self, connection: Connection, after: int, count: int) -> Mapping[int, float | None]:
        """Returns the end dates of the first `count` runs whose id is above `after`, by id."""
        return {row[0]: row[1] for row in connection.execute(self._end_dates, {"after": after, "count": count}).all()}
