"""Reads older history than `ApiReader` keeps in memory, for the `explain` and `backtest` commands."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from itertools import takewhile

from exporter.model import retention
from exporter.model.facts import Dag, DagFacts, Run, RunKind
from exporter.sources.airflow_api.answers import parse_run
from exporter.sources.airflow_api.api import Api
from exporter.sources.airflow_api.definition import AssetList
from exporter.sources.airflow_api.held import HeldDag
from exporter.sources.airflow_api.inventory import InventoryReader
from exporter.sources.airflow_api.parts import Parts
from exporter.sources.airflow_api.transport import CrashedError, Transport
from exporter.sources.airflow_common.dag_list import DagRow, no_such_dag
from exporter.sources.airflow_common.runs import no_such_run
from exporter.sources.airflow_common.settings import AirflowSettings


class ApiArchive:
    def __init__(self, settings: AirflowSettings) -> None:
        self._settings, self._default_zone = settings, settings.timezone
        self._transport = Transport.to(settings)

    def now(self) -> float:
        return self._api.health()[1]

    def dags(self) -> Mapping[str, Dag]:
        """Returns all DAGs by id. Schedules use the default time zone, since each DAG's own would cost a request."""
        return {dag_id: row.to_dag(None, self._default_zone) for dag_id, row in self._rows.items()}

    def runs(self, dag_id: str, since: float) -> tuple[Run, ...]:
        schedule = self._new(dag_id).dag.schedule
        newest_first = (parse_run(row, schedule) for row in self._api.runs(dag_id))
        # A run that was triggered for an old date can be listed among newer runs, so it does not end the search.
        listed = takewhile(lambda run: run.due >= since or run.kind is RunKind.TRIGGERED, newest_first)
        return tuple(retention.newest_first(run for run in listed if run.due >= since))

    def up_to(self, dag_id: str, run_id: str | None) -> DagFacts:
        api, dag = self._api, self._new(dag_id)
        if run_id is None:
            dag.read_newest_runs(api)
        else:
            dag.read_run(api, run_id)
        if not dag.runs:
            raise no_such_run(dag_id, run_id)
        last = dag.ordered[0]
        moment = max(last.due, last.started or 0)
        dag.read_history(api, moment, until=max(last.due, dag.date_of(last.id)) + 1)
        dag.drop_runs({run.id for run in dag.runs.values() if (run.due, run.id) > (last.due, last.id)})
        dag.read_tasks_of_history(api, moment)
        # The runs are useful even if the dependencies between the tasks cannot be read.
        with suppress(CrashedError):
            dag.definition.read(api)
        return dag.facts(AssetList())

    def close(self) -> None:
        self._transport.close()

    @cached_property
    def _api(self) -> Api:
        return Api(self._transport)

    @cached_property
    def _rows(self) -> Mapping[str, DagRow]:
        health, now = self._api.health()
        parts = Parts(self._settings)
        parts.begin(self._api, now)
        return InventoryReader(parts).read(self._api, health, now).dags

    def _new(self, dag_id: str) -> HeldDag:
        if dag_id not in self._rows:
            raise no_such_dag(dag_id, self._rows)
        return HeldDag(self._rows[dag_id], self._default_zone)
