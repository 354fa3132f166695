"""The hourly check: a reminder in the chat of the problems that are still open."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from alerting.incidents.incident import Incident, Key, key_of
from alerting.incidents.life import described, impact_of
from alerting.overview import WhoIsPaged
from alerting.receivers.items import Item, item_of
from exporter.checks.model import StuckReason
from exporter.problems import kinds
from exporter.problems.kind import Severity
from exporter.problems.problem import Problem


def worth_a_reminder(
    problems: Sequence[Problem], answers: Mapping[str, WhoIsPaged], uncovered_symptoms: Collection[str]
) -> dict[Key, list[Problem]]:
    """Returns the problems that the hourly report lists, grouped by the incident that they belong to.

    A problem that another one causes is listed only if its id is in `uncovered_symptoms`. Silenced problems and those
    of severity `info` are left out.
    """
    by_key = defaultdict(list)
    for problem in problems:
        is_root = problem.cause is None or problem.id in uncovered_symptoms
        if is_root and problem.severity is not Severity.INFO and not answers[problem.id].silence:
            by_key[key_of(problem)].append(problem)
    return by_key


def problem_item(problems: Sequence[Problem], answer: WhoIsPaged, now: float, secrets: Collection[str]) -> Item:
    """Returns the template variables that describe these problems as one incident, even if none is stored for them."""
    first = problems[0]
    incident = described(Incident("", first.kind, first.subject, first.severity, now, now), problems, secrets)
    taken = answer.paging.acknowledgement
    item = item_of(replace(incident, impact=impact_of(problems)), now, None, answer.silence)
    return item | {"acknowledged_by": answer.acknowledged_by, "remark": taken.remark if taken else ""}


def hourly_context(items: Sequence[Item]) -> dict[str, list[Item]]:
    sections: dict[str, list[Item]] = {"system": [], "failures": [], "leftovers": [], "stuck": []}
    for item in items:
        if item["kind"] == kinds.STUCK.family:
            left_over = any(task["reason"] == StuckReason.LEFTOVER for task in item["tasks"])
            sections["leftovers" if left_over else "stuck"].append(item)
        else:
            sections["failures" if item["kind"] == kinds.FAILING.family else "system"].append(item)
    return sections
