"""Asks what has changed among all DAGs at once. A steady refresh asks only what an index answers."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from exporter.model import retention
from exporter.model.facts import FINISHED_TASK_STATES, NO_STATE, UNFINISHED_RUN_STATES
from exporter.settings import DAY, HOUR, MINUTE
from exporter.sources.airflow_api.answers import parse_instance, run_pk, to_time
from exporter.sources.airflow_api.api import ALL, Api, stamp
from exporter.sources.airflow_api.held import ApiDag
from exporter.sources.airflow_api.transport import Json

LATE_COMMIT = 30
"""A row is dated before it is committed, and by another machine's clock."""
NEAR = 2 * DAY + HOUR
"""On Airflow 2, the newest run of a daily DAG is dated up to two days back."""
SWEPT = 400 * DAY
"""How far back a run that was changed by hand is looked for, a day of dates on each refresh."""
TURNS_A_REFRESH = 3
QUEUE_PATIENCE = MINUTE
_AT_REST = [*FINISHED_TASK_STATES, NO_STATE]


class Changes:
    def __init__(self, reconcile: float) -> None:
        self._reconcile = reconcile
        self._asked: float | None = None
        self._asked_widely = self._asked_about_queues = 0.0
        self._turn = 0
        self._swept_back = retention.HISTORY

    def read(
        self, api: Api, held: Mapping[str, ApiDag], queue_last_start: Mapping[str, float], now: float
    ) -> tuple[list[Json], list[Json]]:
        """Applies them, and returns the active instances and those that have lately come to rest."""
        widely = now - self._asked_widely >= self._reconcile
        # Tasks before runs: the other way round, a task could name a run that we have not seen.
        active = api.instances(state=api.active_states)
        at_rest = self._read_instances_at_rest(api, now, _a_queue_seems_stalled(active, queue_last_start, now))
        runs = [row for state in UNFINISHED_RUN_STATES for row in api.runs(ALL, state=state)]
        runs += self._read_changed_runs(api, now, widely)

        listed: set[int] = set()
        for dag_id, rows in _by(runs, "dag_id").items():
            listed |= held[dag_id].add_runs(rows) if dag_id in held else set()
        active_by_dag, at_rest_by_dag = _by(active, "dag_id"), _by(at_rest, "dag_id")
        for dag_id, dag in held.items():
            _apply_instances(api, dag, active_by_dag.get(dag_id, ()), at_rest_by_dag.get(dag_id, ()))
            # A run that has left the list has ended, or was deleted, or slipped between two queries.
            for run in [run for run in dag.runs.values() if run.state in UNFINISHED_RUN_STATES]:
                if run.id not in listed:
                    dag.read_run(api, run.run_id)

        self._take_turns(held)
        self._asked = now
        self._asked_widely = now if widely else self._asked_widely
        self._swept_back = self._swept_back + DAY if self._swept_back < SWEPT else retention.HISTORY
        return active, at_rest

    def _take_turns(self, held: Mapping[str, ApiDag]) -> None:
        """A task that starts and ends between two refreshes is in no list."""
        runs = [(dag, pk) for dag in held.values() for pk, run in dag.runs.items() if run.state == "running"]
        for _ in runs[:TURNS_A_REFRESH]:
            self._turn += 1
            dag, pk = runs[self._turn % len(runs)]
            dag.doubt_tasks(pk)

    def _read_instances_at_rest(self, api: Api, now: float, queue_in_doubt: bool) -> list[Json]:
        """Their filter by date makes PostgreSQL scan all runs, so after the start it only shows if a queue moves."""
        near = api.dated(now - NEAR)
        if self._asked is None:
            lately = api.instances(state="success", updated_at_gte=stamp(now - 15 * MINUTE), **near)
            return lately + api.instances(state="failed", **near)
        if not queue_in_doubt or now - self._asked_about_queues < QUEUE_PATIENCE:
            return []
        since = min(self._asked, now - 2 * QUEUE_PATIENCE) - LATE_COMMIT
        rows = api.instances(state=_AT_REST, updated_at_gte=stamp(since), **near)
        self._asked_about_queues = now
        return rows

    def _read_changed_runs(self, api: Api, now: float, widely: bool) -> list[Json]:
        last_day = stamp(now - DAY)
        if self._asked is None:
            return list(api.runs(ALL, updated_at_gte=last_day))
        since, reach = (self._asked_widely, retention.HISTORY) if widely else (self._asked, NEAR)
        swept = now - self._swept_back
        return [
            *api.runs(ALL, updated_at_gte=last_day, **api.dated(swept - DAY - HOUR, swept)),
            *api.runs(ALL, updated_at_gte=stamp(since - LATE_COMMIT), **api.dated(now - reach)),
        ]


def _a_queue_seems_stalled(active: Iterable[Json], last_start: Mapping[str, float], now: float) -> bool:
    """Unless its tasks are too short to be seen running."""
    return any(
        max(to_time(row["queued_when"]) or now, last_start.get(row["queue"] or "default", 0)) <= now - QUEUE_PATIENCE
        for row in active
        if row["state"] == "queued"
    )


def _by(rows: Iterable[Json], field: str) -> dict[str, list[Json]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row[field]].append(row)
    return grouped


def _apply_instances(api: Api, dag: ApiDag, active: Sequence[Json], at_rest: Sequence[Json]) -> None:
    running = {row["dag_run_id"] for row in active if row["state"] == "running"}
    pinned = frozenset(run_pk(dag.dag_id, run_id) for run_id in running)
    for pk in pinned ^ dag.pinned:
        # A task that outlives its run.
        if pk in dag.runs and dag.runs[pk].finished:
            dag.doubt_tasks(pk)
    dag.pinned = pinned
    for run_id in running:
        if run_pk(dag.dag_id, run_id) not in dag.runs:
            dag.read_run(api, run_id)

    active_by_run, at_rest_by_run = _by(active, "dag_run_id"), _by(at_rest, "dag_run_id")
    under_way = {run.run_id for run in dag.runs.values() if run.state == "running"}
    for run_id in under_way | active_by_run.keys() | at_rest_by_run.keys():
        pk = run_pk(dag.dag_id, run_id)
        dag.add_instances(pk, active_by_run[run_id], at_rest_by_run[run_id])
        if dag.active_keys(pk, api.active_states) - {parse_instance(row).key for row in active_by_run[run_id]}:
            # No longer active, and not seen to end.
            dag.doubt_tasks(pk)
