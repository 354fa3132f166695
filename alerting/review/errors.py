"""Stores each task's errors, and looks up what happened the last time that the same error occurred."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from sqlalchemy import func, select, update

from alerting.incidents.incident import EndedBy, Error, EventType, Fault, Incident, Note, SeenBefore, Status
from alerting.incidents.ledger import Ledger
from alerting.store.state import State
from alerting.store.tables import ErrorRow, EventRow, IncidentRow
from alerting.tracebacks.trace import Attempt
from exporter.evaluation import Evaluation
from exporter.metrics import catalog
from exporter.metrics.metric import Sample
from exporter.model.records import ChangeKind
from exporter.problems import kinds
from exporter.settings import DAY

ONE_OFF_WITHIN = 30 * DAY
"""A failure counts as a one-off only if its DAG has had no other failure within this time."""
SHOWN_NOTES = 3
INCIDENTS_WITH_NOTES = 50
"""How many of the newest incidents with the same error are searched for people's notes."""
_DEPLOYS = (ChangeKind.COMMIT, ChangeKind.CODE, ChangeKind.STRUCTURE)
_FAILURES = [name for name, kind in kinds.KINDS.items() if kind.family == kinds.FAILING.family]


def keep_errors(state: State, before: Mapping[str, Incident], ledger: Ledger, evaluation: Evaluation) -> None:
    """Stores the task errors of each incident that has changed since `before` and, if it is resolved, how it ended.

    It also updates those incidents with when each error was seen before, and when the DAG last failed. If no incident
    has changed, no query is made.
    """
    changed = [each for each in ledger.incidents.values() if each.latest_failure and each is not before.get(each.id)]
    new = {each.id: each for each in changed if each.id not in before or not before[each.id].latest_failure}
    last_failed = _last_failures(state, list(new.values())) if new else {}
    for incident in changed:
        old = before.get(incident.id)
        faults = tuple(_store_error(state, incident, fault, old) for fault in incident.faults)
        updated = replace(incident, faults=faults)
        if incident.id in new:
            times = (last_failed.get(incident.subject), _last_failed_run(incident, evaluation))
            updated = replace(updated, failed_before=max(filter(None, times), default=None))
        # An error can become known after its recovery.
        if not incident.unresolved and (old is None or (old.status, old.faults) != (incident.status, faults)):
            _store_ending(state, incident, evaluation)
        ledger.put(updated)


def add_error(
    state: State, attempt: Attempt, error: Error, occasion: str, time: float, ended_by: EndedBy | None = None
) -> None:
    """Stores or updates one occurrence of a task's error.

    `occasion` is the incident's id or, for an error that a retry fixed, the run's id.
    """
    key = {"dag_id": attempt.dag_id, "task_id": attempt.task_id, "fingerprint": error.fingerprint, "occasion": occasion}
    row = state.session.scalar(select(ErrorRow).filter_by(**key)) or ErrorRow(**key)
    row.headline, row.time, row.ended_by = error.headline, time, ended_by or ""
    state.session.add(row)
    state.session.flush()


def seen_before(state: State, attempt: Attempt, fingerprint: str, failed_at: float, incident_id: str) -> SeenBefore:
    """Returns how often the task had this error before `failed_at`, how the last time ended, and people's notes.

    The incident `incident_id` and the retries in the attempt's own run do not count.
    """
    same = select(ErrorRow).filter_by(dag_id=attempt.dag_id, task_id=attempt.task_id, fingerprint=fingerprint)
    earlier = same.where(ErrorRow.time < failed_at, ErrorRow.occasion.not_in((incident_id, attempt.run_id)))
    rows = state.session.scalars(earlier.order_by(ErrorRow.time.desc())).all()
    if not rows:
        return SeenBefore(fingerprint)
    last, incident_ids = rows[0], [row.occasion for row in rows if row.ended_by != EndedBy.RETRY]
    of_interest = select(EventRow).where(
        EventRow.incident_id.in_(incident_ids[:INCIDENTS_WITH_NOTES]),
        EventRow.type.in_((EventType.NOTED, EventType.ACKNOWLEDGED, EventType.SNOOZED)),
    )
    events = state.session.scalars(of_interest.order_by(EventRow.time.desc(), EventRow.id.desc())).all()
    notes: dict[str, Note] = {}
    for event in (each for each in events if each.type == EventType.NOTED):
        text = event.data.get("text", "")
        notes.setdefault(text, Note(event.by, event.time, text))
    takers = (each.by for each in events if each.type != EventType.NOTED and each.incident_id == last.occasion)
    ended_by = EndedBy(last.ended_by) if last.ended_by in list(EndedBy) else None
    return SeenBefore(fingerprint, len(rows), last.time, next(takers, ""), ended_by, (*notes.values(),)[:SHOWN_NOTES])


def error_samples(ledger: Ledger) -> Iterator[Sample]:
    for incident in ledger.incidents.values():
        if incident.status is Status.FIRING and (seen := incident.seen_before):
            yield catalog.DAG_ERROR_SEEN_BEFORE.sample(seen.times, incident.subject)


def _store_error(state: State, incident: Incident, fault: Fault, old: Incident | None) -> Fault:
    """Stores the error of one failed task (`fault`), and returns `fault` with the error's earlier occurrences added.

    An error that the task's log may still improve on is not stored, because a text such as "the command failed" would
    look like the same error every time. `old` is the incident as it was last saved.
    """
    attempt, error = fault.attempt, fault.error
    if not (attempt and error and error.complete and fault.failure):
        return fault
    is_looked_up = fault.error_seen_before is not None
    if is_looked_up and old and any((each.attempt, each.error) == (attempt, error) for each in old.faults):
        return fault
    add_error(state, attempt, error, incident.id, fault.failure.time)
    if is_looked_up:
        return fault
    return replace(fault, seen_before=seen_before(state, attempt, error.fingerprint, fault.failure.time, incident.id))


def _last_failures(state: State, incidents: Sequence[Incident]) -> dict[str, float]:
    """Returns, by DAG id, when the DAG's latest stored incident about a failure opened.

    Incidents older than `ONE_OFF_WITHIN` are ignored. Airflow's own history would not do, because it forgets a failure
    once the run is cleared.
    """
    query = select(IncidentRow.subject, func.max(IncidentRow.opened)).where(
        IncidentRow.opened > state.now - ONE_OFF_WITHIN,
        IncidentRow.kind.in_(_FAILURES),
        IncidentRow.status != Status.PENDING,
    )
    if len(incidents) == 1:
        query = query.where(IncidentRow.subject == incidents[0].subject)
    return {row[0]: row[1] for row in state.session.execute(query.group_by(IncidentRow.subject))}


def _last_failed_run(incident: Incident, evaluation: Evaluation) -> float | None:
    """Returns when the DAG's latest failed run outside this incident ended, or None if none did in `ONE_OFF_WITHIN`.

    It uses Airflow's run history, so the run may be from before monitoring began.
    """
    airflow = evaluation.airflow.value
    if airflow is None or (verdict := airflow.dags.get(incident.subject)) is None:
        return None
    own = {run_id for fault in incident.faults for run_id in fault.failed_runs}
    ends = (run.ended for run in verdict.facts.runs if run.state == "failed" and run.run_id not in own)
    return max((end for end in ends if end and end > airflow.now - ONE_OFF_WITHIN), default=None)


def _store_ending(state: State, incident: Incident, evaluation: Evaluation) -> None:
    """Stores what ended each task error of a resolved incident, such as a clear or a deploy.

    If a task failed with several errors in turn, only the last is updated, since what ended the others is unknown.
    """
    for fault in incident.faults:
        if fault.attempt and fault.error and (ended_by := _ended_by(incident, fault, evaluation)):
            row = update(ErrorRow).filter_by(dag_id=fault.attempt.dag_id, task_id=fault.attempt.task_id)
            row = row.filter_by(fingerprint=fault.error.fingerprint, occasion=incident.id)
            state.session.execute(row.values(ended_by=ended_by))


def _ended_by(incident: Incident, fault: Fault, evaluation: Evaluation) -> EndedBy | None:
    if incident.status is Status.PAUSED:
        return EndedBy.PAUSE
    airflow, attempt = evaluation.airflow.value, fault.attempt
    verdict = airflow.dags.get(incident.subject) if airflow else None
    if incident.status is not Status.RECOVERED or not (verdict and attempt and fault.failure):
        return None
    runs = {run.run_id: run for run in verdict.facts.runs}
    failed, success = runs.get(attempt.run_id), runs.get(incident.recovered_by or "")
    changes = (evaluation.last_changes.get((incident.subject, kind), 0) for kind in _DEPLOYS)
    deployed = any(fault.failure.time < time <= (success.ended or 0) for time in changes) if success else False
    if failed is None or failed.state != "success":
        return EndedBy.DEPLOY if deployed else EndedBy.LATER_RUN
    task = verdict.facts.task(failed, attempt.task_id)
    if task and task.instances == 1 and task.try_number == attempt.try_number:
        return EndedBy.MARK
    return EndedBy.DEPLOY_AND_CLEAR if deployed else EndedBy.CLEAR
