"""Brings what is held of some DAGs up to date, reading as little as that takes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import NamedTuple

from sqlalchemy import Connection

from exporter.model import retention
from exporter.model.facts import Dag, DagFacts, Run, Structure, Task, newest_finished
from exporter.settings import DAY
from exporter.sources.airflow.dag_list import DagRow
from exporter.sources.airflow.queries import Queries
from exporter.sources.airflow.runs import RunRow, to_run
from exporter.sources.airflow.untested import state_signs


class HeldDag(NamedTuple):
    row: DagRow
    facts: DagFacts
    structure_stamp: object
    pinned: frozenset[int]
    """Runs in which a task was running."""
    watched: frozenset[int]
    """Runs whose rows are read on every refresh: those that can move, and the one that decides `failing`."""
    live: bool
    """Its tasks can change at any moment."""
    untested: frozenset[str]


@dataclass
class Update:
    """One DAG on its way from what was held to what is true."""

    row: DagRow
    held: HeldDag | None
    reconcile: bool
    """Read all that is held again, to catch changes by hand."""
    pinned: frozenset[int]
    seen: Sequence[RunRow]
    """Its runs that this refresh has read already."""
    asked: set[int]
    """Ids of held runs that were asked for: any that did not come back was deleted."""
    thorough: bool = False
    """Also the tasks of settled runs."""

    dag: Dag = field(init=False)
    structure: Structure | None = None
    stamp: object = None
    fresh: dict[int, Run] = field(default_factory=dict)
    runs: tuple[Run, ...] = ()

    @property
    def before(self) -> Mapping[int, Run]:
        return self.held.facts.runs_by_id if self.held else {}

    def add(self, row: RunRow) -> None:
        run = to_run(row, self.dag.schedule)
        old = self.before.get(run.id)
        self.fresh[run.id] = old if old is not None and old == run else run

    def merged(self) -> Iterable[Run]:
        return ({pk: run for pk, run in self.before.items() if pk not in self.asked} | self.fresh).values()

    def has_room_for_older_runs(self, now: float) -> bool:
        """A run was deleted or is no longer a success, and one that we let go may take its place."""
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
        wanted = {
            dag_id: retention.runs_with_tasks(update.runs, self._now, update.pinned)
            for dag_id, update in updates.items()
        }
        stale = [
            pk
            for dag_id, update in updates.items()
            for pk in wanted[dag_id]
            if _tasks_may_differ(update, pk, self._now)
        ]
        tasks = self._queries.tasks.of_runs(self._connection, stale)
        return {dag_id: _hold(update, wanted[dag_id], tasks) for dag_id, update in updates.items()}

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
                # Older versions derive each run's due time from the schedule.
                update.held = None
                update.asked = set()

    def _read_runs(self, updates: Mapping[str, Update]) -> None:
        runs, connection, now = self._queries.runs, self._connection, self._now
        unread: list[int] = []
        for update in updates.values():
            for row in update.seen:
                update.add(row)
            if update.reconcile:
                unread += update.before.keys() - update.asked - update.fresh.keys()
                update.asked |= update.before.keys()
        _hand_out(runs.by_id(connection, unread), updates)

        reload = [
            dag_id for dag_id, update in updates.items() if update.held is None or update.has_room_for_older_runs(now)
        ]
        _hand_out(runs.since(connection, reload, due=now - retention.HISTORY, ended=now - DAY), updates)
        for dag_id in reload:
            if retention.needs_older_runs(updates[dag_id].merged(), now):
                _hand_out(runs.newest(connection, dag_id, 2 * retention.LEAST_RUNS), updates)

        for update in updates.values():
            update.runs = retention.retained(update.merged(), now, update.pinned)


def _hand_out(rows: Iterable[RunRow], updates: Mapping[str, Update]) -> None:
    for row in rows:
        # After a restore an id can be another DAG's; and MySQL compares names without regard to case.
        if row.dag_id in updates:
            updates[row.dag_id].add(row)


def _tasks_may_differ(update: Update, pk: int, now: float) -> bool:
    held = update.held
    if held is None or pk not in held.facts.tasks or pk in update.pinned or pk in held.pinned:
        return True
    if update.reconcile and (update.thorough or not retention.is_settled(held.facts, pk, now)):
        return True
    old = update.before[pk]
    # A queued run's tasks stand still, and a backfill can queue thousands of runs.
    return not (old.finished or old.state == "queued") or update.fresh.get(pk, old) != old


def _hold(update: Update, wanted: set[int], fresh_tasks: Mapping[int, tuple[Task, ...]]) -> HeldDag:
    old = update.held.facts if update.held else None
    tasks = {pk: fresh_tasks[pk] if pk in fresh_tasks or not old else old.tasks[pk] for pk in wanted}
    facts = DagFacts(update.dag, update.runs, tasks, update.structure)
    moving = update.pinned | {run.id for run in update.runs if not run.finished and run.id in wanted}
    deciding = {newest.id} if (newest := newest_finished(update.runs)) else set()
    if update.held and old == facts:
        facts, untested = update.held.facts, update.held.untested
    else:
        untested = state_signs(facts)
    return HeldDag(update.row, facts, update.stamp, update.pinned, moving | deciding, bool(moving), untested)
