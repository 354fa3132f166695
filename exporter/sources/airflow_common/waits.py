"""Queued assets and backfills, as both readers see them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from exporter.model.assets import ALIAS, AssetCondition
from exporter.model.facts import DagFacts, RunKind


def name_arrivals(
    queue: Iterable[Sequence[Any]], conditions: Mapping[str, AssetCondition]
) -> dict[str, dict[str, float]]:
    """Each row of `queue` has a DAG's id, a time, and an asset's name and URI."""
    arrivals: dict[str, dict[str, float]] = defaultdict(dict)
    for dag_id, arrived, *spellings in queue:
        if dag_id in conditions and arrived is not None:
            awaited = set(conditions[dag_id].names())
            aliases = {name for name in awaited if name.startswith(ALIAS)}
            # An asset that the condition does not name came through an alias; of several, we cannot tell which.
            for name in awaited.intersection(spellings) or (aliases if len(aliases) == 1 else ()):
                arrivals[dag_id][name] = min(arrived, arrivals[dag_id].get(name, arrived))
    return dict(arrivals)


def has_queued_backfill(facts: DagFacts) -> bool:
    return any(run.state == "queued" and run.kind is RunKind.BACKFILL for run in facts.unfinished_runs)
