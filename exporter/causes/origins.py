"""Where a wait or a failure really comes from, and which of a DAG's own problems stop its runs and tasks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

from exporter.checks.model import AirflowVerdicts
from exporter.model.facts import Run
from exporter.problems import kinds
from exporter.problems.details import DeletedDag, SkippedWork, StoppedRun
from exporter.problems.kind import About, Kind
from exporter.problems.problem import Problem, problem_id

_KEEP_A_RUN_FROM_STARTING = (
    kinds.OVERDUE,
    kinds.NOT_STARTING,
    kinds.DEADLOCK,
    kinds.WAITING_FOR_ASSET,
    kinds.NOT_TRIGGERED,
)


class Trouble(IntEnum):
    """What is wrong at an origin. Of several origins, the one with the lowest value is named first."""

    FAILED = 1
    """The run failed in a task of its own, or with no failed task."""
    STOPPED = 2
    """Stuck, overdue, paused, skipped, gone or the like."""
    SLOW = 3
    """The run is past its limit."""
    FIXED = 4
    """The run has been cleared, marked or tried again."""
    LATE = 5
    """The run is later than usual, which is no problem in itself."""

    @property
    def is_over(self) -> bool:
        """Nothing is wrong at the origin any more, though what waited for it may not have recovered."""
        return self >= Trouble.FIXED


class Origin(NamedTuple):
    trouble: Trouble
    dag_id: str
    run: Run | None = None
    problem: str = ""
    """For `STOPPED` and `SLOW`: the id of the problem that reports it."""
    moved: float = 0
    """For `FIXED` and `LATE`: when the run last made progress."""
    task_id: str = ""
    """For a skip: the task that was skipped."""


Origins = dict[Origin, str]
"""Maps each origin to the nearest DAG through which it has its effect. Empty if nothing explains the symptom."""


def together(each: Iterable[Origins]) -> Origins:
    return {origin: nearest for origins in each for origin, nearest in origins.items()}


def has_a_fault(origins: Origins) -> bool:
    return any(not origin.trouble.is_over for origin in origins)


def _stopped(dag_id: str, problem: str) -> Origins:
    return {Origin(Trouble.STOPPED, dag_id, problem=problem): dag_id}


class Stops:
    """Finds which known problems stop a DAG's runs or tasks, and returns them as root causes (`Origins`)."""

    def __init__(self, airflow: AirflowVerdicts, problems: Iterable[Problem]) -> None:
        self._airflow = airflow
        self._of_dag: dict[str, list[Problem]] = defaultdict(list)
        for problem in problems:
            if problem.kind.about is About.DAG:
                self._of_dag[problem.subject].append(problem)

    def of_start(self, run: Run) -> Origins:
        listed = together(
            _stopped(run.dag_id, each.id) for each in self._listed(run.dag_id, *_KEEP_A_RUN_FROM_STARTING)
        )
        return self._of_pause(run.dag_id) or self.of_import(run.dag_id) or listed

    def of_import(self, dag_id: str) -> Origins:
        file = self._airflow.dags[dag_id].dag.broken_file
        return _stopped(dag_id, problem_id(kinds.IMPORT_ERROR, file)) if file else {}

    def of_processes(self, run: Run) -> Origins:
        """Returns a dead scheduler or triggerer as an origin. Either stops a run before its tasks count as stuck."""
        if self._airflow.scheduler_silent:
            return _stopped(run.dag_id, problem_id(kinds.SCHEDULER, "scheduler"))
        tasks = self._airflow.dags[run.dag_id].facts.tasks.get(run.id, ())
        if self._airflow.installation.triggerer.down and any(task.state == "deferred" for task in tasks):
            return _stopped(run.dag_id, problem_id(kinds.TRIGGERER, "triggerer"))
        return {}

    def of_task(self, run: Run, task_id: str) -> Origins:
        if (paused := self._of_pause(run.dag_id)) or run.dag_id not in self._of_dag:
            return paused
        stuck = self._airflow.dags[run.dag_id].stuck
        is_stuck = any(task.run_id == run.run_id and task.task_id == task_id for task in stuck)
        return together(
            _stopped(run.dag_id, problem.id)
            for problem in self._listed(run.dag_id, kinds.STUCK, kinds.APPROVAL, kinds.DEADLOCK)
            if isinstance(problem.details, StoppedRun)
            and problem.details.run_id == run.run_id
            and (problem.task == task_id or (is_stuck and problem.kind is kinds.STUCK))
        )

    def of_skip(self, run: Run, task_id: str) -> Origins:
        """Returns an origin if the skip of this task, or of an upstream task, is already reported as a problem."""
        listed = list(self._listed(run.dag_id, kinds.SKIPPED))
        before = self._airflow.run_graph.of(run.dag_id).lineage(run, (task_id,)) if listed else set()
        return together(
            _stopped(run.dag_id, each.id)
            for each in listed
            if (work := each.details_as(SkippedWork)).run_id == run.run_id or before.intersection(work.tasks)
        )

    def of_deleted(self, dag_id: str, moment: float) -> Origins:
        """Returns the DAG's deletion as an origin, or nothing if the DAG still existed at `moment`."""
        deleted = self._listed(dag_id, kinds.DELETED)
        return together(
            _stopped(dag_id, each.id) for each in deleted if each.details_as(DeletedDag).last_parsed <= moment
        )

    def _of_pause(self, dag_id: str) -> Origins:
        verdict = self._airflow.dags[dag_id]
        if not verdict.dag.paused:
            return {}
        return _stopped(
            dag_id, problem_id(kinds.PAUSED if verdict.paused_by_a_person else kinds.PAUSED_BY_AIRFLOW, dag_id)
        )

    def _listed(self, dag_id: str, *wanted: Kind) -> Iterator[Problem]:
        return (problem for problem in self._of_dag.get(dag_id, ()) if problem.kind in wanted)
