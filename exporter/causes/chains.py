"""Links each problem to its root cause, and records on the root cause which DAGs and metrics it affects.

It also finds causes within one DAG, such as the stuck task that makes a run slow.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace

from exporter.checks.model import AirflowVerdicts
from exporter.problems import kinds
from exporter.problems.details import MetricAtRisk, StoppedRun
from exporter.problems.failed_runs import FailedRun
from exporter.problems.kind import About
from exporter.problems.problem import AtRisk, Impact, Problem, problem_id

FAILURES = (kinds.FAILING, kinds.FAILED_TASK)
_ABOUT_SLOWNESS = (kinds.RUNNING_LONG, kinds.ABOUT_TO_OVERRUN)


def leading_failures(unexplained: Iterable[Problem]) -> dict[str, Problem]:
    """Returns each failing DAG's main problem, by DAG id. The DAG's other failures become symptoms of that one.

    `unexplained` holds the problems with no cause in another DAG. The main problem is `paused by Airflow`, else
    `failing`, else the `failed task` of the oldest run, since that problem's id lasts longest.
    """
    problems = list(unexplained)
    failures = [problem for problem in problems if problem.kind in FAILURES]
    failures.sort(key=lambda problem: (problem.kind is kinds.FAILING, -problem.details_as(FailedRun).due))
    leading = {problem.subject: problem for problem in failures}
    pauses = (each for each in problems if each.kind is kinds.PAUSED_BY_AIRFLOW and each.subject in leading)
    return leading | {pause.subject: pause for pause in pauses}


def within_their_dags(
    problems: Sequence[Problem],
    explained: Container[str],
    explaining: Container[str],
    leading: Mapping[str, Problem],
    airflow: AirflowVerdicts,
) -> list[Problem]:
    """Returns the problems, with a cause filled in for failures and slow runs that no other DAG explains.

    A failure's cause is its DAG's main failure, which `leading` gives by DAG id. A slow run's cause can also be a stuck
    task, an import error or a dead scheduler. `explained` and `explaining` hold the ids of the symptoms and the causes
    that are already linked across DAGs.
    """
    stops = {
        (each.subject, each.details.run_id): each.id
        for each in reversed(problems)
        if isinstance(each.details, StoppedRun)
    }
    linked = []
    for problem in problems:
        cause = None
        if problem.kind in FAILURES and problem.subject in leading:
            cause = leading[problem.subject].id
        elif problem.kind in _ABOUT_SLOWNESS:
            # A DAG that waits for the slow branch must not be blamed on a failure in another branch.
            failure = None if problem.id in explaining else leading.get(problem.subject)
            cause = _cause_of_slowness(problem, failure, stops, airflow)
        is_open = not problem.cause and problem.id not in explained
        linked.append(replace(problem, cause=cause) if is_open and cause and cause != problem.id else problem)
    return linked


def _cause_of_slowness(
    problem: Problem, failure: Problem | None, stops: Mapping[tuple[str, str], str], airflow: AirflowVerdicts
) -> str | None:
    verdict = airflow.dags[problem.subject]
    facts, file = verdict.facts, verdict.dag.broken_file
    runs = (run for run in facts.unfinished_runs if problem.run_id in ("", run.run_id))
    may_be_idle = airflow.scheduler_silent or file
    if may_be_idle and not any(task.state == "running" for run in runs for task in facts.tasks.get(run.id, ())):
        return (
            problem_id(kinds.SCHEDULER, "scheduler")
            if airflow.scheduler_silent
            else problem_id(kinds.IMPORT_ERROR, file)
        )
    if stop := stops.get((problem.subject, problem.run_id)):
        return stop
    # A backfill or another run that failed days ago says nothing about why this run is slow.
    is_earlier = failure and failure.kind is kinds.FAILED_TASK and failure.details_as(FailedRun).started is not None
    return failure.id if failure and not is_earlier else None


def with_roots(problems: Sequence[Problem]) -> list[Problem]:
    """Returns the problems with each `cause` followed to the end of its chain, so that it names the root cause.

    Each root cause gets the DAGs and metrics that it affects, and the severity of its most urgent symptom. A problem
    whose cause is not in `problems` becomes a root cause.
    """
    by_id = {problem.id: problem for problem in problems}
    roots = {problem.id: _root_of(problem, by_id) for problem in problems}
    explained: dict[str, list[Problem]] = defaultdict(list)
    followed = []
    for problem in problems:
        root = roots[problem.id]
        others = {roots[each].id for each in problem.other_causes if each in roots} - {root.id, problem.id}
        if root is not problem:
            nearest = problem.nearest_cause if problem.nearest_cause in by_id else problem.cause
            other_causes = tuple(sorted(others))
            if (root.id, nearest, other_causes) != (problem.cause, problem.nearest_cause, problem.other_causes):
                problem = replace(problem, cause=root.id, nearest_cause=nearest, other_causes=other_causes)
            for root_id in (root.id, *others):
                explained[root_id].append(problem)
        elif problem.cause or problem.other_causes:
            problem = replace(problem, cause=None, nearest_cause=None, other_causes=(), evidence=())
        followed.append(problem)
    return [_as_root(each, explained[each.id]) if each.id in explained else each for each in followed]


def _root_of(problem: Problem, by_id: Mapping[str, Problem]) -> Problem:
    chain = {problem.id: problem}
    while cause := by_id.get(problem.cause or ""):
        if cause.id in chain:
            # A cycle has no start, so each problem in it is a root cause.
            return cause
        problem = chain[cause.id] = cause
    return problem


def _as_root(root: Problem, symptoms: Sequence[Problem]) -> Problem:
    own = root.subject if root.kind.about is About.DAG else None
    held_up = [each for each in symptoms if each.kind.about is About.DAG and each.subject != own]
    metrics = [each for each in symptoms if each.kind.about is About.METRIC]
    at_risk = [
        AtRisk(each.subject, each.details_as(MetricAtRisk).due) for each in metrics if each.kind is kinds.AT_RISK
    ]
    impact = Impact(
        owners=tuple(sorted({owner for each in held_up for owner in each.owners})),
        late=tuple(sorted(each.subject for each in metrics if each.kind is not kinds.AT_RISK)),
        at_risk=tuple(sorted(at_risk, key=lambda each: (each.due, each.metric))),
    )
    worst = min(
        {each.own_severity or each.kind.severity for each in (root, *symptoms)}, key=lambda severity: severity.rank
    )
    return replace(
        root,
        holds_up=tuple(sorted({each.subject for each in held_up})),
        impact=impact,
        raised_to=None if root.kind.is_follow_up else worst,
    )
