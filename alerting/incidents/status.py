"""How an incident changes its status, and when it closes."""

from alerting.incidents.failures import is_failure
from alerting.incidents.ledger import FLAPPING_WINDOW, Ledger, is_unresolved, kind_of
from alerting.store.incidents import EventType, Incident, Status
from exporter.settings import DAY, MINUTE

FLAPPING_AFTER = 2
"""Relapses of one subject within the window."""
CALM = 30 * MINUTE
FOLLOW_UP = 7 * DAY
"""For how long a failure that went out of sight is watched for a recovery."""


def change_status(
    ledger: Ledger, incident: Incident, status: Status, recovered_by: str | None = None, *, tell: bool = True
) -> None:
    if status == incident.status:
        incident.absent_since = None
        return
    damped = incident.flapping and incident.status == Status.OPEN and status is not Status.CLEARED
    if damped:
        incident.absent_since = running_since(incident.absent_since, ledger.now)
        if ledger.now - incident.absent_since < CALM:
            return
    relapse = incident.status == Status.OVER and status is Status.OPEN
    incident.status, incident.status_since, incident.recovered_by = status, ledger.now, recovered_by
    incident.absent_since = None
    ledger.log(incident, EventType.STATUS, pending=tell, status=status, relapse=relapse)
    if status is Status.OPEN:
        incident.flapping = incident.flapping or is_flapping(ledger, incident)
    else:
        incident.interrupted = True
    if status is Status.OVER:
        # It stays live while what it held up recovers, and a relapse in that time is news to everybody.
        incident.forget_answer()


def is_flapping(ledger: Ledger, incident: Incident) -> bool:
    """Of one that has just opened, or opened again. Somebody who tries one fix after another makes nothing flap."""
    if kind_of(incident).aftermath:
        return False
    endings = sum(
        event.data.get("status") not in (Status.OPEN, Status.CLEARED) and ledger.now - event.time < FLAPPING_WINDOW
        for event in ledger.latest(incident, EventType.STATUS, 2 * FLAPPING_AFTER)
    )
    return endings + ledger.recently_closed(incident) >= FLAPPING_AFTER


def is_present(incident: Incident) -> bool:
    """One that flaps stays open for a while after its problem has gone."""
    return incident.status == Status.OPEN and incident.absent_since is None


def running_since(began: float | None, now: float) -> float:
    """Starts a timer that is not running, and one that a clock which was set back has left in the future."""
    return now if began is None else min(began, now)


def close_settled(ledger: Ledger) -> None:
    """An incident lasts until what it held up has recovered too."""
    unresolved = [incident for incident in ledger.live.values() if is_unresolved(incident)]
    held_open = {each.cause for each in unresolved}
    held_open |= {each.sequel_to for each in ledger.live.values() if each.id in held_open or is_unresolved(each)}
    for key, incident in list(ledger.live.items()):
        if incident.status == Status.OPEN or incident.id in held_open:
            continue
        may_recover = is_failure(incident) and incident.status != Status.OVER
        if not may_recover or ledger.now - incident.status_since > FOLLOW_UP:
            incident.closed = ledger.now
            del ledger.live[key]
            if incident.status == Status.OVER and incident.status_since != ledger.now:
                ledger.log(incident, EventType.SETTLED, pending=False)
