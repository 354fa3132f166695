"""Runs the checks and the search for root causes on what the sources have read, and makes an `Evaluation`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, ParamSpec

from exporter.causes.chains import with_roots
from exporter.causes.deadlines import at_risk_problems, judge_deliveries, with_producer
from exporter.causes.explain import across_dags
from exporter.causes.forecast import DependencyJudge
from exporter.causes.settings import Dependency
from exporter.changes.findings import Findings, last_changes, with_findings
from exporter.checks import faults as parts
from exporter.checks.approvals import approval_problems
from exporter.checks.assets import asset_problems, trigger_problems
from exporter.checks.deleted import deleted_dag_problems
from exporter.checks.doubts import unknown_problems, unread_dags_problems, untested_problems
from exporter.checks.durations import duration_problems
from exporter.checks.failure_problems import failure_problems
from exporter.checks.faults import Faults, Part, fault_problems
from exporter.checks.freshness import FreshnessVerdicts, MetricVerdict, judge_freshness, metric_problems
from exporter.checks.imports import import_problems, missed_run_problems
from exporter.checks.judge import AirflowJudge
from exporter.checks.model import AirflowVerdicts
from exporter.checks.monitoring import RotaFault, blind_problems, rota_problems
from exporter.checks.overdue import overdue_problems
from exporter.checks.pauses import pause_problems
from exporter.checks.processes import dag_processor_problems, scheduler_problems, triggerer_problems
from exporter.checks.queued_runs import queued_run_problems
from exporter.checks.queues import queue_problems
from exporter.checks.severity import with_configured_severities, with_pages_for_many_stopped_dags
from exporter.checks.skips import skip_problems
from exporter.checks.slots import parallelism_problems, pool_problems
from exporter.checks.stuck import stuck_problems
from exporter.checks.workers import WorkersVerdict, workers_problems
from exporter.evaluation import Evaluation
from exporter.feed import Reading
from exporter.model.facts import AirflowFacts
from exporter.problems import kinds
from exporter.problems.kinds import KINDS
from exporter.problems.problem import Problem, metric_subject
from exporter.registry import SourceSettings
from exporter.settings import DAY
from exporter.sources.airflow_common.settings import AirflowSettings
from exporter.standing import dag_standings
from exporter.stats.statsd import StatsdVerdicts, judge_statsd
from exporter.thresholds import VerdictSettings

_CHECKS_OF_THE_INSTALLATION = (
    (parts.RELEASE, untested_problems),
    (parts.SCHEDULER, scheduler_problems),
    (parts.SCHEDULER, parallelism_problems),
    (parts.TRIGGERER, triggerer_problems),
    (parts.DAG_PROCESSOR, dag_processor_problems),
    (parts.SOME_DAGS, unread_dags_problems),
    (parts.POOLS, pool_problems),
    (parts.IMPORTS, import_problems),
    (parts.DELETED_DAGS, deleted_dag_problems),
)
_CHECKS_OF_EACH_DAG = (
    unknown_problems,
    failure_problems,
    missed_run_problems,
    pause_problems,
    stuck_problems,
    overdue_problems,
    queued_run_problems,
    asset_problems,
    trigger_problems,
    approval_problems,
    skip_problems,
    duration_problems,
)
_POSITIONS = {kind: position for position, kind in enumerate(KINDS.values())}
_NEEDED_FOR_EVERY_DAG = (parts.SCHEDULER, parts.DEPENDENCIES)
_DEFAULT_SETTINGS = VerdictSettings()
P = ParamSpec("P")


def evaluate(
    airflow: Reading[AirflowVerdicts],
    statsd: Reading[StatsdVerdicts] | None = None,
    freshness: Reading[FreshnessVerdicts] | None = None,
    workers: Reading[WorkersVerdict] | None = None,
    rota_faults: tuple[RotaFault, ...] = (),
    dismissed: frozenset[tuple[str, str]] = frozenset(),
    findings: Findings = Findings(),  # noqa: B008 (immutable)
) -> Evaluation:
    """Runs every check on the sources' latest readings, links each symptom to its root cause, and sorts the problems.

    `dismissed` holds the old failed runs, as (dag_id, run_id), that somebody has asked not to list. `findings` says
    what changed before each failure.
    """
    evaluation = Evaluation(airflow, statsd, freshness, workers, rota_faults, dismissed=dismissed)
    verdicts, count = airflow.value, workers.value if workers else None
    metrics = freshness.value.metrics if freshness and freshness.value else ()
    faults = Faults(verdicts.faults if verdicts else ())
    problems = list(blind_problems(evaluation.readings))
    problems += _check(faults, parts.ROTA, rota_problems, rota_faults)
    problems += _check(faults, parts.METRICS, metric_problems, metrics)
    if count:
        problems += _check(faults, parts.WORKERS, workers_problems, count)
    if verdicts:
        problems += _check(faults, parts.QUEUES, queue_problems, verdicts, count.active if count else None)
        for part, check in _CHECKS_OF_THE_INSTALLATION:
            problems += _check(faults, part, check, verdicts)
        problems += _check_each_dag(verdicts, faults)
        paused = frozenset(dag_id for dag_id, verdict in verdicts.dags.items() if verdict.dag.paused)
        alone = replace(evaluation, problems=tuple(problems), paused_dags=paused)
        # If the search for causes raises, all problems are still listed, each as a root cause.
        evaluation = faults.attempt(parts.DEPENDENCIES, lambda: _with_causes(alone, verdicts, metrics, faults), alone)
        linked = list(evaluation.problems)
        problems = faults.attempt(parts.CHANGES, lambda: with_findings(linked, verdicts, findings), linked)
        evaluation = replace(evaluation, last_changes=last_changes(problems, findings))
    if unchecked := list(fault_problems(faults.found, verdicts.links if verdicts else None)):
        replaced = {problem.id for problem in unchecked}
        problems = [*(problem for problem in problems if problem.id not in replaced), *unchecked]
    settings = verdicts.settings if verdicts else _DEFAULT_SETTINGS
    problems = with_pages_for_many_stopped_dags(with_roots(with_configured_severities(problems, settings)), settings)
    problems.sort(key=_order)
    in_doubt = not airflow.up or any(fault.part in _NEEDED_FOR_EVERY_DAG for fault in faults.found)
    standings = dag_standings(verdicts, problems, in_doubt) if verdicts else {}
    return replace(evaluation, problems=tuple(problems), standings=standings, faults=tuple(faults.found))


def _check(
    faults: Faults, part: Part, check: Callable[P, Iterable[Problem]], *args: P.args, **kwargs: P.kwargs
) -> list[Problem]:
    return faults.attempt(part, lambda: list(check(*args, **kwargs)), [])


def _check_each_dag(airflow: AirflowVerdicts, faults: Faults) -> list[Problem]:
    """Returns the problems of all DAGs. A check that raises is added to `faults`, and the other checks still run."""
    problems: list[Problem] = []
    for verdict in airflow.dags.values():
        for check in _CHECKS_OF_EACH_DAG:
            try:
                problems += check(verdict, airflow)
            except Exception as error:
                faults.add(parts.SOME_DAGS, error, verdict.dag)
    return problems


def _with_causes(
    evaluation: Evaluation, airflow: AirflowVerdicts, metrics: Sequence[MetricVerdict], faults: Faults
) -> Evaluation:
    by_metric = judge_deliveries(metrics, airflow, faults)
    deliveries = {metric_subject(metric): delivery for metric, delivery in by_metric.items()}
    problems = [with_producer(problem, deliveries) for problem in evaluation.problems]
    problems += at_risk_problems(by_metric, airflow.now)
    # Set severities before the search for causes, since only a page or a notice needs a root cause.
    problems = with_configured_severities(problems, airflow.settings)
    problems, past = across_dags(problems, airflow, deliveries, evaluation.dismissed, faults)
    past = with_configured_severities(past, airflow.settings)
    return replace(evaluation, problems=tuple(problems), past_problems=tuple(past), deliveries=deliveries)


def _order(problem: Problem) -> tuple[bool, int, int, int]:
    return problem.cause is not None, problem.severity.rank, -len(problem.holds_up), _POSITIONS[problem.kind]


def without_sources(evaluation: Evaluation, unknown: Sequence[Reading[Any]]) -> Evaluation:
    """Returns a copy of the evaluation in which the `unknown` sources are unreadable, and their problems are removed.

    This runs no check, so any thread may call it.
    """
    readings: dict[str, Any] = {reading.source: reading for reading in unknown}
    blind = replace(evaluation, **readings)
    if readings.keys() & {"airflow", "freshness"}:
        blind = replace(blind, deliveries={})
    if "airflow" in readings:
        blind = replace(blind, past_problems=(), paused_dags=frozenset(), standings={}, last_changes={})
    kept = [
        replace(problem, impact=problem.impact._replace(late=(), at_risk=())) if "freshness" in readings else problem
        for problem in evaluation.problems
        if problem.kind is not kinds.BLIND
        and problem.kind.source not in readings
        and not (problem.kind is kinds.AT_RISK and "airflow" in readings)
    ]
    return replace(blind, problems=tuple(sorted(with_roots([*blind_problems(blind.readings), *kept]), key=_order)))


class Judge:
    """Checks each read of Airflow: first every DAG alone, then the dependencies between DAGs.

    `window` is the period, in seconds, over which mean durations are calculated.
    """

    def __init__(
        self,
        verdicts: VerdictSettings,
        airflow: AirflowSettings,
        window: float = DAY,
        dependencies: Sequence[Dependency] = (),
    ) -> None:
        self._each_dag = AirflowJudge(verdicts, airflow, window)
        self._across_dags = DependencyJudge(dependencies)

    def judge(self, facts: AirflowFacts) -> AirflowVerdicts:
        verdicts = self._each_dag.judge(facts)
        faults = Faults(verdicts.faults)
        with_graph = faults.attempt(parts.DEPENDENCIES, lambda: self._across_dags.judge(facts, verdicts), None)
        return with_graph or replace(verdicts, faults=tuple(faults.found))


class SourceJudges:
    """Passes the data from each source (Airflow, statsd, freshness or workers) to that source's checks.

    It keeps state between calls, so only one thread may use it.
    """

    def __init__(self, settings: SourceSettings) -> None:
        self._settings = settings
        window = settings.statsd.window if settings.statsd else DAY
        self._airflow = Judge(settings.verdicts, settings.require_airflow(), window, settings.dependencies)
        self._last_airflow: AirflowVerdicts | None = None

    def judge(self, source: str, facts: Any) -> object:
        settings = self._settings
        match source:
            case "airflow":
                self._last_airflow = self._airflow.judge(facts)
                return self._last_airflow
            case "statsd":
                # The DAG and task ids of an earlier read will do, so statsd still works while Airflow is unreadable.
                return judge_statsd(facts, self._last_airflow)
            case "freshness" if settings.freshness:
                return judge_freshness(facts, settings.freshness, settings.timezone)
            case "workers":
                return WorkersVerdict(facts, settings.workers.minimum)
        raise ValueError(f"{source} is not a configured source")
