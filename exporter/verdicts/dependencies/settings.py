"""Edges that Airflow does not store."""

from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field

from exporter.settings import Section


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


Id = Annotated[str, Field(min_length=1)]
TargetText = Annotated[str, AfterValidator(lambda text: "/".join(filter(None, parse_target(text))))]


class Dependency(Section):
    dag: Id
    """The DAG that waits."""
    task: Id
    """Its task that does the waiting."""
    after: TargetText
    """The DAG, or DAG/TASK, that it waits for."""
