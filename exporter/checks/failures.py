"""Which runs went wrong, because of which task, and whether the DAG is failing."""

from collections.abc import Container, Iterator, Sequence
from heapq import nlargest
from itertools import takewhile

from exporter.checks.model import AirflowVerdicts, DagVerdict, Failure, FailureStatus, Streak
from exporter.model.facts import DagFacts, Release, Run, RunKind, Structure, Task, newest_finished
from exporter.model.links import Links
from exporter.model.retention import is_recent
from exporter.problems import kinds
from exporter.problems.problem import Problem
from exporter.thresholds import Thresholds
from exporter.words import count

NAMED_TASKS = 5


def _fixed_by_hand(tasks: Sequence[Task], structure: Structure | None) -> bool:
    """Of a green run with a failed task. Airflow would have failed it, had a leaf failed or been blocked."""
    bad = [task for task in tasks if task.failed or task.blocked]
    if structure:
        return any(task.task_id in structure.leaves for task in bad)
    # With no edges: a leaf that let the run pass must have finished after the failure.
    last_good = max((task.ended or 0 for task in tasks if task not in bad), default=0)
    return any((task.ended or task.started or 0) > last_good for task in bad)


def went_wrong(facts: DagFacts, run: Run) -> bool:
    tasks = facts.tasks.get(run.id, ())
    if run.state == "failed":
        return True
    if not any(task.failed for task in tasks):
        return False
    return run.state != "success" or not _fixed_by_hand(tasks, facts.structure)


def paused_by_airflow(facts: DagFacts, release: Release, thresholds: Thresholds, now: float) -> bool:
    """It does so as the last of `pauses_after` runs fails. After a while it counts as any other paused DAG."""
    limit = facts.dag.pauses_after
    if not facts.dag.paused or limit <= 0:
        return False
    finished = [run for run in facts.runs if run.finished]
    # Clearing a run hides when it was first asked for, so our own order counts too.
    for newest in finished[:limit], nlargest(limit, finished, key=lambda run: _place_for_airflow(run, release)):
        if len(newest) == limit and all(run.state == "failed" for run in newest):
            last_failed = max(run.ended or run.started or run.due for run in newest)
            if now - last_failed <= thresholds.unscheduled_failing_for:
                return True
    return False


def _place_for_airflow(run: Run, release: Release) -> float:
    """Its logical date, or from Airflow 3 on its `run_after`, which for a run by hand is when it was asked for."""
    if release is not Release.V3:
        return run.logical_date or run.due
    return max(run.due, run.queued or 0) if run.kind is RunKind.TRIGGERED else run.due


def judge_streak(facts: DagFacts, paused_by_airflow: bool, thresholds: Thresholds, now: float) -> Streak | None:
    bad = list(takewhile(lambda run: went_wrong(facts, run), (run for run in facts.runs if run.finished)))
    if not bad or (facts.dag.paused and not paused_by_airflow):
        return None
    age = now - (bad[0].ended or bad[0].started or bad[0].due)
    if facts.dag.schedule.by_hand_only and age > thresholds.unscheduled_failing_for:
        return None
    return Streak(len(bad), bad[-1])


def judge_failures(
    facts: DagFacts, with_failed_tasks: Container[int], failing: bool, now: float
) -> tuple[Failure, ...]:
    deciding = newest_finished(facts.runs)
    failures = []
    for run in [run for run in facts.runs if run.state == "failed" or run.id in with_failed_tasks]:
        if run is deciding and failing:
            status = FailureStatus.FAILING
        elif is_recent(run, now) and went_wrong(facts, run):
            status = FailureStatus.EARLIER if run.finished else FailureStatus.UNFINISHED
        else:
            continue
        tasks = facts.tasks.get(run.id, ())
        causes = sorted((task for task in tasks if task.failed), key=lambda task: task.ended or task.started or now)
        failures.append(Failure(run, status, tuple(causes), tuple(task for task in tasks if task.blocked)))
    return tuple(failures)


def failure_problems(verdict: DagVerdict, airflow: AirflowVerdicts) -> Iterator[Problem]:
    for failure in verdict.failures:
        if failure.status is not FailureStatus.EARLIER:
            yield failure_problem(verdict, failure, airflow.links)


def failure_problem(verdict: DagVerdict, failure: Failure, links: Links) -> Problem:
    run, streak = failure.run, verdict.streak
    what = f"{failure.cause} failed" if failure.causes else "the run failed with no failed task"
    if failure.blocked:
        what += f", blocking {count(failure.blocked_instances, 'task')}"
    if not run.finished:
        history = "the run goes on"
    else:
        history = f"broken for {streak.runs} runs" if streak and streak.runs > 1 else "one-off"
    # An unfinished run is not yet part of the streak that it extends.
    extends = streak is not None and not run.finished and run.due > streak.first.due
    details = {
        "run_id": run.run_id,
        "run_state": run.state,
        "due": run.due,
        "time": failure.time,
        "causes": [
            {"id": task.task_id, "failed": task.failed, "instances": task.instances}
            for task in failure.causes[:NAMED_TASKS]
        ],
        "cause_count": len(failure.causes),
        "blocked": [task.task_id for task in failure.blocked[:NAMED_TASKS]],
        "blocked_count": len(failure.blocked),
        "broken_runs": streak.runs + extends if streak else 0,
        "broken_since": streak.first.run_id if streak else None,
        "url": links.run(run),
        "log_url": failure.url(links) if failure.causes else "",
    }
    return Problem(
        kinds.FAILING if run.finished else kinds.FAILED_TASK,
        verdict.dag.dag_id,
        f"{what}; {history}",
        failure.url(links),
        verdict.dag,
        run_id="" if run.finished else run.run_id,
        task=failure.causes[0].task_id if failure.causes else "",
        details=details,
    )
