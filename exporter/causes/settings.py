"""The `dependencies` section of the config: dependencies between DAGs that Airflow does not store."""

from typing import Annotated

from pydantic import Field

from exporter.model.edges import TargetText
from exporter.settings import Section

Id = Annotated[str, Field(min_length=1)]


class Dependency(Section):
    dag: Id
    """The DAG that waits."""
    task: Id
    """The task in `dag` that does the waiting."""
    after: TargetText
    """The DAG, or DAG/TASK, that `task` waits for."""
