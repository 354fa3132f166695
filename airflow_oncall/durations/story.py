"""Writes a sentence that names the task or the wait that took most of a DAG run's time."""

from collections.abc import Sequence

from exporter.model.facts import NO_STATE
from exporter.stats.timing.model import Step
from exporter.words import duration

_NOTABLE_SHARE = 0.1
"""The sentence explains a run's extra time only if the run exceeds its usual duration by more than this share."""


def fine_duration(seconds: float) -> str:
    """Formats a duration, with more precision for short ones: 10.27 s, 1 min 28 s, 35 min."""
    if round(seconds, 2) < 60:
        return f"{seconds:.2f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest:02} s" if minutes < 10 and rest else duration(seconds)


def where_time_went(steps: Sequence[Step], seconds: float, usual: float | None) -> str:
    path = [step for step in steps if step.critical]
    ran = [step for step in path or steps if step.offset is not None and step.duration is not None]
    busy = sum(step.duration or 0 for step in ran)
    for step in path:
        if step.offset is None and step.wait is not None and step.wait > busy:
            state = "" if step.task.state == NO_STATE else f" is {step.task.state} and"
            return f"It is held up by {step.task.task_id}, which{state} has waited {fine_duration(step.wait)}."
    if not ran:
        return "No task is on record as running in it."
    if usual is not None and seconds > usual * (1 + _NOTABLE_SHARE) and any(step.usual is not None for step in ran):
        return f"It is {fine_duration(seconds - usual)} over usual, {_cause(ran, path, seconds - usual)}."
    return _bottleneck(ran, path, busy)


def _bottleneck(ran: Sequence[Step], path: Sequence[Step], busy: float) -> str:
    longest = max(ran, key=lambda step: step.duration or 0)
    if not path:
        return f"The longest task is {_spent(longest)}."
    work = sum(step.duration or 0 for step in ran if not step.only_waits)
    wait = sum(step.wait or 0 for step in path) + busy - work
    after = "" if longest.wait is None or longest.only_waits else f" after waiting {fine_duration(longest.wait)}"
    return (
        f"The bottleneck is {_spent(longest)}{after};"
        f" the critical path worked for {fine_duration(work)} and waited {fine_duration(wait)}."
    )


def _spent(step: Step) -> str:
    verb = "waited" if step.only_waits else "worked"
    return f"{step.task.task_id}, which {verb} for {fine_duration(step.duration or 0)}"


def _cause(ran: Sequence[Step], path: Sequence[Step], over: float) -> str:
    worst = max(ran, key=_extra_work)
    against = "has no usual time" if worst.usual is None else f"usually takes {fine_duration(worst.usual)}"
    culprit = f"{_spent(worst)} and {against}"
    if _extra_work(worst) >= over / 2:
        return f"mostly in {culprit}"
    if sum(map(_extra_work, ran)) >= over / 2:
        return f"spread over several tasks; the most went to {culprit}"
    if sum(step.wait or 0 for step in path) < over / 2:
        return "and no task's own time accounts for that"
    held_up = max(path, key=lambda step: step.wait or 0)
    longest = f"{held_up.task.task_id} waited longest, {fine_duration(held_up.wait or 0)}"
    return f"mostly in waiting: {longest}" + (", its earlier tries included" if held_up.task.retries else "")


def _extra_work(step: Step) -> float:
    """Returns the seconds that a task took beyond its usual time. If it has no usual time, all its time counts."""
    return (step.duration or 0) - (step.usual or 0)
