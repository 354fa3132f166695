"""Counts and means of one DAG's recent work."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice
from statistics import fmean

from exporter.model.facts import FINISHED_RUN_STATES, UNFINISHED_RUN_STATES, DagFacts, Run, RunKind
from exporter.model.retention import LEAST_RUNS, is_recent
from exporter.settings import DAY, HOUR
from exporter.verdicts.model import Activity


def _ended_since(runs: Sequence[Run], moment: float) -> list[Run]:
    return [run for run in runs if run.ended is not None and run.ended >= moment and run.finished]


def _task_means(facts: DagFacts, since: float) -> dict[str, float]:
    seconds: dict[str, float] = defaultdict(float)
    counts: Counter[str] = Counter()
    for tasks in facts.tasks.values():
        for task in tasks:
            if task.succeeded and task.ended is not None and task.ended >= since:
                seconds[task.task_id] += task.success_seconds
                counts[task.task_id] += task.succeeded
    # Rounded, so that the order of adding does not show.
    return {task_id: round(seconds[task_id] / counts[task_id], 6) for task_id in sorted(counts)}


def _start_delay(facts: DagFacts) -> float | None:
    for run in facts.runs:
        if run.kind is RunKind.SCHEDULED and run.started is not None and not run.clears:
            return max(run.started - run.due, 0)
    return None


def summarize(facts: DagFacts, window: float, now: float) -> Activity:
    recent = [run for run in facts.runs if is_recent(run, now)]
    states = Counter(run.state for run in recent)
    last_hour = Counter(run.state for run in _ended_since(recent, now - HOUR))
    last_finished = list(islice((run for run in facts.runs if run.finished), LEAST_RUNS))
    successes = [run for run in facts.runs if run.state == "success"]
    durations = [run.duration for run in _ended_since(successes, now - window) if run.duration is not None]
    return Activity(
        runs={state: states[state] for state in UNFINISHED_RUN_STATES + FINISHED_RUN_STATES},
        runs_last_hour={state: last_hour[state] for state in FINISHED_RUN_STATES},
        retries=sum(task.retries for run in recent for task in facts.tasks.get(run.id, ())),
        last_success=max((run.ended for run in successes if run.ended is not None), default=None),
        success_ratio=fmean(run.state == "success" for run in last_finished) if last_finished else None,
        start_delay=_start_delay(facts),
        mean_duration=fmean(durations) if durations else None,
        task_mean_durations=_task_means(facts, now - window),
    )


def unchanged_until(facts: DagFacts, window: float, failing_for: float, now: float) -> float:
    """The next moment at which a run or task grows too old for some count or verdict, with the facts as they are."""
    run_ends = [run.ended or run.started or run.due for run in facts.runs]
    task_ends = [task.ended for tasks in facts.tasks.values() for task in tasks if task.ended is not None]
    spans = ((run_ends, HOUR), (run_ends, DAY), (run_ends, failing_for), (run_ends + task_ends, window))
    return min(min((end for end in ends if end + span >= now), default=float("inf")) + span for ends, span in spans)
