"""Reads what runs and tasks are waiting for: assets, a paused backfill, a person or a triggerer.

It also reads the past states of a skipped task.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from exporter.model.assets import AssetCondition
from exporter.model.facts import NO_STATE, DagFacts, TaskKey, Waits
from exporter.model.gaps import Fact, Gap
from exporter.sources.airflow_api.answers import run_pk, to_time
from exporter.sources.airflow_api.api import ALL, Api
from exporter.sources.airflow_api.definition import AssetList
from exporter.sources.airflow_api.held import HeldDag
from exporter.sources.airflow_api.parts import Part, Parts
from exporter.sources.airflow_api.transport import Json, RefusedError
from exporter.sources.airflow_common.waits import has_queued_backfill, name_arrivals

_QUEUES_PER_REFRESH = 3
"""How many DAGs have their queued asset events read again in each refresh. Each costs a request, so they take turns."""
_RUNS_PER_QUERY = 50


class _Queue(NamedTuple):
    newest_run: int | None
    """The DAG's newest run when the queue was read."""
    arrivals: Mapping[str, float]


class _Deferral(NamedTuple):
    task: TaskKey
    asks_a_person: bool
    last_seen: float | None
    """When a triggerer last had the task or, if none has taken it, when it was deferred."""
    triggerer_heartbeat: float | None


class WaitReader:
    def __init__(self, parts: Parts) -> None:
        self.assets = AssetList()
        self.gaps: dict[Fact, Gap] = {}
        self.triggerer_heartbeat: float | None = None
        """The triggerer's heartbeat as deferred tasks show it. Before Airflow 2.6.2, the health endpoint lacks it."""
        self._parts = parts
        self._definitions: Mapping[str, object] | None = None
        """The DAGs' definitions when the assets were last listed."""
        self._queues: dict[str, _Queue] = {}
        """The queued asset events by DAG id, starting with the DAG that was read longest ago."""

    def expire_assets(self) -> None:
        self._definitions = None

    def read_assets(self, api: Api, held: Mapping[str, HeldDag]) -> None:
        """Reads Airflow's list of assets again, if `expire_assets` was called or a DAG's definition has changed."""
        definitions = {dag_id: dag.definition.parsed for dag_id, dag in held.items()}
        if definitions != self._definitions and (
            assets := self._parts.attempt(Part.ASSETS, ALL, lambda: AssetList(api.assets()))
        ):
            self.assets, self._definitions = assets, definitions

    def read(self, api: Api, dags: Mapping[str, DagFacts], active: Mapping[str, Sequence[Json]]) -> Waits:
        """Reads what runs and tasks are waiting for. `active` has the active task instances, by DAG id."""
        parts = self._parts
        arrivals = self._read_arrivals(api, dags) if api.version >= (2, 9) else {}
        backfilling = [dag_id for dag_id, facts in dags.items() if api.v2 and has_queued_backfill(facts)]
        paused = [each for each in backfilling if parts.attempt(Part.BACKFILLS, each, partial(_is_paused, api, each))]
        deferrals = [
            deferral
            for dag_id, rows in active.items()
            for deferral in parts.attempt(Part.RUNS, dag_id, partial(_parse_deferrals, rows)) or ()
        ]
        self.triggerer_heartbeat = max(filter(None, (each.triggerer_heartbeat for each in deferrals)), default=None)

        self.gaps = self._gaps(dags, backfilling)
        return Waits(
            asset_arrivals={} if Fact.ASSET_ARRIVALS in self.gaps else arrivals,
            paused_backfills=frozenset(paused),
            approvals=frozenset(each.task for each in deferrals if each.asks_a_person),
            triggerer_last_seen={each.task: each.last_seen for each in deferrals if each.last_seen},
        )

    def _gaps(self, dags: Mapping[str, DagFacts], backfilling: Sequence[str]) -> dict[Fact, Gap]:
        parts = self._parts
        # If the login may not read asset events, the checks infer arrivals from what the producing tasks did.
        refusals = (parts.gap(Part.ARRIVALS, each) for each in dags)
        gaps = {
            Fact.ASSETS: parts.gap(Part.ASSETS),
            Fact.ASSET_ARRIVALS: next((gap for gap in refusals if gap and gap.grant), None),
            Fact.PAUSED_BACKFILLS: next(filter(None, (parts.gap(Part.BACKFILLS, each) for each in backfilling)), None),
        }
        return {fact: gap for fact, gap in gaps.items() if gap}

    def _read_arrivals(self, api: Api, dags: Mapping[str, DagFacts]) -> dict[str, Mapping[str, float]]:
        conditions = {dag_id: facts.assets for dag_id, facts in dags.items() if facts.assets}
        self._queues = {dag_id: queue for dag_id, queue in self._queues.items() if dag_id in conditions}
        turns = list(self._queues)[:_QUEUES_PER_REFRESH]
        for dag_id, condition in conditions.items():
            facts, queue = dags[dag_id], self._queues.get(dag_id)
            newest_run = facts.runs[0].id if facts.runs else None
            # A new run empties the queue. A condition that is met can raise an alarm, so it is read every time.
            is_met = queue and condition.met_since(queue.arrivals) is not None and not facts.dag.paused
            if queue is None or dag_id in turns or queue.newest_run != newest_run or is_met:
                self._queues.pop(dag_id, None)
                arrivals = self._parts.attempt(Part.ARRIVALS, dag_id, partial(self._read_queue, api, dag_id, condition))
                if arrivals is not None:
                    self._queues[dag_id] = _Queue(newest_run, arrivals)
                elif isinstance(self._parts.error(Part.ARRIVALS, dag_id), RefusedError):
                    break
        return {dag_id: queue.arrivals for dag_id, queue in self._queues.items() if queue.arrivals}

    def _read_queue(self, api: Api, dag_id: str, condition: AssetCondition) -> Mapping[str, float]:
        def names(event: Json) -> Iterable[str]:
            if not api.v2:
                return [event["uri"]]
            # Airflow 3 gives only the asset's id.
            if event["asset_id"] not in self.assets.names and (error := self._parts.error(Part.ASSETS)):
                raise error
            return self.assets.names.get(event["asset_id"], ())

        queue = [(dag_id, to_time(event["created_at"]), *names(event)) for event in api.arrivals(dag_id)]
        return name_arrivals(queue, {dag_id: condition}).get(dag_id, {})


def _is_paused(api: Api, dag_id: str) -> bool:
    return any(each["is_paused"] and not each["completed_at"] for each in api.backfills(dag_id))


def _parse_deferrals(active: Iterable[Json]) -> list[_Deferral]:
    deferrals = []
    for row in active:
        if row["state"] == "deferred" and (trigger := row.get("trigger")):
            heartbeat = to_time((row.get("triggerer_job") or {}).get("latest_heartbeat"))
            last_seen = to_time(trigger["created_date"]) if trigger["triggerer_id"] is None else heartbeat
            task = row["dag_id"], row["dag_run_id"], row["task_id"]
            deferrals.append(_Deferral(task, trigger["classpath"].endswith("HITLTrigger"), last_seen, heartbeat))
    return deferrals


def read_task_states(api: Api, dag: HeldDag, _: DagFacts, task_id: str, pks: Sequence[int]) -> dict[int, str]:
    """Returns one task's state in each of the runs in `pks`, by `Run.id`.

    Airflow 2 cannot filter by task, so it sends the other tasks of those runs too.
    """
    states = dict.fromkeys(pks, "")
    dates = sorted(map(dag.date_of, pks))
    for first in range(0, len(dates), _RUNS_PER_QUERY):
        batch = dates[first : first + _RUNS_PER_QUERY]
        filters = api.dated(batch[0] - 1, batch[-1] + 1) | ({"task_id": task_id} if api.v2 else {})
        for row in api.instances(dag.dag_id, **filters):
            if row["task_id"] == task_id and (pk := run_pk(dag.dag_id, row["dag_run_id"])) in states:
                # If any instance of a mapped task succeeded, "success" wins over "skipped".
                states[pk] = max(states[pk], row["state"] or "")
    return {pk: state or NO_STATE for pk, state in states.items()}
