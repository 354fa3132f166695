"""Finds the failed runs to clear after a fault in one DAG: that DAG's own, and those that failed waiting for it."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from exporter.causes.dag_runs import TaskIds
from exporter.causes.origins import Origins, Trouble
from exporter.causes.run_graph import RunGraph
from exporter.causes.to_clear import ClearingOrder
from exporter.causes.tracer import Tracer
from exporter.checks.model import AirflowVerdicts
from exporter.model.facts import Run, RunKind
from exporter.problems.failed_runs import RunName
from exporter.problems.problem import Problem
from exporter.stats.timing.graph import Graph


class Candidate(NamedTuple):
    """A failed run that is offered for clearing."""

    run: Run
    waits: Mapping[str, Origins]
    """The tasks that failed while they waited for another DAG, each with the upstream causes of its failure."""
    doubt: str
    """Why the run is cleared only if a person selects it. Empty if the run is cleared by default."""


class Cascade:
    """Finds the runs to clear after a fault in the DAG whose id is `cause`.

    It is built from the current problems each time a person asks which runs would be cleared.
    """

    def __init__(
        self, cause: str, airflow: AirflowVerdicts, problems: Iterable[Problem], dismissed: Collection[RunName]
    ) -> None:
        # The evaluation's own RunGraph is not thread-safe, so build a separate one.
        facts = {dag_id: verdict.facts for dag_id, verdict in airflow.dags.items()}
        self.airflow = replace(airflow, run_graph=RunGraph(airflow.graph, facts, airflow.now))
        self.cause, self._dismissed = cause, dismissed
        self._tracer = Tracer(self.airflow, problems)

    def candidates(self) -> list[Candidate]:
        """Returns the root cause's failed runs and the runs that failed waiting for them, in clearing order."""
        found: dict[Run, Candidate] = {}
        for dag_id in dict.fromkeys([*self.airflow.graph.order, self.cause]):
            verdict = self.airflow.dags[dag_id]
            old = (each for each in verdict.old_failures if (dag_id, each.run.run_id) not in self._dismissed)
            for failure in (*verdict.live_failures, *old):
                waits = self._waits(failure.run)
                if dag_id == self.cause or any(map(self.is_tied_to_the_cause, waits.values())):
                    found[failure.run] = Candidate(failure.run, waits, self._doubt(failure.run))
        # A run that others need is offered even if it was dismissed, or is too old to be listed.
        for origin in [each for candidate in found.values() for waited in candidate.waits.values() for each in waited]:
            if origin.run and origin.trouble is Trouble.FAILED and origin.dag_id == self.cause:
                found.setdefault(origin.run, Candidate(origin.run, {}, self._doubt(origin.run)))
        return [found[run] for run in ClearingOrder(self.airflow).sort(found)]

    def is_tied_to_the_cause(self, origins: Origins) -> bool:
        return any(origin.dag_id == self.cause for origin in origins)

    def other_causes(self, origins: Origins) -> list[str]:
        """Returns the ids of the DAGs in `origins` (root causes) that still have a fault, except `self.cause`."""
        return sorted({each.dag_id for each in origins if each.dag_id != self.cause and not each.trouble.is_over})

    def unmet(self, run: Run, task_id: str) -> list[tuple[Run, TaskIds]]:
        """Returns the runs that a task waits for and whose awaited tasks have not succeeded, each with those tasks."""
        runs = self.airflow.run_graph
        awaited = ((other, task_ids) for other, task_ids, _ in runs.awaited(run, task_id))
        return [(other, ids) for other, ids in awaited if runs.of(other.dag_id).succeeded_at(other, ids) is None]

    def lineage(self, run: Run, task_ids: TaskIds) -> set[str]:
        """Returns `task_ids` and all tasks upstream of them in the run's DAG."""
        return self.airflow.run_graph.of(run.dag_id).lineage(run, task_ids)

    def upstream_first(self, dag_id: str, task_ids: Collection[str]) -> list[str]:
        structure = self.airflow.dags[dag_id].facts.structure
        known = [each for each in Graph(structure.downstream).order if each in task_ids] if structure else []
        return [*known, *sorted(set(task_ids).difference(known))]

    def _waits(self, run: Run) -> dict[str, Origins]:
        traced = {task.task_id: self._tracer.of_wait(run, task.task_id) for task in self._tracer.failed_waits(run)}
        return {task_id: origins for task_id, origins in traced.items() if origins}

    def _doubt(self, run: Run) -> str:
        failure = next((each for each in self.airflow.dags[run.dag_id].failure_history.all if each.run == run), None)
        if failure and failure.followed_by_success:
            return "a later run has succeeded, so it may overwrite newer data"
        if run.kind is RunKind.BACKFILL:
            return "it is part of a backfill"
        return "" if failure and failure.live else "it is an old run, so it may overwrite newer data"
