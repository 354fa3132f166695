"""The hourly check: a reminder of what `status` lists."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from alerting.incidents.answers import Answer
from alerting.incidents.describe import describe, impact_of
from alerting.incidents.ledger import Key, key_of
from alerting.notify.views import Item, view
from alerting.store.incidents import Incident, Status
from exporter.checks.model import StuckReason
from exporter.problems import kinds
from exporter.problems.kind import Severity
from exporter.problems.problem import Problem


def worth_a_reminder(problems: Sequence[Problem], answers: Mapping[str, Answer]) -> dict[Key, list[Problem]]:
    """The roots that are not silenced. What they hold up is counted with them."""
    by_key = defaultdict(list)
    for problem in problems:
        if problem.cause is None and problem.severity is not Severity.INFO and not answers[problem.id].silence:
            by_key[key_of(problem)].append(problem)
    return by_key


def problem_item(problems: Sequence[Problem], answer: Answer, now: float, secrets: Collection[str]) -> Item:
    """As templates see an incident, for problems that may have none."""
    first = problems[0]
    incident = Incident(
        subject=first.subject, severity=first.severity, status=Status.OPEN, opened=now, status_since=now
    )
    describe(incident, problems, secrets)
    incident.impact, incident.acknowledged_by = impact_of(problems), answer.acknowledged_by
    return view(incident, None, answer.silence)


def hourly_context(items: Sequence[Item]) -> dict[str, list[Item]]:
    sections: dict[str, list[Item]] = {"system": [], "failures": [], "leftovers": [], "stuck": []}
    for item in items:
        if item["kind"] == kinds.STUCK.family:
            left_over = any(task["reason"] == StuckReason.LEFTOVER for task in item["tasks"])
            sections["leftovers" if left_over else "stuck"].append(item)
        else:
            sections["failures" if item["kind"] == kinds.FAILING.family else "system"].append(item)
    return sections
