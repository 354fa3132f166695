"""Adds to each DAG's verdicts what follows from the others'."""

from collections.abc import Sequence
from dataclasses import replace

from exporter.model.facts import AirflowFacts
from exporter.verdicts.dependencies.graph import DagGraph, build_graph
from exporter.verdicts.dependencies.settings import Dependency
from exporter.verdicts.model import AirflowVerdicts


class DependencyJudge:
    def __init__(self, configured: Sequence[Dependency]) -> None:
        self._configured = configured
        self._graph = DagGraph()
        self._built_from: object = None

    def judge(self, facts: AirflowFacts, verdicts: AirflowVerdicts) -> AirflowVerdicts:
        definitions = {dag_id: (dag.structure, dag.assets) for dag_id, dag in facts.dags.items()}
        if definitions != self._built_from:
            self._graph, self._built_from = build_graph(facts, self._configured), definitions
        return replace(verdicts, graph=self._graph)
