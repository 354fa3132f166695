"""Parses the REST API's DAG runs and task instances into `Run`, `Task` and `ActiveTask`.

Rendered fields and `conf` can hold secrets, and are not kept.
"""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from hashlib import blake2b
from typing import NamedTuple

from exporter.model.facts import NO_STATE, ActiveTask, Run, Task
from exporter.model.schedule import Schedule
from exporter.sources.airflow_api.transport import Json
from exporter.sources.airflow_common.folding import LOOP_GATE, Group, find_place, fold
from exporter.sources.airflow_common.runs import UNKNOWN_CONF, to_run


def to_time(text: str | None) -> float | None:
    return datetime.fromisoformat(text).timestamp() if text else None


def run_pk(dag_id: str, run_id: str) -> int:
    """Returns a substitute for the run's primary key, which the API does not show. It is positive and stable."""
    return 1 + int.from_bytes(blake2b(f"{dag_id}/{run_id}".encode(), digest_size=7).digest())


def indexed_date(row: Json) -> float:
    """Returns the run's date that `Api.dated` filters by: `run_after` in Airflow 3, else the execution date.

    `row` is a DAG run or a task instance.
    """
    return to_time(row.get("run_after") or row.get("execution_date") or row["logical_date"]) or 0


def parse_run(row: Json, schedule: Schedule) -> Run:
    dag_id, run_id, run_type = row["dag_id"], row["dag_run_id"], row["run_type"]
    date, by_schedule = to_time(row["logical_date"]), run_type in ("scheduled", "backfill")
    if (due := to_time(row.get("run_after"))) is None:
        due = to_time(row["data_interval_end"]) if by_schedule else None
    elif not by_schedule and date is not None:
        # A run triggered for an old date has today's `run_after`, and must not mask today's run.
        due = min(due, date)
    started, ended, queued = (to_time(row.get(name)) for name in ("start_date", "end_date", "queued_at"))
    pk, conf = run_pk(dag_id, run_id), row.get("conf", UNKNOWN_CONF)
    return to_run((pk, dag_id, run_id, run_type, row["state"], date, due, started, ended, 0, queued, conf), schedule)


class Instance(NamedTuple):
    """One task instance from the REST API.

    `group` holds its state and times, in the form in which the instances of a mapped task are merged.
    """

    task_id: str
    group: Group

    @property
    def key(self) -> object:
        return self.task_id, self.group.position, self.group.region_id


def _tries_started(row: Json) -> int:
    """Returns how many tries of the task instance have started.

    From Airflow 3.4 on (whose rows have `in_loop`), the next try gets its number as soon as the last has failed or been
    cleared.
    """
    tries: int = row["try_number"] or 0
    return tries - 1 if tries and "in_loop" in row and row["state"] in (None, "up_for_retry") else tries


def _position(row: Json) -> int:
    return int(row["map_index"] if row.get("region_index") is None else row["region_index"])


def parse_instance(row: Json) -> Instance:
    tries = _tries_started(row)
    group = Group(
        state=row["state"] or NO_STATE,
        size=1,
        started=to_time(row["start_date"]),
        ended=to_time(row["end_date"]),
        seconds=row["duration"],
        retries=max(tries - 1, 0),
        try_number=tries,
        position=_position(row),
        operator=row["operator"],
        pool=row["pool"],
        region_id=row.get("region_id"),
        label=row.get("rendered_map_index") if row["state"] == "failed" else None,
    )
    return Instance(row["task_id"], group)


def repeated_tasks(rows: Iterable[Json]) -> tuple[tuple[str, int], ...]:
    """Returns (task id, `max_tries`) for each task that has been tried more than once, or is about to be."""
    again = (row for row in rows if _tries_started(row) > (1 if row["state"] else 0))
    return tuple({(row["task_id"], row["max_tries"] or 0) for row in again})


def fold_instances(instances: Iterable[Instance]) -> tuple[Task, ...]:
    by_task: dict[str, list[Group]] = defaultdict(list)
    for task_id, group in instances:
        if group.state != "removed":
            by_task[task_id].append(group)
    loops = {group.region_id for groups in by_task.values() for group in groups if group.operator == LOOP_GATE}
    return tuple(
        fold(task_id, sorted(groups, key=lambda group: group.position or 0), loops)
        for task_id, groups in sorted(by_task.items())
    )


def parse_active(row: Json) -> ActiveTask:
    """Parses a task instance that is scheduled, queued, running or waiting.

    The API gives no heartbeat, and only the latest poke of a rescheduled sensor. `TaskClocks` estimates the heartbeat
    and the first poke.
    """
    field = {
        "queued": "queued_when",
        "scheduled": "scheduled_when",
        "up_for_retry": "end_date",
        "restarting": "",
        "shutdown": "",
    }.get(row["state"], "start_date")
    _, region = find_place(row.get("region_id"), _position(row), ())
    return ActiveTask(
        dag_id=row["dag_id"],
        run_pk=run_pk(row["dag_id"], row["dag_run_id"]),
        run_id=row["dag_run_id"],
        task_id=row["task_id"],
        map_index=row["map_index"],
        state=row["state"],
        since=to_time(row.get(field)),
        heartbeat=None,
        pool=row["pool"] or "default_pool",
        pool_slots=row["pool_slots"] or 1,
        queue=row["queue"] or "default",
        operator=row["operator"] or "",
        try_number=_tries_started(row),
        region=region,
    )
