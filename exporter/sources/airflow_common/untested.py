"""Detects unknown run and task states. An Airflow newer than any tested can change a row's meaning with no error."""

from exporter.model.facts import ACTIVE_TASK_STATES, FINISHED_TASK_STATES, NO_STATE, RUN_STATES, DagFacts

NEWEST_TESTED = "3.4"
_TASK_STATES = {NO_STATE, *ACTIVE_TASK_STATES, *FINISHED_TASK_STATES}


def state_signs(facts: DagFacts) -> frozenset[str]:
    runs = {run.state for run in facts.runs}.difference(RUN_STATES)
    tasks = {task.state for of_run in facts.tasks.values() for task in of_run} - _TASK_STATES
    return frozenset(
        f"the unknown {what} state {state!r}" for what, states in (("run", runs), ("task", tasks)) for state in states
    )
