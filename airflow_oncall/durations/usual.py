"""Finds a run's usual duration and its long-running limit, so that `explain` and the web UI's charts agree."""

from typing import NamedTuple

from exporter.model.facts import DagFacts
from exporter.stats.timing.dag_timing import DagTiming
from exporter.thresholds import Thresholds


class UsualAndLimit(NamedTuple):
    usual: float | None
    """The usual duration in seconds, or None if too few runs had succeeded before this run."""
    limit: float


def usual_and_limit(
    run_id: str, in_memory: DagFacts | None, archived: DagFacts | None, thresholds: Thresholds
) -> UsualAndLimit:
    """Returns the usual duration of a run, and the duration above which it counts as running long.

    Both are computed from the DAG's recent runs, `in_memory`, so that they match the gauges. If the run is so old that
    too few of those precede it, they are computed from `archived`: the DAG's history up to that run.
    """
    for facts in filter(None, (in_memory, archived)):
        run = next((each for each in facts.runs if each.run_id == run_id), None)
        if run and (baseline := DagTiming(facts, thresholds).baseline(run)):
            return UsualAndLimit(baseline.usual, baseline.limit)
        if run and run.id in facts.tasks:
            break
    return UsualAndLimit(None, thresholds.no_baseline_limit)
