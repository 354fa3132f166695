"""Reads Airflow's database, and keeps a copy of its DAGs, runs and tasks in memory.

The cost of a refresh grows with the work that is running, not with the history. No Airflow version has an index on when
a run last changed. So each refresh reads the unfinished runs, the runs that were unfinished last time, and the runs
with new ids.

Each refresh also reconciles some of the DAGs: it checks again all their runs that are in memory, to catch changes that
somebody made by hand.
"""

import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from sqlalchemy import Connection

from exporter.errors import SourceError
from exporter.model.facts import ActiveTask, AirflowFacts, Task
from exporter.model.gaps import Fact, Gap
from exporter.model.skips import SkipHistory
from exporter.settings import DAY, HOUR
from exporter.sources.airflow.batches import batches
from exporter.sources.airflow.cleared import read_cleared_failures
from exporter.sources.airflow.grants import find_gaps
from exporter.sources.airflow.queries import Queries
from exporter.sources.airflow.records import DatabaseRecords
from exporter.sources.airflow.runs import Bookmark, RunRow
from exporter.sources.airflow.schema import Schema
from exporter.sources.airflow.tasks import read_task_states
from exporter.sources.airflow.unix_time import database_time
from exporter.sources.airflow.updates import HeldDag, Update, Updater
from exporter.sources.airflow_common.dag_list import DagRow
from exporter.sources.airflow_common.runs import to_run
from exporter.sources.airflow_common.settings import AirflowSettings
from exporter.sources.airflow_common.untested import schema_signs
from exporter.sources.airflow_common.waits import QueueProgress
from exporter.sources.database import Database
from exporter.sources.replica import refuse_stale_replica

DAGS_PER_TRANSACTION = 20
"""Short transactions keep Airflow's migrations from waiting on our locks, and few rows in memory at once."""
ID_OVERLAP = 50
"""The search for new runs starts this many ids back, because a run can be committed after runs with higher ids."""
SWEEP_ROWS = 150
"""Each refresh checks this many `dag_run` rows, in rotation, for old runs that were rerun or marked in the last day."""
THOROUGH_EVERY = 12
"""Only one reconciliation in this many checks the tasks of old successful runs (`retention.settled`) again."""


class AirflowReader:
    def __init__(self, settings: AirflowSettings, clock: Callable[[], float] | None = None) -> None:
        """Prepares to read Airflow's database. If `clock` is given, it is used instead of the database's time."""
        self._settings = settings
        self._clock = clock
        self._database = Database(settings.require_database(), settings.timeout)
        self._queries: Queries | None = None
        self._held: dict[str, HeldDag] = {}
        self._last_read: float | None = None
        self._bookmark = Bookmark()
        self._schema_signs: tuple[str, ...] = ()
        self._swept_to = 0
        self._gaps: Mapping[Fact, Gap] = {}
        self._skips = SkipHistory()
        self._cleared_failures: Mapping[int, tuple[Task, ...]] = {}
        self.records = DatabaseRecords(self._database, self._schema, settings.read_source)

    def read(self) -> AirflowFacts:
        try:
            return self._read()
        except Exception:
            # The cause may be a migration or a restored backup, so the next read checks everything.
            self._last_read = None
            raise

    def close(self) -> None:
        self._database.close()

    def _schema(self) -> Schema:
        if self._queries is None:
            raise SourceError("Airflow's database has not been read yet")
        return self._queries.schema

    def _read(self) -> AirflowFacts:
        with self._database.reading() as connection:
            now = self._clock() if self._clock else database_time(connection)
            queries = self._current_queries(connection, now)
            inventory = queries.inventory.read(connection)
            silence = now - (inventory.scheduler_heartbeat or now)
            refuse_stale_replica(connection, self._settings.max_replica_lag, silence)
            self._held = {dag_id: held for dag_id, held in self._held.items() if dag_id in inventory.dags}
            # Read tasks before runs. In the other order, a task could belong to a run that we have not seen.
            active = queries.tasks.holding_slots(connection)
            bookmark = queries.runs.bookmark(connection)
            if bookmark != self._bookmark and queries.runs.bookmark(connection, self._bookmark.id) != self._bookmark:
                # A backup was restored, or the newest run was deleted or cleared. New runs may now reuse old ids, so
                # read everything again.
                self._held = {}
            if not self._held:
                self._bookmark = bookmark
            pinned = _runs_with_running_tasks(active)
            seen = self._read_changing_runs(connection, queries, inventory.dags, pinned, now)

        updates = [
            (dag_id, update)
            for dag_id, row in inventory.dags.items()
            if (update := self._plan(row, seen.get(dag_id, ()), frozenset(pinned.get(dag_id, ())), now))
        ]
        for batch in batches(updates, DAGS_PER_TRANSACTION):
            with self._database.reading() as connection:
                self._held |= Updater(connection, queries, self._settings.timezone, now).apply(dict(batch))
            for _, update in batch:
                update.fresh.clear()

        dags = {dag_id: self._held[dag_id].facts for dag_id in inventory.dags}
        with self._database.reading() as connection:
            active = self._with_waiting_tasks(connection, queries, active)
            waits = queries.waits.read(connection, self._gaps, dags, active)
            task_history = self._skips.read(dags, partial(read_task_states, connection, queries.schema))
            if self._last_read is None and Fact.CLEARED_FAILURES not in self._gaps:
                self._cleared_failures = read_cleared_failures(connection, queries.schema, dags)

        queues = self._read_queues(queries, active, now)

        facts = AirflowFacts(
            now=now,
            release=queries.schema.release,
            dags=dags,
            active_tasks=active,
            pools=inventory.pools,
            import_errors=inventory.import_errors,
            scheduler_heartbeat=inventory.scheduler_heartbeat,
            queue_last_start=queues.last_start,
            queue_reached=queues.reached,
            gaps=self._gaps,
            triggerer_heartbeat=inventory.triggerer_heartbeat,
            processor_heartbeat=inventory.processor_heartbeat,
            last_parsed=inventory.last_parsed,
            bundles_parsed=inventory.bundles_parsed,
            gone_dags=inventory.gone_dags,
            waits=waits,
            task_history=task_history,
            cleared_failures=self._cleared_failures,
            untested=(*self._schema_signs, *sorted({sign for held in self._held.values() for sign in held.untested})),
        )
        self._last_read, self._bookmark = now, bookmark
        return facts

    def _is_due(self, name: str, now: float, periods: int = 1) -> bool:
        """Returns whether the periodic job `name` is due in this refresh. In a first read, every job is due.

        The job's interval is the setting `airflow.reconcile` multiplied by `periods`. Each name gets its own offset
        within that interval, to spread the work.
        """
        period = self._settings.reconcile
        whole, part = divmod(zlib.crc32(name.encode()), 2**16)
        phase = (whole % periods + part / 2**16) * period
        period *= periods
        return self._last_read is None or (now - phase) // period != (self._last_read - phase) // period

    def _current_queries(self, connection: Connection, now: float) -> Queries:
        if self._queries is None or self._is_due("schema", now):
            schema = Schema.probe(connection)
            self._gaps = find_gaps(connection, schema)
            self.records.expire_access()
            if self._queries is None or self._queries.schema != schema:
                self._queries, self._held, self._last_read = Queries(schema), {}, None
                self._schema_signs = tuple(schema_signs(schema.columns, schema.revision))
        return self._queries

    def _read_changing_runs(
        self,
        connection: Connection,
        queries: Queries,
        dags: Mapping[str, DagRow],
        pinned: Mapping[str, set[int]],
        now: float,
    ) -> Mapping[str, list[RunRow]]:
        rows = {row.id: row for row in queries.runs.unfinished(connection, dags)}
        ids = set().union(*pinned.values(), *(held.watched for held in self._held.values()))
        if self._held:
            rows |= {row.id: row for row in queries.runs.after_id(connection, self._bookmark.id - ID_OVERLAP)}
            ids |= self._sweep(connection, queries, now)
        rows |= {row.id: row for row in queries.runs.by_id(connection, ids - rows.keys())}
        by_dag = defaultdict(list)
        for row in rows.values():
            by_dag[row.dag_id].append(row)
        return by_dag

    def _sweep(self, connection: Connection, queries: Queries, now: float) -> set[int]:
        end_dates = queries.runs.end_dates(connection, self._swept_to, SWEEP_ROWS)
        self._swept_to = max(end_dates) if len(end_dates) == SWEEP_ROWS else 0
        return {pk for pk, ended in end_dates.items() if ended is not None and ended >= now - DAY}

    def _plan(self, row: DagRow, seen: Sequence[RunRow], pinned: frozenset[int], now: float) -> Update | None:
        """Decides what must be read about one DAG in this refresh. Returns None if the DAG needs no further query."""
        held = self._held.get(row.dag_id)
        if held is None:
            return Update(row, None, True, pinned, seen, set())
        reconcile = self._is_due(row.dag_id, now)
        if reconcile or held.live or pinned or held.row != row or _runs_differ(held, seen):
            thorough = reconcile and self._is_due(row.dag_id, now, THOROUGH_EVERY)
            return Update(
                row, held, reconcile, pinned, seen, set(held.watched & held.facts.runs_by_id.keys()), thorough
            )
        return None

    def _with_waiting_tasks(
        self, connection: Connection, queries: Queries, holding_slots: Sequence[ActiveTask]
    ) -> tuple[ActiveTask, ...]:
        """Returns all active tasks: those that occupy pool slots, and the others, such as scheduled tasks.

        The others are read only for unfinished runs, since a finished run can have any number that will never start.
        """
        seen: dict[int | None, Counter[str]] = defaultdict(Counter)
        for task in holding_slots:
            seen[task.run_pk][task.state] += 1
        reads = (read for held in self._held.values() for read in held.unfinished.items())
        runs = {pk for pk, found in reads if found.active and found.active != seen.get(pk)}
        # Read all active tasks of these runs, so that a task that has just changed state is counted exactly once.
        in_those = queries.tasks.active_in_runs(connection, runs)
        return (*(task for task in holding_slots if task.run_pk not in runs), *in_those)

    def _read_queues(self, queries: Queries, active: Sequence[ActiveTask], now: float) -> QueueProgress:
        if not any(task.state == "queued" for task in active):
            return QueueProgress()
        run_ids = [
            pk
            for held in self._held.values()
            for pk in held.facts.tasks
            if (run := held.facts.runs_by_id[pk]).state == "running" or (run.ended or 0) > now - HOUR
        ]
        with self._database.reading() as connection:
            return queries.tasks.queue_progress(connection, run_ids)


def _runs_with_running_tasks(active: Sequence[ActiveTask]) -> Mapping[str, set[int]]:
    by_dag = defaultdict(set)
    for task in active:
        if task.state == "running" and task.run_pk is not None:
            by_dag[task.dag_id].add(task.run_pk)
    return by_dag


def _runs_differ(held: HeldDag, seen: Sequence[RunRow]) -> bool:
    runs = {row.id: to_run(row, held.facts.dag.schedule) for row in seen}
    return not held.watched <= runs.keys() or not runs.items() <= held.facts.runs_by_id.items()
