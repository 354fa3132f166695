"""The details of the problems that are about failed runs."""

from dataclasses import dataclass
from typing import Any

from exporter.problems.changes import FailureEvent, OldCommit, WhatChanged

NAMED_TASKS = 5
NAMED_RUNS = 5

RunName = tuple[str, str]
"""The ids of a DAG and of its run."""


@dataclass(frozen=True)
class FailedTask:
    id: str
    failed: int
    instances: int
    try_number: int
    map_index: int
    """The lowest that failed; -1 if the task is not mapped."""
    region: tuple[str, int] | None
    waited: bool = False
    """Its failure is explained by another DAG's problem."""
    label: str = ""
    """What the task's `map_index_template` calls the instance at `map_index`."""


@dataclass(frozen=True)
class FailedRun:
    """Of `failing` and `failed task`."""

    run_id: str
    run_state: str
    due: float
    time: float
    """When its first task failed, else when the run did."""
    tasks: tuple[FailedTask, ...]
    """All that failed, its own before those that only waited. Empty after a timeout or a mark by hand."""
    blocked: tuple[str, ...]
    """The first few tasks that are `upstream_failed`."""
    blocked_count: int
    broken_runs: int
    """How many runs in a row had failed, with this one. 0 if the DAG's newest runs are not such a row."""
    broken_since: str | None
    url: str
    log_url: str
    backfill: bool
    started: float | None
    """None while the run is unfinished. Clearing the run moves it."""
    last_change: float
    execution_date: str
    """As it stands in the path of a log before Airflow 2.3."""
    newer_run_unfinished: bool
    """A run that is due later has not finished. Always False once this failure is recovered."""
    cleared: bool = False
    """The failure has been cleared since, and is described as it was then."""
    also_timed_out: bool = False
    """Beside its tasks that only waited, the run failed for a reason of its own: a timeout cut off a hung task."""
    followed_by_success: bool = False
    """A run that is due later has succeeded since. That is no recovery if it had another `conf`."""
    last_good: tuple[str, str] | None = None
    """The id and execution date of the newest earlier run that succeeded."""
    changes: WhatChanged | None = None
    """None until it has been looked up, and for a run whose tasks only waited."""
    event: FailureEvent | None = None
    old_commit: OldCommit | None = None

    def as_json(self) -> dict[str, Any]:
        return {**vars(self), "causes": self.tasks[:NAMED_TASKS], "cause_count": len(self.tasks)}


@dataclass(frozen=True)
class RunToClear:
    dag_id: str
    run_id: str
    task_id: str
    """The task that waited, else the first that failed."""
    url: str
    command: str


@dataclass(frozen=True)
class RunsToClear:
    """Of `to clear` and `catching up`."""

    runs: tuple[RunToClear, ...]
    """In the order in which to clear them."""
    fixed: bool
    """The runs can be cleared now: the run that they needed has succeeded, or is in the list before them."""
    state: str
    cautions: tuple[str, ...]
    old_runs: tuple[RunName, ...] = ()
    """All the runs that `dismiss` would stop listing."""
    followed_at: float | None = None
    """Set if it is only about failed runs that successes have followed: when the last of those successes ended."""


@dataclass(frozen=True)
class OldFailedRuns:
    """Of `failed runs`."""

    count: int
    newest: tuple[RunToClear, ...]
    """The newest five."""
    old_runs: tuple[RunName, ...]
    """All the runs that `dismiss` would stop listing."""


@dataclass(frozen=True)
class HeldUpRun:
    """Of `held up`."""

    run_id: str | None
    """None if Airflow has not made the run."""
    upstream: str
