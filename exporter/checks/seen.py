"""What only a running service knows of a DAG, since Airflow does not record it."""

from typing import NamedTuple

from exporter.checks.model import DagVerdict
from exporter.model.facts import DagFacts


class Seen(NamedTuple):
    """When we saw a DAG: first, and last in each condition. 0 is never."""

    first: float
    stopped: float
    """Paused, broken or absent."""
    held_back: float
    """The same, or at `max_active_runs`."""
    announced: float | None = None
    """Airflow's next date as it last was, or an earlier one that has passed with no run."""

    def after(self, verdict: DagVerdict, now: float) -> "Seen":
        if verdict.dag.paused or verdict.dag.import_error:
            return Seen(self.first, now, now)
        held_back = now if verdict.lateness and verdict.lateness.blocked else self.held_back
        return Seen(self.first, self.stopped, held_back, self.passed_date(verdict.facts, now) or verdict.dag.next_due)

    def passed_date(self, facts: DagFacts, now: float) -> float | None:
        """A date that Airflow announced, and since which it has made no run."""
        if self.announced is None or not self.held_back < self.announced <= now:
            return None
        kept = any(max(run.due, run.queued or 0, run.started or 0) >= self.announced for run in facts.runs)
        return None if kept else self.announced
