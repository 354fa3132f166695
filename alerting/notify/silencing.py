"""Stage: keeps quiet about what is silenced, and notes what no longer is."""

from alerting.incidents.answers import snooze_of
from alerting.incidents.ledger import incident_labels
from alerting.incidents.status import is_present
from alerting.notify.batch import Batch, for_each
from alerting.silences import longest_covering, maintenance_silences, stored_silences
from alerting.store.incidents import EventType, Incident, Status

ANSWERS = (EventType.ACKNOWLEDGED, EventType.UNACKNOWLEDGED, EventType.SNOOZED)


def apply_silences(batch: Batch) -> None:
    silences = [*stored_silences(batch.ledger.state), *maintenance_silences(batch.settings, batch.now)]

    def look_up(incident: Incident) -> None:
        silence = longest_covering(silences, incident_labels(incident), batch.now) or snooze_of(incident, batch.now)
        if silence:
            batch.silenced[incident.id] = silence
            batch.events[incident.id] = batch.events_of(incident, *ANSWERS)
        if member := batch.places.get(incident.id):
            answered = incident.acknowledged_by or batch.events_of(incident, EventType.UNACKNOWLEDGED)
            if member.silenced and not silence and incident.status == Status.OPEN and not answered:
                # One that flaps and is well just now is announced if it comes back.
                if not is_present(incident) and not batch.events_of(incident, EventType.FAILED):
                    return
                batch.unsilenced.add(member)
            member.silenced = silence is not None

    for_each(batch.incidents.values(), look_up)
