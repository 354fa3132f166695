"""Drops what is older than the history that is kept."""

from sqlalchemy import delete, func, select

from alerting.store.state import State
from alerting.store.tables import (
    AlertMessage,
    AlertRow,
    ErrorRow,
    EventRow,
    IncidentRow,
    PlanRow,
    SilenceRow,
    ThreadRow,
)
from exporter.settings import DAY

KEPT = 400 * DAY
"""Longer than a year, so that the thread of a yearly DAG can still be closed, and years can be compared."""
ALERTS_KEPT = 7 * DAY
"""After an alert is resolved. Its messages hold tracebacks."""


def prune(state: State, now: float) -> None:
    cutoff = now - KEPT
    old_incidents = select(IncidentRow.id).where(IncidentRow.closed < cutoff)
    # An incident can stay open for years, and the review reads its first page and its first acknowledgement.
    lasting = EventRow.incident_id.in_(select(IncidentRow.id).where(IncidentRow.opened < cutoff))
    first = select(func.min(EventRow.id)).where(lasting).group_by(EventRow.incident_id, EventRow.type)
    old_alerts = AlertRow.closed < now - ALERTS_KEPT
    for statement in (
        delete(AlertMessage).where(AlertMessage.alert.in_(select(AlertRow.id).where(old_alerts))),
        delete(AlertRow).where(old_alerts),
        delete(ThreadRow).where(ThreadRow.closed < cutoff),
        delete(EventRow).where(EventRow.incident_id.in_(old_incidents)),
        delete(EventRow).where(lasting, EventRow.time < cutoff, EventRow.id.not_in(first)),
        delete(IncidentRow).where(IncidentRow.closed < cutoff),
        delete(ErrorRow).where(ErrorRow.time < cutoff),
        delete(PlanRow).where(PlanRow.asked < cutoff),
        delete(SilenceRow).where(SilenceRow.ends < cutoff),
    ):
        state.session.execute(statement, execution_options={"synchronize_session": False})
