"""Builds and runs the SQL queries on Airflow's `task_instance` table, and turns their rows into tasks."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from sys import intern
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, bindparam, case, func, null, select

from exporter.model.facts import ACTIVE_TASK_STATES, NO_STATE, ActiveTask, DagFacts, Task
from exporter.sources.airflow.batches import KEYS, rows_for
from exporter.sources.airflow.schema import Expression, Schema
from exporter.sources.airflow.unix_time import as_time
from exporter.sources.airflow_common.folding import LOOP_GATE, NEVER_RAN, Group, find_place, fold
from exporter.sources.airflow_common.waits import QueueProgress

_ACTIVE_STATES = frozenset(ACTIVE_TASK_STATES)
_SLOT_STATES = ("running", "queued", "deferred")
"""A task in these states can occupy a pool slot even after its run has ended. Other states matter only until then."""


class RunTasks(NamedTuple):
    tasks: Sequence[Task]
    active: Counter[str]
    """How many of the run's task instances are in each active state."""
    by_rows: Mapping[int, Task]
    """Each task under a hash of its rows. The next read reuses the tasks whose rows have not changed."""


def to_tasks(rows: Iterable[tuple[Any, ...]], earlier: RunTasks | None) -> RunTasks:
    """Turns one run's `task_instance` rows, which the database has grouped by task and state, into `Task` objects.

    Each row holds the run's id, the task's id, and a summary of its instances in one state (the fields of `Group`). A
    task whose rows have not changed is reused from `earlier`, the previous result.
    """
    by_task, gates = defaultdict(list), set()
    active: Counter[str] = Counter()
    for row in rows:
        _, task_id, state, size, _, _, _, _, _, _, operator, _, region_id, _ = row
        if state != "removed":
            by_task[task_id].append(row)
            if state in _ACTIVE_STATES:
                active[state] += size
            if operator == LOOP_GATE:
                gates.add(region_id)

    known, loops = earlier.by_rows if earlier else {}, frozenset(gates)
    by_rows = {}
    for task_id in sorted(by_task):
        key = hash((loops, *(of_task := by_task[task_id])))
        by_rows[key] = known.get(key) or fold(task_id, [Group(row[2] or NO_STATE, *row[3:]) for row in of_task], loops)
    return RunTasks(tuple(by_rows.values()), active, by_rows)


def _select_active(schema: Schema) -> Select[Any]:
    state, started = schema["task_instance.state"], schema["task_instance.start_date"]
    since = case(
        (state == "queued", schema["task_instance.queued_dttm"]),
        (state == "scheduled", schema.task_scheduled_at),
        (state.in_(("restarting", "shutdown")), schema.optional("task_instance.updated_at")),
        (state == "up_for_retry", schema.last_try_ended),
        (state == "up_for_reschedule", func.coalesce(schema.sensor_first_poke, started)),
        else_=started,
    )
    resumes_by = case(
        (state == "up_for_reschedule", schema.sensor_next_poke),
        (state == "deferred", schema.optional("task_instance.trigger_timeout")),
    )

    # Use subqueries, since a join would let the planner scan all runs.
    def of_run(name: str) -> Any:
        own = select(schema[name]).where(schema.task_of_run).correlate(schema.table("task_instance"))
        return own.limit(1).scalar_subquery()

    return select(
        schema["task_instance.dag_id"],
        of_run("dag_run.id").label("run_pk"),
        schema["task_instance.run_id"] if schema.has("task_instance.run_id") else of_run("dag_run.run_id"),
        schema["task_instance.task_id"],
        schema.task_index,
        state,
        as_time(since),
        as_time(case((state == "running", schema.task_heartbeat))),
        schema["task_instance.pool"],
        schema.optional("task_instance.pool_slots"),
        schema["task_instance.queue"],
        schema["task_instance.operator"],
        schema.tries_started,
        as_time(resumes_by),
        schema.optional("task_instance.region_id"),
    ).where(schema.current_try)


def _to_active(row: Sequence[Any], loops: Collection[object]) -> ActiveTask:
    dag_id, run_pk, run_id, task_id, index, state, since, heartbeat, *rest = row
    pool, slots, queue, operator, tries, resumes_by, place = rest
    map_index, region = find_place(place, index, loops)
    return ActiveTask(
        dag_id,
        run_pk,
        run_id or "",
        task_id,
        map_index,
        state,
        since,
        heartbeat,
        pool or "default_pool",
        slots or 1,
        queue or "default",
        operator or "",
        tries or 0,
        region,
        resumes_by,
    )


def _first_failed_label(schema: Schema) -> Expression:
    """Selects the label (`rendered_map_index`) of the failed instance with the lowest map index.

    The index is put in front of each label so that `min` sorts by it, and is then cut off again.
    """
    if not schema.has("task_instance.rendered_map_index"):
        return null()
    ten_digits = (schema.task_index + 2_000_000_000).self_group()
    indexed = ten_digits.concat(func.coalesce(schema["task_instance.rendered_map_index"], ""))
    return func.substr(func.min(case((schema["task_instance.state"] == "failed", indexed))), 11)


class TaskQueries:
    def __init__(self, schema: Schema) -> None:
        run_pk, task_id = schema["dag_run.id"], schema["task_instance.task_id"]
        state, tries = schema["task_instance.state"], schema.tries_started
        started, queue = schema["task_instance.start_date"], schema["task_instance.queue"]
        joined = schema.table("dag_run").join(schema.table("task_instance"), schema.task_of_run)
        region = schema.optional("task_instance.region_id")
        by_region = [region] if schema.has("task_instance.region_id") else []
        mapped = by_region or schema.has("task_instance.map_index")
        # The database groups the rows, so that a task mapped 10,000 ways comes back as a few rows.
        self._of_runs = (
            select(
                run_pk,
                task_id,
                state,
                func.count(),
                as_time(func.min(started)),
                as_time(func.max(schema["task_instance.end_date"])),
                func.avg(schema["task_instance.duration"]),
                func.sum(case((tries > 1, tries - 1))),
                func.max(tries),
                func.min(schema.task_index) if mapped else schema.optional(),
                func.max(schema["task_instance.operator"]),
                func.max(schema["task_instance.pool"]),
                region,
                _first_failed_label(schema),
            )
            .select_from(joined)
            .where(run_pk.in_(KEYS))
            .group_by(run_pk, task_id, state, *by_region)
        )
        is_gate = schema["task_instance.operator"] == LOOP_GATE
        self._loops = select(region).distinct().select_from(joined).where(run_pk.in_(KEYS), is_gate)
        # An EmptyOperator gets a start date without passing through a queue, so it says nothing about the workers.
        queued = schema["task_instance.queued_dttm"]
        by_a_worker = started >= queued
        self._last_starts = (
            select(queue, as_time(func.max(started)), as_time(func.max(queued)))
            .select_from(joined)
            .where(run_pk.in_(KEYS), by_a_worker, state.not_in((*NEVER_RAN, "queued")))
            .group_by(queue)
        )
        active = _select_active(schema)
        self._holding_slots = active.where(state.in_(_SLOT_STATES))
        self._active_in_runs = active.select_from(joined).where(run_pk.in_(KEYS), state.in_(ACTIVE_TASK_STATES))
        self._stamps = None
        if (version := schema.row_version("task_instance")) is not None:
            of_run = select(func.sum(version)).select_from(schema.table("task_instance")).where(schema.task_of_run)
            self._stamps = select(run_pk, of_run.scalar_subquery()).where(run_pk.in_(KEYS))

    def stamps(self, connection: Connection, run_ids: Iterable[int]) -> dict[int, float]:
        """Returns, for each run, a number that changes whenever any of the run's task instances does.

        It is based on PostgreSQL's row versions (`xmin`). The result is empty if those cannot be read.
        """
        if self._stamps is None:
            return {}
        return {pk: stamp or 0 for pk, stamp in rows_for(connection, self._stamps, run_ids)}

    def of_runs(self, connection: Connection, run_ids: Collection[int]) -> dict[int, Sequence[Task]]:
        return {pk: found.tasks for pk, found in self.read_runs(connection, run_ids, {}).items()}

    def read_runs(
        self, connection: Connection, run_ids: Collection[int], earlier: Mapping[int, RunTasks]
    ) -> dict[int, RunTasks]:
        rows: dict[int, list[tuple[Any, ...]]] = {pk: [] for pk in run_ids}
        for row in map(tuple, rows_for(connection, self._of_runs, run_ids)):
            rows[row[0]].append(row)
        return {pk: to_tasks(of_run, earlier.get(pk)) for pk, of_run in rows.items()}

    def holding_slots(self, connection: Connection) -> tuple[ActiveTask, ...]:
        return self._to_active_tasks(connection, connection.execute(self._holding_slots).all())

    def active_in_runs(self, connection: Connection, run_ids: Iterable[int]) -> tuple[ActiveTask, ...]:
        return self._to_active_tasks(connection, list(rows_for(connection, self._active_in_runs, run_ids)))

    def _to_active_tasks(self, connection: Connection, rows: Sequence[Any]) -> tuple[ActiveTask, ...]:
        with_regions = {row.run_pk for row in rows if row[-1] is not None and row.region_index >= 0} - {None}
        loops = {region_id for (region_id,) in rows_for(connection, self._loops, with_regions)}
        return tuple(_to_active(row, loops) for row in rows)

    def queue_progress(self, connection: Connection, run_ids: Iterable[int]) -> QueueProgress:
        progress = QueueProgress()
        for queue, started, queued in rows_for(connection, self._last_starts, run_ids):
            progress.add(queue, started, queued)
        return progress


def read_task_states(
    connection: Connection, schema: Schema, facts: DagFacts, task_id: str, unread: Sequence[int]
) -> dict[int, str]:
    """Returns one task's state in each of the runs in `unread`, by `Run.id`."""
    # max(): "success" sorts after "skipped", so a mapped task with one successful instance does not count as skipped.
    state = select(func.max(schema["task_instance.state"])).where(
        schema.task_of_run, schema["task_instance.task_id"] == bindparam("task_id")
    )
    query = select(schema["dag_run.id"], state.scalar_subquery()).where(schema["dag_run.id"].in_(KEYS))
    return {pk: intern(found or NO_STATE) for pk, found in rows_for(connection, query, unread, task_id=task_id)}
