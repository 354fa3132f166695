"""Merges the instances of a mapped or looped task into one `Task`."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from sys import intern
from typing import NamedTuple
from uuid import UUID

from exporter.model.facts import ACTIVE_TASK_STATES, FINISHED_TASK_STATES, NO_STATE, Region, Task

_WORST_FIRST = ("failed", "running", *ACTIVE_TASK_STATES, NO_STATE, "upstream_failed", "success", "skipped")
NEVER_RAN = ("upstream_failed", "skipped", NO_STATE)
LOOP_GATE = "LoopGateOperator"
"""The operator that marks a loop's region: each loop has one such task. Reading the table of regions needs a grant."""


class Group(NamedTuple):
    """A summary of those instances of one task, in one run, that are in the same state.

    On Airflow 3.4, they also share a `region_id`, which Airflow gives to mapped tasks and loops.
    """

    state: str
    size: int
    started: float | None
    ended: float | None
    seconds: float | None
    retries: int | None
    try_number: int | None
    position: int | None
    operator: str | None
    pool: str | None
    region_id: object
    label: str | None = None
    """The `rendered_map_index` of the failed instance at `position`."""


def find_place(region_id: object, position: int | None, loops: Collection[object]) -> tuple[int, Region | None]:
    """Returns a task instance's map index (-1 if it is not mapped) and its `Region` (None if it has none).

    From Airflow 3.4 on, a region groups the instances of a mapped task or a loop. If `region_id` is in `loops`,
    `position` is the loop's iteration and not a map index.
    """
    position = -1 if position is None else position
    if region_id is None:
        return position, None
    name = _region_name(region_id)
    return -1 if region_id in loops else position, Region(name, position) if name else None


@lru_cache(maxsize=1024)
def _region_name(stored: object) -> str | None:
    """Returns Airflow 3.4's `region_id` as text. None for the all-zero UUID, which means that there is no region."""
    uuid = UUID(bytes=stored) if isinstance(stored, bytes) else UUID(str(stored))
    return str(uuid) if uuid.int else None


def _rank_worst_first(group: Group) -> int:
    return _WORST_FIRST.index(group.state) if group.state in _WORST_FIRST else 1


def _label_of(group: Group) -> str:
    """Returns the name that `map_index_template` gave the group's failed instance, or "" if it has none.

    For an instance with no such name, Airflow 3's API gives the map index, which is ignored.
    """
    return group.label if group.label and group.label != str(group.position) else ""


def fold(task_id: str, groups: Sequence[Group], loops: Collection[object]) -> Task:
    worst = min(groups, key=_rank_worst_first) if len(groups) > 1 else groups[0]
    map_index, region = find_place(worst.region_id, worst.position, loops)
    started = ended = last_ended = None
    instances = failed = blocked = succeeded = retries = 0
    success_seconds, finished = 0.0, True
    for group in groups:
        instances += group.size
        retries += int(group.retries or 0)
        finished &= group.state in FINISHED_TASK_STATES
        if group.started is not None and group.state not in NEVER_RAN:
            started = group.started if started is None else min(started, group.started)
        if group.ended is not None:
            ended = group.ended if ended is None else max(ended, group.ended)
            if group.state not in NEVER_RAN:
                last_ended = max(last_ended or 0, group.ended)
        if group.state == "failed":
            failed += group.size
        elif group.state == "upstream_failed":
            blocked += group.size
        elif group.state == "success" and group.seconds is not None:
            succeeded += group.size
            success_seconds += group.seconds * group.size
    return Task(
        intern(task_id),
        intern(worst.state),
        started,
        ended if finished else None,
        instances,
        failed,
        blocked,
        succeeded,
        success_seconds,
        retries,
        worst.try_number or 0,
        map_index,
        intern(worst.operator or ""),
        intern(worst.pool or ""),
        last_ended,
        region,
        _label_of(worst),
    )
