"""Reports successful runs that left their work undone, because tasks were skipped or never ran."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from exporter.checks.model import (
    AirflowVerdicts,
    DagVerdict,
    Skips,
    UndoneRun,
)
from exporter.model.facts import (
    NO_STATE,
    DagFacts,
    Run,
    Task,
    newest_finished,
)
from exporter.model.retention import is_recent
from exporter.model.skips import regular_successes
from exporter.problems import kinds
from exporter.problems.details import (
    SkippedWork,
)
from exporter.problems.problem import Problem
from exporter.settings import MINUTE
from exporter.stats.rhythm import free_weekend
from exporter.thresholds import Thresholds

RAN_BEFORE = 10
"""A task's skips are reported only if it succeeded in this many runs in a row before them."""
NAMED_TASKS = 3
_NEXT_SCHEDULER_LOOP = MINUTE
"""How long to wait before notifying: a run just cleared or marked looks undone until the next scheduler loop."""


def judge_skips(facts: DagFacts, task_id: str, history: Mapping[int, str], thresholds: Thresholds) -> Skips | None:
    runs = regular_successes(facts)
    stretches = [(state, len(list(same))) for state, same in groupby(history.get(run.id) for run in runs)]
    match stretches:
        case [("skipped", skipped), ("success", ran), *older] if ran >= RAN_BEFORE:
            # Some tasks are skipped regularly, as at weekends. Earlier stretches of skips show what is normal.
            usual_skips = max((length for state, length in older if state == "skipped"), default=0)
            unusual = skipped >= thresholds.skipped_runs and skipped > 2 * usual_skips
            if unusual and not _takes_the_weekend_off(facts, runs[:skipped], history):
                return Skips(task_id, skipped, runs[skipped - 1], ran)
    return None


def _takes_the_weekend_off(facts: DagFacts, skipped: Sequence[Run], history: Mapping[int, str]) -> bool:
    ran = [run for run in facts.runs if history.get(run.id) == "success"]
    zone = facts.dag.schedule.zone
    # A branch can decide by the current time or by the run's logical date, so check both.
    by_due = free_weekend([run.due for run in ran], zone)
    by_date = free_weekend([run.logical_date or run.due for run in ran], zone)
    return all(by_due.has(run.due) or by_date.has(run.logical_date or run.due) for run in skipped)


def skip_problems(verdict: DagVerdict, airflow: AirflowVerdicts) -> Iterator[Problem]:
    dag, skips = verdict.dag, verdict.skips
    if skips:
        named = [
            f"{each.task_id} was skipped in the last {each.runs} runs, and ran in the {each.ran_before} before"
            for each in skips[:NAMED_TASKS]
        ]
        yield Problem(
            kinds.SKIPPED,
            dag.dag_id,
            "; ".join(named),
            airflow.links.run(skips[0].first),
            dag,
            task=skips[0].task_id,
            details=SkippedWork(skips[0].first.run_id, tuple(each.task_id for each in skips)),
            own_runbook="The runs succeed, but this task's work is not done."
            " Look at the branch, short circuit or soft_fail sensor before it.",
        )
    elif (undone := verdict.undone_run) and is_recent(run := undone.run, airflow.now):
        yield Problem(
            kinds.SKIPPED,
            dag.dag_id,
            f"{run.run_id} is green, but {undone.what}",
            airflow.links.run(run),
            dag,
            task=undone.task_id,
            details=SkippedWork(run.run_id),
            own_runbook=undone.runbook,
            grace=_NEXT_SCHEDULER_LOOP,
        )


def judge_undone_run(facts: DagFacts) -> UndoneRun | None:
    run = newest_finished(facts.runs)
    if run is None or run.state != "success" or run.id not in facts.tasks:
        return None
    if tasks := facts.tasks[run.id]:
        if all(task.state == NO_STATE for task in tasks):
            return UndoneRun(run, "none of its tasks ran", "If the run's work is needed, clear the run.")
        return _blocked_without_a_failure(facts, run, tasks)
    if (date := run.logical_date) is None or facts.structure is None:
        return None
    runbook = "Airflow makes no tasks for that date. Trigger the DAG for a date between its start_date and end_date."
    if facts.start_date is not None and date < facts.start_date:
        return UndoneRun(run, "none of its tasks ran: it is dated before start_date", runbook)
    if facts.structure.end_date is not None and date > facts.structure.end_date:
        return UndoneRun(run, "none of its tasks ran: it is dated after end_date", runbook)
    return None


def _blocked_without_a_failure(facts: DagFacts, run: Run, tasks: Sequence[Task]) -> UndoneRun | None:
    """Finds a green run in which a task is `upstream_failed` although no task failed.

    This happens when a mapped task's input is missing, and a cleanup task then turns the run green.
    """
    blocked = {task.task_id for task in tasks if task.blocked}
    if not blocked or facts.structure is None or any(task.failed for task in tasks):
        return None
    # With a blocked leaf Airflow would have failed the run, so somebody has marked it as a success.
    if blocked & facts.structure.leaves:
        return None
    followers = {child for task_id in blocked for child in facts.structure.downstream.get(task_id, ())}
    first = min(blocked - followers or blocked)
    return UndoneRun(
        run,
        f"{first} did not run: it is upstream_failed, though no task failed",
        f"If {first} is a mapped task, check that the task before it returned its input. Then clear that task.",
        first,
    )
