"""How much of a DAG's past is held. Memory and the cost of reconciling follow this, not the length of history."""

from collections.abc import Iterable, Sequence

from exporter.model.facts import UNFINISHED_RUN_STATES, DagFacts, Run, newest_finished
from exporter.settings import DAY

HISTORY = 29 * DAY
"""Four of each weekday."""
MOST_RUNS = 700
"""Of that history: all of an hourly DAG's."""
LEAST_RUNS = 20
"""This many runs, and this many successes, are held however old they are."""
RUNS_WITH_TASKS = 15
"""Reaches back to the same weekday twice."""
RUNS_SHOWN = 7
"""No gauge shows the task states of a green run further back."""


def newest_first(runs: Iterable[Run]) -> list[Run]:
    return sorted(runs, key=lambda run: (run.due, run.id), reverse=True)


def is_recent(run: Run, now: float) -> bool:
    """Unfinished, or ended within a day."""
    return run.state in UNFINISHED_RUN_STATES or (run.ended is not None and run.ended >= now - DAY)


def is_settled(facts: DagFacts, pk: int, now: float) -> bool:
    """Its tasks all went well, and now only feed the usual durations."""
    run = facts.runs_by_id[pk]
    return (
        run.state == "success"
        and not is_recent(run, now)
        and run not in facts.runs[:RUNS_SHOWN]
        and not any(task.failed for task in facts.tasks[pk])
        and run is not newest_finished(facts.runs)
    )


def retained(runs: Iterable[Run], now: float, pinned: frozenset[int] = frozenset()) -> tuple[Run, ...]:
    """Newest first. `pinned` are the ids of runs in which a task is still running."""
    kept, successes = [], 0
    for rank, run in enumerate(newest_first(runs)):
        successes += run.state == "success"
        if (
            (rank < MOST_RUNS and run.due >= now - HISTORY)
            or rank < LEAST_RUNS
            or (run.state == "success" and successes <= LEAST_RUNS)
            or is_recent(run, now)
            or run.id in pinned
        ):
            kept.append(run)
    return tuple(kept)


def needs_older_runs(runs: Iterable[Run], now: float) -> bool:
    """Whether `retained` could want a run from before `HISTORY`, or past `MOST_RUNS`."""
    history = [run for run in runs if run.due >= now - HISTORY]
    return len(history) >= MOST_RUNS or sum(run.state == "success" for run in history) < LEAST_RUNS


def runs_with_tasks(runs: Sequence[Run], now: float, pinned: frozenset[int] = frozenset()) -> set[int]:
    """The ids of those retained runs whose tasks are held too."""
    deciding = newest_finished(runs)
    return {
        run.id
        for rank, run in enumerate(runs)
        if rank < RUNS_WITH_TASKS or is_recent(run, now) or run.id in pinned or run is deciding
    }
