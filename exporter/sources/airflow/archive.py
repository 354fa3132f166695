"""Reads older history than `AirflowReader` keeps in memory, for the `explain` and `backtest` commands."""

from collections.abc import Mapping
from functools import cached_property

from exporter.model import retention
from exporter.model.facts import Dag, DagFacts, Run, Structure
from exporter.sources.airflow.queries import Queries
from exporter.sources.airflow.schema import Schema
from exporter.sources.airflow.unix_time import database_time
from exporter.sources.airflow_common.dag_list import DagRow, no_such_dag
from exporter.sources.airflow_common.runs import no_such_run, to_run
from exporter.sources.airflow_common.settings import AirflowSettings
from exporter.sources.database import Database


class DatabaseArchive:
    def __init__(self, settings: AirflowSettings) -> None:
        self._default_zone = settings.timezone
        self._database = Database(settings.require_database(), settings.timeout)
        self._described: dict[str, tuple[Dag, Structure | None]] = {}

    def now(self) -> float:
        with self._database.reading() as connection:
            return database_time(connection)

    def dags(self) -> Mapping[str, Dag]:
        return {dag_id: self._describe(dag_id)[0] for dag_id in self._rows}

    def runs(self, dag_id: str, since: float) -> tuple[Run, ...]:
        """Returns the DAG's runs that were due at or after `since`, newest first."""
        dag, _ = self._describe(dag_id)
        with self._database.reading() as connection:
            rows = self._queries.runs.since(connection, [dag_id], due=since, ended=since)
            runs = [to_run(row, dag.schedule) for row in rows]
        return tuple(retention.newest_first(run for run in runs if run.due >= since))

    def up_to(self, dag_id: str, run_id: str | None) -> DagFacts:
        """Returns the DAG with one run and the runs before it, and their tasks.

        That run is `run_id` or, if it is None, the newest run. Later runs are left out.
        """
        dag, structure = self._describe(dag_id)
        queries = self._queries
        with self._database.reading() as connection:
            if run_id is None:
                rows = list(queries.runs.newest(connection, dag_id, retention.LEAST_RUNS))
            else:
                rows = list(filter(None, [queries.runs.by_run_id(connection, dag_id, run_id)]))
            if not rows:
                raise no_such_run(dag_id, run_id)
            last = retention.newest_first(to_run(row, dag.schedule) for row in rows)[0]
            earlier = queries.runs.newest(connection, dag_id, retention.MOST_RUNS, until=last.due)
            runs = {run for row in earlier if ((run := to_run(row, dag.schedule)).due, run.id) < (last.due, last.id)}
            moment = max(last.due, last.started or 0)
            kept = retention.retained({last, *runs}, moment)
            tasks = queries.tasks.of_runs(connection, retention.runs_with_tasks(kept, moment))
        return DagFacts(dag, kept, tasks, structure)

    def close(self) -> None:
        self._database.close()

    @cached_property
    def _queries(self) -> Queries:
        with self._database.reading() as connection:
            return Queries(Schema.probe(connection))

    @cached_property
    def _rows(self) -> Mapping[str, DagRow]:
        queries = self._queries
        with self._database.reading() as connection:
            return queries.inventory.read(connection).dags

    def _describe(self, dag_id: str) -> tuple[Dag, Structure | None]:
        if dag_id not in self._rows:
            raise no_such_dag(dag_id, self._rows)
        if dag_id not in self._described:
            with self._database.reading() as connection:
                structure = self._queries.structures.read(connection, dag_id)
            self._described[dag_id] = self._rows[dag_id].to_dag(structure, self._default_zone), structure
        return self._described[dag_id]
