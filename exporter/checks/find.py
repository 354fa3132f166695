"""A snapshot as one list of problems."""

from functools import lru_cache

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
from exporter.checks.monitoring import monitoring_problems
from exporter.checks.pauses import departure_problems, pause_problems
from exporter.checks.product_metrics import metric_problems, metric_subject
from exporter.checks.standstills import approval_problems, skip_problems, stuck_problems
from exporter.checks.starts import start_problems
from exporter.problems.kinds import KINDS
from exporter.problems.problem import Problem
from exporter.snapshot import Snapshot

_OF_THE_SNAPSHOT = (untested_problems, monitoring_problems, installation_problems, departure_problems, metric_problems)
_OF_EACH_DAG = (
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


@lru_cache(maxsize=1)
def find_problems(snapshot: Snapshot) -> tuple[Problem, ...]:
    """Roots first: the most urgent, and of those the ones that hold up most."""
    problems = [problem for find in _OF_THE_SNAPSHOT for problem in find(snapshot)]
    if airflow := snapshot.airflow.value:
        for verdict in airflow.dags.values():
            problems += [problem for find in _OF_EACH_DAG for problem in find(verdict, airflow)]
        problems = _with_the_graph(problems, airflow, snapshot.freshness.value if snapshot.freshness else None)
    return tuple(sorted(with_roots(problems), key=_order))


def _with_the_graph(
    problems: list[Problem], airflow: AirflowVerdicts, freshness: FreshnessVerdicts | None
) -> list[Problem]:
    deliveries = judge_deliveries(freshness.metrics if freshness else (), airflow)
    by_subject = {metric_subject(metric): delivery for metric, delivery in deliveries.items()}
    problems = [*(with_producer(each, by_subject) for each in problems), *at_risk_problems(deliveries, airflow.now)]
    return across_dags(problems, airflow, by_subject)


def _order(problem: Problem) -> tuple[bool, int, int, int]:
    return problem.cause is not None, problem.severity.rank, -len(problem.holds_up), _POSITIONS[problem.kind]
