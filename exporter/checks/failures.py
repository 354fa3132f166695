"""Finds each DAG's failed runs and tasks, decides whether they have recovered, and reports the rest as problems.

A failure is *live* until a later success recovers it, somebody clears or marks the run, or it grows too old. After
that, a run that is still failed is *old*: it no longer pages, and `exporter/causes/to_clear.py` keeps it listed.
"""

from bisect import bisect_right
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from functools import cache
from heapq import nlargest
from itertools import islice, takewhile
from math import inf
from typing import NamedTuple

from exporter.checks.model import AirflowVerdicts, DagVerdict, Failure, FailureHistory, FailureStatus, Streak
from exporter.masking import mask_secrets
from exporter.model.facts import NO_CONF, DagFacts, Release, Run, RunKind, Structure, Task, newest_finished
from exporter.model.links import Links, execution_date
from exporter.model.retention import FAILED_RUNS_HELD_FOR, is_recent
from exporter.problems import kinds
from exporter.problems.failed_runs import NAMED_TASKS, FailedRun, FailedTask, RunName
from exporter.problems.problem import Problem
from exporter.thresholds import Thresholds
from exporter.words import count


def went_wrong(facts: DagFacts, run: Run) -> bool:
    """Whether the run failed, or has a failed task and has not been marked as a success by hand."""
    tasks = facts.tasks.get(run.id, ())
    if run.state == "failed":
        return True
    if not any(task.failed for task in tasks):
        return False
    return run.state != "success" or not _was_marked_as_success(tasks, facts.structure)


def _was_marked_as_success(tasks: Sequence[Task], structure: Structure | None) -> bool:
    """Whether somebody marked this green run, which has a failed task, as a success.

    Airflow itself fails a run in which a leaf task failed or was `upstream_failed`.
    """
    bad = [task for task in tasks if task.failed or task.blocked]
    if structure:
        return any(task.task_id in structure.leaves for task in bad)
    # The leaf tasks are unknown. A leaf that made the run green must have finished after the failed task.
    last_good = max((task.ended or 0 for task in tasks if task not in bad), default=0)
    return any((task.ended or task.started or 0) > last_good for task in bad)


def _end_of(run: Run) -> float:
    return run.ended or run.started or run.due


def paused_by_airflow(facts: DagFacts, release: Release, thresholds: Thresholds, now: float) -> bool:
    """Whether Airflow seems to have paused the DAG: it is paused, and its last `pauses_after` runs all failed.

    After `unscheduled_failing_for`, the DAG counts as an ordinary paused DAG.
    """
    limit = facts.dag.pauses_after
    if not facts.dag.paused or limit <= 0:
        return False
    finished = [run for run in facts.runs if run.finished]
    # Clearing a run overwrites when it was first queued, so try the order by due time as well as Airflow's.
    for newest in finished[:limit], nlargest(limit, finished, key=lambda run: _airflow_sort_key(run, release)):
        all_failed = len(newest) == limit and all(run.state == "failed" for run in newest)
        if all_failed and now - max(map(_end_of, newest)) <= thresholds.unscheduled_failing_for:
            return True
    return False


def _airflow_sort_key(run: Run, release: Release) -> float:
    """Returns the key by which Airflow orders runs.

    Airflow 2 uses the logical date. Airflow 3 uses `run_after`, which for a manual run is when the run was triggered.
    """
    if release is not Release.V3:
        return run.logical_date or run.due
    return max(run.due, run.queued or 0) if run.kind is RunKind.TRIGGERED else run.due


def judge_streak(facts: DagFacts, paused_by_airflow: bool, thresholds: Thresholds, now: float) -> Streak | None:
    """Returns how many of the DAG's newest finished runs went wrong in a row, and the first of them.

    Returns None if the newest went well, a person has paused the DAG, or an unscheduled DAG's failure has expired.
    """
    bad = list(takewhile(lambda run: went_wrong(facts, run), (run for run in facts.runs if run.finished)))
    if not bad or (facts.dag.paused and not paused_by_airflow):
        return None
    if facts.dag.schedule.by_hand_only and now - _end_of(bad[0]) > thresholds.unscheduled_failing_for:
        return None
    return Streak(len(bad), bad[-1])


def _recovers(later: Run, succeeded_at: float, failed: Run, failed_at: float) -> bool:
    """Whether a success in `later`, a run that is due after `failed`, shows that the failure's cause is gone."""
    if failed.kind is RunKind.BACKFILL:
        return succeeded_at >= failed_at
    if succeeded_at < min(failed.started or failed_at, failed_at):
        # The failed run was cleared or triggered for an old date after that success.
        return False
    confs = {run.conf_hash if run.kind is RunKind.TRIGGERED else NO_CONF for run in (later, failed)}
    if None in confs:
        return (later.started or later.due) >= (failed.ended or failed_at)
    return len(confs) == 1


def _sort_key(run: Run) -> tuple[float, int]:
    return run.due, run.id


class _Successes:
    """A DAG's successful runs, searchable for those before or after a failed run."""

    def __init__(self, facts: DagFacts, has_failed_task: Callable[[Run], bool]) -> None:
        green = (run for run in reversed(facts.runs) if run.state == "success")
        self._oldest_first = [run for run in green if not (has_failed_task(run) and went_wrong(facts, run))]

    def first_to_recover(self, failed: Run, failed_at: float) -> Run | None:
        """Returns the later run whose success first showed that the fault is gone, or None."""
        first = None
        for run in self._after(failed):
            # Runs can overlap, but one that is due after that success cannot have ended before it.
            if first and run.due >= _end_of(first):
                break
            if _recovers(run, _end_of(run), failed, failed_at) and (not first or _end_of(run) < _end_of(first)):
                first = run
        return first

    def any_since(self, failed: Run, failed_at: float) -> bool:
        return any(_end_of(run) >= failed_at for run in self._after(failed))

    def last_before(self, failed: Run) -> Run | None:
        position = bisect_right(self._oldest_first, _sort_key(failed), key=_sort_key)
        return self._oldest_first[position - 1] if position else None

    def _after(self, run: Run) -> Iterator[Run]:
        return islice(self._oldest_first, bisect_right(self._oldest_first, _sort_key(run), key=_sort_key), None)


def judge_failures(
    facts: DagFacts, with_failed_tasks: Container[int], streak: Streak | None, thresholds: Thresholds, now: float
) -> tuple[Failure, ...]:
    """Returns the DAG's runs that failed or have a failed task, newest first, each with whether it has recovered.

    A recovered or expired failure is included only if it ended in the last day or within `failed_runs_for`.
    `with_failed_tasks` holds the `Run.id` of each run that has a failed task.
    """
    bad = _runs_gone_wrong(facts, with_failed_tasks, now)
    if not bad:
        return ()
    successes = _Successes(facts, lambda run: run.id in with_failed_tasks)
    newest, last_unfinished = newest_finished(facts.runs), max((run.due for run in facts.unfinished_runs), default=0)
    runs_in_streak, failures = streak.runs if streak else 0, []
    for run in bad:
        failure = failure_of(facts, run)._replace(recent=is_recent(run, now), last_good=successes.last_before(run))
        if not run.finished:
            failure = _as_unfinished(failure, streak)
        elif run is newest and streak:
            failure = failure._replace(status=FailureStatus.FAILING, live=True)
        else:
            failure = _with_its_outcome(failure, facts, successes, thresholds, now)
        if run.finished and streak and runs_in_streak > 0:
            failure, runs_in_streak = failure._replace(streak=streak._replace(runs=runs_in_streak)), runs_in_streak - 1
        if failure.live:
            failure = failure._replace(newer_run_unfinished=last_unfinished > run.due)
        if failure.live or failure.recent or failure.old:
            failures.append(failure)
    return tuple(failures)


def _runs_gone_wrong(facts: DagFacts, with_failed_tasks: Container[int], now: float) -> list[Run]:
    suspects = [run for run in facts.runs if run.state == "failed" or run.id in with_failed_tasks]
    return [run for run in suspects if went_wrong(facts, run) and (run.finished or is_recent(run, now))]


def _as_unfinished(failure: Failure, streak: Streak | None) -> Failure:
    """Returns `failure` marked as a current failure in a run that is still going.

    The result carries `streak`, the DAG's consecutive failed runs. This run is counted in it unless it is older than
    all of them.
    """
    extends = streak is not None and failure.run.due > streak.first.due
    so_far = streak and streak._replace(runs=streak.runs + extends)
    return failure._replace(status=FailureStatus.UNFINISHED, live=True, streak=so_far)


def _with_its_outcome(
    failure: Failure, facts: DagFacts, successes: _Successes, thresholds: Thresholds, now: float
) -> Failure:
    """Returns a finished run's failure, marked as recovered by a later run, expired by age, or still unrecovered."""
    run, age = failure.run, now - _end_of(failure.run)
    recovered_by = successes.first_to_recover(run, failure.time)
    # A manual run or a backfill may never be repeated, so its failure has to expire instead.
    ends_by_age = facts.dag.schedule.by_hand_only or run.kind is not RunKind.SCHEDULED
    live = recovered_by is None and not (ends_by_age and age > thresholds.unscheduled_failing_for)
    return failure._replace(
        live=live,
        old=not live and age <= thresholds.failed_runs_for,
        recovered_by=recovered_by,
        followed_by_success=recovered_by is not None or successes.any_since(run, failure.time),
    )


def failure_of(facts: DagFacts, run: Run) -> Failure:
    """Builds a `Failure` from the run's own tasks, without looking at the DAG's other runs."""
    tasks = facts.tasks.get(run.id, ())
    failed = sorted((task for task in tasks if task.failed), key=lambda task: task.ended or task.started or inf)
    return Failure(run, FailureStatus.EARLIER, tuple(failed), tuple(task for task in tasks if task.blocked))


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


def success_after(verdict: DagVerdict, run_id: str, due: float, failed_at: float) -> Run | None:
    """Returns the successful run which shows that the failure of the run `run_id` is over, or None.

    That is a later run, or the same run if it has since succeeded. `run_id` may have been cleared or deleted.
    """
    facts = verdict.facts
    if failure := next((each for each in verdict.failure_history.all if each.run.run_id == run_id), None):
        return failure.recovered_by
    run = next((run for run in facts.runs if run.run_id == run_id), None)
    if run and run.state == "success" and not went_wrong(facts, run):
        return run
    run = run or Run(0, facts.dag.dag_id, run_id, RunKind.SCHEDULED, "failed", due, due, None, None, 0)
    # A run that is being tried again has not ended, so it overlaps every run since.
    as_it_failed = run._replace(started=failed_at, ended=failed_at if run.finished else inf)
    return _Successes(facts, lambda run: run.id in facts.tasks).first_to_recover(as_it_failed, failed_at)


class Blame(NamedTuple):
    """Which faults in one failed run are explained by problems in other DAGs."""

    waited: frozenset[str] = frozenset()
    """The tasks that failed, or were cut off by the run's timeout, while waiting for a DAG with a problem."""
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
    waited: bool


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
    has_succeeded_since = _success_finder(facts)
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
            yield ListedFailure(failure, problem, all(fault.waited for fault in faults))


def _faults_of(failure: Failure, blame: Blame) -> list[_Fault]:
    backfill = failure.run.kind is RunKind.BACKFILL
    faults = [_Fault(task.task_id, backfill, task.task_id in blame.waited) for task in failure.causes]
    if blame.hung or not faults:
        faults.append(_Fault("", backfill, bool(blame.waited) and not blame.hung))
    return faults


def _success_finder(facts: DagFacts) -> Callable[[Failure, str], bool]:
    """Returns a function of (failure, task id) that says whether that task has since succeeded in a later run."""

    @cache
    def successes_of(task_id: str) -> list[tuple[Run, float]]:
        tasks = ((run, facts.task(run, task_id)) for run in facts.runs if run.id in facts.tasks)
        return [(run, task.ended or _end_of(run)) for run, task in tasks if task and task.state == "success"]

    def has_succeeded_since(failure: Failure, task_id: str) -> bool:
        failed = failure.run
        later = takewhile(lambda each: _sort_key(each[0]) > _sort_key(failed), successes_of(task_id))
        return any(
            (run.kind is RunKind.BACKFILL) == (failed.kind is RunKind.BACKFILL)
            and _recovers(run, ended, failed, failure.time)
            for run, ended in later
        )

    return has_succeeded_since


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
    if blame.hung and blame.waited.issuperset(task.task_id for task in failure.causes):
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
