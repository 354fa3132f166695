"""Brings the runs and tasks that the reader holds in memory up to date, with as few reads as possible."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from itertools import chain
from typing import NamedTuple

from sqlalchemy import Connection

from exporter.model import retention
from exporter.model.facts import FINISHED_RUN_STATES, Dag, DagFacts, Run, Structure, Task, newest_finished
from exporter.model.packed_tasks import pack
from exporter.sources.airflow.batches import batches_by_size
from exporter.sources.airflow.queries import Queries
from exporter.sources.airflow.runs import RunRow
from exporter.sources.airflow.tasks import RunTasks
from exporter.sources.airflow_common.dag_list import DagRow
from exporter.sources.airflow_common.runs import to_run
from exporter.sources.airflow_common.untested import state_signs

TASKS_AT_ONCE = 3000
"""About how many tasks are read in one batch. Python seldom gives back the memory that a large result took."""
_NOT_RUNNING = ("queued", *FINISHED_RUN_STATES)
_NO_SIGNS: frozenset[str] = frozenset()


class RunsStamp(NamedTuple):
    """A fingerprint of one DAG's `dag_run` rows: a hash of their ids, and the sum of their PostgreSQL row versions.

    While it stays the same, none of the rows has changed.
    """

    ids_hash: int
    version_sum: float


class HeldDag(NamedTuple):
    """Everything that the database reader keeps in memory about one DAG between refreshes."""

    row: DagRow
    facts: DagFacts
    structure_stamp: object
    pinned: frozenset[int]
    """The ids of the runs that had a running task at the last refresh. Such runs are kept whatever their age."""
    watched: frozenset[int]
    """The ids of the runs to read on every refresh: unfinished and pinned runs, and the newest finished run."""
    live: bool
    """Whether the DAG has an unfinished run or a running task, so that its tasks can change at any moment."""
    untested: frozenset[str]
    task_stamps: Mapping[int, float]
    """The result of `TaskQueries.stamps`, by run id. Each stamp was taken before that run's tasks were read."""
    unfinished: Mapping[int, RunTasks]
    """The tasks of each unfinished run as they were last read, by run id."""
    runs_stamp: RunsStamp | None
    """The stamp of the runs that the last reconciliation checked. None if row versions cannot be read."""


@dataclass
class Update:
    """Collects what one refresh reads about one DAG, until that is merged into the copy in memory."""

    row: DagRow
    held: HeldDag | None
    reconcile: bool
    """Whether to check again all the DAG's runs that are in memory, to catch changes that somebody made by hand."""
    pinned: frozenset[int]
    seen: Sequence[RunRow]
    """The rows of the DAG's runs that this refresh has already read."""
    asked: set[int]
    """The ids of the known runs that this refresh has queried. A run that did not come back has been deleted."""
    thorough: bool = False
    """Whether the reconciliation also checks the tasks of old successful runs, and ignores `runs_stamp`."""

    dag: Dag = field(init=False)
    structure: Structure | None = None
    stamp: object = None
    runs_stamp: RunsStamp | None = None
    fresh: dict[int, Run] = field(default_factory=dict)
    runs: tuple[Run, ...] = ()
    with_tasks: set[int] = field(default_factory=set)
    to_read: set[int] = field(default_factory=set)
    """The ids of the runs whose tasks must be read now: a subset of `with_tasks`, the runs whose tasks are kept."""
    last_packed: Sequence[Task] = ()

    @property
    def before(self) -> Mapping[int, Run]:
        return self.held.facts.runs_by_id if self.held else {}

    @property
    def unwatched(self) -> frozenset[int]:
        """The ids of the runs in memory that are read only in the DAG's periodic full check, not on every refresh."""
        return frozenset(self.before).difference(self.held.watched if self.held else ())

    def add(self, row: RunRow) -> None:
        run = to_run(row, self.dag.schedule)
        old = self.before.get(run.id)
        if old is not None and old == run:
            self.fresh[run.id] = old
        else:
            # The stamp no longer describes the runs in memory. It would fit again if a failover lost this change.
            self.fresh[run.id], self.runs_stamp = run, None

    def pack(self, tasks: Sequence[Task]) -> Sequence[Task]:
        self.last_packed = pack(tasks, chain([self.last_packed], self.held.facts.tasks.values() if self.held else ()))
        return self.last_packed

    def merged(self) -> Iterable[Run]:
        runs = {**self.before, **self.fresh}
        for deleted in self.asked - self.fresh.keys():
            runs.pop(deleted, None)
        return runs.values()

    def choose_runs(self, now: float) -> None:
        """Chooses which of the DAG's runs and tasks stay in memory.

        If no run has changed, old runs are not dropped until the DAG's next full check (`reconcile`).
        """
        held = self.held
        same = self.asked <= self.fresh.keys() and self.fresh.items() <= self.before.items()
        if held and same and not self.reconcile and self.pinned <= held.facts.tasks.keys():
            self.runs, self.with_tasks = held.facts.runs, set(held.facts.tasks)
        else:
            self.runs = retention.retained(self.merged(), now, self.pinned)
            self.with_tasks = retention.runs_with_tasks(self.runs, now, self.pinned)

    def has_room_for_older_runs(self, now: float) -> bool:
        """Returns whether older runs must be read to refill the DAG's history in memory.

        That can be needed after one of its runs was deleted, or is no longer a success.
        """
        before = self.before
        lost = not self.asked <= self.fresh.keys() or any(
            run.state != "success" and pk in before and before[pk].state == "success" for pk, run in self.fresh.items()
        )
        return lost and any(retention.needs_older_runs(runs, now) for runs in (before.values(), self.merged()))


class Updater:
    def __init__(self, connection: Connection, queries: Queries, default_zone: tzinfo, now: float) -> None:
        self._connection = connection
        self._queries = queries
        self._default_zone = default_zone
        self._now = now

    def apply(self, updates: Mapping[str, Update]) -> dict[str, HeldDag]:
        self._read_structures(updates)
        self._read_runs(updates)
        in_doubt: set[int] = set()
        for update in updates.values():
            update.to_read = _runs_with_changing_tasks(update)
            if update.reconcile:
                in_doubt |= _to_reconcile(update, self._now)
        stamps = self._queries.tasks.stamps(self._connection, in_doubt)
        for update in updates.values():
            known = update.held.task_stamps if update.held else {}
            update.to_read |= {
                pk for pk in in_doubt & update.with_tasks if pk not in stamps or stamps[pk] != known.get(pk)
            }
        tasks = self._read_tasks(updates.values())
        return {dag_id: _hold(update, tasks, stamps) for dag_id, update in updates.items()}

    def _read_tasks(self, updates: Collection[Update]) -> dict[int, RunTasks]:
        earlier = {pk: found for each in updates if each.held for pk, found in each.held.unfinished.items()}
        going = {run.id for each in updates for run in each.fresh.values() if run.state == "running"}
        of_run = {pk: each for each in updates for pk in each.to_read}
        sizes = {pk: len(each.structure.downstream) if each.structure else 1 for pk, each in of_run.items()}
        tasks = {}
        for batch in batches_by_size(sizes, TASKS_AT_ONCE):
            for pk, found in self._queries.tasks.read_runs(self._connection, batch, earlier).items():
                tasks[pk] = found if pk in going else found._replace(tasks=of_run[pk].pack(found.tasks), by_rows={})
        return tasks

    def _read_structures(self, updates: Mapping[str, Update]) -> None:
        structures = self._queries.structures
        stamps = structures.stamps(self._connection, [dag_id for dag_id, each in updates.items() if each.reconcile])
        for dag_id, update in updates.items():
            if update.held:
                update.structure, update.stamp = update.held.facts.structure, update.held.structure_stamp
            if update.reconcile and stamps.get(dag_id) != update.stamp:
                update.structure, update.stamp = structures.read(self._connection, dag_id), stamps.get(dag_id)
            update.dag = update.row.to_dag(update.structure, self._default_zone)
            if update.held and update.held.facts.dag.schedule != update.dag.schedule:
                # On older Airflow versions a run's due time is derived from the schedule, so read all runs again.
                update.held = None
                update.asked = set()

    def _read_runs(self, updates: Mapping[str, Update]) -> None:
        runs, connection, now = self._queries.runs, self._connection, self._now
        for update in updates.values():
            update.runs_stamp = update.held.runs_stamp if update.held else None
            for row in update.seen:
                update.add(row)
        self._reconcile_runs({dag_id: update for dag_id, update in updates.items() if update.reconcile})

        reload = [
            dag_id for dag_id, update in updates.items() if update.held is None or update.has_room_for_older_runs(now)
        ]
        due, ended = now - retention.HISTORY, now - retention.FAILED_RUNS_HELD_FOR
        _add_runs(runs.since(connection, reload, due, ended), updates)
        for dag_id in reload:
            if retention.needs_older_runs(updates[dag_id].merged(), now):
                _add_runs(runs.newest(connection, dag_id, 2 * retention.LEAST_RUNS), updates)

        for update in updates.values():
            update.choose_runs(now)

    def _reconcile_runs(self, updates: Mapping[str, Update]) -> None:
        """Reads these DAGs' older runs again, to catch changes that somebody made by hand.

        A DAG is skipped if PostgreSQL's row versions show that none of those runs has changed.
        """
        ids = {dag_id: update.unwatched for dag_id, update in updates.items()}
        expected = {
            dag_id: stamp.version_sum
            for dag_id, update in updates.items()
            if (stamp := update.runs_stamp) and stamp.ids_hash == hash(ids[dag_id]) and not update.thorough
        }
        sums = self._queries.runs.version_sums(self._connection, chain.from_iterable(ids[each] for each in expected))
        in_doubt = [dag_id for dag_id in updates if dag_id not in expected or sums.get(dag_id) != expected[dag_id]]

        rows = defaultdict(list)
        unread = chain.from_iterable(ids[each] for each in in_doubt)
        for row in self._queries.runs.with_versions(self._connection, unread):
            rows[row.dag_id].append(row)
        for dag_id in in_doubt:
            update = updates[dag_id]
            update.asked |= ids[dag_id]
            for row in rows[dag_id]:
                update.add(row[:-1])
            update.runs_stamp = _stamp_of(rows[dag_id])


def _stamp_of(rows: Sequence[RunRow]) -> RunsStamp | None:
    if not rows or rows[0].version is None:
        return None
    return RunsStamp(hash(frozenset(row[0] for row in rows)), sum(row[-1] for row in rows))


def _add_runs(rows: Iterable[RunRow], updates: Mapping[str, Update]) -> None:
    for row in rows:
        # After a restore, a run id can belong to another DAG. MySQL also matches DAG ids that differ in letter case.
        if row.dag_id in updates:
            updates[row.dag_id].add(row)


def _runs_with_changing_tasks(update: Update) -> set[int]:
    """Returns the ids of the runs whose tasks must be read, because they are new to us or may have changed."""
    held = update.held
    if held is None:
        return set(update.with_tasks)
    before = update.before
    # A queued run's tasks do not change, and a backfill can queue thousands of runs.
    going = {pk for pk in held.watched & before.keys() if before[pk].state not in _NOT_RUNNING}
    differing = {pk for pk, run in update.fresh.items() if run is not before.get(pk)}
    unread = update.with_tasks.difference(held.facts.tasks)
    return unread | update.with_tasks & (going | differing | update.pinned | held.pinned)


def _to_reconcile(update: Update, now: float) -> set[int]:
    """Returns the ids of the runs whose tasks must be checked for changes that somebody made by hand.

    Running runs are left out, since their tasks are read on every refresh anyway. Old successful runs are included
    only in a first read or a `thorough` check.
    """
    runs = update.with_tasks - {pk for pk, run in update.fresh.items() if run.state == "running"}
    if update.held is None or update.thorough:
        return runs
    return runs - retention.settled(update.held.facts, now)


def _merged_tasks(
    update: Update, fresh: Mapping[int, RunTasks], stamps: Mapping[int, float]
) -> tuple[dict[int, Sequence[Task]], dict[int, float]]:
    """Merges newly read tasks into those in memory. If a run's tasks have not changed, the old object is kept.

    Returns two dicts by `Run.id`: each run's tasks, and the number by which a later change to them is noticed.
    """
    held, wanted = update.held, update.with_tasks
    tasks = dict(held.facts.tasks) if held else {}
    task_stamps = dict(held.task_stamps) if held else {}
    for pk in tasks.keys() - wanted:
        del tasks[pk]
        task_stamps.pop(pk, None)
    for pk, found in fresh.items():
        task_stamps.pop(pk, None)
        if found.tasks != tasks.get(pk):
            tasks[pk] = found.tasks
    task_stamps |= {pk: stamps[pk] for pk in wanted.intersection(stamps)}
    return tasks, task_stamps


def _hold(update: Update, read: Mapping[int, RunTasks], stamps: Mapping[int, float]) -> HeldDag:
    held, wanted = update.held, update.with_tasks
    fresh = {pk: read[pk] for pk in update.to_read}
    tasks, task_stamps = _merged_tasks(update, fresh, stamps)

    if held and (held.facts.dag, held.facts.runs, held.facts.structure) == (update.dag, update.runs, update.structure):
        facts = held.facts.with_tasks(tasks)
    else:
        facts = DagFacts(update.dag, update.runs, tasks, update.structure)
    if held and held.facts == facts:
        facts, untested = held.facts, held.untested
    else:
        news = DagFacts(update.dag, tuple(update.fresh.values()), {pk: tasks[pk] for pk in fresh})
        untested = state_signs(facts) if (held and held.untested) or state_signs(news) else _NO_SIGNS

    last_reads = {**held.unfinished, **fresh} if held else fresh
    unfinished = {pk: found for pk, found in last_reads.items() if pk in wanted and not facts.runs_by_id[pk].finished}
    moving = update.pinned.union(unfinished)
    watched = moving | ({newest.id} if (newest := newest_finished(update.runs)) else set())
    return HeldDag(
        update.row,
        facts,
        update.stamp,
        update.pinned,
        watched,
        bool(moving),
        untested,
        task_stamps,
        unfinished,
        update.runs_stamp,
    )
