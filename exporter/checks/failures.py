"""Finds each DAG's failed runs and tasks, and decides whether they have recovered.

A failure is *live* until a later success recovers it, somebody clears or marks the run, or it grows too old. After
that, a run that is still failed is *old*: it no longer pages, and `exporter/causes/to_clear.py` keeps it listed.
"""

from bisect import bisect_right
from collections.abc import Callable, Container, Iterator, Sequence
from functools import cache
from heapq import nlargest
from itertools import islice, takewhile
from math import inf

from exporter.checks.model import DagVerdict, Failure, FailureStatus, Streak
from exporter.model.facts import NO_CONF, DagFacts, Release, Run, RunKind, Structure, Task, newest_finished
from exporter.model.retention import is_recent
from exporter.thresholds import Thresholds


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
    """Whether a success in `later`, a run that is due after `failed`, ends the failure. The two may overlap."""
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

    def any_recovers_since(self, failed: Run, failed_at: float) -> bool:
        """Whether one and the same later run both succeeded after the failure and makes up for it."""
        since = (run for run in self._after(failed) if _end_of(run) >= failed_at)
        return any(_recovers(run, _end_of(run), failed, failed_at) for run in since)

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
        if not run.finished and not _is_overtaken(failure, successes):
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


def _is_overtaken(failure: Failure, successes: _Successes) -> bool:
    """Whether a later success has recovered a scheduled run that is still going, since its last task failed."""
    run = failure.run
    return run.kind is RunKind.SCHEDULED and successes.any_recovers_since(run, failure.last_time)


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
    """Returns the failure marked as recovered by a later run, expired by age, or still unrecovered."""
    run, age = failure.run, now - _end_of(failure.run)
    recovered_by = successes.first_to_recover(run, failure.last_time)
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


def success_finder(facts: DagFacts) -> Callable[[Failure, str], bool]:
    """Returns a function of (failure, task id) that says whether that task has since succeeded in a later run.

    Both runs must be backfills, or neither, and the later one must not have been triggered with another `conf`.
    """

    @cache
    def successes_of(task_id: str) -> list[tuple[Run, float]]:
        tasks = ((run, facts.task(run, task_id)) for run in facts.runs if run.id in facts.tasks)
        return [(run, task.ended or _end_of(run)) for run, task in tasks if task and task.state == "success"]

    def has_succeeded_since(failure: Failure, task_id: str) -> bool:
        failed = failure.run
        failed_at = next((task.ended for task in failure.causes if task.task_id == task_id), None) or failure.time
        later = takewhile(lambda each: _sort_key(each[0]) > _sort_key(failed), successes_of(task_id))
        return any(
            (run.kind is RunKind.BACKFILL) == (failed.kind is RunKind.BACKFILL)
            and _recovers(run, ended, failed, failed_at)
            for run, ended in later
        )

    return has_succeeded_since
