"""Turns what the sources have read into an `Evaluation`. Nothing else runs the checks or looks for causes."""

from dataclasses import replace

from exporter.causes.chains import with_roots
from exporter.causes.deadlines import judge_deliveries
from exporter.causes.explain import across_dags
from exporter.causes.late_metrics import at_risk_problems, with_producer
from exporter.checks.doubts import unknown_problems, untested_problems
from exporter.checks.durations import duration_problems
from exporter.checks.failures import failure_problems
from exporter.checks.freshness import FreshnessVerdicts
from exporter.checks.installation import installation_problems
from exporter.checks.model import AirflowVerdicts
from exporter.checks.monitoring import RotaFault, blind_problems, rota_problems
from exporter.checks.pauses import departure_problems, pause_problems
from exporter.checks.product_metrics import metric_problems
from exporter.checks.standstills import approval_problems, skip_problems, stuck_problems
from exporter.checks.starts import start_problems
from exporter.checks.workers import WorkersVerdict, workers_problems
from exporter.evaluation import Evaluation
from exporter.feed import Reading
from exporter.problems.kinds import KINDS
from exporter.problems.problem import Problem, metric_subject
from exporter.stats.statsd import StatsdVerdicts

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
    evaluation = Evaluation(airflow, statsd, freshness, workers, rota_faults)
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
        problems = across_dags(problems, verdicts, deliveries)
        paused = frozenset(dag_id for dag_id, verdict in verdicts.dags.items() if verdict.dag.paused)
        evaluation = replace(evaluation, deliveries=deliveries, paused_dags=paused)
    return replace(evaluation, problems=tuple(sorted(with_roots(problems), key=_order)))


def _order(problem: Problem) -> tuple[bool, int, int, int]:
    return problem.cause is not None, problem.severity.rank, -len(problem.holds_up), _POSITIONS[problem.kind]
