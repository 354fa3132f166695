"""The graph of dependencies between DAGs: sensors, triggers, assets and the `dependencies` in the config."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from exporter.causes.settings import Dependency
from exporter.model.edges import Sensor, parse_target
from exporter.model.facts import AirflowFacts, DagFacts
from exporter.stats.timing.graph import Graph

_TEMPLATE = re.compile(r"\{%.*%\}|\{\{.*?\}\}", re.DOTALL)


class EdgeKind(StrEnum):
    SENSOR = "sensor"
    TRIGGER = "trigger"
    ASSET = "asset"
    CONFIG = "config"


class Edge(NamedTuple):
    """One dependency between two DAGs: a sensor, a trigger, an asset or an entry in the config."""

    kind: EdgeKind
    upstream: str
    downstream: str
    upstream_tasks: tuple[str, ...] = ()
    """The tasks that are awaited, that trigger, or that produce the asset. Empty for the whole run."""
    task: str = ""
    """The downstream task that waits. Empty for a trigger or an asset, which starts the downstream run."""
    asset: str = ""
    waits: bool | None = False
    """True if the trigger waits for the run it starts, so that the upstream DAG can be held up too. None if unknown."""


class DagGraph:
    """The dependencies between DAGs. The graph may have cycles, and a DAG may wait for its own earlier runs."""

    def __init__(self, edges: Iterable[Edge] = (), absent: Mapping[tuple[str, str], str] | None = None) -> None:
        self.absent = absent or {}
        """Maps the (DAG id, task id) of each sensor that waits for a missing DAG to the missing DAG's id."""
        self.edges = tuple(dict.fromkeys(edges))
        self._into: dict[str, list[Edge]] = defaultdict(list)
        self._out_of: dict[str, list[Edge]] = defaultdict(list)
        self._waits: dict[str, dict[str, list[Edge]]] = defaultdict(dict)
        for dag_id, task_id in self.absent:
            self._waits[dag_id][task_id] = []
        for edge in self.edges:
            if edge.task:
                self._waits[edge.downstream].setdefault(edge.task, []).append(edge)
            elif edge.waits is not False:
                self._waits[edge.upstream].setdefault(edge.upstream_tasks[0], []).append(edge)
            self._into[edge.downstream].append(edge)
            self._out_of[edge.upstream].append(edge)

    @cached_property
    def order(self) -> list[str]:
        """The ids of the DAGs that have a dependency or a dependent, upstream first where no cycle prevents that."""
        dag_ids = {*self._into, *self._out_of, *(dag_id for dag_id, _ in self.absent)}
        return Graph({dag_id: tuple(self.downstream(dag_id)) for dag_id in dag_ids}).order

    def edges_into(self, dag_id: str) -> Sequence[Edge]:
        return self._into.get(dag_id, ())

    def edges_out_of(self, dag_id: str) -> Sequence[Edge]:
        return self._out_of.get(dag_id, ())

    def waits_of(self, dag_id: str) -> Mapping[str, Sequence[Edge]]:
        """Returns the DAG's tasks that wait for another DAG, by task id, each with the dependencies that it waits on.

        Besides sensors, these include trigger tasks that may wait for the run that they start.
        """
        return self._waits.get(dag_id, {})

    def starts_of(self, dag_id: str) -> list[Edge]:
        """Returns the edges of the triggers and assets that start the DAG's runs."""
        return [edge for edge in self.edges_into(dag_id) if not edge.task]

    def upstream(self, dag_id: str) -> list[str]:
        """The DAGs that this one depends on directly, by name."""
        return sorted({edge.upstream for edge in self.edges_into(dag_id)} - {dag_id})

    def downstream(self, dag_id: str) -> list[str]:
        return sorted({edge.downstream for edge in self.edges_out_of(dag_id)} - {dag_id})

    def all_upstream(self, dag_id: str) -> list[list[str]]:
        """The DAGs one step upstream, then those two steps upstream, and so on. Each DAG comes once."""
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
    """Builds the graph. An entry under `dependencies` replaces what Airflow stores about the same task."""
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
    overridden = {(edge.downstream, edge.task) for edge in edges if edge.task}
    stored = (edge for facts in dags.values() for edge in _stored_edges(facts, dags))
    edges += [edge for edge in stored if (edge.downstream, edge.task) not in overridden]
    return DagGraph(edges, _absent_targets(dags, overridden))


def _absent_targets(
    dags: Mapping[str, DagFacts], overridden: Collection[tuple[str, str]]
) -> dict[tuple[str, str], str]:
    """Finds the sensors that wait for a DAG that does not exist. Maps (DAG id, task id) to the missing DAG's id."""
    return {
        (dag_id, sensor.task_id): sensor.dag_id
        for dag_id, facts in dags.items()
        for sensor in (facts.structure.sensors if facts.structure else ())
        if sensor.dag_id not in dags
        and (dag_id, sensor.task_id) not in overridden
        and not _TEMPLATE.search(sensor.dag_id)
    }


def _stored_edges(facts: DagFacts, dags: Mapping[str, DagFacts]) -> Iterator[Edge]:
    if facts.structure is None:
        return
    dag_id = facts.dag.dag_id
    for sensor in facts.structure.sensors:
        target = _named(sensor.dag_id, dags)
        if target and (tasks := _awaited_tasks(sensor, dags[target])) is not None:
            yield Edge(EdgeKind.SENSOR, target, dag_id, tasks, sensor.task_id)
    for trigger in facts.structure.triggers:
        if target := _named(trigger.dag_id, dags):
            yield Edge(EdgeKind.TRIGGER, dag_id, target, (trigger.task_id,), waits=trigger.waits)


def _awaited_tasks(sensor: Sensor, target: DagFacts) -> tuple[str, ...] | None:
    """Returns the tasks that the sensor waits for, or None if the target DAG has no such task or task group."""
    if target.structure is None:
        return sensor.task_ids
    if sensor.group:
        return target.structure.groups.get(_named(sensor.group, target.structure.groups)) or None
    tasks = tuple(_named(task_id, target.structure.downstream) for task_id in sensor.task_ids)
    return tasks if all(tasks) else None


def _named(written: str, names: Collection[str]) -> str:
    """Returns the name that `written`, which may be a Jinja template, matches. Empty unless exactly one matches."""
    if written in names:
        return written
    fixed = _TEMPLATE.split(written)
    if len(fixed) == 1 or not any(fixed):
        return ""
    pattern = re.compile(".*".join(map(re.escape, fixed)))
    fitting = [name for name in names if pattern.fullmatch(name)]
    return fitting[0] if len(fitting) == 1 else ""
