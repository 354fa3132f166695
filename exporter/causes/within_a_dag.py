"""One DAG's troubles make one page."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from exporter.checks.model import AirflowVerdicts
from exporter.problems import kinds
from exporter.problems.problem import Problem, problem_id

FAILURES = (kinds.FAILING, kinds.FAILED_TASK)
_STOPS_A_RUN = (kinds.STUCK, kinds.APPROVAL, kinds.DEADLOCK)


def leading_failures(unexplained: Iterable[Problem]) -> dict[str, str]:
    """For each DAG that fails by itself, the id of what speaks for its failures: its pause, or the most lasting."""
    problems = list(unexplained)
    failures = [problem for problem in problems if problem.kind in FAILURES]
    failures.sort(key=lambda problem: (problem.kind is kinds.FAILING, -problem.details["due"]))
    leading = {problem.subject: problem.id for problem in failures}
    return leading | {
        each.subject: each.id for each in problems if each.kind is kinds.PAUSED_BY_AIRFLOW and each.subject in leading
    }


def stops_by_run(problems: Sequence[Problem]) -> dict[tuple[str, str], str]:
    """By the ids of a DAG and a run, the id of the first problem that stops it."""
    return {(each.subject, each.details.run_id): each.id for each in reversed(problems) if each.kind in _STOPS_A_RUN}


def within_its_dag(
    problem: Problem, leading: Mapping[str, str], stops: Mapping[tuple[str, str], str], airflow: AirflowVerdicts
) -> Problem:
    """For a problem that no other DAG explains."""
    if problem.cause or problem.kind not in (*FAILURES, kinds.RUNNING_LONG, kinds.ABOUT_TO_OVERRUN):
        return problem
    cause = leading.get(problem.subject)
    if problem.kind not in FAILURES and airflow.scheduler_silent and _is_idle(problem, airflow):
        cause = problem_id(kinds.SCHEDULER, "scheduler")
    elif problem.kind not in FAILURES and problem.dag and problem.dag.broken_file and _is_idle(problem, airflow):
        cause = problem_id(kinds.IMPORT_ERROR, problem.dag.broken_file)
    elif problem.kind is kinds.RUNNING_LONG:
        cause = stops.get((problem.subject, problem.run_id), cause)
    return replace(problem, cause=cause) if cause and cause != problem.id else problem


def _is_idle(problem: Problem, airflow: AirflowVerdicts) -> bool:
    """No task is at work, so only the scheduler can take it further."""
    facts = airflow.dags[problem.subject].facts
    runs = (run for run in facts.unfinished_runs if problem.run_id in ("", run.run_id))
    return not any(task.state == "running" for run in runs for task in facts.tasks.get(run.id, ()))
