"""Finds the incidents that `airflow-oncall ack NAME` acknowledges: the same as a reply of `ack` in their thread."""

from collections.abc import Mapping

from alerting.dispatch.grouping import places_in
from alerting.dispatch.threads import Role, Shape, Thread
from alerting.incidents.incident import Incident
from alerting.incidents.ledger import Ledger
from alerting.incidents.lookup import incidents_called
from exporter.errors import OncallError


def incidents_to_take(ledger: Ledger, threads: Mapping[str, Thread], typed: str) -> list[Incident]:
    """Returns the open incidents that the name `typed` means, and those in their thread with the same error.

    Raises `OncallError`, naming the root cause, if the name fits only a symptom that has had no page of its own.
    """
    named, places = incidents_called(ledger, typed), places_in(threads.values())

    def covering_cause(incident: Incident) -> Incident | None:
        cause, place = ledger.incidents.get(incident.cause or ""), places.get(incident.id)
        awaits_a_person = any(fault.unanswered_since or fault.acknowledgement for fault in incident.faults)
        is_symptom = place.member.role is Role.SYMPTOM if place else not awaits_a_person
        return cause if cause and cause.unresolved and is_symptom else None

    roots = [each for each in named if not covering_cause(each)]
    if not roots and (cause := covering_cause(named[0])):
        raise OncallError(f"{named[0].subject} is only a symptom: {cause.title}. Take that, as {cause.problem_id!r}")
    shared = (threads[places[each.id].thread_id] for each in roots if each.id in places)
    peers = (
        member.incident_id
        for thread in shared
        if thread.shape is Shape.SINGLE
        for member in thread.current(Role.LEAD, Role.PEER, Role.FOLLOW_UP)
    )
    incidents = (ledger.incidents[key] for key in dict.fromkeys([*(each.id for each in roots), *peers]))
    return [incident for incident in incidents if incident.unresolved]
