"""What is held of one DAG's definition: what the API shows of it, and what its task instances add."""

import logging
from collections.abc import Mapping

from exporter.model.facts import Structure
from exporter.sources.airflow_api.api import Api
from exporter.sources.airflow_api.definition import AssetList, completed, edge_arguments, parse_definition
from exporter.sources.airflow_api.transport import CrashedError, Json

log = logging.getLogger(__name__)


class HeldDefinition:
    def __init__(self, dag_id: str) -> None:
        self.shown: Structure | None = None
        self.current = False
        """It has been read, and nothing says that it has changed."""
        self.retries: Mapping[str, float] = {}
        self._dag_id = dag_id
        self._unknown_tasks: set[str] = set()
        self._edge_arguments: dict[str, tuple[float, Json]] = {}
        self._completed: Structure | None = None
        self._completed_from: object = None

    def read(self, api: Api) -> None:
        try:
            found = api.definition(self._dag_id)
        except CrashedError as error:
            # As on an argument that it cannot write as JSON. One such DAG must not blind us to the rest.
            if not self.current:
                log.warning("DAG %r goes without edges until its next check: %s", self._dag_id, error)
        else:
            self.retries = {task["task_id"]: task["retries"] or 0 for task in found[1]} if found else {}
            if (shown := parse_definition(*found, api.version) if found else None) != self.shown:
                self.shown = shown
        self.current = True

    def learn_from(self, instance: Json, run_date: float) -> None:
        task_id = instance["task_id"]
        if self.shown and task_id not in self.shown.downstream and task_id not in self._unknown_tasks:
            self._unknown_tasks.add(task_id)
            self.current = False
        if (arguments := edge_arguments(instance)) and run_date >= self._edge_arguments.get(task_id, (0, None))[0]:
            self._edge_arguments[task_id] = run_date, arguments

    def structure(self, assets: AssetList) -> Structure | None:
        """The same object while nothing changes."""
        arguments = {task_id: each for task_id, (_, each) in self._edge_arguments.items()}
        if (parts := (self.shown, arguments, assets)) != self._completed_from:
            structure = completed(self.shown, self._dag_id, arguments, assets) if self.shown else None
            if structure != self._completed:
                self._completed = structure
            self._completed_from = parts
        return self._completed
