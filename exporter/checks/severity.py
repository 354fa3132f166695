"""Changes a problem's severity from its kind's default: by a setting, or because many DAGs have stopped."""

from collections import defaultdict
from dataclasses import replace

from exporter.problems.kind import About, Severity
from exporter.problems.problem import Problem
from exporter.thresholds import VerdictSettings


def with_configured_severities(problems: list[Problem], settings: VerdictSettings) -> list[Problem]:
    if not settings.sets_a_severity:
        return problems
    return [
        replace(problem, own_severity=severity)
        if (severity := settings.severity_of(problem.kind, problem.dag))
        else problem
        for problem in problems
    ]


def with_pages_for_many_stopped_dags(problems: list[Problem], settings: VerdictSettings) -> list[Problem]:
    """Raises a root cause's severity to `page` if at least `page_when_stopped` DAGs have a symptom of it.

    This applies only to a problem with `stops_work`, and so not to a run that is merely slow.
    """
    stopped: dict[str, set[str]] = defaultdict(set)
    for problem in problems:
        if problem.cause and problem.kind.about is About.DAG and problem.severity is not Severity.INFO:
            for cause in (problem.cause, *problem.other_causes):
                stopped[cause].add(problem.subject)
    wide = {cause for cause, dag_ids in stopped.items() if len(dag_ids) >= settings.page_when_stopped}
    return [
        replace(each, raised_to=Severity.PAGE) if each.stops_work and each.id in wide else each for each in problems
    ]
