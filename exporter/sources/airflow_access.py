"""Chooses between reading Airflow's database and reading its REST API, and defines what both must offer."""

from collections.abc import Callable, Mapping
from typing import Protocol

from exporter.model.facts import AirflowFacts, Dag, DagFacts, Run
from exporter.model.records import Records
from exporter.settings import MINUTE
from exporter.sources.airflow import archive
from exporter.sources.airflow.reader import AirflowReader
from exporter.sources.airflow_api.archive import ApiArchive
from exporter.sources.airflow_api.reader import FILL_FOR, ApiReader
from exporter.sources.airflow_common.settings import AirflowSettings


class Reader(Protocol):
    @property
    def records(self) -> Records: ...

    def read(self) -> AirflowFacts: ...

    def close(self) -> None: ...


class Archive(Protocol):
    def now(self) -> float: ...

    def dags(self) -> Mapping[str, Dag]: ...

    def runs(self, dag_id: str, since: float) -> tuple[Run, ...]:
        """Returns the DAG's runs that were due at or after `since`, newest first."""

    def up_to(self, dag_id: str, run_id: str | None) -> DagFacts:
        """Returns the DAG with one run and the runs before it, and their tasks.

        That run is `run_id` or, if it is None, the newest run. Later runs are left out.
        """

    def close(self) -> None: ...


def open_reader(settings: AirflowSettings, clock: Callable[[], float] | None = None, *, once: bool = False) -> Reader:
    """Returns a reader of Airflow's database or of its REST API, whichever the settings name.

    Set `once` for a command that reads only once. The REST API reader then spends longer on loading history.
    """
    if settings.by_api:
        return ApiReader(settings, clock, MINUTE if once else FILL_FOR)
    return AirflowReader(settings, clock)


def open_archive(settings: AirflowSettings) -> Archive:
    return ApiArchive(settings) if settings.by_api else archive.DatabaseArchive(settings)
