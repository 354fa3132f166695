"""What waiting work waits for."""

from collections.abc import Iterable, Mapping, Sequence

from exporter.model.assets import AssetCondition
from exporter.model.facts import NO_STATE, DagFacts, TaskKey, Waits
from exporter.model.gaps import Fact, Gap
from exporter.sources.airflow_api.answers import run_pk, to_time
from exporter.sources.airflow_api.api import Api
from exporter.sources.airflow_api.definition import AssetList
from exporter.sources.airflow_api.held import ApiDag
from exporter.sources.airflow_api.transport import Json, RefusedError
from exporter.sources.airflow_common.waits import has_queued_backfill, name_arrivals

QUEUES_A_REFRESH = 3
"""Each DAG on assets has a queue of its own to ask for, so they take turns."""
_RUNS_A_QUERY = 50


class WaitReader:
    def __init__(self) -> None:
        self.refused: dict[Fact, Gap] = {}
        self._queues: dict[str, tuple[object, Mapping[str, float]]] = {}
        """Least lately read first: each DAG's newest run at that time, and its arrivals."""

    def read(self, api: Api, dags: Mapping[str, DagFacts], active: Sequence[Json], assets: AssetList) -> Waits:
        deferred = [row for row in active if row["state"] == "deferred" and row.get("trigger")]
        arrivals: Mapping[str, Mapping[str, float]] = {}
        paused: frozenset[str] = frozenset()
        if api.version >= (2, 9) and Fact.ASSET_ARRIVALS not in self.refused:
            try:
                arrivals = self._read_arrivals(api, dags, assets)
            except RefusedError:
                self.note_refusal(Fact.ASSET_ARRIVALS, "assets")
        if api.v2 and Fact.PAUSED_BACKFILLS not in self.refused:
            try:
                paused = frozenset(dag_id for dag_id, facts in dags.items() if _backfill_is_paused(api, facts))
            except RefusedError:
                self.note_refusal(Fact.PAUSED_BACKFILLS, "backfills")
        return Waits(
            asset_arrivals=arrivals,
            paused_backfills=paused,
            approvals=frozenset(_key(row) for row in deferred if row["trigger"]["classpath"].endswith("HITLTrigger")),
            triggers_tended={_key(row): tended for row in deferred if (tended := _tended(row))},
        )

    def note_refusal(self, fact: Fact, resource: str) -> None:
        self.refused[fact] = Gap("our login may not read them", f"the right to read {resource}")

    def _read_arrivals(
        self, api: Api, dags: Mapping[str, DagFacts], assets: AssetList
    ) -> dict[str, Mapping[str, float]]:
        conditions = {dag_id: facts.assets for dag_id, facts in dags.items() if facts.assets}
        self._queues = {dag_id: queue for dag_id, queue in self._queues.items() if dag_id in conditions}
        turns = list(self._queues)[:QUEUES_A_REFRESH]
        for dag_id, condition in conditions.items():
            facts = dags[dag_id]
            newest = facts.runs[0].id if facts.runs else None
            # A new run empties the queue. And a condition that is met must not raise an alarm unless it still is.
            read_at, arrived = self._queues.get(dag_id, (NO_STATE, {}))
            met = condition.met_since(arrived) is not None and not facts.dag.paused
            if dag_id in turns or read_at != newest or met:
                arrived = _read_queue(api, dag_id, condition, assets)
                self._queues.pop(dag_id, None)
                self._queues[dag_id] = newest, arrived
        return {dag_id: arrived for dag_id, (_, arrived) in self._queues.items() if arrived}


def _key(row: Json) -> TaskKey:
    return row["dag_id"], row["dag_run_id"], row["task_id"]


def _tended(row: Json) -> float | None:
    if row["trigger"]["triggerer_id"] is None:
        return to_time(row["trigger"]["created_date"])
    return _owners_heartbeat(row)


def _owners_heartbeat(row: Json) -> float | None:
    return to_time((row.get("triggerer_job") or {}).get("latest_heartbeat"))


def triggerer_heartbeat(active: Iterable[Json]) -> float | None:
    """Before Airflow 2.6.2 its health leaves out the triggerer, which then shows only in the tasks that it has."""
    return max(filter(None, map(_owners_heartbeat, active)), default=None)


def _read_queue(api: Api, dag_id: str, condition: AssetCondition, assets: AssetList) -> Mapping[str, float]:
    def names(event: Json) -> Iterable[str]:
        return assets.names.get(event["asset_id"], ()) if api.v2 else [event["uri"]]

    queue = [(dag_id, to_time(event["created_at"]), *names(event)) for event in api.arrivals(dag_id)]
    return name_arrivals(queue, {dag_id: condition}).get(dag_id, {})


def _backfill_is_paused(api: Api, facts: DagFacts) -> bool:
    if not has_queued_backfill(facts):
        return False
    return any(each["is_paused"] and not each["completed_at"] for each in api.backfills(facts.dag.dag_id))


def read_states(
    api: Api, held: Mapping[str, ApiDag], facts: DagFacts, task_id: str, unread: Sequence[int]
) -> dict[int, str]:
    """Of one task, in runs whose tasks are not held. Airflow 2 cannot filter by task."""
    dag = held[facts.dag.dag_id]
    states = dict.fromkeys(unread, "")
    dates = sorted(map(dag.date_of, unread))
    for first in range(0, len(dates), _RUNS_A_QUERY):
        stretch = dates[first : first + _RUNS_A_QUERY]
        filters = api.dated(stretch[0] - 1, stretch[-1] + 1) | ({"task_id": task_id} if api.v2 else {})
        for row in api.instances(dag.dag_id, **filters):
            if row["task_id"] == task_id and (pk := run_pk(dag.dag_id, row["dag_run_id"])) in states:
                # Of a mapped task's instances, "success" comes after "skipped".
                states[pk] = max(states[pk], row["state"] or "")
    return {pk: state or NO_STATE for pk, state in states.items()}
