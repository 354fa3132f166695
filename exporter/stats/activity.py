"""Summarises one DAG's recent runs and tasks: counts by state, retries, success ratio and mean durations."""

from bisect import bisect_left
from collections.abc import Mapping
from itertools import islice
from math import inf
from statistics import fmean
from typing import NamedTuple

from exporter.model.facts import FINISHED_RUN_STATES, UNFINISHED_RUN_STATES, DagFacts, RunKind
from exporter.model.retention import LEAST_RUNS, is_recent
from exporter.settings import DAY, HOUR
from exporter.stats.flaky import FlakyTask, flaky_tasks
from exporter.stats.task_totals import TaskTotals


class Activity(NamedTuple):
    """Counts and mean durations of one DAG's recent runs and tasks."""

    runs: Mapping[str, int]
    """Run counts by state: the runs that are queued or running now, and those that finished in the last 24 h."""
    runs_last_hour: Mapping[str, int]
    retries: int
    last_success: float | None
    success_ratio: float | None
    start_delay: float | None
    mean_duration: float | None
    """The mean duration of the successful runs that ended within `statsd.window`."""
    task_mean_durations: Mapping[str, float]
    flaky: tuple[FlakyTask, ...] = ()


def _start_delay(facts: DagFacts) -> float | None:
    for run in facts.runs:
        if run.kind is RunKind.SCHEDULED and run.started is not None and not run.clears:
            return max(run.started - run.due, 0)
    return None


def summarize(facts: DagFacts, window: float, now: float) -> Activity:
    """Returns the DAG's run counts, success ratio and mean duration. `with_tasks` adds the figures about tasks."""
    last_day, last_hour, success_ends, durations = [], [], [], []
    # In one pass, as a frequent DAG has thousands of runs.
    for run in facts.runs:
        if (ended := run.ended) is None:
            continue
        if ended >= now - DAY:
            last_day.append(run.state)
            if ended >= now - HOUR:
                last_hour.append(run.state)
        if run.state == "success":
            success_ends.append(ended)
            if ended >= now - window and run.started is not None and ended >= run.started:
                durations.append(ended - run.started)
    unfinished = [run.state for run in facts.unfinished_runs]
    last_finished = list(islice((run for run in facts.runs if run.finished), LEAST_RUNS))
    return Activity(
        runs={state: unfinished.count(state) for state in UNFINISHED_RUN_STATES}
        | {state: last_day.count(state) for state in FINISHED_RUN_STATES},
        runs_last_hour={state: last_hour.count(state) for state in FINISHED_RUN_STATES},
        retries=0,
        last_success=max(success_ends, default=None),
        success_ratio=fmean(run.state == "success" for run in last_finished) if last_finished else None,
        start_delay=_start_delay(facts),
        mean_duration=fmean(durations) if durations else None,
        task_mean_durations={},
    )


def with_tasks(activity: Activity, facts: DagFacts, totals: TaskTotals, now: float) -> Activity:
    retries = sum(count for pk, count in totals.retries.items() if is_recent(facts.runs_by_id[pk], now))
    flaky = flaky_tasks(facts, totals.retries) if totals.retries else ()
    return activity._replace(retries=retries, task_mean_durations=totals.mean_durations(), flaky=flaky)


def unchanged_until(facts: DagFacts, spans: tuple[float, ...], now: float) -> float:
    """Returns when the DAG's cached statistics expire.

    That is when a run next drops out of a time window: the last hour, the last day, or any of `spans` (seconds).
    """
    ends = [*sorted([run.ended or run.started or run.due for run in facts.runs]), inf]
    return min(ends[bisect_left(ends, now - span)] + span for span in (HOUR, DAY, *spans))
