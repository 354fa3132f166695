"""Reads a problem's task errors and timeline from the state database, for a signed-in user of the web UI."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from sqlalchemy import select

from alerting.incidents.failures import attempt_of
from alerting.incidents.incident import Event, EventType, Incident, SeenBefore, Status
from alerting.store.state import State
from alerting.store.tables import EventRow
from alerting.tracebacks.cache import TracebackCache
from alerting.tracebacks.trace import Trace
from exporter.problems.failed_runs import NAMED_TASKS, FailedRun, FailedTask
from exporter.problems.problem import Problem

MOST_EVENTS = 200
_STATUSES = {
    Status.FIRING: "It is open again.",
    Status.RECOVERED: "It was resolved.",
    Status.CLEARED: "The run was cleared.",
    Status.PAUSED: "The DAG was paused.",
    Status.DELETED: "The DAG was deleted.",
    Status.IMPORT_ERROR: "The DAG's file could no longer be imported.",
    Status.AGED_OUT: "It grew too old to be listed.",
    Status.UNWATCHED: "It is no longer watched.",
    Status.SUPERSEDED: "It no longer applies.",
}
_EVENTS = {
    EventType.OPENED: "The incident opened.",
    EventType.WORSENED: "It got worse.",
    EventType.SETTLED: "Everything that it held up has recovered.",
    EventType.MENTIONED: "{by} was paged.",
    EventType.ESCALATED: "Nobody had answered, so {by} was paged.",
    EventType.ACKNOWLEDGED: "{by} acknowledged it.",
    EventType.UNACKNOWLEDGED: "{by} undid the acknowledgement or snooze.",
}


class TaskError(NamedTuple):
    task: FailedTask
    trace: Trace | None
    """The task's error, or None if neither a failure callback nor the task's log has supplied it."""
    seen: SeenBefore | None
    """Earlier occurrences of the error. None while too little of the error is known to look it up."""


class Record(NamedTuple):
    errors: Sequence[TaskError]
    events: Sequence[Event]
    """The events of the timeline, newest first."""


def errors_of(state: State, problem: Problem, incident: Incident | None) -> list[TaskError]:
    """Returns the errors of the problem's first few failed tasks.

    Tasks that only waited for another DAG are included only if no other task failed.
    """
    if not isinstance(run := problem.details, FailedRun):
        return []
    faults = {fault.attempt.keys[0]: fault for fault in (incident.faults if incident else ()) if fault.attempt}
    errors = []
    for task in ([each for each in run.tasks if not each.waited] or run.tasks)[:NAMED_TASKS]:
        attempt = attempt_of(problem.subject, run, task)
        trace, fault = TracebackCache(state).of(attempt), faults.get(attempt.keys[0])
        if trace is None and fault and fault.error:
            # The cache holds only the newest tracebacks, and the incident keeps the headline.
            trace = Trace(headline=fault.error.headline, text="")
        errors.append(TaskError(task, trace, fault.error_seen_before if fault else None))
    return errors


def events_of(state: State, incident_ids: Collection[str]) -> list[Event]:
    """Returns the most recent events of these incidents, newest first."""
    columns = EventRow.incident_id, EventRow.type, EventRow.time, EventRow.by, EventRow.data
    query = select(*columns).where(EventRow.incident_id.in_(incident_ids), EventRow.type.in_(list(EventType)))
    rows = state.session.execute(query.order_by(EventRow.id.desc()).limit(MOST_EVENTS))
    return [Event(row.incident_id, EventType(row.type), row.time, row.by, row.data) for row in rows]


def event_text(event: Event, when: Callable[[float], str]) -> str:
    match event.type, event.data:
        case EventType.NOTED, {"text": text}:
            return f"{event.by}: {text}"
        case EventType.SNOOZED, {"until": int() | float() as until}:
            return f"{event.by} snoozed it until {when(until)}."
        case EventType.ASSIGNED, {"to": person}:
            return f"{event.by} assigned it to {person}."
        case EventType.FAILED, {"run_id": run_id}:
            return f"Run {run_id} failed."
        case EventType.STATUS, {"status": str(status)} if status in _STATUSES:
            return _STATUSES[Status(status)]
    plain = event.type.replace("_", " ").capitalize() + (" by {by}." if event.by else ".")
    return _EVENTS.get(event.type, plain).format(by=event.by or "Somebody")
