"""Recognises tasks that wait instead of working: sensors, deferred tasks and requests for approval."""

from functools import lru_cache

from exporter.model.facts import Task

WAITING_STATES = ("deferred", "up_for_reschedule", "awaiting_input")
"""A task in one of these states has started, and has released its worker while it waits."""


def is_sensor(operator: str) -> bool:
    """Returns whether the operator is a sensor, in any mode. The class of `@task.sensor` ends in `SensorOperator`."""
    return operator.endswith(("Sensor", "SensorAsync", "SensorOperator"))


def is_approval(operator: str) -> bool:
    """Returns whether the operator is one of Airflow's human-in-the-loop operators, which ask a person for input."""
    return operator.startswith("HITL") or operator.endswith("ApprovalOperator")


@lru_cache(maxsize=1024)
def only_waits(operator: str) -> bool:
    return is_sensor(operator) or is_approval(operator)


def is_waiter(task: Task) -> bool:
    """Returns whether the task waits instead of working: it is a sensor or an approval, or is in a waiting state.

    Any other deferrable operator counts only while it is deferred.
    """
    return task.state in WAITING_STATES or only_waits(task.operator)
