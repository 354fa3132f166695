"""Describes a problem in a few words, and says when it began, for the on-call dashboard.

The description becomes a metric label, so it never contains an age, which would change on every refresh.
"""

from collections.abc import Callable

from exporter.problems import kinds
from exporter.problems.details import (
    AwaitedApproval,
    AwaitedAssets,
    DeadlockedRuns,
    DeletedDag,
    GoneDags,
    LongRun,
    MissedRun,
    MissedTrigger,
    OverdueRun,
    SilentDagProcessor,
    SilentProcess,
    StalledQueue,
    StuckRun,
    UnreadSource,
    UnstartedRuns,
)
from exporter.problems.failed_runs import FailedRun
from exporter.problems.kind import Kind
from exporter.problems.problem import Problem
from exporter.words import count, duration

STUCK_REASONS = {
    "leftover": "left running",
    "no_heartbeat": "no heartbeat",
    "queued": "queue stalled",
    "pool_full": "pool full",
    "scheduled": "never queued",
    "too_long": "too long",
    "no_triggerer": "no triggerer",
    "earlier_run": "earlier run",
    "not_scheduled": "not scheduled",
    "passed_over": "passed over",
}
_LONGEST = 120


def _failure(problem: Problem) -> str:
    run = problem.details_as(FailedRun)
    more, runs = len(run.tasks) - 1, run.broken_runs
    what = f"at {problem.task}" + (f" and {more} more" if more > 0 else "") if problem.task else "no failed task"
    return what + (f", {runs} runs in a row" if runs > 1 else "")


def _stuck(problem: Problem) -> str:
    reason = problem.details_as(StuckRun).tasks[0].reason
    return f"{problem.task}: {STUCK_REASONS.get(reason, reason)}"


def _running_long(problem: Problem) -> str:
    usual = problem.details_as(LongRun).usual
    parts = (problem.task and f"at {problem.task}", "no baseline" if usual is None else f"usually {duration(usual)}")
    return ", ".join(filter(None, parts))


def _producer(problem: Problem) -> str:
    return f"from {problem.dag.dag_id}" if problem.dag else ""


_WORDS: dict[Kind, Callable[[Problem], str]] = {
    kinds.FAILING: _failure,
    kinds.FAILED_TASK: _failure,
    kinds.STUCK: _stuck,
    kinds.RUNNING_LONG: _running_long,
    kinds.WORKERS: lambda problem: problem.detail,
    kinds.LOST_WORKER: lambda _: "its tasks lost their heartbeat",
    kinds.QUEUE: lambda _: "no worker takes its tasks",
    kinds.NOT_IMPORTED: lambda _: "has missed a run",
    kinds.TO_CLEAR: lambda problem: problem.detail,
    kinds.DAGS_GONE: lambda problem: f"{count(problem.details_as(GoneDags).count, 'DAG')} went inactive",
    kinds.WAITING_FOR_ASSET: lambda problem: problem.details_as(AwaitedAssets).condition,
    kinds.MISSING_METRIC: _producer,
    kinds.STALE_METRIC: _producer,
    kinds.AT_RISK: _producer,
}


def brief(problem: Problem) -> str:
    """Returns a few words to show beside the problem's kind and subject, such as "at load, 3 runs in a row".

    A kind that has no entry in `_WORDS` gets the problem's task, or else its title.
    """
    words = _WORDS[problem.kind](problem) if problem.kind in _WORDS else problem.task
    return (words or problem.kind.title.removeprefix("{subject} ").format(subject=problem.subject))[:_LONGEST]


def began(problem: Problem) -> float | None:
    """Returns when the problem began, or None if its details hold no such time."""
    match details := problem.details:
        case FailedRun():
            return details.time
        case StuckRun():
            return details.tasks[0].since
        case StalledQueue() | DeadlockedRuns() | AwaitedApproval() | UnstartedRuns():
            return details.since
        case OverdueRun() | MissedRun():
            return details.due
        case LongRun():
            return details.started
        case DeletedDag():
            return details.last_parsed
        case SilentDagProcessor():
            return details.last_parsed or details.heartbeat
        case SilentProcess():
            return details.heartbeat
        case UnreadSource():
            return details.last_success
        case MissedTrigger():
            return details.last
    return None
