"""The problem that stands for each origin. Where the list has none, one is made."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from exporter.causes.aftermath import aftermath_problem
from exporter.causes.origin import Origin, Trouble
from exporter.checks.failures import failure_problem
from exporter.checks.model import AirflowVerdicts, Failure, FailureStatus
from exporter.checks.pauses import paused_problem
from exporter.model.facts import Run
from exporter.problems import kinds
from exporter.problems.problem import Problem, problem_id


class Roots:
    def __init__(self, airflow: AirflowVerdicts, listed: Sequence[Problem], own_failures: Mapping[str, str]) -> None:
        """`own_failures` has, for each DAG that fails in a task of its own, the id of the problem that says so."""
        self._airflow, self._own_failures = airflow, own_failures
        self._listed = {problem.id for problem in listed}
        self._older_failures: dict[str, Run] = {}
        self._pauses: set[str] = set()
        self._aftermaths: dict[str, set[Origin]] = defaultdict(set)
        self._to_clear: dict[str, dict[Run, str]] = defaultdict(dict)

    def insist_on(self, origin: Origin) -> None:
        """It explains something that is wrong, so it is a problem even if it would be none by itself."""
        if self._listed_id(origin):
            return
        if origin.trouble is Trouble.FAILED and origin.run:
            # The oldest, so that the id lasts.
            known = self._older_failures.get(origin.dag_id, origin.run)
            self._older_failures[origin.dag_id] = min(known, origin.run, key=lambda run: run.due)
        elif origin.trouble >= Trouble.FIXED:
            self._aftermaths[origin.dag_id].add(origin)
        elif origin.problem == problem_id(kinds.PAUSED, origin.dag_id):
            self._pauses.add(origin.dag_id)

    def note_failed(self, origin: Origin, run: Run, task_id: str) -> None:
        if origin.trouble >= Trouble.FIXED:
            self._to_clear[origin.dag_id].setdefault(run, task_id)

    def id_of(self, origin: Origin) -> str | None:
        """None if it is no problem. Ask once all have been insisted on."""
        dag_id = origin.dag_id
        if listed := self._listed_id(origin):
            return listed
        if origin.problem:
            return origin.problem if dag_id in self._pauses else None
        if run := self._older_failures.get(dag_id):
            return problem_id(kinds.FAILED_TASK, dag_id, run.run_id)
        if origin.trouble >= Trouble.FIXED and dag_id in self._aftermaths:
            return problem_id(kinds.TO_CLEAR if dag_id in self._to_clear else kinds.CATCHING_UP, dag_id)
        return None

    def made(self) -> Iterator[Problem]:
        airflow = self._airflow
        yield from (paused_problem(airflow.dags[dag_id], airflow) for dag_id in sorted(self._pauses))
        # In a cycle, a failure that is listed as explained can be its own origin.
        yield from (
            each for each in map(self._older_failure, self._older_failures.values()) if each.id not in self._listed
        )
        for dag_id in sorted(self._aftermaths.keys() - self._older_failures.keys()):
            yield aftermath_problem(dag_id, self._aftermaths[dag_id], self._to_clear.get(dag_id, {}), airflow)

    def _listed_id(self, origin: Origin) -> str | None:
        if origin.problem:
            return origin.problem if origin.problem in self._listed else None
        if own := self._own_failures.get(origin.dag_id):
            return own
        slow = problem_id(kinds.RUNNING_LONG, origin.dag_id, origin.run.run_id if origin.run else "")
        return slow if origin.trouble is Trouble.LATE and slow in self._listed else None

    def _older_failure(self, run: Run) -> Problem:
        """Newer runs have passed, or the DAG has been paused, but it is this run that others need."""
        verdict = self._airflow.dags[run.dag_id]
        tasks = verdict.facts.tasks.get(run.id, ())
        causes = sorted((task for task in tasks if task.failed), key=lambda task: task.ended or 0)
        failure = Failure(run, FailureStatus.EARLIER, tuple(causes), tuple(task for task in tasks if task.blocked))
        what = f"{failure.cause} failed in {run.run_id}" if causes else f"{run.run_id} failed"
        problem = failure_problem(verdict, failure, self._airflow.links)
        return replace(problem, kind=kinds.FAILED_TASK, run_id=run.run_id, detail=f"{what}, and that run is needed")
