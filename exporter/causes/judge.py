"""Adds to each DAG's verdicts what follows from the others'."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

from exporter.causes.graph import DagGraph, build_graph
from exporter.causes.outlook import Outlook
from exporter.causes.run_graph import RunGraph
from exporter.causes.settings import Dependency
from exporter.checks.model import AirflowVerdicts
from exporter.model.facts import AirflowFacts
from exporter.stats.timing.model import RunningRun
from exporter.stats.timing.timeline import is_done


class DependencyJudge:
    def __init__(self, configured: Sequence[Dependency]) -> None:
        self._configured = configured
        self._graph = DagGraph()
        self._runs = RunGraph()
        self._built_from: object = None

    def judge(self, facts: AirflowFacts, verdicts: AirflowVerdicts) -> AirflowVerdicts:
        definitions = {dag_id: (dag.structure, dag.assets) for dag_id, dag in facts.dags.items()}
        if definitions != self._built_from:
            self._graph, self._built_from = build_graph(facts, self._configured), definitions
        # Rows that could not be judged have been set aside, and would fail here too.
        judged = {dag_id: verdict.facts for dag_id, verdict in verdicts.dags.items()}
        self._runs = RunGraph(self._graph, judged, facts.now, self._runs)
        verdicts = replace(verdicts, run_graph=self._runs)
        outlook, dags = Outlook(verdicts), dict(verdicts.dags)
        for dag_id in self._graph.order:
            verdict = dags[dag_id]
            if verdict.timing.running and self._graph.waits_of(dag_id):
                running = tuple(self._with_waits(each, outlook) for each in verdict.timing.running)
                dags[dag_id] = replace(verdict, timing=replace(verdict.timing, running=running))
        return replace(verdicts, dags=dags)

    def _with_waits(self, running: RunningRun, outlook: Outlook) -> RunningRun:
        """A wait for another DAG ends when that has done its part, however long it usually takes."""
        run, ends = running.run, {}
        tasks = self._runs.of(run.dag_id).tasks(run)
        for task_id in self._graph.waits_of(run.dag_id):
            if task_id in tasks and not is_done(tasks[task_id]) and (end := outlook.wait_end(run, task_id)):
                if end.at == inf or end.is_only_earliest:
                    return running._replace(expected_finish=None, finish_range=None)
                ends[task_id] = end.at
        return _finishing_at(running, running.finish_if(ends), self._runs.now) if ends else running


def _finishing_at(running: RunningRun, finish: float | None, now: float) -> RunningRun:
    """What is unsure about its own work stays so."""
    own, span = running.expected_finish, running.finish_range
    if finish is None or own is None or span is None:
        return running._replace(expected_finish=finish, finish_range=None)
    span = span._replace(earliest=max(now, span.earliest + finish - own), latest=span.latest + finish - own)
    return running._replace(expected_finish=finish, finish_range=span)
