"""Counts the used pool slots and the unfinished tasks across all DAGs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from exporter.model.facts import (
    ACTIVE_TASK_STATES,
    FINISHED_TASK_STATES,
    NO_STATE,
    ActiveTask,
    AirflowFacts,
    DagFacts,
)


class PoolUse(NamedTuple):
    name: str
    slots: int
    used: int
    waiting: int
    """How many scheduled tasks need this pool."""
    counts_deferred: bool = False

    @property
    def full(self) -> bool:
        return 0 <= self.slots <= self.used


def tasks_under_way(facts: AirflowFacts) -> list[ActiveTask]:
    """Returns the active task instances of unfinished runs, and the running ones of any run.

    A finished run can keep scheduled or queued tasks, but those will never start.
    """

    def counts(task: ActiveTask) -> bool:
        dag = facts.dags.get(task.dag_id)
        run = dag.runs_by_id.get(task.run_pk) if dag and task.run_pk is not None else None
        return task.state == "running" or (run is not None and not run.finished)

    return list(filter(counts, facts.active_tasks))


def count_tasks(work: Sequence[ActiveTask], dags: Iterable[DagFacts]) -> dict[str, int]:
    counts = Counter(task.state for task in work)
    counted_apart = {*ACTIVE_TASK_STATES, *FINISHED_TASK_STATES}
    for dag in dags:
        for run in dag.unfinished_runs:
            for task in dag.tasks.get(run.id, ()):
                if task.state not in counted_apart:
                    counts[task.state] += task.instances
    return dict.fromkeys((NO_STATE, *ACTIVE_TASK_STATES), 0) | counts


def pool_use(facts: AirflowFacts, work: Sequence[ActiveTask]) -> dict[str, PoolUse]:
    occupied: Counter[tuple[str, str]] = Counter()
    # Count as Airflow does: a task holds its pool slots even if its run has finished.
    for task in facts.active_tasks:
        occupied[task.pool, task.state] += task.pool_slots
    waiting = Counter(task.pool for task in work if task.state == "scheduled")
    pools = {}
    for name, slots, counts_deferred in facts.pools:
        used = occupied[name, "running"] + occupied[name, "queued"] + counts_deferred * occupied[name, "deferred"]
        pools[name] = PoolUse(name, slots, used, waiting[name], counts_deferred)
    return pools
