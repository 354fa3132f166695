"""What one run is measured against. `explain`, the Gantt and the chart of durations all ask here."""

from typing import NamedTuple

from exporter.model.facts import DagFacts
from exporter.stats.timing.dag_timing import DagTiming
from exporter.thresholds import Thresholds


class UsualAndLimit(NamedTuple):
    usual: float | None
    """None if too few runs had succeeded before it."""
    limit: float


def usual_and_limit(
    run_id: str, held: DagFacts | None, archived: DagFacts | None, thresholds: Thresholds
) -> UsualAndLimit:
    """By the runs that the service holds, as in its verdicts and gauges.

    `archived` is the DAG as it was when this run was its newest. It counts only for a run that is so old that too few
    runs before it are held.
    """
    for facts in filter(None, (held, archived)):
        run = next((each for each in facts.runs if each.run_id == run_id), None)
        if run and (baseline := DagTiming(facts, thresholds).baseline(run)):
            return UsualAndLimit(baseline.usual, baseline.limit)
        if run and run.id in facts.tasks:
            break
    return UsualAndLimit(None, thresholds.no_baseline_limit)
