"""Holds the changes and events that were found in Airflow's records, and attaches them to the problems."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from exporter.changes.events import FailedTry, Loss, lost_heartbeat
from exporter.checks.model import AirflowVerdicts
from exporter.model.records import ChangeKind
from exporter.problems import kinds
from exporter.problems.changes import Change, FailureEvent, LostWorker, OldCommit, Slowdown, WhatChanged
from exporter.problems.failed_runs import FailedRun
from exporter.problems.problem import Problem, problem_id
from exporter.settings import MINUTE
from exporter.words import count

ONE_DEPLOY = 2 * MINUTE
"""Files that changed within this time of each other came with one deploy."""
_DEPLOYED = (ChangeKind.CODE, ChangeKind.STRUCTURE)


class TryFindings(NamedTuple):
    event: FailureEvent | None = None
    old_commit: OldCommit | None = None


@dataclass(frozen=True)
class Findings:
    """The changes and events found so far for each failure and slowdown. One with no entry is yet to be examined."""

    failure_changes: Mapping[FailedTry, WhatChanged] = field(default_factory=dict)
    slowdown_changes: Mapping[str, WhatChanged] = field(default_factory=dict)
    """By DAG id."""
    tries: Mapping[FailedTry, TryFindings] = field(default_factory=dict)
    losses: Mapping[FailedTry, Loss] = field(default_factory=dict)
    lost_workers: Mapping[FailedTry, LostWorker] = field(default_factory=dict)
    last_edits: Mapping[tuple[str, ChangeKind], float] = field(default_factory=dict)
    """When each DAG's code and structure last changed."""


def own_tries(problem: Problem, airflow: AirflowVerdicts) -> list[FailedTry]:
    """Returns the tasks that failed in a problem's run, except those that failed while waiting for another DAG.

    The task to name in messages comes first. If the run failed with no failed task, the one entry is for the run
    itself. The list is empty if the problem is not a failed run.
    """
    details = problem.details
    if not isinstance(details, FailedRun):
        return []
    failures = airflow.dags[problem.subject].failure_history.all
    failure = next((each for each in failures if each.run.run_id == details.run_id), None)
    if failure is None:
        return []
    if not details.tasks:
        return [FailedTry.of(failure.run, None)]
    by_id = {task.task_id: task for task in failure.causes}
    return [FailedTry.of(failure.run, by_id[task.id]) for task in details.tasks if not task.waited]


def with_findings(problems: Sequence[Problem], airflow: AirflowVerdicts, findings: Findings) -> list[Problem]:
    """Returns `problems`, with what changed before each failed run and each slowdown attached to it.

    It also adds a problem for each lost worker that explains a failed run, and makes it that run's cause.
    Call this after problems are linked to their causes in other DAGs, and before `with_roots` finds the root causes.
    """
    tries = {problem.id: found for problem in problems if (found := own_tries(problem, airflow))}
    explained = [_explained(problem, tries.get(problem.id), findings) for problem in problems]
    return _with_lost_workers(_with_shared_deploys(explained), tries, findings.lost_workers)


def last_changes(problems: Iterable[Problem], findings: Findings) -> dict[tuple[str, ChangeKind], float]:
    """Returns the time of each DAG's latest change, by DAG id and kind of change.

    Edits of code and structure count for every DAG. Another change, such as to a Variable, counts only if it may have
    caused one of `problems`. A change of host or queue never counts.
    """
    times = dict(findings.last_edits)
    for problem in problems:
        changes = changes_of(problem)
        for change in changes.items if changes else ():
            if change.kind not in (ChangeKind.HOST, ChangeKind.QUEUE):
                key = problem.subject, change.kind
                times[key] = max(change.time, times.get(key, 0))
    return times


def changes_of(problem: Problem) -> WhatChanged | None:
    return problem.details.changes if isinstance(problem.details, FailedRun | Slowdown) else None


def _explained(problem: Problem, tries: Sequence[FailedTry] | None, findings: Findings) -> Problem:
    if problem.kind is kinds.GETTING_SLOWER and (changes := findings.slowdown_changes.get(problem.subject)):
        return replace(problem, details=Slowdown(changes))
    if not tries or not isinstance(problem.details, FailedRun):
        return problem
    first = tries[0]
    event, old_commit = findings.tries.get(first, TryFindings())
    lost = next((each for each in tries if each in findings.losses), None)
    if lost and (lost is first or event is None):
        event = lost_heartbeat(lost, findings.losses[lost])
    details = replace(problem.details, changes=findings.failure_changes.get(first), event=event, old_commit=old_commit)
    return replace(problem, details=details)


def _with_shared_deploys(problems: list[Problem]) -> list[Problem]:
    deploys = {
        problem.id: (problem.subject, deploy)
        for problem in problems
        if isinstance(problem.details, FailedRun) and (deploy := _deploy(problem.details.changes))
    }

    def with_the_others(problem: Problem) -> Problem:
        run = problem.details
        if problem.id not in deploys or not isinstance(run, FailedRun) or run.changes is None:
            return problem
        own = deploys[problem.id][1]
        others = {dag_id for dag_id, deploy in deploys.values() if _is_one_deploy(own, deploy)} - {problem.subject}
        changes = replace(run.changes, same_deploy=tuple(sorted(others)))
        return replace(problem, details=replace(run, changes=changes))

    return [with_the_others(problem) for problem in problems]


def _deploy(changes: WhatChanged | None) -> Change | None:
    """Returns the first of `changes` that looks like a deploy, or None.

    That is a new commit, or an edit of the DAG whose time is known to within ten minutes.
    """
    return next(
        (
            change
            for change in (changes.items if changes else ())
            if change.kind is ChangeKind.COMMIT or (change.kind in _DEPLOYED and _span(change) <= 5 * ONE_DEPLOY)
        ),
        None,
    )


def _span(change: Change) -> float:
    return change.time - (change.earliest or change.time)


def _is_one_deploy(one: Change, other: Change) -> bool:
    if ChangeKind.COMMIT in (one.kind, other.kind):
        return (one.kind, one.name) == (other.kind, other.name)
    return abs(one.time - other.time) <= ONE_DEPLOY


def _with_lost_workers(
    problems: list[Problem], tries: Mapping[str, Sequence[FailedTry]], workers: Mapping[FailedTry, LostWorker]
) -> list[Problem]:
    """Returns `problems` plus a problem for each lost worker, which is set as the cause of the runs that it failed.

    A lost worker is a run's cause only if every failed task in the run was lost with a worker.
    """
    failures = {problem.id for problem in problems if isinstance(problem.details, FailedRun)}
    lost_on: dict[str, LostWorker] = {}
    for problem in problems if workers else ():
        own = tries.get(problem.id, ())
        # If Airflow paused the DAG, that stays the cause: a person must unpause it even after the worker is back.
        may_get_a_cause = problem.cause is None or problem.cause in failures
        timed_out = isinstance(problem.details, FailedRun) and problem.details.also_timed_out
        if own and may_get_a_cause and all(each in workers for each in own) and not timed_out:
            lost_on[problem.id] = workers[own[0]]
    if not lost_on:
        return problems
    subjects = {problem.id: problem.subject for problem in problems}
    linked = []
    for problem in problems:
        if worker := lost_on.get(problem.id):
            problem = replace(problem, cause=problem_id(kinds.LOST_WORKER, worker.host), nearest_cause=None)
        elif problem.id in tries and problem.cause in lost_on and subjects[problem.cause] == problem.subject:
            # This failure was only grouped under another of its DAG, and the lost worker does not explain it.
            problem = replace(problem, cause=None, nearest_cause=None)
        linked.append(problem)
    by_host = defaultdict(list)
    for worker in lost_on.values():
        by_host[worker.host].append(worker)
    return [*linked, *map(_lost_worker_problem, by_host.values())]


def _lost_worker_problem(losses: Sequence[LostWorker]) -> Problem:
    """Returns one problem for a host that lost its tasks. `losses` has an entry for each time that this happened."""
    dags = tuple(sorted({dag_id for each in losses for dag_id in each.dags}))
    worker = LostWorker(losses[0].host, min(each.time for each in losses), dags)
    detail = f"tasks of {count(len(dags), 'DAG')} lost their heartbeat together"
    return Problem(kinds.LOST_WORKER, worker.host, detail, details=worker)
