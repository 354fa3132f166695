"""Deletes old rows from the state database."""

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
"""How long history is kept.

It is over a year, so that a yearly DAG's chat thread can be closed and years can be compared.
"""
ALERTS_KEPT = 7 * DAY
"""How long an alert is kept after it is resolved. This is short, because its messages hold tracebacks."""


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
