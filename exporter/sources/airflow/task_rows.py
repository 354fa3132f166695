"""Turns one run's `task_instance` rows, which the database has grouped by task and state, into `Task` objects."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from exporter.model.facts import ACTIVE_TASK_STATES, NO_STATE, Task
from exporter.sources.airflow_common.folding import LOOP_GATE, Group, fold

_ACTIVE_STATES = frozenset(ACTIVE_TASK_STATES)


class RunTasks(NamedTuple):
    tasks: Sequence[Task]
    active: Counter[str]
    """How many of the run's task instances are in each active state."""
    by_rows: Mapping[int, Task]
    """Each task under a hash of its rows. The next read reuses the tasks whose rows have not changed."""


def to_tasks(rows: Iterable[tuple[Any, ...]], earlier: RunTasks | None) -> RunTasks:
    """Builds the tasks of one run. Each row holds the run's id, a task's id, and then the fields of a `Group`."""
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
