"""Finds the tasks that were skipped in each of a DAG's latest runs."""

from itertools import pairwise

from exporter.model.facts import DagFacts, Run, RunKind
from exporter.model.schedule import ScheduleKind

LEAST_SKIPS = 2
MOST_TASKS = 5
"""The most skipped tasks that are followed per DAG, since each costs one read of its history."""


def regular_successes(facts: DagFacts) -> list[Run]:
    """Returns the successful runs that were started in the DAG's usual way, newest first.

    Other runs would mislead: a timeout skips tasks too, and a backfill or manual run often takes another branch.
    """
    on_a_clock = facts.dag.schedule.kind is not ScheduleKind.UNTIMED
    kind = RunKind.SCHEDULED if on_a_clock else RunKind.TRIGGERED
    return [run for run in facts.runs if run.state == "success" and run.kind is kind]


def lately_skipped(facts: DagFacts) -> list[str]:
    """Returns the ids of the tasks that were skipped in an unbroken series of the newest runs, and in no other held
    run.

    A task is left out if one of its direct upstream tasks was skipped in the same way.
    """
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
