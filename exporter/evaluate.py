"""Turns what the sources have read into an `Evaluation`. Nothing else runs the checks or looks for causes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from exporter.causes.chains import with_roots
from exporter.causes.deadlines import at_risk_problems, judge_deliveries, with_producer
from exporter.causes.explain import across_dags
from exporter.checks.doubts import unknown_problems, untested_problems
from exporter.checks.durations import duration_problems
from exporter.checks.failures import failure_problems, past_problems
from exporter.checks.freshness import FreshnessVerdicts, judge_freshness
from exporter.checks.installation import installation_problems
from exporter.checks.judge import Judge
from exporter.checks.model import AirflowVerdicts
from exporter.checks.monitoring import RotaFault, blind_problems, rota_problems
from exporter.checks.pauses import departure_problems, pause_problems
from exporter.checks.product_metrics import metric_problems
from exporter.checks.standstills import approval_problems, skip_problems, stuck_problems
from exporter.checks.starts import start_problems
from exporter.checks.workers import WorkersVerdict, workers_problems
from exporter.evaluation import Evaluation
from exporter.feed import Reading
from exporter.problems import kinds
from exporter.problems.kinds import KINDS
from exporter.problems.problem import Problem, metric_subject
from exporter.registry import SourceSettings
from exporter.settings import DAY
from exporter.stats.statsd import StatsdVerdicts, judge_statsd

_CHECKS_OF_THE_INSTALLATION = (untested_problems, installation_problems, departure_problems)
_CHECKS_OF_EACH_DAG = (
    unknown_problems,
    failure_problems,
    pause_problems,
    stuck_problems,
    start_problems,
    approval_problems,
    skip_problems,
    duration_problems,
)
_POSITIONS = {kind: position for position, kind in enumerate(KINDS.values())}


def evaluate(
    airflow: Reading[AirflowVerdicts],
    statsd: Reading[StatsdVerdicts] | None = None,
    freshness: Reading[FreshnessVerdicts] | None = None,
    workers: Reading[WorkersVerdict] | None = None,
    rota_faults: tuple[RotaFault, ...] = (),
    dismissed: frozenset[tuple[str, str]] = frozenset(),
) -> Evaluation:
    """`dismissed` holds the old failed runs, as (dag_id, run_id), that somebody has asked not to list."""
    evaluation = Evaluation(airflow, statsd, freshness, workers, rota_faults, dismissed=dismissed)
    metrics = freshness.value.metrics if freshness and freshness.value else ()
    problems = [*blind_problems(evaluation.readings), *rota_problems(rota_faults), *metric_problems(metrics)]
    if workers and workers.value:
        problems += workers_problems(workers.value)
    if verdicts := airflow.value:
        problems += [problem for check in _CHECKS_OF_THE_INSTALLATION for problem in check(verdicts)]
        for verdict in verdicts.dags.values():
            problems += [problem for check in _CHECKS_OF_EACH_DAG for problem in check(verdict, verdicts)]
        by_metric = judge_deliveries(metrics, verdicts)
        deliveries = {metric_subject(metric): delivery for metric, delivery in by_metric.items()}
        problems = [*(with_producer(each, deliveries) for each in problems), *at_risk_problems(by_metric, verdicts.now)]
        problems = across_dags(problems, verdicts, deliveries, dismissed)
        past = tuple(past_problems(verdicts, problems))
        paused = frozenset(dag_id for dag_id, verdict in verdicts.dags.items() if verdict.dag.paused)
        evaluation = replace(evaluation, deliveries=deliveries, paused_dags=paused, past_problems=past)
    return replace(evaluation, problems=tuple(sorted(with_roots(problems), key=_order)))


def _order(problem: Problem) -> tuple[bool, int, int, int]:
    return problem.cause is not None, problem.severity.rank, -len(problem.holds_up), _POSITIONS[problem.kind]


def without_sources(evaluation: Evaluation, unknown: Sequence[Reading[Any]]) -> Evaluation:
    """Withdraws all that came from these sources, which now have no value. It runs no check, so any thread may."""
    readings: dict[str, Any] = {reading.source: reading for reading in unknown}
    blind = replace(evaluation, **readings)
    if readings.keys() & {"airflow", "freshness"}:
        blind = replace(blind, deliveries={})
    if "airflow" in readings:
        blind = replace(blind, past_problems=(), paused_dags=frozenset())
    kept = [
        replace(problem, impact=problem.impact._replace(late=(), at_risk=())) if "freshness" in readings else problem
        for problem in evaluation.problems
        if problem.kind is not kinds.BLIND
        and problem.kind.source not in readings
        and not (problem.kind is kinds.AT_RISK and "airflow" in readings)
    ]
    return replace(blind, problems=tuple(sorted(with_roots([*blind_problems(blind.readings), *kept]), key=_order)))


class SourceJudges:
    """Turns each source's facts into its verdicts. It remembers earlier answers, so only one thread may use it."""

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
                # Old ids are good enough, so statsd carries on while Airflow's database is away.
                return judge_statsd(facts, self._last_airflow)
            case "freshness" if settings.freshness:
                return judge_freshness(facts, settings.freshness, settings.timezone)
            case "workers":
                return WorkersVerdict(facts, settings.workers.minimum)
        raise ValueError(f"{source} is not a configured source")
