"""Describes, in a sentence or two, which DAGs and product metrics a root cause holds up."""

from datetime import datetime, tzinfo

from exporter.problems.problem import Problem
from exporter.words import count, some_of

NAMED_METRICS = 3


def impact_text(root: Problem, zone: tzinfo) -> str:
    """Describes the DAGs and product metrics that a root cause delays or blocks. Returns "" if there are none.

    For example: `Holds up 9 DAGs of 3 teams. Late: shop / revenue. At risk: finance / margin, due 09:00.`
    """
    impact, sentences = root.impact, []
    if root.holds_up:
        teams = f" of {count(len(impact.owners), 'team')}" if impact.owners else ""
        sentences.append(f"Holds up {count(len(root.holds_up), 'DAG')}{teams}.")
    if impact.late:
        sentences.append(f"Late: {some_of(impact.late, NAMED_METRICS)}.")
    if impact.at_risk:
        at_risk = [f"{metric}, due {datetime.fromtimestamp(due, zone):%H:%M}" for metric, due in impact.at_risk]
        sentences.append(f"At risk: {some_of(at_risk, NAMED_METRICS, '; ')}.")
    return " ".join(sentences)
