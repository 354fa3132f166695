"""Formats Airflow's own records of a problem for a terminal: events such as a lost worker, and recent changes."""

from collections.abc import Iterator
from datetime import tzinfo

from exporter.changes.findings import changes_of
from exporter.problems.changes import Change, WhatChanged
from exporter.problems.failed_runs import FailedRun
from exporter.problems.problem import Problem
from exporter.words import count, day_and_time, some_of

NAMED_DAGS = 8


def why_in_brief(problem: Problem, zone: tzinfo) -> Iterator[str]:
    """Yields a few lines on what may have caused a problem, for `status`.

    They give what Airflow recorded about the failed try, such as a lost worker, and the recent change that is most
    likely to blame.
    """
    yield from _about_the_try(problem)
    if (changes := changes_of(problem)) and changes.items:
        more = len(changes.items) - 1
        yield _change(changes.items[0], zone) + (f"; {count(more, 'more change')}" if more else "")


def why_in_full(problem: Problem, zone: tzinfo) -> Iterator[str]:
    """Yields the lines on what may have caused a problem, for `explain`.

    They give what Airflow recorded about the failed try, such as a lost worker, and every change since the last good
    run, such as a deploy.
    """
    yield from _about_the_try(problem)
    if changes := changes_of(problem):
        yield from _all_changes(changes, "success" if isinstance(problem.details, FailedRun) else "fast run", zone)


def _about_the_try(problem: Problem) -> Iterator[str]:
    if not isinstance(run := problem.details, FailedRun):
        return
    if run.event:
        yield run.event.text
    if old := run.old_commit:
        yield f"It was cleared, and failed again on its old commit {old.ran}; the latest is {old.latest}"


def _all_changes(changes: WhatChanged, good: str, zone: tzinfo) -> Iterator[str]:
    if changes.since is None:
        yield "There is no earlier success to compare with"
        return
    since = f"since the last {good}, {changes.last_good_run} ({day_and_time(changes.since, zone)})"
    yield f"Changed {since}:" if changes.items else f"No change seen {since}"
    for change in changes.items:
        yield f"  {_change(change, zone)}"
        if change.url:
            yield f"    {change.url}"
    if others := changes.same_deploy:
        yield f"{count(len(others), 'other DAG')} broke on the same deploy: {some_of(others, NAMED_DAGS)}"
    if changes.routine:
        yield f"Left out, because it also changes between successful runs: {', '.join(changes.routine)}"
    for unknown in changes.unknown:
        yield f"Cannot tell {unknown.what}: {unknown.reason}" + (f" (needs {unknown.needs})" if unknown.needs else "")


def _change(change: Change, zone: tzinfo) -> str:
    time = day_and_time(change.time, zone)
    earliest = time if change.earliest is None else day_and_time(change.earliest, zone)
    return f"{change.text} ({time})" if earliest == time else f"{change.text} (between {earliest} and {time})"
