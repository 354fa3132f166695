"""The `verdicts` section of the config: thresholds and severities, for all DAGs or by DAG id pattern or tag."""

from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from exporter.model.facts import Dag
from exporter.model.skips import LEAST_SKIPS
from exporter.problems.kind import About, Kind, Severity
from exporter.problems.kinds import CHECK_FAILED, KINDS
from exporter.settings import DAY, HOUR, MINUTE, Duration, Section
from exporter.words import did_you_mean

_ADJUSTABLE = {
    name.lower(): kind
    for name, kind in KINDS.items()
    if kind.rule and kind.source in ("airflow", "freshness") and kind is not CHECK_FAILED
}
"""The kinds whose severity can be set. Each has an alert rule, which follows the setting."""


def _by_known_kind(written: object) -> object:
    """Normalises the keys of a `severity` setting to the names of problem kinds, and refuses any other key.

    A name may be written in any letter case, and with `_` or `-` for a space.
    """
    if not isinstance(written, dict):
        return written
    severities = {}
    for name, severity in written.items():
        typed = " ".join(str(name).lower().replace("_", " ").replace("-", " ").split())
        if typed not in _ADJUSTABLE:
            if typed in map(str.lower, KINDS):
                raise ValueError(f"the severity of {typed!r} cannot be changed")
            raise ValueError(
                f"{name!r} is no kind of problem{did_you_mean(get_close_matches(typed, _ADJUSTABLE, n=1))}"
            )
        severities[_ADJUSTABLE[typed].name] = severity.strip().lower() if isinstance(severity, str) else severity
    return severities


Severities = Annotated[dict[str, Severity], BeforeValidator(_by_known_kind)]


class Thresholds(Section):
    unscheduled_failing_for: Duration = 7 * DAY
    """How long a DAG that only runs by hand, or a triggered run or backfill that nothing recovers, stays failing."""
    failed_runs_for: Duration = 7 * DAY
    """How long a failed run stays listed after a later run has succeeded."""
    overdue_after: Duration = 15 * MINUTE
    """How long a due run may take to start before the DAG is overdue."""
    approval_after: Duration = 30 * MINUTE
    """How long a task may wait for a person's approval before the wait is reported."""
    skipped_runs: int = Field(2, ge=LEAST_SKIPS)
    """A task that used to run is reported once it has been skipped in at least this many runs in a row."""
    deleted_for: Duration = DAY
    """How long a DAG that has disappeared from Airflow is reported as a problem."""

    leftover_after: Duration = 5 * MINUTE
    """How long a task may keep running after its DAG run has ended, before it counts as stuck."""
    earlier_date_after: Duration = HOUR
    """A task with no usual duration yet is stuck after running this long, if a later run has finished."""
    no_heartbeat_after: Duration = 5 * MINUTE
    """How long a running task may send no heartbeat before it counts as stuck."""
    queued_after: Duration = 5 * MINUTE
    """How long a task may wait in a queue whose workers show no sign of life."""
    scheduled_after: Duration = 30 * MINUTE
    """How long a task may wait for a slot or a busy worker, unless it usually waits longer."""
    too_long_after: Duration = 6 * HOUR
    """How long a task may run, unless it usually takes longer."""

    baseline_min_runs: int = Field(5, ge=2, le=20)
    """How many successful runs are needed to learn the usual duration of a DAG or task."""
    limit_spreads: float = Field(4, gt=0, allow_inf_nan=False)
    """The long-running limit is the usual duration plus at least this many times its typical variation."""
    limit_min_share: float = Field(0.5, ge=0, allow_inf_nan=False)
    """The long-running limit exceeds the usual duration by at least this share of it: 0.5 is 50%."""
    limit_over_seen: float = Field(1.2, ge=0, allow_inf_nan=False)
    """Raises the long-running limit towards this multiple of the second-longest recent run; 0 turns that off."""
    limit_min_margin: Duration = 5 * MINUTE
    """How much longer than usual, at the least, runs must take to count as long-running or getting slower."""
    no_baseline_limit: Duration = 6 * HOUR
    """The long-running limit while too few runs have succeeded to know the usual duration."""
    slower_ratio: float = Field(1.25, gt=1, allow_inf_nan=False)
    """Recent runs must take at least this many times as long as earlier runs to count as getting slower."""

    severity: Severities = Field(default_factory=dict)
    """Changes the severity of a kind of problem: maps the kind's name to `page`, `notice` or `info`."""


class DagThresholds(Thresholds):
    """One entry of `verdicts.dags`, which overrides thresholds for the DAGs that `match` or `tag` selects.

    A threshold that the entry does not set keeps its value.
    """

    match: str | None = None
    """The entry applies to the DAGs whose id matches this pattern, such as `etl_*`."""
    tag: str | None = None
    """The entry applies to the DAGs that have this tag. With `match`, a DAG must fit both."""

    @model_validator(mode="after")
    def _selects_something(self) -> Self:
        if self.match is None and self.tag is None:
            raise ValueError("needs match (a pattern of DAG ids) or tag")
        return self

    @model_validator(mode="after")
    def _sets_only_kinds_of_a_dag(self) -> Self:
        for name in self.severity:
            if KINDS[name].about not in (About.DAG, About.METRIC, About.FILE):
                raise ValueError(f"{name!r} is not about a DAG, so set it under verdicts.severity")
        return self

    def covers(self, dag: Dag) -> bool:
        return (self.match is None or fnmatchcase(dag.dag_id.lower(), self.match.lower())) and (
            self.tag is None or self.tag.lower() in map(str.lower, dag.tags)
        )


class VerdictSettings(Thresholds):
    scheduler_silent_after: Duration = 2 * MINUTE
    """How long the scheduler, triggerer or DAG processor may send no heartbeat before it counts as down."""
    unparsed_after: Duration = 45 * MINUTE
    """DAG parsing counts as stopped after this long. Keep it well above Airflow's `min_file_process_interval`."""
    page_when_stopped: int = Field(5, ge=2)
    """A root cause that has stopped at least this many DAGs becomes a page."""
    dags: tuple[DagThresholds, ...] = ()
    """Each entry sets thresholds for some DAGs. If several entries set a key for one DAG, the last wins."""

    @property
    def sets_a_severity(self) -> bool:
        return any(entry.severity for entry in (self, *self.dags))

    def severity_of(self, kind: Kind, dag: Dag | None) -> Severity | None:
        """Returns the severity that the config sets for this kind of problem and this DAG, or None if it sets none."""
        entries = [self, *(entry for entry in self.dags if dag and kind.name in entry.severity and entry.covers(dag))]
        return entries[-1].severity.get(kind.name)

    def for_dag(self, dag: Dag) -> Thresholds:
        changes = {
            key: getattr(entry, key)
            for entry in self.dags
            if entry.covers(dag)
            for key in entry.model_fields_set - {"match", "tag", "severity"}
        }
        return self.model_copy(update=changes) if changes else self
