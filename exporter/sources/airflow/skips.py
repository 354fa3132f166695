"""The longer history of a task that has lately been skipped, to tell a change from a habit such as weekends off."""

from collections.abc import Callable, Mapping, Sequence
from sys import intern

from sqlalchemy import Connection, bindparam, func, select

from exporter.model.facts import NO_STATE, DagFacts
from exporter.model.skips import lately_skipped, regular_successes
from exporter.sources.airflow.batches import KEYS, rows_for
from exporter.sources.airflow.schema import Schema

History = dict[tuple[str, str], dict[int, str]]
ReadStates = Callable[[DagFacts, str, Sequence[int]], Mapping[int, str]]
"""Gives a task's state in each of the runs with these ids."""


class SkipHistory:
    """Reads a task's history once, and from then on adds the runs that the reader holds anyway."""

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


def query_states(
    connection: Connection, schema: Schema, facts: DagFacts, task_id: str, unread: Sequence[int]
) -> dict[int, str]:
    # Of a mapped task's instances, "success" comes after "skipped".
    state = select(func.max(schema["task_instance.state"])).where(
        schema.task_of_run, schema["task_instance.task_id"] == bindparam("task_id")
    )
    query = select(schema["dag_run.id"], state.scalar_subquery()).where(schema["dag_run.id"].in_(KEYS))
    return {pk: intern(found or NO_STATE) for pk, found in rows_for(connection, query, unread, task_id=task_id)}
