"""The details of the problems that are about failed runs."""

from dataclasses import dataclass
from typing import Any

from exporter.problems.changes import FailureEvent, OldCommit, WhatChanged

NAMED_TASKS = 5
NAMED_RUNS = 5

RunName = tuple[str, str]
"""A DAG run, as (dag_id, run_id)."""


@dataclass(frozen=True)
class FailedTask:
    id: str
    failed: int
    instances: int
    try_number: int
    map_index: int
    """The lowest map index that failed; -1 if the task is not mapped."""
    region: tuple[str, int] | None
    waited: bool = False
    """True if the task failed only because it waited for another DAG, whose problem explains the failure."""
    label: str = ""
    """What the task's `map_index_template` calls the instance at `map_index`."""


@dataclass(frozen=True)
class FailedRun:
    """The details of a `failing` or `failed task` problem."""

    run_id: str
    run_state: str
    due: float
    time: float
    """When the run's first task failed or, if no task failed, when the run failed."""
    last_time: float
    """When the last of the run's failed tasks failed. With no failed task, it is the same as `time`."""
    tasks: tuple[FailedTask, ...]
    """All failed tasks, with those that only waited for another DAG last. Empty if the run timed out or was marked."""
    blocked: tuple[str, ...]
    """The first few tasks that are `upstream_failed`."""
    blocked_count: int
    broken_runs: int
    """How many runs in a row had failed, including this run. 0 if the DAG's newest runs have not failed in a row."""
    broken_since: str | None
    url: str
    log_url: str
    backfill: bool
    started: float | None
    """When the run started, which changes if the run is cleared. None while the run is unfinished."""
    last_change: float
    execution_date: str
    """The execution date, written as in the path of a task log before Airflow 2.3."""
    newer_run_unfinished: bool
    """True if a run that is due later has not finished. Always False once this failure is recovered."""
    cleared: bool = False
    """True if the run has been cleared since. The other fields then describe it as it was when it failed."""
    also_timed_out: bool = False
    """True if, besides the tasks that only waited for another DAG, the run's timeout cut off a hung task."""
    followed_by_success: bool = False
    """True if a later run has succeeded since. The later run is no recovery if it had a different `conf`."""
    last_good: tuple[str, str] | None = None
    """The id and execution date of the newest earlier run that succeeded."""
    changes: WhatChanged | None = None
    """What changed before the failure. None until looked up, and if the failed tasks only waited for another DAG."""
    event: FailureEvent | None = None
    old_commit: OldCommit | None = None

    def as_json(self) -> dict[str, Any]:
        return {**vars(self), "causes": self.tasks[:NAMED_TASKS], "cause_count": len(self.tasks)}


@dataclass(frozen=True)
class RunToClear:
    dag_id: str
    run_id: str
    task_id: str
    """The task that waited for another DAG or, if none did, the first task that failed."""
    url: str
    command: str


@dataclass(frozen=True)
class RunsToClear:
    """The details of a `to clear` or `catching up` problem."""

    runs: tuple[RunToClear, ...]
    """The runs, in the order in which to clear them."""
    fixed: bool
    """True if the runs can be cleared now: the run that they needed has succeeded, or is listed before them."""
    state: str
    cautions: tuple[str, ...]
    old_runs: tuple[RunName, ...] = ()
    """All the runs that `dismiss` would stop listing."""
    followed_at: float | None = None
    """If a success has followed every listed failed run: when the last of those successes ended. Otherwise None."""


@dataclass(frozen=True)
class OldFailedRuns:
    """The details of a `failed runs` problem."""

    count: int
    newest: tuple[RunToClear, ...]
    """The five newest of the failed runs."""
    old_runs: tuple[RunName, ...]
    """All the runs that `dismiss` would stop listing."""


@dataclass(frozen=True)
class HeldUpRun:
    """The details of a `held up` problem: a run waits for an upstream DAG."""

    run_id: str | None
    """The run that waits. None if Airflow has not created it yet."""
    upstream: str
