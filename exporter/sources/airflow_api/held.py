"""Keeps one DAG's runs and tasks in memory between refreshes, and updates them through the REST API.

If a request fails, the data that it was to fetch stays marked as out of date, so that a later refresh reads it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import tzinfo
from enum import IntEnum
from itertools import islice, takewhile
from typing import NamedTuple

from exporter.model import retention
from exporter.model.facts import Dag, DagFacts, Run, RunKind, Task, newest_finished
from exporter.model.packed_tasks import pack
from exporter.model.schedule import Schedule, ScheduleKind
from exporter.sources.airflow_api.answers import (
    Instance,
    fold_instances,
    indexed_date,
    parse_instance,
    parse_run,
    repeated_tasks,
    run_pk,
)
from exporter.sources.airflow_api.api import PAGE, Api, to_iso
from exporter.sources.airflow_api.definition import RUNS_FOR_A_ZONE, AssetList, HeldDefinition, with_inferred_zone
from exporter.sources.airflow_api.transport import Json
from exporter.sources.airflow_common.dag_list import DagRow

_RUNS_CHECKED = PAGE // 2


class Depth(IntEnum):
    """How much of a DAG's history of runs has been read so far."""

    LAST_DAY = 0
    """Only the runs from the listing for all DAGs are known. An old run that was cleared can look like the newest."""
    OUTCOME = 1
    """The DAG's newest runs are known, with none missing between them."""
    WHOLE = 2


class _RunTasks(NamedTuple):
    run: Run | None
    """The run as it was when its tasks were read; None if they may have changed since."""
    folded: Sequence[Task]
    instances: dict[object, Instance]
    """The run's individual task instances, which are kept only while the run is running."""
    repeated: tuple[tuple[str, int], ...] = ()
    """Tasks that have had, or await, a further try, each with its `max_tries`."""


class HeldDag:
    def __init__(self, row: DagRow, default_zone: tzinfo) -> None:
        self.row = row
        self.depth = Depth.LAST_DAY
        self.definition = HeldDefinition(row.dag_id)
        self.history_expired = False
        """True if a finished run was deleted, so that an older run may have to be read in its place."""
        self.runs_expired = False
        """True if the newest runs must be read again, since they may have changed in a way that `Changes` misses."""
        self.checked = self.runs_compared = 0.0
        self.pinned: frozenset[int] = frozenset()
        """The ids of the runs in which a task is running. Such runs are kept whatever their age."""
        self.runs: dict[int, Run] = {}
        self._default_zone = default_zone
        self._dates: dict[int, float] = {}
        self._tasks: dict[int, _RunTasks] = {}
        self._facts: DagFacts | None = None

    @property
    def dag_id(self) -> str:
        return self.row.dag_id

    @property
    def dag(self) -> Dag:
        return self.row.to_dag(self.definition.parsed, self._default_zone)

    @property
    def ordered(self) -> list[Run]:
        return retention.newest_first(self.runs.values())

    @property
    def may_be_failing(self) -> bool:
        """Whether the newest finished run, or an unfinished run, has failed or has a failed task."""
        deciding = newest_finished(self.ordered)
        return any(
            run.state == "failed" or (pk in self._tasks and any(task.failed for task in self._tasks[pk].folded))
            for pk, run in self.runs.items()
            if run is deciding or not run.finished
        )

    def date_of(self, pk: int) -> float:
        return self._dates[pk]

    def has_runs_since(self, date: float) -> bool:
        return any(each >= date for each in self._dates.values())

    def update_row(self, row: DagRow) -> None:
        if (row.schedule, row.import_error) != (self.row.schedule, self.row.import_error):
            self.definition.current = False
        self.row = row

    def add_runs(self, rows: Iterable[Json], changed_at: float | None = None) -> set[int]:
        """Parses DAG runs from the REST API, stores them in memory, and returns their `Run.id`s.

        Pass the current time as `changed_at` if the runs changed since the last refresh. A newly queued run with no
        `queued_at` is taken to have been queued then.
        """
        added, schedule = set(), None
        for row in rows:
            schedule = schedule or self.dag.schedule
            run = parse_run(row, schedule)
            if old := self.runs.get(run.id):
                cleared = (old.finished and not run.finished) or old.started not in (None, run.started)
                run = run._replace(clears=old.clears + cleared)
            if run.state == "queued" and "queued_at" not in row:
                # Without this, an old run that has just been cleared would seem to have waited since it was due.
                run = run._replace(queued=old.queued if old and old.state == "queued" else changed_at)
            self.runs[run.id], self._dates[run.id] = old if old is not None and old == run else run, indexed_date(row)
            added.add(run.id)
        return added

    def add_instances(self, pk: int, active: Sequence[Json], ended: Sequence[Json]) -> None:
        """Updates one run's tasks from its task instances that are active or have just ended.

        If the rows imply changes to other tasks, the run's tasks are marked to be read again. An instance in both lists
        is taken from `ended`, which was listed later.
        """
        self._learn_from([*active, *ended])
        new = {(instance := parse_instance(row)).key: instance for row in (*active, *ended)}
        held = self._tasks.get(pk)
        if held is None:
            if pk in self.runs and any(row["state"] == "failed" for row in ended):
                self._tasks[pk] = _RunTasks(None, (), {})
        elif not held.instances:
            # The queries overlap in time, so an instance is often listed again with no change.
            if set(fold_instances(map(parse_instance, ended))).difference(held.folded):
                self.expire_tasks(pk)
        elif not new.keys() <= held.instances.keys():
            # A mapped task has expanded, and its unexpanded instance has gone.
            self.expire_tasks(pk)
        elif any(each.group.state == "failed" and each != held.instances[key] for key, each in new.items()):
            # The failure has changed the tasks downstream of it, which are in no list.
            self.expire_tasks(pk)
        elif not new.items() <= held.instances.items():
            held.instances.update(new)
            self._tasks[pk] = held._replace(folded=fold_instances(held.instances.values()))

    def expire_tasks(self, pk: int) -> None:
        """Marks the run's tasks as out of date, so that they are read again."""
        if pk in self._tasks:
            self._tasks[pk] = self._tasks[pk]._replace(run=None)

    def active_keys(self, pk: int, states: Collection[str]) -> set[object]:
        instances = self._tasks[pk].instances if pk in self._tasks else {}
        return {key for key, instance in instances.items() if instance.group.state in states}

    def read_run(self, api: Api, run_id: str, date: float | None = None) -> None:
        """Reads one run from the API and stores it in memory. If Airflow has deleted the run, it is forgotten."""
        pk = run_pk(self.dag_id, run_id)
        if row := api.run(self.dag_id, run_id, self._dates.get(pk, date)):
            self.add_runs([row])
        else:
            self.drop_runs({pk})

    def read_newest_runs(self, api: Api) -> None:
        """Reads the DAG's newest runs, back to at least one success, but no more than `retention.MOST_RUNS`."""
        rows = []
        for row in islice(api.runs(self.dag_id), retention.MOST_RUNS):
            rows.append(row)
            if row["state"] == "success" and len(rows) >= retention.LEAST_RUNS:
                break
        self.add_runs(rows)
        self.depth = max(self.depth, Depth.OUTCOME)

    def read_history(self, api: Api, now: float, until: float | None = None) -> None:
        """Reads as many of the DAG's past runs as are to be kept in memory, leaving out any dated after `until`."""
        rows, bounds = [], api.dated(None, until)
        for row in api.runs(self.dag_id, **bounds):
            rows.append(row)
            too_old = parse_run(row, Schedule()).due < now - retention.HISTORY
            if len(rows) > retention.MOST_RUNS or (too_old and len(rows) > retention.LEAST_RUNS):
                if sum(each["state"] == "success" for each in rows) < retention.LEAST_RUNS:
                    rows += islice(api.runs(self.dag_id, state="success", **bounds), retention.LEAST_RUNS)
                if until is None:
                    # A run with an old date, such as a backfill run, can have failed recently.
                    lately = to_iso(now - retention.FAILED_RUNS_HELD_FOR)
                    rows += islice(api.runs(self.dag_id, state="failed", updated_at_gte=lately), retention.MOST_RUNS)
                break
        self.add_runs(rows)
        self.history_expired = False

    def fill(self, api: Api, now: float) -> None:
        self.read_history(api, now)
        self.read_tasks_of_history(api, now)

    def read_tasks_of_history(self, api: Api, now: float) -> None:
        self.trim(now)
        self.read_tasks(api, self.runs_with_expired_tasks(now, whole=True))
        self.depth, self.checked, self.runs_compared = Depth.WHOLE, now, now

    def update(self, api: Api, now: float) -> None:
        """Reads the DAG's runs and tasks that are marked as out of date.

        Until the DAG's whole history has been read, it reads only enough to see a failure and the tasks that failed.
        """
        if self.runs_expired:
            self._compare_newest_runs(api)
            self.runs_expired, self.runs_compared = False, now
        if self.history_expired:
            self.read_history(api, now)
        whole = self.depth is Depth.WHOLE
        self.trim(now)
        self.read_tasks(api, self.runs_with_expired_tasks(now, whole))
        outcome_unknown = not self.row.paused and not newest_finished(self.runs.values())
        if self.depth is Depth.LAST_DAY and (outcome_unknown or self.may_be_failing):
            self.read_newest_runs(api)
            self.read_tasks(api, self.runs_with_expired_tasks(now, whole))

    def start_check(self, now: float) -> None:
        """Marks the data that can change without our noticing, so that it is read again.

        That is the DAG's definition, its list of runs, and the tasks of its newest finished run.
        """
        self.definition.current, self.runs_expired, self.checked = False, True, now
        if deciding := newest_finished(self.ordered):
            self.expire_tasks(deciding.id)

    def _compare_newest_runs(self, api: Api) -> None:
        """Reads the DAG's newest runs again, to notice runs that were deleted or restored from a backup.

        A query for recently updated runs shows neither.
        """
        newest = [self.runs[pk] for pk in sorted(self._dates, key=self._dates.__getitem__)[-_RUNS_CHECKED:]]
        bound = api.dated(self._dates[newest[0].id] if newest else None)
        if api.v2 and newest and all(run.kind is RunKind.SCHEDULED and run.logical_date for run in newest):
            # With a filter on `run_after`, PostgreSQL would scan all DAGs' runs of those weeks.
            bound = {"logical_date_gte": to_iso(newest[0].logical_date or 0)}
        listed = self.add_runs(list(islice(api.runs(self.dag_id, **bound), retention.MOST_RUNS)))
        # Ask for each missing run before dropping it, since the list can be cut short and the bound is rounded.
        for run in [run for run in newest if run.id not in listed]:
            self.read_run(api, run.run_id)

    def trim(self, now: float) -> None:
        """Drops from memory the runs and tasks that are too old to keep."""
        kept = retention.retained(self.runs.values(), now, self.pinned)
        if len(kept) < len(self.runs):
            self.runs = {run.id: run for run in kept}
            self._dates = {pk: self._dates[pk] for pk in self.runs}
        wanted = retention.runs_with_tasks(kept, now, self.pinned)
        self._tasks = {pk: tasks for pk, tasks in self._tasks.items() if pk in wanted}

    def runs_with_expired_tasks(self, now: float, whole: bool) -> list[Run]:
        """Returns the runs whose tasks must be read, because they are not in memory yet or are out of date.

        If `whole` is false, runs whose tasks were never read are skipped, except the newest finished run if it failed.
        """
        ordered = self.ordered
        if whole:
            wanted = retention.runs_with_tasks(ordered, now, self.pinned)
        else:
            deciding = newest_finished(ordered)
            wanted = self._tasks.keys() | ({deciding.id} if deciding and deciding.state == "failed" else set())
        # A queued run's tasks do not change, and a backfill can queue thousands of runs.
        return [
            run
            for rank, run in enumerate(ordered)
            if run.id in wanted and (run.state != "queued" or rank < retention.RUNS_WITH_TASKS or run.id in self._tasks)
            if run.id not in self._tasks or self._tasks[run.id].run != run
        ]

    def read_tasks(self, api: Api, runs: Collection[Run]) -> None:
        """Reads the tasks of these runs. Runs that are neighbours by date share one request."""
        unread = {run.id for run in runs}
        by_date = sorted(self.runs, key=self._dates.__getitem__)
        for position, pk in enumerate(by_date):
            if pk in unread and (neighbours := list(takewhile(unread.__contains__, by_date[position:]))):
                unread -= set(neighbours)
                self._read_neighbours(api, [self.runs[each] for each in neighbours])

    def facts(self, assets: AssetList) -> DagFacts:
        """Returns the DAG with its runs and tasks, as read so far. The same object is returned until they change."""
        self._notice_clears()
        runs, dag, structure = self.ordered, self.dag, self.definition.structure(assets)
        if dag.schedule.cron:
            dues = (dag.next_due, *islice((run.due for run in runs if run.kind is RunKind.SCHEDULED), RUNS_FOR_A_ZONE))
            dag = dag._replace(schedule=with_inferred_zone(dag.schedule, tuple(filter(None, dues)), self._default_zone))
        filling = self.depth is not Depth.WHOLE
        if filling:
            # Usual durations from a part of the history would be wrong, so leave out the older finished runs.
            finished = [run for run in runs if run.finished]
            shown = 1 + len(list(takewhile(lambda run: run.state == "failed", finished)))
            older = {run.id for run in finished[shown:]}
            runs = [run for run in runs if run.id not in older]
        if structure is None and dag.schedule.kind is not ScheduleKind.UNTIMED:
            # The DAG's `end_date` is unknown, so trust only Airflow's own date for the next run.
            dag = dag._replace(schedule=Schedule(ScheduleKind.UNKNOWN, dag.schedule.text))
        tasks = {run.id: self._tasks[run.id].folded for run in runs if run.id in self._tasks}
        facts = DagFacts(dag, tuple(runs), tasks, structure, filling=filling)
        if self._facts is None or facts != self._facts:
            self._facts = facts
        return self._facts

    def _notice_clears(self) -> None:
        """Marks a run as cleared if a task's `max_tries` exceeds its `retries`, since clearing raises `max_tries`."""
        retries = self.definition.retries
        for pk, tasks in self._tasks.items():
            if not self.runs[pk].clears and any(most > retries.get(name, most) for name, most in tasks.repeated):
                self.runs[pk] = self.runs[pk]._replace(clears=1)
                self._tasks[pk] = tasks._replace(run=tasks.run and tasks.run._replace(clears=1))

    def _read_neighbours(self, api: Api, runs: list[Run]) -> None:
        rows = api.instances_of_runs(self.dag_id, {run.run_id: self._dates[run.id] for run in runs})
        by_run: Mapping[str, list[Json]] = defaultdict(list)
        for row in rows:
            by_run[row["dag_run_id"]].append(row)
        self._learn_from(rows)
        for run in runs:
            instances = {(instance := parse_instance(row)).key: instance for row in by_run[run.run_id]}
            folded: Sequence[Task] = fold_instances(instances.values())
            if run.finished:
                folded = pack(folded, (each.folded for each in reversed(self._tasks.values())))
            old = self._tasks.get(run.id)
            # Keep tasks that have vanished. Otherwise a successful run with a failed task would look recovered.
            vanished = old is not None and bool(old.folded) and not instances
            if old and (vanished or old.folded == folded):
                folded = old.folded
            if vanished:
                self.read_run(api, run.run_id)
            under_way = run.state == "running" or run.id in self.pinned
            if run.id in self.runs:
                repeated = repeated_tasks(by_run[run.run_id])
                self._tasks[run.id] = _RunTasks(run, folded, instances if under_way else {}, repeated)

    def _learn_from(self, rows: Iterable[Json]) -> None:
        for row in rows:
            self.definition.learn_from(row, self._dates.get(run_pk(self.dag_id, row["dag_run_id"]), 0))

    def drop_runs(self, pks: Collection[int]) -> None:
        for pk in self.runs.keys() & pks:
            was_finished = self.runs.pop(pk).finished
            del self._dates[pk]
            self._tasks.pop(pk, None)
            self.history_expired |= was_finished
