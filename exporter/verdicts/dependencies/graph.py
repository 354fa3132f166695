"""The edges between the DAGs that exist."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

from exporter.model.facts import AirflowFacts
from exporter.verdicts.dependencies.settings import Dependency, parse_target


class EdgeKind(StrEnum):
    SENSOR = "sensor"
    TRIGGER = "trigger"
    ASSET = "asset"
    CONFIG = "config"


class Edge(NamedTuple):
    kind: EdgeKind
    upstream: str
    downstream: str
    upstream_tasks: tuple[str, ...] = ()
    """Those that are awaited, that trigger or that produce the asset. Empty for the whole run."""
    task: str = ""
    """The downstream task that waits. Empty where the edge starts the run."""
    asset: str = ""
    waits: bool | None = False
    """The trigger waits for the run that it starts, so the upstream DAG can be held up too. None is unknown."""


class DagGraph:
    """It may have cycles, and a DAG may wait for its own earlier runs."""

    def __init__(self, edges: Iterable[Edge] = ()) -> None:
        self.edges = tuple(dict.fromkeys(edges))
        self._into: dict[str, list[Edge]] = defaultdict(list)
        self._out_of: dict[str, list[Edge]] = defaultdict(list)
        for edge in self.edges:
            self._into[edge.downstream].append(edge)
            self._out_of[edge.upstream].append(edge)

    def edges_into(self, dag_id: str) -> Sequence[Edge]:
        return self._into.get(dag_id, ())

    def edges_out_of(self, dag_id: str) -> Sequence[Edge]:
        return self._out_of.get(dag_id, ())

    def upstream(self, dag_id: str) -> list[str]:
        """Its nearest neighbours, by name."""
        return sorted({edge.upstream for edge in self.edges_into(dag_id)} - {dag_id})

    def downstream(self, dag_id: str) -> list[str]:
        return sorted({edge.downstream for edge in self.edges_out_of(dag_id)} - {dag_id})

    def all_upstream(self, dag_id: str) -> list[list[str]]:
        """Its neighbours, then theirs, and so on. Each DAG comes once."""
        return _rings(dag_id, self.upstream)

    def all_downstream(self, dag_id: str) -> list[list[str]]:
        return _rings(dag_id, self.downstream)


def _rings(start: str, neighbours: Callable[[str], list[str]]) -> list[list[str]]:
    rings, seen = [[start]], {start}
    while ring := {each for dag_id in rings[-1] for each in neighbours(dag_id)} - seen:
        rings.append(sorted(ring))
        seen |= ring
    return rings[1:]


def build_graph(airflow: AirflowFacts, configured: Sequence[Dependency]) -> DagGraph:
    """The config wins over what Airflow stores of the same task."""
    dags, edges = airflow.dags, []
    for each in configured:
        target = parse_target(each.after)
        if each.dag in dags and target.dag_id in dags:
            tasks = (target.task_id,) if target.task_id else ()
            edges.append(Edge(EdgeKind.CONFIG, target.dag_id, each.dag, tasks, each.task))
    for dag_id, facts in dags.items():
        for asset in facts.assets.names() if facts.assets else ():
            for producer in airflow.asset_producers.get(asset, ()):
                edges.append(Edge(EdgeKind.ASSET, producer.dag_id, dag_id, (producer.task_id,), asset=asset))
    return DagGraph(edges)
