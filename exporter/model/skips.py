"""Finds the tasks that have recently begun to be skipped, and collects their states in older runs.

The older states distinguish a real change from a regular pattern, such as skipping at weekends.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

from exporter.model.facts import NO_STATE, DagFacts, Run, RunKind
from exporter.model.schedule import ScheduleKind

LEAST_SKIPS = 2
MOST_TASKS = 5
"""The most skipped tasks that are followed per DAG, since each costs one read of its history."""


def regular_successes(facts: DagFacts) -> list[Run]:
    """Returns the DAG's successful scheduled runs or, if it has no timed schedule, its successful triggered runs.

    The newest comes first. Other runs would mislead: a timeout skips tasks too, and a backfill or manual run often
    takes another branch.
    """
    on_a_clock = facts.dag.schedule.kind is not ScheduleKind.UNTIMED
    kind = RunKind.SCHEDULED if on_a_clock else RunKind.TRIGGERED
    return [run for run in facts.runs if run.state == "success" and run.kind is kind]


def lately_skipped(facts: DagFacts) -> list[str]:
    """Returns the ids of up to `MOST_TASKS` tasks that have recently begun to be skipped.

    Such a task has one unbroken streak of skips, which covers at least the newest `LEAST_SKIPS` successful runs. A task
    directly downstream of another such task is left out.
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


History = dict[tuple[str, str], dict[int, str]]
ReadStates = Callable[[DagFacts, str, Sequence[int]], Mapping[int, str]]
"""A function that returns one task's state in each of the given runs, by `Run.id`."""


class SkipHistory:
    """Caches the past states of recently skipped tasks, so that each old run is read from Airflow only once."""

    def __init__(self) -> None:
        self._of_dags: dict[str, tuple[DagFacts, History]] = {}

    def read(self, dags: Mapping[str, DagFacts], read_states: ReadStates) -> History:
        of_dags = {}
        for dag_id, facts in dags.items():
            earlier_facts, history = self._of_dags.get(dag_id, (None, {}))
            if facts is not earlier_facts:
                history = {
                    (dag_id, task_id): _states(read_states, facts, task_id, history.get((dag_id, task_id), {}))
                    for task_id in lately_skipped(facts)
                }
            of_dags[dag_id] = facts, history
        self._of_dags = of_dags
        return {key: states for _, history in of_dags.values() for key, states in history.items()}


def _states(read_states: ReadStates, facts: DagFacts, task_id: str, known: Mapping[int, str]) -> dict[int, str]:
    states = {run.id: known.get(run.id, "") for run in regular_successes(facts)}
    for pk in states.keys() & facts.tasks.keys():
        states[pk] = next((task.state for task in facts.tasks[pk] if task.task_id == task_id), NO_STATE)
    if unread := [pk for pk, state in states.items() if not state]:
        states |= read_states(facts, task_id, unread)
    return states
