"""The two ways of reading Airflow, and the one place that chooses between them."""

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
        """Those due since then, newest first."""

    def up_to(self, dag_id: str, run_id: str | None) -> DagFacts:
        """The DAG as it was held when that run, or else the newest, was its newest."""

    def close(self) -> None: ...


def open_reader(settings: AirflowSettings, clock: Callable[[], float] | None = None, *, once: bool = False) -> Reader:
    """`once` is for a command that makes a single read, which may then take longer."""
    if settings.by_api:
        return ApiReader(settings, clock, MINUTE if once else FILL_FOR)
    return AirflowReader(settings, clock)


def open_archive(settings: AirflowSettings) -> Archive:
    return ApiArchive(settings) if settings.by_api else archive.DatabaseArchive(settings)
