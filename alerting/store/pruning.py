"""Drops what is older than the history that is kept."""

from sqlalchemy import delete, func, select

from alerting.store.incidents import Event, Incident, SilenceRow
from alerting.store.messages import Member, Thread
from alerting.store.state import State
from exporter.settings import DAY

KEPT = 400 * DAY
"""Longer than a year, so that the thread of a yearly DAG can still be closed, and years can be compared."""


def prune(state: State) -> None:
    cutoff = state.now - KEPT
    old_threads = select(Thread.id).where(Thread.closed < cutoff)
    old_incidents = select(Incident.id).where(Incident.closed < cutoff)
    # An incident can stay open for years. The review reads its first page and answer, and its thread the last failure.
    lasting = Event.incident_id.in_(select(Incident.id).where(Incident.opened < cutoff))
    first, last = (
        select(end(Event.id)).where(lasting).group_by(Event.incident_id, Event.type) for end in (func.min, func.max)
    )
    for statement in (
        delete(Member).where(Member.thread_id.in_(old_threads) | Member.incident_id.in_(old_incidents)),
        delete(Thread).where(Thread.closed < cutoff),
        delete(Event).where(Event.incident_id.in_(old_incidents)),
        delete(Event).where(lasting, Event.time < cutoff, Event.id.not_in(first), Event.id.not_in(last)),
        delete(Incident).where(Incident.closed < cutoff),
        delete(SilenceRow).where(SilenceRow.ends < cutoff),
    ):
        state.session.execute(statement, execution_options={"synchronize_session": False})
