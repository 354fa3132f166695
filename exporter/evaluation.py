"""Defines `Evaluation`: a snapshot of the results of all checks, and of the problems that they found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from exporter.causes.deadlines import Delivery
from exporter.checks.failures import success_after, went_wrong
from exporter.checks.faults import CheckFault
from exporter.checks.freshness import FreshnessVerdicts
from exporter.checks.model import AirflowVerdicts, DagVerdict
from exporter.checks.monitoring import RotaFault
from exporter.checks.workers import WorkersVerdict
from exporter.feed import Reading
from exporter.model.facts import Run
from exporter.model.gaps import Fact
from exporter.model.records import ChangeKind
from exporter.model.retention import newest_first
from exporter.problems import kinds
from exporter.problems.failed_runs import RunName
from exporter.problems.kind import About, Kind
from exporter.problems.problem import Problem, metric_subject
from exporter.standing import Standing
from exporter.stats.statsd import StatsdVerdicts


class Outcome(StrEnum):
    """The reason why a problem is no longer listed. These values are stored in the state database."""

    RECOVERED = "over"
    """The check no longer finds the problem: it was fixed or, for a kind that `may_end_badly`, the work failed.

    With every other outcome, the problem has only stopped being reported.
    """
    CLEARED = "cleared"
    PAUSED = "paused"
    DELETED = "deleted"
    IMPORT_ERROR = "import_error"
    AGED_OUT = "aged_out"
    UNWATCHED = "unwatched"
    """The problem's source or metric is no longer watched, or our login may have lost access to its DAG."""


class Ending(NamedTuple):
    """How a problem or a failed run stopped being listed: it recovered, or was cleared, paused, deleted and so on."""

    outcome: Outcome
    recovered_by: str | None = None
    """The id of the successful run that proves the recovery."""
    still_failed: tuple[str, ...] = ()
    """The DAG's runs that are still failed and listed, newest first."""


class RunFailure(NamedTuple):
    """What is remembered of a failed run, so that its recovery can be found after the run is cleared or deleted."""

    run_id: str
    due: float
    time: float
    """When the run's first task failed."""
    last_time: float = 0
    """When its last task failed, or 0 if that was not stored."""

    def success_in(self, verdict: DagVerdict) -> Run | None:
        """Returns the successful run which shows that all of this failure is over, or None."""
        return success_after(verdict, self.run_id, self.due, max(self.time, self.last_time))


@dataclass(frozen=True, eq=False)
class Evaluation:
    """All problems at one moment, with the readings of the sources that they come from.

    An evaluation is immutable, so any thread may read it. A source that is not configured is None.
    """

    airflow: Reading[AirflowVerdicts]
    statsd: Reading[StatsdVerdicts] | None = None
    freshness: Reading[FreshnessVerdicts] | None = None
    workers: Reading[WorkersVerdict] | None = None
    rota_faults: tuple[RotaFault, ...] = ()
    problems: tuple[Problem, ...] = ()
    """Root causes come first. They are sorted by severity, then by how many DAGs they hold up."""
    past_problems: tuple[Problem, ...] = ()
    """Failures that are not in `problems`, so that one which recovered between two reads is still noticed."""
    paused_dags: frozenset[str] = frozenset()
    deliveries: Mapping[str, Delivery] = field(default_factory=dict)
    """When each product metric's DAG is expected to produce it, by the metric's subject."""
    dismissed: frozenset[RunName] = frozenset()
    standings: Mapping[str, Standing] = field(default_factory=dict)
    """Each DAG's status in a word or two, by DAG id."""
    faults: tuple[CheckFault, ...] = ()
    """The checks that raised an exception. What they cover is unknown."""
    last_changes: Mapping[tuple[str, ChangeKind], float] = field(default_factory=dict)
    """When each DAG last changed, by DAG id and kind of change."""

    @property
    def readings(self) -> tuple[Reading[object], ...]:
        """The latest reading of each configured source, including each entry of `freshness.sources`."""
        named = self.freshness.value.sources if self.freshness and self.freshness.value else ()
        return tuple(filter(None, (self.airflow, self.statsd, self.freshness, *named, self.workers)))

    def ending_of(self, kind: Kind, subject: str) -> Ending | None:
        """Returns why an earlier problem is no longer in `problems`, such as a recovery or a pause.

        Returns None if the problem may still exist, because its source cannot be read or its check failed.
        """
        outcome = None if self._is_unchecked(kind, subject) else self._outcome_of(kind, subject)
        return Ending(outcome) if outcome else None

    def ending_of_run(self, dag_id: str, failure: RunFailure) -> Ending | None:
        """Returns how a DAG run's failure ended, such as by a later success or by being cleared.

        Returns None while the run still counts as failing, and while its DAG cannot be read.
        """
        if (airflow := self.airflow.value) is None or self._is_unchecked(kinds.FAILING, dag_id):
            return None
        verdict = airflow.dags.get(dag_id)
        if verdict is None or why_not_checked(verdict):
            return self.ending_of(kinds.FAILING, dag_id)
        live = verdict.live_failures
        if verdict.facts.runs_unknown or any(each.run.run_id == failure.run_id for each in live):
            return None
        old = (each for each in verdict.old_failures if (dag_id, each.run.run_id) not in self.dismissed)
        runs = newest_first(each.run for each in (*live, *old) if each.run.finished or not each.live)
        still_failed = tuple(run.run_id for run in runs)
        if success := failure.success_in(verdict):
            return Ending(Outcome.RECOVERED, success.run_id, still_failed)
        if any(run.run_id == failure.run_id and not run.finished for run in verdict.facts.runs):
            return Ending(Outcome.CLEARED, None, still_failed)
        # While a DAG's history is still being read, a run that is missing may yet turn up.
        return None if verdict.facts.filling else Ending(Outcome.AGED_OUT, None, still_failed)

    def success_after(self, dag_id: str, failure: RunFailure) -> Run | None:
        """Returns the successful run with which the DAG recovered from a failure, or None if there is none.

        The failure may stay listed as a problem even so, if another DAG needs the particular run that failed.
        """
        verdict = self.airflow.value.dags.get(dag_id) if self.airflow.value else None
        return failure.success_in(verdict) if verdict else None

    def is_still_failed(self, dag_id: str, run_id: str) -> bool:
        """Whether Airflow still shows the run, or a task in it, as failed. Dismissed and old runs count too."""
        verdict = self.airflow.value.dags.get(dag_id) if self.airflow.value else None
        facts = verdict.facts if verdict else None
        return facts is not None and any(run.run_id == run_id and went_wrong(facts, run) for run in facts.runs)

    def _is_unchecked(self, kind: Kind, subject: str) -> bool:
        return any(fault.hides(kind, subject) for fault in self.faults)

    def is_unfinished(self, dag_id: str, run_id: str) -> bool:
        verdict = self.airflow.value.dags.get(dag_id) if self.airflow.value else None
        return verdict is not None and any(run.run_id == run_id for run in verdict.facts.unfinished_runs)

    def _outcome_of(self, kind: Kind, subject: str) -> Outcome | None:
        if source := subject if kind is kinds.BLIND else kind.source:
            readings = {reading.source: reading for reading in self.readings}
            if source not in readings:
                # An entry of `freshness.sources` has a reading only while freshness as a whole can be read.
                whole = readings.get(source.partition(":")[0])
                return None if whole and whole.value is None else Outcome.UNWATCHED
            if readings[source].value is None:
                return None
        return self._outcome_with_source_up(kind, subject)

    def _outcome_with_source_up(self, kind: Kind, subject: str) -> Outcome | None:
        """Returns why a problem is no longer listed although its source can be read, or None if that is unknown."""
        airflow, freshness = self.airflow.value, self.freshness and self.freshness.value
        if kind is kinds.AT_RISK and airflow is None:
            return None
        if kind.about is About.DAG and airflow:
            return _outcome_for_a_dag(kind, subject, airflow)
        if airflow and _evidence_is_unread(kind, airflow):
            return None
        if kind is kinds.DAGS_GONE and airflow and airflow.installation.deleted_dags.long_gone:
            return Outcome.DELETED
        if kind.about is About.METRIC and freshness and subject not in map(metric_subject, freshness.metrics):
            # The metric may belong to an unreadable source: if freshness.json is lost, we cannot know.
            return None if freshness.blind_sources else Outcome.UNWATCHED
        return Outcome.RECOVERED


def why_not_checked(verdict: DagVerdict | None) -> Outcome | None:
    """Returns why a DAG is no longer checked: it is deleted, paused or cannot be imported. None if it is checked."""
    if verdict is None:
        return Outcome.DELETED
    if verdict.dag.import_error:
        return Outcome.IMPORT_ERROR
    return Outcome.PAUSED if verdict.dag.paused else None


def _evidence_is_unread(kind: Kind, airflow: AirflowVerdicts) -> bool:
    """Whether the data needed to detect this kind of problem could not be read from Airflow.

    If so, such a problem may still exist although it is not listed. This applies only to import errors and to problems
    of pools, queues and parallelism.
    """
    gaps = airflow.installation.gaps
    if (kind is kinds.IMPORT_ERROR and Fact.IMPORT_ERRORS in gaps) or (kind is kinds.POOL and Fact.POOLS in gaps):
        return True
    return kind in (kinds.POOL, kinds.QUEUE, kinds.PARALLELISM) and any(
        verdict.facts.runs_unknown and verdict.facts.unfinished_runs for verdict in airflow.dags.values()
    )


def _outcome_for_a_dag(kind: Kind, dag_id: str, airflow: AirflowVerdicts) -> Outcome | None:
    verdict = airflow.dags.get(dag_id)
    if kind is kinds.DELETED:
        return Outcome.RECOVERED if verdict else Outcome.DELETED
    if verdict is None:
        # Without a DAG processor Airflow 2 makes its DAGs inactive, and they come back with the processor.
        if airflow.installation.dag_processor.wholly_down:
            return None
        return Outcome.UNWATCHED if Fact.HIDDEN_DAGS in airflow.installation.gaps else Outcome.DELETED
    if outcome := why_not_checked(verdict):
        return outcome
    if verdict.facts.doubt:
        return None
    if kind is kinds.OVERDUE and (verdict.lateness is None or verdict.lateness.blocked or verdict.lateness.unwatched):
        return None
    return Outcome.RECOVERED
