"""The figures that verdicts go by: global, or per DAG by id pattern or tag."""

from fnmatch import fnmatchcase
from typing import Self

from pydantic import Field, model_validator

from exporter.model.facts import Dag
from exporter.model.skips import LEAST_SKIPS
from exporter.settings import DAY, HOUR, MINUTE, Duration, Section


class Thresholds(Section):
    unscheduled_failing_for: Duration = 7 * DAY
    """How long a DAG that only runs by hand, or a triggered run or backfill that nothing recovers, stays failing."""
    failed_runs_for: Duration = 7 * DAY
    """How long a failed run stays listed after a success has followed it."""
    overdue_after: Duration = 15 * MINUTE
    """The wait for a run to start."""
    approval_after: Duration = 30 * MINUTE
    """The wait for a person."""
    skipped_runs: int = Field(2, ge=LEAST_SKIPS)
    """Skips in a row of a task that used to run."""
    deleted_for: Duration = DAY
    """How long a DAG that has gone is a problem."""

    leftover_after: Duration = 5 * MINUTE
    """This and the next five make a task stuck."""
    earlier_date_after: Duration = HOUR
    no_heartbeat_after: Duration = 5 * MINUTE
    queued_after: Duration = 5 * MINUTE
    scheduled_after: Duration = 30 * MINUTE
    too_long_after: Duration = 6 * HOUR

    baseline_min_runs: int = Field(5, ge=2, le=20)
    """Successes needed to know what is usual."""
    limit_spreads: float = Field(4, gt=0, allow_inf_nan=False)
    """The limit's margin over usual, in spreads."""
    limit_min_share: float = Field(0.5, ge=0, allow_inf_nan=False)
    """Its least margin, as a share of usual."""
    limit_over_seen: float = Field(1.2, ge=0, allow_inf_nan=False)
    """Its factor over recent slow runs; 0 ignores them."""
    limit_min_margin: Duration = 5 * MINUTE
    """Its least margin, and the least rise for getting slower."""
    no_baseline_limit: Duration = 6 * HOUR
    """The limit until usual is known."""
    slower_ratio: float = Field(1.25, gt=1, allow_inf_nan=False)
    """The least ratio for getting slower."""


class DagThresholds(Thresholds):
    """Only the keys that are written count."""

    match: str | None = None
    """A pattern of DAG ids."""
    tag: str | None = None

    @model_validator(mode="after")
    def _selects_something(self) -> Self:
        if self.match is None and self.tag is None:
            raise ValueError("needs match (a pattern of DAG ids) or tag")
        return self

    def covers(self, dag: Dag) -> bool:
        return (self.match is None or fnmatchcase(dag.dag_id.lower(), self.match.lower())) and (
            self.tag is None or self.tag.lower() in map(str.lower, dag.tags)
        )


class VerdictSettings(Thresholds):
    scheduler_silent_after: Duration = 2 * MINUTE
    """Also for the triggerer and the DAG processor."""
    unparsed_after: Duration = 45 * MINUTE
    """Keep it well above Airflow's `min_file_process_interval`."""
    dags: tuple[DagThresholds, ...] = ()
    """Where several cover a DAG, the later wins."""

    def for_dag(self, dag: Dag) -> Thresholds:
        changes = {
            key: getattr(entry, key)
            for entry in self.dags
            if entry.covers(dag)
            for key in entry.model_fields_set - {"match", "tag"}
        }
        return self.model_copy(update=changes) if changes else self
