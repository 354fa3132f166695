"""Reads the longer history of a newly skipped task, to tell a real change from a habit such as skipping weekends."""

from collections.abc import Callable, Mapping, Sequence

from exporter.model.facts import NO_STATE, DagFacts
from exporter.model.skips import lately_skipped, regular_successes

History = dict[tuple[str, str], dict[int, str]]
ReadStates = Callable[[DagFacts, str, Sequence[int]], Mapping[int, str]]
"""A function that returns one task's state in each of the given runs, by `Run.id`."""


class SkipHistory:
    """Caches the past states of skipped tasks. Old runs are read once; new runs come from the reader's facts."""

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
