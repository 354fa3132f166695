"""The tasks that join one DAG to another, as the DAG's author wrote them. A target may be a template, or not exist."""

import re
from typing import Annotated, NamedTuple

from pydantic import AfterValidator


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


class Target(NamedTuple):
    dag_id: str
    task_id: str = ""
    """Empty for the whole run."""


def parse_target(text: str) -> Target:
    """Neither kind of id can hold a slash."""
    parts = [part.strip() for part in text.split("/")]
    if len(parts) > 2 or not all(parts):
        raise ValueError(f"{text!r} is neither DAG nor DAG/TASK")
    return Target(*parts)


TargetText = Annotated[str, AfterValidator(lambda text: "/".join(filter(None, parse_target(text))))]


def fill_in(text: str, project: str, metric: str) -> str:
    names = {"project": project, "metric": metric}
    return re.sub(r"\{\s*(project|metric)\s*\}", lambda found: names[found[1].lower()], text, flags=re.IGNORECASE)
