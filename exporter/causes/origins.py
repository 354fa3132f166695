"""Defines `Origin`, the DAG or run that is the root cause of a wait, a failure or a delay further downstream.

`Stops` finds the origins that the checks have already reported as problems, such as a pause or a stuck task.
"""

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
    """What is wrong with the DAG or run that holds up others. Of several causes, the lowest value is named first."""

    FAILED = 1
    """The run failed in a task of its own, or with no failed task."""
    STOPPED = 2
    """The DAG or run cannot go on: for example, it is stuck, overdue, paused, skipped or deleted."""
    SLOW = 3
    """The run has lasted long enough to be reported as `running long`."""
    FIXED = 4
    """The run has been cleared, marked as a success or retried."""
    LATE = 5
    """The run is later than usual, which is no problem in itself."""

    @property
    def is_over(self) -> bool:
        """Whether the upstream run needs no more fixing. The runs that waited for it may not have recovered yet."""
        return self >= Trouble.FIXED


class Origin(NamedTuple):
    """The DAG or run that is the root cause of a wait, a failure or a delay, and what is wrong with it."""

    trouble: Trouble
    dag_id: str
    run: Run | None = None
    problem: str = ""
    """For `STOPPED` and `SLOW`: the id of the problem that reports it."""
    moved: float = 0
    """For `FIXED` and `LATE`: when the run last made progress."""
    task_id: str = ""
    """The task that failed or was skipped. Empty if the trouble is with the whole run or DAG."""


Origins = dict[Origin, str]
"""A symptom's root causes, each mapped to the next DAG on the way up to it. Empty if nothing explains the symptom."""


def together(each: Iterable[Origins]) -> Origins:
    return {origin: nearest for origins in each for origin, nearest in origins.items()}


def has_a_fault(origins: Origins) -> bool:
    return any(not origin.trouble.is_over for origin in origins)


def _stopped(dag_id: str, problem: str) -> Origins:
    return {Origin(Trouble.STOPPED, dag_id, problem=problem): dag_id}


class Stops:
    """Looks up the known problems that stop a DAG's runs or tasks, such as a pause, an import error or a stuck task.

    Each method returns them as root causes (`Origins`), which are empty if there is no such problem.
    """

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
        """Returns the root cause if a dead scheduler or triggerer stops the run. Otherwise the result is empty.

        The triggerer counts only if the run has a deferred task. This does not wait for tasks to be reported as stuck.
        """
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
        """Returns the root causes of this task's skip, or an empty result if none is known.

        They are the `skipped` problems about this run, this task or one of its upstream tasks.
        """
        listed = list(self._listed(run.dag_id, kinds.SKIPPED))
        before = self._airflow.run_graph.of(run.dag_id).lineage(run, (task_id,)) if listed else set()
        return together(
            _stopped(run.dag_id, each.id)
            for each in listed
            if (work := each.details_as(SkippedWork)).run_id == run.run_id or before.intersection(work.tasks)
        )

    def of_deleted(self, dag_id: str, moment: float) -> Origins:
        """Returns the DAG's `deleted` problem as a cause. Empty if there is none, or the DAG existed at `moment`."""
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
