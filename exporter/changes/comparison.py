"""Chooses the two runs to compare when asking what changed: the last good run, and the first failed or slow one."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from exporter.model.facts import DagFacts, Run, TaskKey

EARLIER_SUCCESSES = 5
"""How many successes before the last one are examined, to find the changes that happen routinely."""


class Execution(NamedTuple):
    """One execution of a task (its latest try in a run) or of a whole DAG run, with its start and end times."""

    run_id: str
    started: float
    ended: float
    map_index: int = -1


class Comparison(NamedTuple):
    """The first failed or slow execution of a DAG or task, and the earlier successes to compare it with.

    Further failures of the same task give an equal `Comparison`, so it is the cache key for the changes found.
    """

    dag_id: str
    task_id: str
    """Empty if whole runs are compared."""
    successes: tuple[Execution, ...]
    """Newest first, and never empty."""
    bad: Execution

    @property
    def good(self) -> Execution:
        return self.successes[0]

    @property
    def spans_between_successes(self) -> list[tuple[float, float]]:
        """The (start, end) of each period from the start of one earlier success to the start of the next."""
        return [(earlier.started, later.started) for later, earlier in pairwise(self.successes)]

    def is_the_same_as(self, other: "Comparison") -> bool:
        """Whether both compare the same last success with the same bad execution of the same task.

        Older successes are ignored, because they drop out of memory as time passes.
        """
        return (*self[:2], self.good.run_id, self.bad) == (*other[:2], other.good.run_id, other.bad)

    def task_in(self, execution: Execution) -> TaskKey:
        return self.dag_id, execution.run_id, self.task_id


def compare_failure(facts: DagFacts, run_id: str, task_id: str) -> Comparison | None:
    """Pairs the first of the task's consecutive failures, up to the run `run_id`, with the successes before it.

    Returns None if no earlier success is in memory. Runs are ordered by when they ended, not by logical date.
    """
    outcomes = sorted(_outcomes(facts, task_id), key=lambda each: each[0].ended, reverse=True)
    own = next((execution for execution, _ in outcomes if execution.run_id == run_id), None)
    if own is None:
        return None
    earlier = [each for each in outcomes if each[0].ended <= own.ended and each[0] is not own]
    successes = [execution for execution, succeeded in earlier if succeeded][: 1 + EARLIER_SUCCESSES]
    if not successes:
        return None
    failures = [execution for execution, succeeded in earlier if not succeeded and execution.ended > successes[0].ended]
    return Comparison(facts.dag.dag_id, task_id, tuple(successes), failures[-1] if failures else own)


def compare_step_up(facts: DagFacts, first_slow_run: int) -> Comparison | None:
    """Returns the first slow run of a lasting slowdown with the successes before it, or None if there are none.

    `first_slow_run` is a `Run.id`.
    """
    slow = _of_run(facts.runs_by_id[first_slow_run])
    succeeded = (_of_run(run) for run in facts.runs if run.state == "success")
    successes = sorted((each for each in succeeded if each.ended < slow.ended), key=lambda each: -each.ended)
    return Comparison(facts.dag.dag_id, "", tuple(successes[: 1 + EARLIER_SUCCESSES]), slow) if successes else None


def _outcomes(facts: DagFacts, task_id: str) -> Iterator[tuple[Execution, bool]]:
    """Yields each finished execution of the task, and whether it succeeded.

    The run's own state is used if `task_id` is empty, or if the run's tasks are no longer in memory.
    """
    for run in facts.runs:
        if not task_id or run.id not in facts.tasks:
            if run.finished:
                yield _of_run(run), run.state == "success"
        elif (task := facts.task(run, task_id)) and (task.failed or (task.state == "success" and task.started)):
            ended = task.ended or task.last_ended or task.started or _of_run(run).ended
            yield Execution(run.run_id, task.started or ended, ended, task.map_index), not task.failed


def _of_run(run: Run) -> Execution:
    started = run.started or run.ended or run.due
    return Execution(run.run_id, started, run.ended or started)
