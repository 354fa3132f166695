"""Stage: who is owed a mention, and whether it may be made now."""

from enum import StrEnum

from alerting.incidents.ledger import kind_of
from alerting.notify.batch import Batch, for_each
from alerting.rota.schedule import Person
from alerting.store.incidents import EventType, Incident, Status
from alerting.store.messages import Member, Role, Shape, Thread
from exporter.problems.kind import Severity
from exporter.settings import HOUR, MINUTE

MENTION_AGAIN_AFTER = 4 * HOUR
PROJECT_AGAIN_AFTER = 12 * HOUR
GATHER = 4 * MINUTE
"""What joins a thread soon after a mention waits for others, so that each is named within five minutes."""


class Why(StrEnum):
    NEW = "new"
    AGAIN = "again"
    WORSE = "worse"
    UNSILENCED = "unsilenced"


def handle_of(person: Person | None) -> str:
    return person.handle if person else ""


def note_owed_mentions(batch: Batch) -> None:
    def note(incident: Incident) -> None:
        member = batch.places.get(incident.id)
        if member is None or member.role == Role.SYMPTOM:
            return
        if incident.acknowledged_by or not _calls_for_a_person(member):
            member.owed = None
        elif why := _why(batch, member):
            if _is_covered(batch, member) and why is not Why.UNSILENCED:
                member.mentioned_at, member.mentioned = member.thread.mentioned_at, member.thread.mentioned
            else:
                member.owed = member.owed or why

    for_each(batch.incidents.values(), note)


def failure_earns_mention(batch: Batch, member: Member) -> bool:
    """Whether one more failure tells the person on duty something that they do not know."""
    failures = batch.events_of(member.incident, EventType.FAILED)
    if not failures or member.incident.acknowledged_by or member.mentioned_at is None:
        return False
    return (
        any(event.data.get("resumed") or event.data.get("after_clearing") for event in failures)
        or member.mentioned != handle_of(batch.routes.named(member.thread.route).on_duty(batch.now))
        or batch.now - member.mentioned_at >= MENTION_AGAIN_AFTER
    )


def due_mentions(batch: Batch, thread: Thread) -> list[Member]:
    """What waits for its hours is dropped if it ends before they begin."""
    route, due = batch.routes.named(thread.route), []
    for member in (member for member in thread.members if member.owed):
        in_hours = _is_page(member) or batch.settings.freshness_day(batch.now)[1]
        if in_hours and route.may_mention(batch.now) and not member.silenced and not _ended_unheard(batch, member):
            due.append(member)
        elif member.incident.status != Status.OPEN:
            member.owed = None
    same_person = thread.mentioned == handle_of(route.on_duty(batch.now))
    gathering = same_person and 0 <= batch.now - (thread.mentioned_at or 0) < GATHER
    return [] if gathering and all(member.role != Role.LEAD for member in due) else due


def record_mention(batch: Batch, members: list[Member], person: Person | None) -> None:
    for member in members:
        member.owed = None
        member.mentioned = member.thread.mentioned = handle_of(person)
        member.mentioned_at = member.thread.mentioned_at = batch.now
        name = person.name if person else ""
        batch.ledger.log(member.incident, EventType.MENTIONED, name, pending=False, thread=member.thread.id)


def _ended_unheard(batch: Batch, member: Member) -> bool:
    """It flaps, and has been well since a time at which its route mentioned nobody."""
    well_since = member.incident.absent_since
    return well_since is not None and not batch.routes.named(member.thread.route).may_mention(well_since)


def _is_page(member: Member) -> bool:
    """What is left of a fault is a page only if a page that it explains has had no mention through the fault."""
    incident, thread = member.incident, member.thread
    if kind_of(incident).aftermath and (member.owed or thread.mentioned_at is None):
        symptoms = (each.incident for each in thread.members if each.incident.cause == incident.id)
        return any(symptom.severity == Severity.PAGE for symptom in symptoms)
    return incident.severity == Severity.PAGE


def _calls_for_a_person(member: Member) -> bool:
    impact = member.incident.impact
    return (
        _is_page(member)
        or kind_of(member.incident).mentions_by_day
        or bool(impact.get("late") or impact.get("at_risk"))
    )


def _why(batch: Batch, member: Member) -> Why | None:
    incident = member.incident
    if member in batch.unsilenced:
        return Why.UNSILENCED
    if member.mentioned_at is None and (incident.status == Status.OPEN or member in batch.joined):
        return Why.NEW
    if batch.events_of(incident, EventType.WORSENED):
        return Why.WORSE
    relapsed = any(event.data.get("relapse") for event in batch.events_of(incident, EventType.STATUS))
    return Why.AGAIN if relapsed or failure_earns_mention(batch, member) else None


def _is_covered(batch: Batch, member: Member) -> bool:
    """By a mention that its thread has had."""
    thread = member.thread
    if thread.mentioned_at is None:
        return False
    if thread.shape == Shape.PROJECT:
        return batch.now - thread.mentioned_at < PROJECT_AGAIN_AFTER
    return member.role == Role.SEQUEL
