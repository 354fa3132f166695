"""Reads Airflow through its REST API, and keeps a copy of its DAGs, runs and tasks in memory.

The first read takes only what is needed to see the current failures. Each DAG's history follows over the next
refreshes, and until then that DAG is marked as `filling`. After that, a refresh needs only a few requests.

A read raises only if the web server, its list of DAGs or most DAGs cannot be read. Any other failure becomes a
`ReadError` of one DAG, or an entry in `AirflowFacts.gaps`.
"""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from operator import attrgetter

from exporter.errors import SourceError
from exporter.model.facts import AirflowFacts, Dag, DagFacts, ReadError
from exporter.model.skips import History, SkipHistory
from exporter.settings import MINUTE
from exporter.sources.airflow_api.api import Api
from exporter.sources.airflow_api.changes import RECENT, Changes
from exporter.sources.airflow_api.held import Depth, HeldDag
from exporter.sources.airflow_api.inventory import InventoryReader
from exporter.sources.airflow_api.parts import BAD_ANSWER, Part, Parts, bad_answer
from exporter.sources.airflow_api.records import ApiRecords
from exporter.sources.airflow_api.transport import AbsentError, RefusedError, Transport
from exporter.sources.airflow_api.waits import WaitReader, read_task_states
from exporter.sources.airflow_common.dag_list import DagRow
from exporter.sources.airflow_common.settings import AirflowSettings
from exporter.sources.airflow_common.untested import NEWEST_TESTED, state_signs

FILL_FOR = 10.0
"""How many seconds of each refresh may be spent reading history. The first read counts them from its start."""
CHECK_ROUND = 30 * MINUTE
"""How long a DAG may go without a full check. It is then checked within as long again, even if refreshes are busy."""
_QUIET_BELOW = 14
"""If a refresh has made fewer requests than this for runs and tasks, it uses the rest for full checks of DAGs.

A full check takes about four requests.
"""
_NEWEST_TESTED = tuple(map(int, NEWEST_TESTED.split(".")))
_PARTS_THAT_SHOW_FAILURES = (Part.ENTRY, Part.CHANGES, Part.RUNS, Part.ROWS)
_OTHER_PARTS = (Part.HISTORY, Part.DEFINITION, Part.ARRIVALS, Part.BACKFILLS, Part.SKIPS)
_PARTS_WITH_A_GAP = (Part.ARRIVALS, Part.BACKFILLS)
"""The parts that a login may permanently lack the right to read. The checks then work without those facts."""


class ApiReader:
    def __init__(
        self, settings: AirflowSettings, clock: Callable[[], float] | None = None, fill_for: float = FILL_FOR
    ) -> None:
        """Prepares to read Airflow's REST API. If `clock` is given, it is used instead of the web server's time.

        `fill_for` is how many seconds each refresh may spend on loading the DAGs' past runs.
        """
        self.transport = Transport.to(settings)
        self._settings, self._clock, self._fill_for = settings, clock, fill_for
        self._api: Api | None = None
        self._reconciled: float | None = None
        self._version = ""
        self._parts = Parts(settings)
        self._inventory = InventoryReader(self._parts)
        self.records = ApiRecords(self.transport, self._connect, settings)
        self._forget_dags()

    def read(self) -> AirflowFacts:
        try:
            return self._read()
        except Exception as error:
            # The cause may be an upgrade of Airflow, or a login that has expired.
            self._api = None
            self.transport.allow_login()
            if isinstance(error, BAD_ANSWER):
                raise bad_answer(self.transport.url, error) from error
            raise

    def close(self) -> None:
        self.transport.close()

    def _forget_dags(self) -> None:
        self._held: dict[str, HeldDag] = {}
        self._changes = Changes(self._settings, self._parts)
        self._waits = WaitReader(self._parts)
        self._skips: dict[str, SkipHistory] = {}
        self._with_errors: dict[str, DagFacts] = {}
        self._signs: dict[str, tuple[DagFacts, frozenset[str]]] = {}

    def _read(self) -> AirflowFacts:
        began, is_first = time.monotonic(), not self._held
        api = self._connect()
        health, now = api.health()
        now = self._clock() if self._clock else now
        self._reconcile(now)
        self._parts.begin(api, now)

        inventory = self._inventory.read(api, health, now)
        requests_before = self.transport.requests
        self._follow_dags(inventory.dags, now)
        self._changes.read(api, self._held, now)
        self._start_overdue_checks(now)
        for dag in self._readable():
            self._update(api, dag, now)
        self._fill(api, now, deadline=(began if is_first else time.monotonic()) + self._fill_for)
        self._check_while_quiet(api, now, most_requests=requests_before + _QUIET_BELOW)
        self._waits.read_assets(api, self._held)

        dags = self._dag_facts()
        filled = {dag.dag_id: dags[dag.dag_id] for dag in self._readable() if not dags[dag.dag_id].filling}
        waits = self._waits.read(api, filled, self._changes.active_rows)
        task_history = self._read_skips(api, filled)
        dags = self._mark_errors(dags)
        triggerer = inventory.triggerer_heartbeat if "triggerer" in health else self._waits.triggerer_heartbeat
        return AirflowFacts(
            now=now,
            release=api.release,
            dags=dags,
            active_tasks=tuple(task for tasks in self._changes.active_tasks.values() for task in tasks),
            pools=inventory.pools,
            import_errors=inventory.import_errors,
            scheduler_heartbeat=inventory.scheduler_heartbeat,
            queue_last_start=dict(self._changes.queues.last_start),
            queue_reached=dict(self._changes.queues.reached),
            triggerer_heartbeat=triggerer,
            processor_heartbeat=inventory.processor_heartbeat,
            last_parsed=inventory.last_parsed,
            bundles_parsed=inventory.bundles_parsed,
            gone_dags=inventory.gone_dags,
            waits=waits,
            task_history=task_history,
            gaps=api.gaps | self._inventory.gaps | self._waits.gaps,
            untested=self._untested(api, dags),
        )

    def _connect(self) -> Api:
        api = self._api = self._api or Api(self.transport)
        if api.version_text != self._version:
            self._forget_dags()
            self._version, self._reconciled = api.version_text, None
        return api

    def _reconcile(self, now: float) -> None:
        """Periodically expires the cached Airflow version, login rights and list of assets, so they are read again.

        The setting `airflow.reconcile` says how often.
        """
        if self._reconciled is None:
            self._reconciled = now
        elif abs(now - self._reconciled) >= self._settings.reconcile:
            self._api, self._reconciled, self._inventory.sees_all_dags = None, now, None
            self._waits.expire_assets()

    def _follow_dags(self, rows: Mapping[str, DagRow], now: float) -> None:
        self._held = {
            dag_id: self._held.get(dag_id) or HeldDag(row, self._settings.timezone) for dag_id, row in rows.items()
        }
        for dag_id, row in rows.items():
            dag = self._held[dag_id]
            # The DAG has a new run. A monthly run can be dated too far back to be in the list of changed runs.
            if dag.depth and row.next_due != dag.row.next_due and not dag.has_runs_since(now - RECENT):
                dag.runs_expired = True
            dag.update_row(row)

    def _readable(self) -> list[HeldDag]:
        return [dag for dag_id, dag in self._held.items() if not self._parts.error(Part.ENTRY, dag_id)]

    def _update(self, api: Api, dag: HeldDag, now: float) -> None:
        self._parts.attempt(Part.RUNS, dag.dag_id, partial(dag.update, api, now))
        self._read_definition(api, dag)

    def _start_overdue_checks(self, now: float) -> None:
        """Marks the DAGs that are due for a full check, so that their definition and newest runs are read again.

        A full check finds what a query for recent updates cannot, such as a deleted run.
        """
        filled = [dag for dag in self._readable() if dag.depth is Depth.WHOLE]
        for dag in self._due_in_this_refresh(filled, attrgetter("checked"), CHECK_ROUND, now):
            dag.start_check(now)
        # Deleting the run is one way to end a failure, so that is looked for more often.
        failing = [dag for dag in filled if dag.may_be_failing]
        for dag in self._due_in_this_refresh(failing, attrgetter("runs_compared"), self._settings.reconcile, now):
            dag.runs_expired = True

    def _due_in_this_refresh(
        self, dags: list[HeldDag], last_turn: Callable[[HeldDag], float], period: float, now: float
    ) -> list[HeldDag]:
        """Returns the DAGs whose periodic check is to be made now, longest overdue first.

        A DAG is due once `period` has passed since its `last_turn`. To spread the requests, a refresh takes only as
        many as are needed to get through all DAGs in one `period`.
        """
        overdue = sorted((dag for dag in dags if abs(now - last_turn(dag)) >= period), key=last_turn)
        return overdue[: math.ceil(len(dags) * self._settings.refresh / period)]

    def _check_while_quiet(self, api: Api, now: float, most_requests: int) -> None:
        for dag in sorted((dag for dag in self._readable() if dag.depth is Depth.WHOLE), key=attrgetter("checked")):
            if self.transport.requests >= most_requests or now - dag.checked < self._settings.reconcile:
                return
            dag.start_check(now)
            self._update(api, dag, now)

    def _read_definition(self, api: Api, dag: HeldDag) -> None:
        if not dag.definition.current and (dag.depth is Depth.WHOLE or dag.may_be_failing):
            self._parts.attempt(Part.DEFINITION, dag.dag_id, partial(dag.definition.read, api))

    def _fill(self, api: Api, now: float, deadline: float) -> None:
        """Reads the past runs of DAGs that lack them, until the deadline. Busy, late and failing DAGs come first."""

        def urgency(dag: HeldDag) -> tuple[bool, ...]:
            late = dag.row.next_due is not None and dag.row.next_due < now
            return dag.row.paused, not (self._changes.active_tasks.get(dag.dag_id) or late), not dag.may_be_failing

        for dag in sorted((dag for dag in self._readable() if dag.depth is not Depth.WHOLE), key=urgency):
            if time.monotonic() >= deadline:
                return
            self._parts.attempt(Part.HISTORY, dag.dag_id, partial(dag.fill, api, now))
            self._read_definition(api, dag)

    def _dag_facts(self) -> dict[str, DagFacts]:
        return {
            dag_id: self._parts.attempt(Part.ROWS, dag_id, partial(dag.facts, self._waits.assets))
            or DagFacts(Dag(dag_id), (), {}, filling=True)
            for dag_id, dag in self._held.items()
        }

    def _read_skips(self, api: Api, dags: Mapping[str, DagFacts]) -> History:
        self._skips = {dag_id: self._skips.get(dag_id) or SkipHistory() for dag_id in dags}
        history: History = {}
        for dag_id, facts in dags.items():
            read_states = partial(read_task_states, api, self._held[dag_id])
            read = partial(self._skips[dag_id].read, {dag_id: facts}, read_states)
            history |= self._parts.attempt(Part.SKIPS, dag_id, read) or {}
        return history

    def _mark_errors(self, dags: Mapping[str, DagFacts]) -> dict[str, DagFacts]:
        """Returns `dags` with `read_error` set on each DAG for which a read has failed in this refresh.

        Raises `SourceError` if the runs of more than half of the DAGs are unknown.
        """
        earlier, self._with_errors = self._with_errors, {}
        for dag_id, facts in dags.items():
            if error := self._read_error(facts):
                marked = replace(facts, read_error=error)
                if self._parts.error(Part.ARRIVALS, dag_id) and not error.runs_unknown:
                    marked = _without_asset_condition(marked)
                self._with_errors[dag_id] = earlier[dag_id] if earlier.get(dag_id) == marked else marked
        unknown = [facts for facts in self._with_errors.values() if facts.runs_unknown]
        if 2 * len(unknown) > len(dags):
            example = f"{unknown[0].dag.dag_id}: {unknown[0].doubt}"
            raise SourceError(f"{len(unknown)} of {len(dags)} DAGs cannot be read, such as {example}")
        return {**dags, **self._with_errors}

    def _read_error(self, facts: DagFacts) -> ReadError | None:
        for part in (*_PARTS_THAT_SHOW_FAILURES, *_OTHER_PARTS):
            error = self._parts.error(part, facts.dag.dag_id)
            if error is None or (part in _PARTS_WITH_A_GAP and isinstance(error, RefusedError)):
                continue
            # Airflow 3 shows no runs of a DAG that it could never import, and can start none either.
            never_imported = isinstance(error, AbsentError) and facts.dag.import_error
            runs_unknown = part in _PARTS_THAT_SHOW_FAILURES and not never_imported
            return ReadError(f"its {part.value} cannot be read: {error}", runs_unknown)
        return None

    def _untested(self, api: Api, dags: Mapping[str, DagFacts]) -> tuple[str, ...]:
        known = self._signs
        self._signs = {
            dag_id: known[dag_id] if dag_id in known and known[dag_id][0] is facts else (facts, state_signs(facts))
            for dag_id, facts in dags.items()
        }
        newer = [f"the version {api.version_text}"] * (api.version > _NEWEST_TESTED)
        return (*newer, *sorted({sign for _, signs in self._signs.values() for sign in signs}))


def _without_asset_condition(facts: DagFacts) -> DagFacts:
    """Returns the DAG's facts without the assets that it waits for, for when its asset events cannot be read.

    Otherwise the DAG would seem to be waiting for assets that have already arrived.
    """
    if facts.structure is None:
        return facts
    return replace(facts, structure=replace(facts.structure, rules=facts.rules._replace(assets=None)))
