"""The hourly check: a reminder of what is still wrong."""

from collections.abc import Collection

from alerting.incidents.conditions import blindness, conditions
from alerting.incidents.failures import failure_problem, is_current
from alerting.incidents.model import Kind, Moment, Problem
from alerting.templates.draft import Draft
from exporter.verdicts.model import StuckReason


def hourly_problems(moment: Moment, secrets: Collection[str]) -> list[Problem]:
    """Empty only if all that it covers could be read, and is well."""
    snapshot = moment.snapshot
    unread = [reading for reading in (snapshot.airflow, snapshot.workers) if reading and reading.value is None]
    problems = [blindness(reading, secrets) for reading in unread]
    problems += [
        problem
        for problem in conditions(moment, secrets)
        if problem.kind in (Kind.SCHEDULER, Kind.WORKERS, Kind.QUEUE)
        or (problem.kind is Kind.STUCK and problem.details["tasks"])
    ]
    if airflow := snapshot.airflow.value:
        for verdict in airflow.dags.values():
            if failure := next(filter(is_current, verdict.failures), None):
                problems.append(failure_problem(verdict, failure, airflow.links))
    return sorted(problems, key=lambda problem: list(Kind).index(problem.kind))


def hourly_draft(key: str, problems: list[Problem], known: Collection[str], moment: Moment) -> Draft:
    """`known` holds the keys of the problems for which somebody has been mentioned."""
    context = {
        "now": moment.now,
        "system": [each.view() for each in problems if not each.kind.about_a_dag],
        "failures": [each.view() for each in problems if each.kind is Kind.FAILURE],
        "leftovers": [each.view() for each in problems if each.kind is Kind.STUCK and _left_over(each)],
        "stuck": [each.view() for each in problems if each.kind is Kind.STUCK and not _left_over(each)],
        "mention": any(problem.kind.urgent and problem.key not in known for problem in problems),
        "on_duty": moment.on_duty,
    }
    return Draft(key, "hourly", context)


def _left_over(problem: Problem) -> bool:
    return any(task["reason"] is StuckReason.LEFTOVER for task in problem.details["tasks"])
