"""Describes the tasks that link one DAG to another: ExternalTaskSensors and TriggerDagRunOperators.

The ids of the other DAG and its tasks are as the author wrote them. They may be Jinja templates, or may not exist.
"""

import re
from typing import Annotated, NamedTuple

from pydantic import AfterValidator


class Sensor(NamedTuple):
    """An ExternalTaskSensor, with the DAG and the tasks that it waits for.

    Airflow stores neither which run the sensor waits for, nor which states it accepts.
    """

    task_id: str
    dag_id: str
    task_ids: tuple[str, ...] = ()
    group: str = ""
    """The task group that the sensor waits for. If this and `task_ids` are empty, it waits for the whole run."""


class Trigger(NamedTuple):
    """A TriggerDagRunOperator, with the DAG that it starts."""

    task_id: str
    dag_id: str
    waits: bool | None = None
    """Whether the task waits for the run that it starts. None on older Airflow versions, which do not store this."""


class Target(NamedTuple):
    dag_id: str
    task_id: str = ""
    """Empty if the target is the DAG's whole run."""


def parse_target(text: str) -> Target:
    """Parses `DAG` or `DAG/TASK`. This is unambiguous, since neither a DAG id nor a task id can hold a slash."""
    parts = [part.strip() for part in text.split("/")]
    if len(parts) > 2 or not all(parts):
        raise ValueError(f"{text!r} is neither DAG nor DAG/TASK")
    return Target(*parts)


TargetText = Annotated[str, AfterValidator(lambda text: "/".join(filter(None, parse_target(text))))]


def fill_in(text: str, project: str, metric: str) -> str:
    """Replaces `{project}` and `{metric}` in the setting `produced_by` with the given names."""
    names = {"project": project, "metric": metric}
    return re.sub(r"\{\s*(project|metric)\s*\}", lambda found: names[found[1].lower()], text, flags=re.IGNORECASE)
