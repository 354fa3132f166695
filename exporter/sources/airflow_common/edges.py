"""Finds the ExternalTaskSensors, TriggerDagRunOperators and task groups in a serialized DAG.

An operator is recognised by its templated fields, which are always stored, so that subclasses count too.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from exporter.model.edges import Sensor, Trigger

_QUOTED = re.compile(r"'([^']+)'")
SerializedTask = Mapping[str, Any]


def sensors(tasks: Mapping[str, SerializedTask]) -> tuple[Sensor, ...]:
    found = []
    for task_id, task in tasks.items():
        given = _arguments(task)
        # An ExternalTaskMarker has the same fields as a sensor, but points downstream and waits for nothing.
        marker = "recursion_depth" in given or "Marker" in str(task.get("task_type") or task.get("_task_type"))
        if isinstance(target := given.get("external_dag_id"), str) and not marker:
            awaited = _ids(given.get("external_task_ids") or given.get("external_task_id"))
            group = str(given.get("external_task_group_id") or "")
            # Leave out a mapped sensor whose target tasks are unknown. If we took it to wait for the whole run, any
            # failure in that run would be blamed for the wait.
            if (known := awaited if awaited or group else _mapped_over(task)) is not None:
                found.append(Sensor(task_id, target, known, group))
    return tuple(found)


def triggers(tasks: Mapping[str, SerializedTask]) -> tuple[Trigger, ...]:
    found = []
    for task_id, task in tasks.items():
        given = _arguments(task)
        if isinstance(target := given.get("trigger_dag_id"), str):
            stored = "wait_for_completion" in task.get("template_fields", ())
            waits = given.get("wait_for_completion", False if stored else None)
            found.append(Trigger(task_id, target, waits if isinstance(waits, bool) else None))
    return tuple(found)


def groups(dag: Mapping[str, Any]) -> dict[str, tuple[str, ...]]:
    found: dict[str, tuple[str, ...]] = {}

    def members(group: Mapping[str, Any]) -> Iterator[str]:
        for name, (kind, child) in group.get("children", {}).items():
            if kind == "taskgroup":
                found[name] = tuple(sorted(members(child)))
                yield from found[name]
            else:
                yield child

    list(members(dag.get("task_group") or dag.get("_task_group") or {}))
    return found


def _arguments(task: SerializedTask) -> SerializedTask:
    """Returns a task's arguments, including those that a mapped task stores apart, in `partial_kwargs`."""
    shared = task.get("partial_kwargs")
    return {**task, **shared} if shared else task


def _mapped_over(task: SerializedTask) -> tuple[str, ...] | None:
    """Returns the task ids that a mapped sensor is expanded over: empty if it names none, None if they are unknown."""
    match task.get("expand_input"):
        case None:
            return ()
        case {"value": {"__type": "dict", "__var": {"external_task_id": list(task_ids)}}}:
            return tuple(map(str, task_ids)) or None
        case {"value": {"__type": "dict", "__var": dict(arguments)}}:
            return None if any(name.startswith("external_task") for name in arguments) else ()
    return None


def _ids(given: Any) -> tuple[str, ...]:
    if isinstance(given, dict):
        given = given.get("__var")
    if isinstance(given, str):
        # Airflow stores a set or a tuple as the text that Python prints for it.
        printed = given.startswith(("{'", "('", "['"))
        return tuple(sorted(_QUOTED.findall(given))) if printed else (given,)
    return tuple(map(str, given or ()))
