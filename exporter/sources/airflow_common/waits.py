"""Helps both readers track what is queued: tasks in the workers' queues, asset events and backfills."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from exporter.model.assets import ALIAS, AssetCondition
from exporter.model.facts import DagFacts, RunKind


class QueueProgress:
    """Records, for each queue, when workers last started a task and how far through the queue they have got."""

    def __init__(self) -> None:
        self.last_start: dict[str, float] = {}
        self.reached: dict[str, float] = {}
        """For each queue, when the most recently queued task that a worker has started was queued."""

    def add(self, queue: str | None, started: float, queued: float) -> None:
        name = queue or "default"
        self.last_start[name] = max(started, self.last_start.get(name, 0))
        self.reached[name] = max(queued, self.reached.get(name, 0))


def name_arrivals(
    queue: Iterable[Sequence[Any]], conditions: Mapping[str, AssetCondition]
) -> dict[str, dict[str, float]]:
    """Returns, for each DAG, when each asset that it waits for arrived.

    Each row of `queue` holds a DAG's id, the time of arrival, and the asset's name and URI.
    """
    arrivals: dict[str, dict[str, float]] = defaultdict(dict)
    for dag_id, arrived, *spellings in queue:
        if dag_id in conditions and arrived is not None:
            awaited = set(conditions[dag_id].names())
            aliases = {name for name in awaited if name.startswith(ALIAS)}
            # An asset that the condition does not name came through an alias. With several aliases, we cannot tell
            # which.
            for name in awaited.intersection(spellings) or (aliases if len(aliases) == 1 else ()):
                arrivals[dag_id][name] = min(arrived, arrivals[dag_id].get(name, arrived))
    return dict(arrivals)


def has_queued_backfill(facts: DagFacts) -> bool:
    return any(run.state == "queued" and run.kind is RunKind.BACKFILL for run in facts.unfinished_runs)
