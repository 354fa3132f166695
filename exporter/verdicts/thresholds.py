"""The figures that verdicts go by: global, or per DAG by id pattern or tag."""

from fnmatch import fnmatchcase
from typing import Self

from pydantic import Field, model_validator

from exporter.model.facts import Dag
from exporter.model.skips import LEAST_SKIPS
from exporter.settings import DAY, HOUR, MINUTE, Duration, Section


class Thresholds(Section):
    unscheduled_failing_for: Duration = 7 * DAY
    overdue_after: Duration = 15 * MINUTE
    approval_after: Duration = 30 * MINUTE
    """A task has waited this long for a person."""
    skipped_runs: int = Field(2, ge=LEAST_SKIPS)
    """A task that used to run has been skipped in this many runs in a row."""
    deleted_for: Duration = DAY
    """A DAG that has gone is a problem for this long."""

    leftover_after: Duration = 5 * MINUTE
    earlier_date_after: Duration = HOUR
    """Stands in for the limit of a task with no baseline that still runs for an earlier date."""
    no_heartbeat_after: Duration = 5 * MINUTE
    queued_after: Duration = 5 * MINUTE
    scheduled_after: Duration = 30 * MINUTE
    too_long_after: Duration = 6 * HOUR

    baseline_min_runs: int = Field(5, ge=2, le=20)
    limit_spreads: float = Field(4, gt=0, allow_inf_nan=False)
    limit_min_share: float = Field(0.5, ge=0, allow_inf_nan=False)
    limit_over_seen: float = Field(1.2, ge=0, allow_inf_nan=False)
    limit_min_margin: Duration = 5 * MINUTE
    no_baseline_limit: Duration = 6 * HOUR
    slower_ratio: float = Field(1.25, gt=1, allow_inf_nan=False)


class DagThresholds(Thresholds):
    """Only the keys that are written count."""

    match: str | None = None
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
    """No DAG has been parsed for this long. Keep it well above Airflow's `min_file_process_interval`."""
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
