"""Matches each root cause that was found upstream to a problem, and creates one if no check has reported it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from exporter.causes.origins import Origin, Trouble
from exporter.causes.to_clear import ClearingOrder, Leftovers, first_failed_task, leftovers_problem, old_runs_problem
from exporter.checks.failure_problems import Blame, failure_problem
from exporter.checks.failures import failure_of
from exporter.checks.model import AirflowVerdicts, Failure
from exporter.checks.pauses import paused_problem
from exporter.model.facts import Run, RunKind
from exporter.model.retention import newest_first
from exporter.problems import kinds
from exporter.problems.details import SkippedWork
from exporter.problems.failed_runs import RunName
from exporter.problems.problem import Problem, problem_id


class Roots:
    """Matches each root cause that was found upstream (an `Origin`) to a problem, and creates the missing problems.

    Call `require` for every cause that needs a problem, then the `note_` methods, and only then `id_of` and `made`.
    """

    def __init__(
        self,
        airflow: AirflowVerdicts,
        listed: Sequence[Problem],
        own_failures: Mapping[str, Problem],
        dismissed: frozenset[RunName],
        blame_of: Callable[[Run], Blame],
    ) -> None:
        self._airflow, self._blame_of = airflow, blame_of
        self._own_failures = own_failures
        """The main problem of each DAG that fails for a reason of its own, by DAG id."""
        self._listed = {problem.id for problem in listed}
        self._old: dict[str, dict[Run, Failure]] = {
            dag_id: {each.run: each for each in verdict.old_failures if (dag_id, each.run.run_id) not in dismissed}
            for dag_id, verdict in airflow.dags.items()
            if verdict.failure_history.all
        }
        self._live = {
            failure.run
            for dag_id in own_failures
            for failure in airflow.dags[dag_id].failure_history.all
            if failure.live
        }
        self._needed_runs: dict[str, set[Run]] = defaultdict(set)
        self._stops: dict[str, Problem] = {}
        self._leftovers: dict[str, Leftovers] = defaultdict(Leftovers)

    def require(self, origin: Origin) -> None:
        """Makes sure that a problem reports this root cause, by adding one if no check has.

        Even a pause or a single skipped task, which is no problem by itself, becomes one when it holds up another DAG.
        """
        dag_id, run = origin.dag_id, origin.run
        if self._listed_id(origin):
            return
        if origin.trouble is Trouble.FAILED and run:
            self._needed_runs[dag_id].add(run)
        elif origin.trouble.is_over:
            self._leftovers[dag_id].origins.add(origin)
        elif origin.problem == problem_id(kinds.PAUSED, dag_id):
            self._stops[origin.problem] = paused_problem(self._airflow.dags[dag_id], self._airflow)
        elif origin.problem == problem_id(kinds.SKIPPED, dag_id) and run:
            self._stops[origin.problem] = self._skip(run, origin.task_id)

    def note_failed_wait(self, origin: Origin, run: Run, task_id: str) -> None:
        """Adds `run` to the runs to clear, if the upstream fault (`origin`) that made its sensor fail is now over.

        This is for a failure that has not recovered or expired. See `note_old_failed_wait` for the others.
        """
        if origin.trouble.is_over and not self._listed_id(origin) and self._has_live_leftovers(origin.dag_id):
            self._leftovers[origin.dag_id].runs.setdefault(run, task_id)

    def note_old_failed_wait(self, origin: Origin, run: Run, task_id: str) -> None:
        """Adds `run`, an old failure that no longer pages, to the runs to clear after the upstream fault `origin`.

        That fault must be over, or be an old failure too. In the second case, the upstream run is added as well.
        """
        failure = self._old[run.dag_id].get(run)
        needed = self._old.get(origin.dag_id, {}).get(origin.run) if origin.run else None
        if failure is None or origin.dag_id == run.dag_id or not (origin.trouble.is_over or needed):
            return
        leftovers = self._leftovers[origin.dag_id]
        leftovers.old_origins.add(origin)
        leftovers.runs.setdefault(run, task_id)
        leftovers.old[run] = failure
        if needed and origin.trouble is Trouble.FAILED:
            leftovers.runs[needed.run], leftovers.old[needed.run] = first_failed_task(needed), needed

    def id_of(self, origin: Origin) -> str | None:
        """Returns the id of the problem that reports this root cause, or None if no problem does."""
        dag_id = origin.dag_id
        if listed := self._listed_id(origin):
            return listed
        if origin.problem:
            return origin.problem if origin.problem in self._stops else None
        if origin.trouble is Trouble.FAILED:
            needed = self._needed_runs.get(dag_id)
            # The oldest run is the root cause, so that the problem keeps its id while newer ones fail.
            return problem_id(kinds.FAILED_TASK, dag_id, newest_first(needed)[-1].run_id) if needed else None
        if self._has_live_leftovers(dag_id):
            return problem_id(kinds.TO_CLEAR if self._leftovers[dag_id].runs else kinds.CATCHING_UP, dag_id)
        return None

    def made(self) -> Iterator[Problem]:
        """Yields the problems that no check has reported: the added root causes, and the runs left to clear."""
        yield from (self._stops[name] for name in sorted(self._stops))
        needed = {run: problem for dag_id in self._needed_runs for run, problem in self._needed_problems(dag_id)}
        # In a cycle of waits, a failure can be its own cause, and is then already listed.
        yield from (each for each in needed.values() if each.id not in self._listed)
        order = ClearingOrder(self._airflow)
        yield from (leftovers_problem(dag_id, self._leftovers[dag_id], order) for dag_id in sorted(self._leftovers))
        for dag_id, old in self._old.items():
            to_clear = self._leftovers[dag_id].runs if dag_id in self._leftovers else {}
            if rest := [each for run, each in old.items() if run not in to_clear and run not in needed]:
                yield old_runs_problem(rest, self._airflow)

    def _has_live_leftovers(self, dag_id: str) -> bool:
        return dag_id in self._leftovers and bool(self._leftovers[dag_id].origins)

    def _listed_id(self, origin: Origin) -> str | None:
        if origin.problem:
            return origin.problem if origin.problem in self._listed else None
        if origin.run is None:
            return None
        if origin.trouble is Trouble.LATE:
            slow = problem_id(kinds.RUNNING_LONG, origin.dag_id, origin.run.run_id)
            return slow if slow in self._listed else None
        if (own := self._own_failures.get(origin.dag_id)) is None:
            return None
        if origin.trouble is Trouble.FAILED:
            return own.id if origin.run in self._live else None
        # This run has been fixed, but the fault is not over while another run keeps the DAG failing.
        return own.id if own.kind is not kinds.FAILED_TASK and origin.run not in self._live else None

    def _needed_problems(self, dag_id: str) -> Iterator[tuple[Run, Problem]]:
        """Yields the DAG's oldest needed run and each newer one that failed in a further task, with their problems."""
        facts, own = self._airflow.dags[dag_id].facts, self._own_failures.get(dag_id)
        cause, named = own.id if own else None, set[tuple[bool, str]]()
        for run in reversed(newest_first(self._needed_runs[dag_id])):
            failure = failure_of(facts, run)
            # A backfill's failure is never the same fault as a scheduled run's.
            task_ids = [task.task_id for task in failure.causes] or [""]
            faults = {(run.kind is RunKind.BACKFILL, task_id) for task_id in task_ids}
            if not faults <= named:
                problem = self._needed_run(failure, cause)
                cause, named = cause or problem.id, named | faults
                yield run, problem

    def _needed_run(self, failure: Failure, cause: str | None) -> Problem:
        """Reports a failed run that other DAGs wait for, although newer runs succeeded or the DAG has been paused."""
        run, facts = failure.run, self._airflow.dags[failure.run.dag_id].facts
        what = f"{failure.cause} failed in {run.run_id}" if failure.causes else f"{run.run_id} failed"
        problem = failure_problem(facts, failure, self._airflow.links, self._blame_of(run))
        return replace(problem, detail=f"{what}, and that run is needed", cause=cause)

    def _skip(self, run: Run, task_id: str) -> Problem:
        """Reports a skipped task that keeps another DAG from starting. A single skip is otherwise no problem."""
        return Problem(
            kinds.SKIPPED,
            run.dag_id,
            f"{task_id} was skipped in {run.run_id}, so it started no other DAG",
            self._airflow.links.run(run),
            self._airflow.dags[run.dag_id].dag,
            task=task_id,
            details=SkippedWork(run.run_id, (task_id,)),
        )
