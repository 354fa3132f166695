"""Which tasks wait for something outside themselves, instead of working."""

from functools import lru_cache

from exporter.model.facts import Task

WAITING_STATES = ("deferred", "up_for_reschedule", "awaiting_input")
"""A task in one of these has started, and has given its worker back."""


def is_sensor(operator: str) -> bool:
    """In any mode. The last name is that of `@task.sensor`."""
    return operator.endswith(("Sensor", "SensorAsync", "SensorOperator"))


def is_approval(operator: str) -> bool:
    """Any of the operators that ask a person."""
    return operator.startswith("HITL") or operator.endswith("ApprovalOperator")


@lru_cache(maxsize=1024)
def only_waits(operator: str) -> bool:
    return is_sensor(operator) or is_approval(operator)


def is_waiter(task: Task) -> bool:
    """Once it has ended, a deferrable operator that is no sensor cannot be told from one that worked."""
    return task.state in WAITING_STATES or only_waits(task.operator)
