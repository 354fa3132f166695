"""Queries on `task_instance`."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, Executable, case, func, select

from exporter.model.facts import ACTIVE_TASK_STATES, NO_STATE, ActiveTask, Task
from exporter.sources.airflow.batches import KEYS, rows_for
from exporter.sources.airflow.folding import LOOP_GATE, NEVER_RAN, Group, find_place, fold
from exporter.sources.airflow.schema import Schema
from exporter.sources.airflow.unix_time import as_time


def _select_active(schema: Schema) -> Executable:
    state, started = schema["task_instance.state"], schema["task_instance.start_date"]
    since = case(
        (state == "queued", schema["task_instance.queued_dttm"]),
        (state == "scheduled", schema.task_scheduled_at),
        (state.in_(("restarting", "shutdown")), schema.optional("task_instance.updated_at")),
        (state == "up_for_retry", schema.last_try_ended),
        (state == "up_for_reschedule", func.coalesce(schema.sensor_first_poke, started)),
        else_=started,
    )

    # Subqueries, as a join would let the planner scan all runs.
    def of_run(name: str) -> Any:
        return select(schema[name]).where(schema.task_of_run).limit(1).scalar_subquery()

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
        schema.optional("task_instance.region_id"),
    ).where(state.in_(ACTIVE_TASK_STATES), schema.current_try)


def _to_active(row: Sequence[Any], loops: Collection[object]) -> ActiveTask:
    dag_id, run_pk, run_id, task_id, index, state, since, heartbeat, pool, slots, queue, operator, tries, place = row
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
    )


class TaskQueries:
    def __init__(self, schema: Schema) -> None:
        run_pk, task_id = schema["dag_run.id"], schema["task_instance.task_id"]
        state, tries = schema["task_instance.state"], schema.tries_started
        started, queue = schema["task_instance.start_date"], schema["task_instance.queue"]
        joined = schema.table("dag_run").join(schema.table("task_instance"), schema.task_of_run)
        region = schema.optional("task_instance.region_id")
        by_region = [region] if schema.has("task_instance.region_id") else []
        mapped = by_region or schema.has("task_instance.map_index")
        # Grouped by the database, so that a task mapped 10,000 ways comes back as a few rows.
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
            )
            .select_from(joined)
            .where(run_pk.in_(KEYS))
            .group_by(run_pk, task_id, state, *by_region)
        )
        is_gate = schema["task_instance.operator"] == LOOP_GATE
        self._loops = select(region).distinct().select_from(joined).where(run_pk.in_(KEYS), is_gate)
        # Empty operators get dates without passing through a queue.
        by_a_worker = started >= schema["task_instance.queued_dttm"]
        self._last_starts = (
            select(queue, as_time(func.max(started)))
            .select_from(joined)
            .where(run_pk.in_(KEYS), by_a_worker, state.not_in((*NEVER_RAN, "queued")))
            .group_by(queue)
        )
        self._active = _select_active(schema)

    def of_runs(self, connection: Connection, run_ids: Collection[int]) -> dict[int, tuple[Task, ...]]:
        groups: dict[int, dict[str, list[Group]]] = {pk: defaultdict(list) for pk in run_ids}
        loops = set()
        for pk, task_id, state, *figures in rows_for(connection, self._of_runs, run_ids):
            if state != "removed":
                groups[pk][task_id].append(group := Group(state or NO_STATE, *figures))
                if group.operator == LOOP_GATE:
                    loops.add(group.region_id)
        return {pk: tuple(fold(*task, loops) for task in sorted(tasks.items())) for pk, tasks in groups.items()}

    def active(self, connection: Connection) -> tuple[ActiveTask, ...]:
        rows = connection.execute(self._active).all()
        with_regions = {row.run_pk for row in rows if row[-1] is not None and row.region_index >= 0} - {None}
        loops = {region_id for (region_id,) in rows_for(connection, self._loops, with_regions)}
        return tuple(_to_active(row, loops) for row in rows)

    def last_start_by_queue(self, connection: Connection, run_ids: Iterable[int]) -> dict[str, float]:
        starts = sorted(rows_for(connection, self._last_starts, run_ids), key=lambda row: row[1])
        return {queue or "default": started for queue, started in starts}
