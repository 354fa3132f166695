"""Which of a DAG's own problems keep a run from starting, or a task from going on."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from exporter.causes.origin import Origin, Trouble
from exporter.checks.model import AirflowVerdicts
from exporter.model.facts import Run
from exporter.problems import kinds
from exporter.problems.kind import About, Kind
from exporter.problems.problem import Problem, problem_id

_OF_A_START = (kinds.OVERDUE, kinds.NOT_STARTING, kinds.DEADLOCK, kinds.WAITING_FOR_ASSET, kinds.NOT_TRIGGERED)


class Stoppages:
    def __init__(self, airflow: AirflowVerdicts, problems: Iterable[Problem]) -> None:
        self._airflow = airflow
        self._of_dag: dict[str, list[Problem]] = defaultdict(list)
        for problem in problems:
            if problem.kind.about is About.DAG:
                self._of_dag[problem.subject].append(problem)

    def of_start(self, run: Run) -> set[Origin]:
        listed = {_stopped(run.dag_id, each.id) for each in self._listed(run.dag_id, *_OF_A_START)}
        return self._pause(run) or self.of_import(run.dag_id) or listed

    def of_import(self, dag_id: str) -> set[Origin]:
        file = self._airflow.dags[dag_id].dag.broken_file
        return {_stopped(dag_id, problem_id(kinds.IMPORT_ERROR, file))} if file else set()

    def of_task(self, run: Run, task_id: str) -> set[Origin]:
        if run.dag_id not in self._of_dag:
            return self._pause(run)
        stuck = self._airflow.dags[run.dag_id].stuck
        is_stuck = any(task.run_id == run.run_id and task.task_id == task_id for task in stuck)
        return self._pause(run) or {
            _stopped(run.dag_id, problem.id)
            for problem in self._listed(run.dag_id, kinds.STUCK, kinds.APPROVAL, kinds.DEADLOCK)
            if problem.details.run_id == run.run_id
            and (problem.task == task_id or (is_stuck and problem.kind is kinds.STUCK))
        }

    def of_skip(self, run: Run) -> set[Origin]:
        return {_stopped(run.dag_id, problem.id) for problem in self._listed(run.dag_id, kinds.SKIPPED)}

    def of_absent(self, dag_id: str, moment: float) -> set[Origin]:
        """Empty if it was still there then."""
        deleted = self._listed(dag_id, kinds.DELETED)
        return {_stopped(dag_id, problem.id) for problem in deleted if problem.details.last_parsed <= moment}

    def _pause(self, run: Run) -> set[Origin]:
        verdict = self._airflow.dags[run.dag_id]
        if verdict.dag.paused:
            kind = kinds.PAUSED_BY_AIRFLOW if verdict.stops.paused_by_airflow else kinds.PAUSED
            return {_stopped(run.dag_id, problem_id(kind, run.dag_id))}
        return set()

    def _listed(self, dag_id: str, *wanted: Kind) -> Iterator[Problem]:
        return (problem for problem in self._of_dag.get(dag_id, ()) if problem.kind in wanted)


def _stopped(dag_id: str, problem: str) -> Origin:
    return Origin(Trouble.STOPPED, dag_id, problem=problem)
