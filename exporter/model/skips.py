"""Which tasks have lately been skipped, run after run."""

from itertools import pairwise

from exporter.model.facts import DagFacts, Run, RunKind
from exporter.model.schedule import ScheduleKind

LEAST_SKIPS = 2
MOST_TASKS = 5
"""Of one DAG. Each costs one read of its history."""


def regular_successes(facts: DagFacts) -> list[Run]:
    """Newest first. A timeout skips tasks too, and a backfill or a run by hand often takes another branch."""
    on_a_clock = facts.dag.schedule.kind is not ScheduleKind.UNTIMED
    kind = RunKind.SCHEDULED if on_a_clock else RunKind.TRIGGERED
    return [run for run in facts.runs if run.state == "success" and run.kind is kind]


def lately_skipped(facts: DagFacts) -> list[str]:
    """Tasks that were skipped in the newest runs and, as far as tasks are held, at no other time. Upstream first."""
    skipped: list[set[str]] = []
    for run in regular_successes(facts):
        if run.id not in facts.tasks:
            break
        skipped.append({task.task_id for task in facts.tasks[run.id] if task.state == "skipped"})
        if not skipped[0]:
            break
    if len(skipped) < LEAST_SKIPS:
        return []
    found = set.intersection(*skipped[:LEAST_SKIPS])
    for newer, older in pairwise(skipped):
        found -= older - newer
    edges = facts.structure.downstream if facts.structure else {}
    followers = {child for task_id in found for child in edges.get(task_id, ())}
    return sorted(found - followers)[:MOST_TASKS]
