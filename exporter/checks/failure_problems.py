"""Chooses which of a DAG's failed runs are reported, and describes each one as a problem."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from exporter.checks.failures import success_finder
from exporter.checks.model import AirflowVerdicts, DagVerdict, Failure, FailureHistory, FailureStatus
from exporter.masking import mask_secrets
from exporter.model.facts import DagFacts, Run, RunKind, Task
from exporter.model.links import Links, execution_date
from exporter.model.retention import FAILED_RUNS_HELD_FOR
from exporter.problems import kinds
from exporter.problems.failed_runs import NAMED_TASKS, FailedRun, FailedTask, RunName
from exporter.problems.problem import Problem
from exporter.words import count

_Roots = frozenset[tuple[str, str]]
"""Root causes in other DAGs, each as a DAG id and the id of the task at fault. The task id may be empty."""


class Blame(NamedTuple):
    """Which faults in one failed run are explained by problems in other DAGs."""

    waited: Mapping[str, _Roots] = {}
    """The root causes of each task that failed, or that the run's timeout cut off, while waiting for another DAG."""
    hung: str = ""
    """A task that was hung, for no reason in another DAG, when the run timed out. Set only together with `waited`."""


class ListedFailure(NamedTuple):
    """A failed run that is reported now, with the problem that reports it."""

    failure: Failure
    problem: Problem
    only_waited: bool
    """True if problems in other DAGs explain every fault for which this run is listed."""


class _Fault(NamedTuple):
    """One way in which a run failed, used to tell whether a newer run has failed in the same way."""

    task_id: str
    """Empty if the run itself failed, as by a timeout."""
    backfill: bool
    waited_for: _Roots
    """Empty if the fault is the run's own."""


def _no_blame(_: Run) -> Blame:
    return Blame()


def failure_problems(verdict: DagVerdict, airflow: AirflowVerdicts) -> Iterator[Problem]:
    """Yields the problems for the DAG's unrecovered failures, without looking for causes in other DAGs.

    For a DAG that depends on others, `exporter.causes` replaces these by calling `list_failures` again.
    """
    return (each.problem for each in list_failures(verdict, airflow.links))


def list_failures(
    verdict: DagVerdict, links: Links, blame_of: Callable[[Run], Blame] = _no_blame
) -> Iterator[ListedFailure]:
    """Yields the DAG's unrecovered failures that must be reported, each with its problem.

    These are the unfinished runs, the newest finished run, and each earlier run that failed in a way that no newer run
    did. `blame_of` says which of a run's tasks failed because of another DAG.
    """
    if not verdict.live_failures:
        return
    facts, shown = verdict.facts, set[_Fault]()
    has_succeeded_since = success_finder(facts)
    for failure in verdict.live_failures:
        run, blame = failure.run, blame_of(failure.run)
        faults = _faults_of(failure, blame)
        if failure.status is FailureStatus.EARLIER:
            if shown and run.id not in facts.tasks:
                # This run's tasks are no longer in memory, so its fault cannot be compared with the newer failures.
                continue
            faults = [each for each in faults if each not in shown and not has_succeeded_since(failure, each.task_id)]
        if faults:
            shown.update(faults)
            first = {fault.task_id for fault in faults}
            in_order = sorted(failure.causes, key=lambda task: task.task_id not in first)
            problem = failure_problem(facts, failure._replace(causes=tuple(in_order)), links, blame)
            yield ListedFailure(failure, problem, all(fault.waited_for for fault in faults))


def _faults_of(failure: Failure, blame: Blame) -> list[_Fault]:
    backfill = failure.run.kind is RunKind.BACKFILL
    faults = [_Fault(task.task_id, backfill, blame.waited.get(task.task_id, frozenset())) for task in failure.causes]
    if blame.hung or not faults:
        waited_for = frozenset(() if blame.hung else chain.from_iterable(blame.waited.values()))
        faults.append(_Fault("", backfill, waited_for))
    return faults


def failure_problem(facts: DagFacts, failure: Failure, links: Links, blame: Blame = Blame()) -> Problem:  # noqa: B008
    own_tasks_first = sorted(failure.causes, key=lambda task: task.task_id in blame.waited)
    run, failure = failure.run, failure._replace(causes=tuple(own_tasks_first))
    is_newest = failure.status is FailureStatus.FAILING
    own = (task.task_id for task in failure.causes if task.task_id not in blame.waited)
    return Problem(
        kinds.FAILING if is_newest else kinds.FAILED_TASK,
        facts.dag.dag_id,
        f"{_what_failed(facts, failure, blame)}; {_history(failure)}",
        failure.url(links),
        facts.dag,
        run_id="" if is_newest else run.run_id,
        task=next(own, blame.hung or (failure.causes[0].task_id if failure.causes else "")),
        details=_details(failure, links, blame),
    )


def _what_failed(facts: DagFacts, failure: Failure, blame: Blame) -> str:
    if blame.hung and all(task.task_id in blame.waited for task in failure.causes):
        return f"the run failed while {blame.hung} was hung"
    if not failure.causes:
        return "the run failed with no failed task" if failure.run.id in facts.tasks else "the run failed"
    label = failure.causes[0].label if len(failure.causes) == 1 else ""
    what = f"{failure.cause} ({mask_secrets(label)}) failed" if label else f"{failure.cause} failed"
    return f"{what}, blocking {count(failure.blocked_instances, 'task')}" if failure.blocked else what


def _history(failure: Failure) -> str:
    run, streak = failure.run, failure.streak
    if not run.finished:
        return "the run goes on"
    if failure.status is FailureStatus.FAILING:
        return f"broken for {count(streak.runs if streak else 1, 'run')}"
    if failure.live and failure.followed_by_success:
        return f"{run.run_id} is still failed, and the runs that passed since did other work"
    return f"{run.run_id} is still failed"


def _details(failure: Failure, links: Links, blame: Blame) -> FailedRun:
    run, streak = failure.run, failure.streak
    return FailedRun(
        run_id=run.run_id,
        run_state=run.state,
        due=run.due,
        time=failure.time,
        last_time=failure.last_time,
        tasks=tuple(_failed_task(task, task.task_id in blame.waited) for task in failure.causes),
        blocked=tuple(task.task_id for task in failure.blocked[:NAMED_TASKS]),
        blocked_count=len(failure.blocked),
        broken_runs=streak.runs if streak else 0,
        broken_since=streak.first.run_id if streak else None,
        url=links.run(run),
        log_url=failure.url(links) if failure.causes else "",
        backfill=run.kind is RunKind.BACKFILL,
        started=(run.started or 0) if run.finished else None,
        last_change=max(failure.time, run.ended or 0),
        execution_date=execution_date(run),
        newer_run_unfinished=failure.newer_run_unfinished,
        also_timed_out=bool(blame.hung),
        followed_by_success=failure.followed_by_success,
        last_good=(failure.last_good.run_id, execution_date(failure.last_good)) if failure.last_good else None,
    )


def _failed_task(task: Task, waited: bool) -> FailedTask:
    label = task.label and mask_secrets(task.label)
    return FailedTask(
        task.task_id, task.failed, task.instances, task.try_number, task.map_index, task.region, waited, label
    )


def failure_history(
    facts: DagFacts, failures: tuple[Failure, ...], links: Links, earlier: FailureHistory | None
) -> FailureHistory:
    """Returns the DAG's failures together with a problem that describes each one.

    Unchanged problems are reused from `earlier`, since a bad week can have hundreds of failures.
    """
    same_dag = earlier is not None and (earlier.dag, earlier.links) == (facts.dag._replace(next_due=None), links)
    known = {each.run.id: (each, earlier.problems[each.run.id]) for each in earlier.all} if earlier and same_dag else {}
    problems = {}
    for failure in failures:
        before, problem = known.get(failure.run.id, (None, None))
        if problem is None or before != failure:
            problem = replace(failure_problem(facts, failure, links), kind=kinds.FAILING, run_id="")
        problems[failure.run.id] = problem
    return FailureHistory(failures, problems, facts.dag._replace(next_due=None), links)


def past_problems(airflow: AirflowVerdicts, problems: Sequence[Problem]) -> Iterator[Problem]:
    """Yields a problem for each known failed run that `problems` does not report, such as a recovered one.

    Each DAG's failures come newest first.
    """
    listed: set[RunName] = {
        (each.subject, each.details.run_id) for each in problems if isinstance(each.details, FailedRun)
    }
    for dag_id, verdict in airflow.dags.items():
        history = verdict.failure_history
        past = [history.problems[each.run.id] for each in history.all if (dag_id, each.run.run_id) not in listed]
        if airflow.cleared_failures:
            past = sorted(
                [*past, *_cleared_problems(verdict, airflow)], key=lambda each: -each.details_as(FailedRun).due
            )
        yield from past


def _cleared_problems(verdict: DagVerdict, airflow: AirflowVerdicts) -> Iterator[Problem]:
    """Yields a problem for each failed run that somebody cleared before the service saw the failure."""
    facts = verdict.facts
    for pk in (airflow.cleared_failures.keys() & facts.tasks.keys()) - verdict.failure_history.problems.keys():
        tasks = tuple(sorted(airflow.cleared_failures[pk], key=lambda task: task.ended or 0))
        if (ended := tasks[-1].ended or 0) >= airflow.now - FAILED_RUNS_HELD_FOR:
            run = facts.runs_by_id[pk]._replace(state="failed", started=tasks[0].started, ended=ended)
            problem = failure_problem(facts, Failure(run, FailureStatus.FAILING, tasks, ()), airflow.links)
            yield replace(problem, details=replace(problem.details_as(FailedRun), cleared=True))
