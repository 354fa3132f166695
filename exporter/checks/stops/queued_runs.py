"""Why a run that exists has not started."""

from collections.abc import Sequence

from exporter.checks.stops.model import QueuedRuns, QueueReason
from exporter.model.facts import AirflowFacts, DagFacts, Release, Run, RunKind
from exporter.model.gaps import Fact
from exporter.thresholds import Thresholds


def room_since(facts: DagFacts) -> float:
    """When a run's end last took the DAG below `max_active_runs`; 0 if the last end did not."""
    end = max((run.ended for run in facts.runs if run.finished and run.ended is not None), default=0)
    active = sum(
        run.ended == end if run.finished else (run.started or run.queued or run.due) <= end for run in facts.runs
    )
    return end if active >= (facts.dag.max_active_runs or 1) else 0


def places_taken(facts: DagFacts, airflow: AirflowFacts) -> list[Run]:
    """The running runs that count towards `max_active_runs`."""
    return [
        run
        for run in facts.unfinished_runs
        if run.state == "running" and (airflow.backfills_count_as_active or run.kind is not RunKind.BACKFILL)
    ]


def judge_queued_runs(
    facts: DagFacts, airflow: AirflowFacts, thresholds: Thresholds, last_stopped: float
) -> QueuedRuns | None:
    before = airflow.now - thresholds.overdue_after
    waiting = [run for run in facts.unfinished_runs if run.state == "queued" and _ready(run) <= before]
    if not waiting or last_stopped > before:
        return None
    ordinary = [run for run in waiting if run.kind is not RunKind.BACKFILL]
    limit = facts.dag.max_active_runs
    at_limit = limit is not None and 0 < limit <= len(places_taken(facts, airflow))
    if ordinary and not at_limit and room_since(facts) <= before:
        return _queued(ordinary, airflow.now, QueueReason.HAS_ROOM)
    backfills = [run for run in waiting if run.kind is RunKind.BACKFILL]
    if backfills and _backfill_stands_still(facts, airflow, before):
        orphaned = airflow.release is not Release.V3
        return _queued(backfills, airflow.now, QueueReason.ORPHANED_BACKFILL if orphaned else QueueReason.HAS_ROOM)
    return _queued(ordinary, airflow.now, QueueReason.AT_LIMIT) if ordinary and at_limit else None


def future_run_in_the_way(facts: DagFacts, now: float, queued: QueuedRuns | None) -> Run | None:
    """A run counts towards `max_active_runs` from when it is made, and no task of it starts before its date."""
    future = [run for run in facts.unfinished_runs if (run.logical_date or 0) > now]
    if queued:
        # It keeps others from being made at once, but from starting only when it is running itself.
        future = [run for run in future if run.state == "running"]
    limit = facts.dag.max_active_runs
    return min(future, key=_ready) if limit and len(future) >= limit else None


def _ready(run: Run) -> float:
    """Airflow leaves a run with a future date alone until then."""
    return max(run.queued or 0, run.due, run.logical_date or 0)


def _queued(runs: Sequence[Run], now: float, reason: QueueReason) -> QueuedRuns:
    first = min(runs, key=_ready)
    return QueuedRuns(first, len(runs), now - _ready(first), reason)


def _backfill_stands_still(facts: DagFacts, airflow: AirflowFacts, since: float) -> bool:
    may_be_paused = Fact.PAUSED_BACKFILLS in airflow.gaps or facts.dag.dag_id in airflow.waits.paused_backfills
    if airflow.release is Release.V3 and may_be_paused:
        return False
    return not any(
        run.kind is RunKind.BACKFILL and (run.state == "running" or (run.ended or 0) > since) for run in facts.runs
    )
