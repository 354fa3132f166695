"""Asks the REST API what has changed since the last refresh: active tasks, tasks that have ended, and runs.

One set of requests covers all DAGs, and relies on the indexes of Airflow's database to stay cheap. If Airflow refuses
those requests, or one DAG's rows make them fail, each DAG gets requests of its own.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from exporter.model import retention
from exporter.model.facts import FINISHED_TASK_STATES, NO_STATE, UNFINISHED_RUN_STATES, ActiveTask
from exporter.settings import DAY, HOUR, MINUTE
from exporter.sources.airflow_api.answers import indexed_date, parse_active, parse_instance, run_pk, to_time
from exporter.sources.airflow_api.api import ALL, Api, instance_key, to_iso
from exporter.sources.airflow_api.held import HeldDag
from exporter.sources.airflow_api.parts import Part, Parts
from exporter.sources.airflow_api.transport import Json, UnavailableError
from exporter.sources.airflow_common.folding import NEVER_RAN
from exporter.sources.airflow_common.settings import AirflowSettings
from exporter.sources.airflow_common.waits import QueueProgress

RECENT = 2 * DAY + HOUR
"""How far back each refresh looks by a run's date. On Airflow 2, a daily DAG's newest run is up to two days back."""
_LATE_COMMIT = 30
"""Queries by time of change overlap by this much: a row is dated before its commit, and by another machine's clock."""
_SWEEP_REACH = 400 * DAY
"""How far back a run that was changed by hand is looked for. Each refresh covers one day of dates."""
_LEAST_RUNS_REREAD = 3
_QUEUE_STALLED_AFTER = MINUTE
_INACTIVE_STATES = [*FINISHED_TASK_STATES, NO_STATE]
_HEARTBEAT_AGES = (*(minutes * MINUTE for minutes in (1, 2, 5, 10, 15, 30)), *(hours * HOUR for hours in (1, 2, 6, 24)))


@dataclass
class _Listing:
    """The task instances and runs that the API listed in one refresh, for one DAG or for all DAGs."""

    active: list[Json] = field(default_factory=list)
    ended: list[Json] = field(default_factory=list)
    """Task instances that have recently ended or been cleared. For all DAGs, usually only the failed ones."""
    runs: list[Json] = field(default_factory=list)
    """All unfinished runs, and those that have changed."""
    silent: Mapping[object, float] = field(default_factory=dict)
    """For each running task instance that has missed heartbeats, the latest time at which it can have had one."""

    def by_dag(self) -> dict[str, "_Listing"]:
        active, ended, runs = (_grouped(rows, "dag_id") for rows in (self.active, self.ended, self.runs))
        return {each: _Listing(active[each], ended[each], runs[each], self.silent) for each in {*active, *ended, *runs}}


class TaskClocks:
    """Estimates the times that the API omits for one DAG's active tasks, by comparing one refresh with the next.

    These are a running task's last heartbeat, a rescheduled sensor's first poke, and when a task was scheduled.
    """

    def __init__(self) -> None:
        self.silent_since: dict[object, float] = {}
        self._first_pokes: dict[object, float] = {}
        self._scheduled_since: dict[object, float | None] = {}

    def update(self, listing: _Listing, now: float, *, was_watching: bool, has_heartbeats: bool) -> list[ActiveTask]:
        tasks = []
        silent_since: dict[object, float] = {}
        first_pokes: dict[object, float] = {}
        scheduled_since: dict[object, float | None] = {}
        for row in listing.active:
            task, key = parse_active(row), instance_key(row)
            if task.state == "running" and has_heartbeats:
                if key in listing.silent:
                    silent_since[key] = min(listing.silent[key], self.silent_since.get(key, now))
                task = task._replace(heartbeat=silent_since.get(key, now))
            if task.state == "scheduled" and task.since is None:
                scheduled_since[key] = self._scheduled_since.get(key, now if was_watching else None)
                task = task._replace(since=scheduled_since[key])
            # Some versions count each poke as a try, so only a retry or leaving the list starts a new wait.
            if (first_poke := self._first_pokes.get(key)) and task.state != "up_for_retry":
                first_pokes[key] = first_poke
            if task.state == "up_for_reschedule" and task.since is not None:
                task = task._replace(since=first_pokes.setdefault(key, task.since))
            tasks.append(task)
        self.silent_since, self._first_pokes, self._scheduled_since = silent_since, first_pokes, scheduled_since
        return tasks


class Changes:
    def __init__(self, settings: AirflowSettings, parts: Parts) -> None:
        self.queues = QueueProgress()
        self.active_rows: dict[str, list[Json]] = {}
        self.active_tasks: dict[str, list[ActiveTask]] = {}
        """The active tasks by DAG id, as of the last `read`. A DAG whose changes could not be read is left out."""
        self._settings, self._parts = settings, parts
        self._asked: float | None = None
        self._asked_far_back = self._asked_about_queues = 0.0
        self._swept_back = retention.HISTORY
        self._behind: dict[str, float] = {}
        """For each DAG whose changes could not be read, the time from which they must be read again."""
        self._clocks: dict[str, TaskClocks] = defaultdict(TaskClocks)
        self._reread_order: dict[int, HeldDag] = {}
        """The running runs, starting with the one whose tasks were read longest ago."""

    def read(self, api: Api, held: Mapping[str, HeldDag], now: float) -> None:
        """Reads what has changed since the last refresh, and updates the runs and tasks of each DAG in `held`."""
        far_back = not 0 <= now - self._asked_far_back < self._settings.reconcile
        shared = self._parts.attempt(Part.CHANGES, ALL, lambda: self._list_all_dags(api, now, far_back).by_dag())
        # A web server that is overloaded is not helped by a request for each DAG.
        if isinstance(error := self._parts.error(Part.CHANGES), UnavailableError):
            raise error
        since = now - DAY if self._asked is None else min(self._asked_far_back if far_back else self._asked, now)
        self.active_rows, self.active_tasks = {}, {}
        for dag_id, dag in held.items():
            if shared is None:
                self._behind.setdefault(dag_id, since)
            if not self._parts.error(Part.ENTRY, dag_id):
                listing = None if shared is None else shared.pop(dag_id, _Listing())
                self._parts.attempt(Part.CHANGES, dag_id, partial(self._update_dag, api, dag, listing, now))
            if self._parts.error(Part.ENTRY, dag_id) or self._parts.error(Part.CHANGES, dag_id):
                self._behind.setdefault(dag_id, since)
        # The tasks of a DAG that has disappeared still occupy their pool slots.
        for dag_id, listing in (shared or {}).items():
            self._parts.attempt(Part.CHANGES, dag_id, partial(self._note_activity, api, dag_id, listing, now))

        self._behind = {dag_id: since for dag_id, since in self._behind.items() if dag_id in held}
        for dag_id in self._clocks.keys() - held.keys() - self.active_tasks.keys():
            del self._clocks[dag_id]
        self._expire_some_running_runs(held)
        self._asked = now
        self._asked_far_back = now if far_back else self._asked_far_back
        self._swept_back = self._swept_back + DAY if self._swept_back < _SWEEP_REACH else retention.HISTORY

    def _update_dag(self, api: Api, dag: HeldDag, shared: _Listing | None, now: float) -> None:
        """Updates one DAG's runs and tasks, and catches up on changes that earlier refreshes could not read.

        `shared` holds this DAG's rows from the requests that cover all DAGs. It is None if those requests failed.
        """
        if shared is not None:
            self._apply(api, dag, shared, now)
        if dag.dag_id in self._behind:
            self._apply(api, dag, self._list_one_dag(api, dag, self._behind[dag.dag_id], now), now)
            del self._behind[dag.dag_id]

    def _apply(self, api: Api, dag: HeldDag, listing: _Listing, now: float) -> None:
        listed = dag.add_runs(listing.runs, changed_at=None if self._asked is None else now)
        _apply_instances(api, dag, listing)
        # A run that has left the list has ended, or was deleted, or changed its state between two queries.
        for run in [run for run in dag.runs.values() if run.state in UNFINISHED_RUN_STATES and run.id not in listed]:
            dag.read_run(api, run.run_id)
        self._note_activity(api, dag.dag_id, listing, now)

    def _note_activity(self, api: Api, dag_id: str, listing: _Listing, now: float) -> None:
        for row in (*listing.active, *listing.ended):
            started, queued = to_time(row["start_date"]), to_time(row["queued_when"])
            # Empty operators get dates without passing through a queue.
            if started and queued and started >= queued and row["state"] not in (*NEVER_RAN, None, "queued"):
                self.queues.add(row["queue"], started, queued)
        tasks = self._clocks[dag_id].update(listing, now, was_watching=self._asked is not None, has_heartbeats=api.v2)
        self.active_rows[dag_id], self.active_tasks[dag_id] = listing.active, tasks

    def _list_all_dags(self, api: Api, now: float, far_back: bool) -> _Listing:
        # Read tasks before runs. In the other order, a task could belong to a run that we have not seen.
        active = api.instances(state=api.active_states)
        ended = self._list_ended_instances(api, active, now)
        runs = [*_list_unfinished_runs(api, ALL), *self._list_changed_runs(api, now, far_back)]
        return _Listing(active, ended, runs, self._find_silent(api, ALL, active, now))

    def _list_one_dag(self, api: Api, dag: HeldDag, since: float, now: float) -> _Listing:
        """Lists one DAG's active tasks, and its tasks and runs that changed since `since`.

        This takes one request for an idle DAG, and five or six for a busy one.
        """
        dag_id, changed_since = dag.dag_id, to_iso(since - _LATE_COMMIT)
        changed = list(api.runs(dag_id, updated_at_gte=changed_since))
        was_idle = dag_id in self._clocks and not dag.pinned and all(run.finished for run in dag.runs.values())
        if was_idle and not changed:
            return _Listing()
        active = api.instances(dag_id, state=api.active_states)
        ended = api.instances(dag_id, state=_INACTIVE_STATES, updated_at_gte=changed_since)
        runs = [*changed, *_list_unfinished_runs(api, dag_id)]
        return _Listing(active, ended, runs, self._find_silent(api, dag_id, active, now))

    def _list_ended_instances(self, api: Api, active: Sequence[Json], now: float) -> list[Json]:
        """Lists the task instances that have recently failed and, when needed, those that ended in other states.

        Failed instances are cheap to find, by the index on `state`. The others are found only by their run's date,
        which makes PostgreSQL scan all runs. So they are listed only in the first read, and when a queue seems stalled.
        """
        recent = api.dated(now - RECENT)
        if self._asked is None:
            succeeded = api.instances(state="success", updated_at_gte=to_iso(now - 15 * MINUTE), **recent)
            return succeeded + api.instances(state="failed", **recent)
        rows = api.instances(state="failed", updated_at_gte=to_iso(min(self._asked, now) - _LATE_COMMIT))
        if now - self._asked_about_queues >= _QUEUE_STALLED_AFTER and self._a_queue_seems_stalled(active, now):
            since = min(self._asked, now - 2 * _QUEUE_STALLED_AFTER) - _LATE_COMMIT
            others = [state for state in _INACTIVE_STATES if state != "failed"]
            rows += api.instances(state=others, updated_at_gte=to_iso(since), **recent)
            self._asked_about_queues = now
        return rows

    def _a_queue_seems_stalled(self, active: Iterable[Json], now: float) -> bool:
        """Whether a task has long been queued while no task was seen to start in its queue.

        A healthy queue also looks like this if its tasks are too short to be seen running.
        """
        last_start, before = self.queues.last_start, now - _QUEUE_STALLED_AFTER
        return any(
            max(to_time(row["queued_when"]) or now, last_start.get(row["queue"] or "default", 0)) <= before
            for row in active
            if row["state"] == "queued"
        )

    def _list_changed_runs(self, api: Api, now: float, far_back: bool) -> list[Json]:
        """Lists the runs of all DAGs that were updated recently. The first read covers the last day.

        `updated_at` has no index, so later reads are limited to recent run dates, plus one older day in rotation. With
        `far_back`, the recent dates reach back weeks instead of two days.
        """
        last_day = to_iso(now - DAY)
        if self._asked is None:
            return list(api.runs(ALL, updated_at_gte=last_day))
        since, reach = (self._asked_far_back, retention.HISTORY) if far_back else (self._asked, RECENT)
        swept = now - self._swept_back
        return [
            *api.runs(ALL, updated_at_gte=last_day, **api.dated(swept - DAY - HOUR, swept)),
            *api.runs(ALL, updated_at_gte=to_iso(min(since, now) - _LATE_COMMIT), **api.dated(now - reach)),
        ]

    def _find_silent(self, api: Api, dag_id: str, active: Sequence[Json], now: float) -> dict[object, float]:
        """Maps each running task instance with no recent heartbeat to a time since which it has sent none.

        On Airflow 3 a heartbeat changes `updated_at`, which the API does not return but can filter by. On Airflow 2 the
        result is always empty.
        """
        silent: dict[object, float] = {}
        if not api.v2 or all(row["state"] != "running" for row in active):
            return silent
        for silence in _HEARTBEAT_AGES:
            rows = api.instances(dag_id, state="running", updated_at_lte=to_iso(now - silence))
            silent |= {instance_key(row): now - silence for row in rows}
            # Longer silences need to be asked about only for a task that was not known to be silent.
            if all(instance_key(row) in self._clocks[row["dag_id"]].silent_since for row in rows):
                break
        return silent

    def _expire_some_running_runs(self, held: Mapping[str, HeldDag]) -> None:
        """Marks a few of the running runs, in rotation, so that all their tasks are read again.

        Otherwise a task that starts and succeeds between two refreshes would go unnoticed.
        """
        running = {pk: dag for dag in held.values() for pk, run in dag.runs.items() if run.state == "running"}
        order = {pk: running[pk] for pk in self._reread_order if pk in running} | running
        share = math.ceil(len(order) * self._settings.refresh / self._settings.reconcile)
        for pk in list(order)[: max(share, _LEAST_RUNS_REREAD)]:
            order[pk] = order.pop(pk)
            order[pk].expire_tasks(pk)
        self._reread_order = order


def _list_unfinished_runs(api: Api, dag_id: str) -> list[Json]:
    return [row for state in UNFINISHED_RUN_STATES for row in api.runs(dag_id, state=state)]


def _grouped(rows: Iterable[Json], name: str) -> dict[str, list[Json]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[name]].append(row)
    return groups


def _apply_instances(api: Api, dag: HeldDag, listing: _Listing) -> None:
    running = {run_pk(dag.dag_id, row["dag_run_id"]): row for row in listing.active if row["state"] == "running"}
    for pk in running.keys() ^ dag.pinned:
        # A task has started or ended in a run that is already finished.
        if pk in dag.runs and dag.runs[pk].finished:
            dag.expire_tasks(pk)
    dag.pinned = frozenset(running)
    for pk, row in running.items():
        if pk not in dag.runs:
            dag.read_run(api, row["dag_run_id"], indexed_date(row))

    active, ended = _grouped(listing.active, "dag_run_id"), _grouped(listing.ended, "dag_run_id")
    running_runs = {run.run_id for run in dag.runs.values() if run.state == "running"}
    for run_id in running_runs | active.keys() | ended.keys():
        pk = run_pk(dag.dag_id, run_id)
        dag.add_instances(pk, active[run_id], ended[run_id])
        if dag.active_keys(pk, api.active_states) - {parse_instance(row).key for row in active[run_id]}:
            # An instance is no longer active, and no list says how it ended.
            dag.expire_tasks(pk)
