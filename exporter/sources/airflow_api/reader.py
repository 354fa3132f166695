"""Keeps the same picture of Airflow as the database's reader, at a few requests a refresh.

The first read takes only what shows the current failures. Each DAG's history follows over the next refreshes,
and until it has, that DAG is `filling`.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from exporter.errors import SourceError
from exporter.model.facts import AirflowFacts, DagFacts, newest_finished
from exporter.model.gaps import Fact
from exporter.sources.airflow_api.activity import ActiveTaskReader
from exporter.sources.airflow_api.answers import read_inventory
from exporter.sources.airflow_api.api import Api
from exporter.sources.airflow_api.changes import NEAR, Changes
from exporter.sources.airflow_api.definition import AssetList
from exporter.sources.airflow_api.gaps import api_gaps
from exporter.sources.airflow_api.held import ApiDag, Depth
from exporter.sources.airflow_api.transport import RefusedError, Transport
from exporter.sources.airflow_api.waits import WaitReader, read_states, triggerer_heartbeat
from exporter.sources.airflow_common.dag_list import DagRow
from exporter.sources.airflow_common.settings import AirflowSettings
from exporter.sources.airflow_common.skips import SkipHistory
from exporter.sources.airflow_common.untested import NEWEST_TESTED, state_signs

FILL_FOR = 10.0
"""Seconds of each refresh that go to history. The first read counts them from its start."""
SPARE_BELOW = 20
"""A refresh that has made fewer requests goes on to check DAGs, at about four requests each."""
_NEWEST_TESTED = tuple(map(int, NEWEST_TESTED.split(".")))


class ApiReader:
    def __init__(
        self, settings: AirflowSettings, clock: Callable[[], float] | None = None, fill_for: float = FILL_FOR
    ) -> None:
        """`clock` stands in for the web server's."""
        self.transport = Transport.to(settings)
        self._settings, self._clock, self._fill_for = settings, clock, fill_for
        self._api: Api | None = None
        self._probed: float | None = None
        self._version = ""
        self._start_afresh()

    def read(self) -> AirflowFacts:
        try:
            return self._read()
        except Exception as error:
            # The cause may be an upgrade.
            self._api = None
            if isinstance(error, KeyError | TypeError):
                raise SourceError(f"{self.transport.url} did not answer as Airflow does: {error!r}") from error
            raise

    def close(self) -> None:
        self.transport.close()

    def _start_afresh(self) -> None:
        self._held: dict[str, ApiDag] = {}
        self._changes = Changes(self._settings.reconcile)
        self._activity = ActiveTaskReader()
        self._waits = WaitReader()
        self._skips = SkipHistory()
        self._assets = AssetList()
        self._assets_of: Mapping[str, object] | None = None
        """The definitions as they were when the assets were listed."""
        self._signs: dict[str, tuple[DagFacts, frozenset[str]]] = {}

    def _read(self) -> AirflowFacts:
        began, requests_before, first = time.monotonic(), self.transport.requests, not self._held
        api = self._api = self._api or Api(self.transport)
        if api.version_text != self._version:
            self._start_afresh()
            self._version, self._probed = api.version_text, None
        health, now = api.health()
        now = self._clock() if self._clock else now
        if self._probed is None or now - self._probed >= self._settings.reconcile:
            # Assets are listed again, and the next read asks for the version.
            self._api, self._probed, self._assets_of = None if self._probed else api, now, None

        inventory = read_inventory(api, health)
        self._follow_dags(api, inventory.dags, now)
        active, at_rest = self._changes.read(api, self._held, self._activity.queues.last_start, now)
        active_tasks = self._activity.read(api, active, at_rest, now)
        for dag in self._held.values():
            self._bring_up_to_date(api, dag, now)
        deadline = (began if first else time.monotonic()) + self._fill_for
        self._fill(api, {task.dag_id for task in active_tasks}, now, deadline)
        for dag in self._due_for_a_check(now):
            if self.transport.requests - requests_before >= SPARE_BELOW:
                break
            self._check(api, dag, now)

        if (definitions := {dag_id: dag.definition.shown for dag_id, dag in self._held.items()}) != self._assets_of:
            self._read_assets(api)
            self._assets_of = definitions

        dags = {dag_id: dag.facts(self._assets) for dag_id, dag in self._held.items()}
        filled = {dag_id: facts for dag_id, facts in dags.items() if not facts.filling}
        return AirflowFacts(
            now=now,
            release=api.release,
            dags=dags,
            active_tasks=active_tasks,
            pools=inventory.pools,
            import_faults=inventory.import_faults,
            scheduler_heartbeat=inventory.scheduler_heartbeat,
            queue_last_start=dict(self._activity.queues.last_start),
            queue_reached=dict(self._activity.queues.reached),
            triggerer_heartbeat=inventory.triggerer_heartbeat if "triggerer" in health else triggerer_heartbeat(active),
            processor_heartbeat=inventory.processor_heartbeat,
            last_parsed=inventory.last_parsed,
            bundles_parsed=inventory.bundles_parsed,
            gone_dags=inventory.gone_dags,
            waits=self._waits.read(api, filled, active, self._assets),
            task_history=self._skips.read(filled, partial(read_states, api, self._held)),
            gaps=api_gaps(api.version) | self._waits.refused,
            untested=self._untested(api, dags),
        )

    def _read_assets(self, api: Api) -> None:
        self._waits.refused.clear()
        try:
            self._assets = AssetList(api.assets())
        except RefusedError:
            self._waits.note_refusal(Fact.ASSET_ARRIVALS, "assets")

    def _follow_dags(self, api: Api, rows: Mapping[str, DagRow], now: float) -> None:
        self._held = {
            dag_id: self._held.get(dag_id) or ApiDag(row, self._settings.timezone) for dag_id, row in rows.items()
        }
        for dag_id, row in rows.items():
            dag = self._held[dag_id]
            # Its run may be dated too far back to be among the changes, and be over already.
            if dag.depth and row.next_due != dag.row.next_due and not dag.has_runs_since(now - NEAR):
                dag.check_runs(api)
            dag.update_row(row)

    def _bring_up_to_date(self, api: Api, dag: ApiDag, now: float) -> None:
        """What cannot wait: all of a filled DAG, and of the others what shows a failure and its cause."""
        if dag.has_room:
            dag.read_history(api, now)
        whole = dag.depth is Depth.WHOLE
        dag.trim(now)
        dag.read_tasks(api, dag.unread(now, whole))
        outcome_unknown = not dag.row.paused and not newest_finished(dag.runs.values())
        if dag.depth is Depth.LAST_DAY and (outcome_unknown or dag.looks_bad):
            dag.read_newest_runs(api)
            dag.read_tasks(api, dag.unread(now, whole))
        if not dag.definition.current and (whole or dag.looks_bad):
            dag.definition.read(api)

    def _fill(self, api: Api, busy: set[str], now: float, deadline: float) -> None:
        def urgency(dag: ApiDag) -> tuple[bool, ...]:
            late = dag.row.next_due is not None and dag.row.next_due < now
            return dag.row.paused, not (dag.dag_id in busy or late), not dag.looks_bad

        for dag in sorted((dag for dag in self._held.values() if dag.depth is not Depth.WHOLE), key=urgency):
            if time.monotonic() >= deadline:
                return
            dag.fill(api, now)

    def _due_for_a_check(self, now: float) -> Iterator[ApiDag]:
        """Failing ones count double, since deleting the run is one way to end a failure."""
        waited = {dag: now - dag.checked for dag in self._held.values() if dag.depth is Depth.WHOLE}
        due = [dag for dag, seconds in waited.items() if seconds >= self._settings.reconcile]
        return iter(sorted(due, key=lambda dag: -waited[dag] * (1 + dag.looks_bad)))

    def _check(self, api: Api, dag: ApiDag, now: float) -> None:
        """For what no filter shows: a changed definition, a deleted run, or a task of an old run changed by hand."""
        dag.definition.read(api)
        dag.check_runs(api)
        deciding = newest_finished(dag.ordered)
        for run in dag.runs.values():
            if run is deciding or run.state == "running":
                dag.doubt_tasks(run.id)
        self._bring_up_to_date(api, dag, now)
        dag.checked = now

    def _untested(self, api: Api, dags: Mapping[str, DagFacts]) -> tuple[str, ...]:
        known = self._signs
        self._signs = {
            dag_id: known[dag_id] if dag_id in known and known[dag_id][0] is facts else (facts, state_signs(facts))
            for dag_id, facts in dags.items()
        }
        newer = [f"the version {api.version_text}"] * (api.version > _NEWEST_TESTED)
        return (*newer, *sorted({sign for _, signs in self._signs.values() for sign in signs}))
