"""Stage: times the pages that nobody has answered, and finds those that are due for the backup."""

from alerting.incidents.status import is_present, running_since
from alerting.notify.batch import Batch, for_each
from alerting.store.incidents import Incident
from alerting.store.messages import Member, Role, Thread
from exporter.problems.kind import Severity


def time_unanswered(batch: Batch) -> None:
    def time(incident: Incident) -> None:
        member = batch.places.get(incident.id)
        # What is left to do after a fix is in the hands of whoever made it.
        stands_alone = member.role not in (Role.SYMPTOM, Role.SEQUEL) if member else incident.cause is None
        waits = (
            incident.severity == Severity.PAGE
            and is_present(incident)
            and stands_alone
            and not incident.acknowledged_by
            and incident.id not in batch.silenced
            and batch.route_of(incident).may_mention(batch.now)
        )
        incident.unanswered_since = running_since(incident.unanswered_since, batch.now) if waits else None

    for_each(batch.incidents.values(), time)


def due_escalations(batch: Batch, thread: Thread) -> list[Member]:
    """The first that is due takes the others of its thread along, so that the backup is woken once."""
    waiting = {
        member: member.incident.unanswered_since
        for member in thread.members
        if member.incident.unanswered_since is not None
        and member.mentioned_at is not None
        and not (member.moved or member.incident.escalated)
    }
    patience = batch.routes.named(thread.route).escalate_after
    return list(waiting) if waiting and batch.now - min(waiting.values()) >= patience else []
