"""The tasks that join one DAG to another, as the DAG's author wrote them. A target may be a template, or not exist."""

from typing import NamedTuple


class Sensor(NamedTuple):
    """Airflow stores neither which run it waits for, nor which states it accepts."""

    task_id: str
    dag_id: str
    task_ids: tuple[str, ...] = ()
    group: str = ""
    """With neither tasks nor a group, it waits for the run."""


class Trigger(NamedTuple):
    task_id: str
    dag_id: str
    waits: bool | None = None
    """For the run that it starts. Older versions do not store this."""
