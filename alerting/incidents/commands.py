"""What people do to incidents: acknowledge, snooze, and undo either."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from alerting.incidents.failures import with_error_known
from alerting.incidents.incident import Acknowledgement, Command, EventType, Fault, FaultId, Incident, PageReason
from alerting.incidents.ledger import Ledger
from alerting.incidents.notes import with_note

LONGEST_REMARK = 300


def acknowledge(
    ledger: Ledger,
    incidents: Iterable[Incident],
    by: str,
    until: float | None = None,
    remark: str = "",
    known_until: float | None = None,
    only: Collection[FaultId] | None = None,
) -> None:
    """Acknowledges the faults that the incidents have now, and no later one. With `until`, it snoozes them.

    The remark, whose secrets must already be masked, is also kept as a note.
    For a command that was read late, `known_until` is when it was written: a fault that began after that is left out.
    For an acknowledgement at a receiver, `only` limits it to the faults of that alert.
    """
    given = Acknowledgement(by, until, remark)
    for incident in incidents:
        taken = incident.taken(ledger.now)
        is_repeat = taken is not None and (taken.by, taken.until) == (by, until) and remark in ("", taken.remark)
        if incident.unresolved and not is_repeat:
            what = EventType.ACKNOWLEDGED if until is None else EventType.SNOOZED
            to_take = incident.faults_to_take
            own = [each for each in incident.faults if each in to_take or not each.causes]
            known = [each for each in own if known_until is None or each.since <= known_until]
            if only is not None:
                known = [each for each in incident.faults if (incident.id, each.name) in only]
            faults = (_taken(fault, given) if fault in known else fault for fault in incident.faults)
            ledger.log(incident, what, by, until=until, remark=remark)
            noted = with_note(ledger, incident, by, " ".join(remark.split()))
            _record(ledger, noted, faults, Command(what, by, ledger.now, until))


def unacknowledge(ledger: Ledger, incidents: Iterable[Incident], by: str) -> None:
    """Ends the incidents' acknowledgements. That repeats no page, but the wait until the backup is paged restarts."""
    for incident in incidents:
        if incident.taken(ledger.now):
            faults = (replace(_without_repeat_page(each), acknowledgement=None) for each in incident.faults)
            _record(ledger, incident, faults, Command(EventType.UNACKNOWLEDGED, by, ledger.now))
            ledger.log(incident, EventType.UNACKNOWLEDGED, by)


def _taken(fault: Fault, given: Acknowledgement) -> Fault:
    fault = with_error_known(_without_repeat_page(fault))
    owed = fault.owed or (PageReason.UNSILENCED if given.until else None)
    return replace(fault, acknowledgement=given, owed=owed, unanswered_since=None, escalated=False)


def _without_repeat_page(fault: Fault) -> Fault:
    """Returns the fault with any pending repeat page cancelled. A first page stays pending, in case of an `unack`."""
    return replace(fault, owed=None) if fault.page else fault


def _record(ledger: Ledger, incident: Incident, faults: Iterable[Fault], command: Command) -> None:
    ledger.put(replace(incident, faults=tuple(faults), latest_command=command))
