"""Decides which past runs and tasks of a DAG are kept in memory. This bounds memory and the cost of a refresh."""

from collections.abc import Iterable, Sequence
from itertools import islice
from operator import attrgetter

from exporter.model.facts import UNFINISHED_RUN_STATES, DagFacts, Run, newest_finished
from exporter.model.packed_tasks import any_failed
from exporter.settings import DAY

HISTORY = 29 * DAY
"""How far back runs are kept: enough for four of each weekday."""
MOST_RUNS = 700
"""The most runs that are kept for being within `HISTORY`. This is enough for all runs of an hourly DAG."""
LEAST_RUNS = 20
"""This many runs, and this many successes, are kept however old they are."""
RUNS_WITH_TASKS = 15
"""The tasks of this many newest runs are kept. For a daily DAG, that reaches the same weekday twice."""
RUNS_SHOWN = 7
"""The gauges show the task states of a successful run only if it is among this many newest runs."""
FAILED_RUNS_HELD_FOR = 7 * DAY
"""How long a failed run is kept after it ended, since it is still reported after later runs have succeeded."""
FAILED_RUNS_WITH_TASKS = 20
"""Of the recently failed runs, this many of the newest keep their tasks, which show why they failed."""


def newest_first(runs: Iterable[Run]) -> list[Run]:
    return sorted(runs, key=attrgetter("due", "id"), reverse=True)


def is_recent(run: Run, now: float) -> bool:
    """Returns whether the run is unfinished, or ended within the last day."""
    return run.state in UNFINISHED_RUN_STATES or (run.ended is not None and run.ended >= now - DAY)


def _failed_lately(run: Run, now: float) -> bool:
    return run.state == "failed" and run.ended is not None and run.ended >= now - FAILED_RUNS_HELD_FOR


def settled(facts: DagFacts, now: float) -> set[int]:
    """Returns the ids of the DAG's runs that are unlikely to change: old, successful and with no failed task.

    Their tasks are used only to learn usual durations, so they seldom need to be read again.
    """
    deciding = newest_finished(facts.runs)
    return {
        run.id
        for run in facts.runs[RUNS_SHOWN:]
        if run.id in facts.tasks
        and run.state == "success"
        and not is_recent(run, now)
        and not any_failed(facts.tasks[run.id])
        and run is not deciding
    }


def retained(runs: Iterable[Run], now: float, pinned: frozenset[int] = frozenset()) -> tuple[Run, ...]:
    """Returns the runs to keep in memory, newest first. `pinned` are the ids of runs that still have a running task."""
    kept, successes, failures, earliest = [], 0, 0, now - HISTORY
    for rank, run in enumerate(newest_first(runs)):
        successes += run.state == "success"
        failures += run.state == "failed"
        if (
            (rank < MOST_RUNS and run.due >= earliest)
            or is_recent(run, now)
            or rank < LEAST_RUNS
            or (run.state == "success" and successes <= LEAST_RUNS)
            or (failures <= MOST_RUNS and _failed_lately(run, now))
            or run.id in pinned
        ):
            kept.append(run)
    return tuple(kept)


def needs_older_runs(runs: Iterable[Run], now: float) -> bool:
    """Whether a DAG's runs must be read from further back than the last `HISTORY` seconds.

    That is so if the period has too few successes to learn usual durations from. It is also so at `MOST_RUNS` runs or
    more, since some may then have been dropped.
    """
    history = [run for run in runs if run.due >= now - HISTORY]
    return len(history) >= MOST_RUNS or sum(run.state == "success" for run in history) < LEAST_RUNS


def runs_with_tasks(runs: Sequence[Run], now: float, pinned: frozenset[int] = frozenset()) -> set[int]:
    """Returns the ids of the runs whose tasks are kept in memory, and not only the run itself.

    These are the newest runs, the recent or recently failed ones, and those in `pinned`, which have a running task.
    """
    deciding = newest_finished(runs)
    failed = islice((run for run in runs if _failed_lately(run, now)), FAILED_RUNS_WITH_TASKS)
    always = [*runs[:RUNS_WITH_TASKS], *([deciding] if deciding else []), *failed]
    return {run.id for run in runs if is_recent(run, now) or run.id in pinned}.union(run.id for run in always)
