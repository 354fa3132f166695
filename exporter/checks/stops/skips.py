"""Green runs that leave their work undone."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from exporter.checks.stops.model import Skips, UndoneRun
from exporter.checks.stops.weekend import free_weekend
from exporter.model.facts import NO_STATE, DagFacts, Run, Task, newest_finished
from exporter.model.retention import is_recent
from exporter.model.skips import regular_successes
from exporter.thresholds import Thresholds

RAN_BEFORE = 10


def judge_skips(facts: DagFacts, task_id: str, history: Mapping[int, str], thresholds: Thresholds) -> Skips | None:
    runs = regular_successes(facts)
    stretches = [(state, len(list(same))) for state, same in groupby(history.get(run.id) for run in runs)]
    match stretches:
        case [("skipped", skipped), ("success", ran), *older] if ran >= RAN_BEFORE:
            # Weekends off, say, leave a stretch like this one behind.
            habit = max((length for state, length in older if state == "skipped"), default=0)
            unusual = skipped >= thresholds.skipped_runs and skipped > 2 * habit
            if unusual and not _takes_the_weekend_off(facts, runs[:skipped], history):
                return Skips(task_id, skipped, runs[skipped - 1], ran)
    return None


def _takes_the_weekend_off(facts: DagFacts, skipped: Sequence[Run], history: Mapping[int, str]) -> bool:
    ran = [run for run in facts.runs if history.get(run.id) == "success"]
    zone = facts.dag.schedule.zone
    # A branch can go by the clock or by the run's date.
    by_due = free_weekend([run.due for run in ran], zone)
    by_date = free_weekend([run.logical_date or run.due for run in ran], zone)
    return all(by_due.has(run.due) or by_date.has(run.logical_date or run.due) for run in skipped)


def judge_undone_run(facts: DagFacts, now: float) -> UndoneRun | None:
    run = newest_finished(facts.runs)
    if run is None or run.state != "success" or run.id not in facts.tasks or not is_recent(run, now):
        return None
    if tasks := facts.tasks[run.id]:
        return UndoneRun(run) if all(task.state == NO_STATE for task in tasks) else _blocked(facts, run, tasks)
    if (date := run.logical_date) is None or facts.structure is None:
        return None
    if facts.start_date is not None and date < facts.start_date:
        return UndoneRun(run, dated="before start_date")
    if facts.structure.end_date is not None and date > facts.structure.end_date:
        return UndoneRun(run, dated="after end_date")
    return None


def _blocked(facts: DagFacts, run: Run, tasks: Sequence[Task]) -> UndoneRun | None:
    """With no failure to show for it, as when a mapped task's input is missing, and a cleanup turns the run green."""
    blocked = {task.task_id for task in tasks if task.blocked}
    if not blocked or facts.structure is None or any(task.failed for task in tasks):
        return None
    # Airflow would have failed the run, so somebody has marked it.
    if blocked & facts.structure.leaves:
        return None
    followers = {child for task_id in blocked for child in facts.structure.downstream.get(task_id, ())}
    return UndoneRun(run, blocked=min(blocked - followers or blocked))
