"""A problem at a glance, for the wall. The words become labels, so none of them holds an age."""

from collections.abc import Callable

from exporter.problems import kinds
from exporter.problems.details import as_json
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
_BEGINNINGS = ("time", "since", "started", "last_parsed", "heartbeat", "last_success", "last", "due")
"""The keys under which a problem's details say when it began."""


def _failure(problem: Problem) -> str:
    more, runs = as_json(problem.details)["cause_count"] - 1, as_json(problem.details)["broken_runs"]
    what = f"at {problem.task}" + (f" and {more} more" if more > 0 else "") if problem.task else "no failed task"
    return what + (f", {runs} runs in a row" if runs > 1 else "")


def _stuck(problem: Problem) -> str:
    reason = as_json(problem.details)["tasks"][0]["reason"]
    return f"{problem.task}: {STUCK_REASONS.get(reason, reason)}"


def _running_long(problem: Problem) -> str:
    usual = as_json(problem.details)["usual"]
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
    kinds.QUEUE: lambda _: "no worker takes its tasks",
    kinds.NOT_IMPORTED: lambda _: "has missed a run",
    kinds.TO_CLEAR: lambda problem: problem.detail,
    kinds.DAGS_GONE: lambda problem: f"{count(as_json(problem.details)['count'], 'DAG')} went inactive",
    kinds.WAITING_FOR_ASSET: lambda problem: as_json(problem.details)["condition"],
    kinds.MISSING_METRIC: _producer,
    kinds.STALE_METRIC: _producer,
    kinds.AT_RISK: _producer,
}


def brief(problem: Problem) -> str:
    """What its kind and subject leave unsaid. Any kind has its task to give, or else its title."""
    words = _WORDS[problem.kind](problem) if problem.kind in _WORDS else problem.task
    return (words or problem.kind.title.removeprefix("{subject} ").format(subject=problem.subject))[:_LONGEST]


def began(problem: Problem) -> float | None:
    details = as_json(problem.details)["tasks"][0] if problem.kind is kinds.STUCK else as_json(problem.details)
    times = (details.get(key) for key in _BEGINNINGS if problem.kind is not kinds.AT_RISK)
    return next((time for time in times if isinstance(time, int | float)), None)
