"""Opens, extends, acknowledges and resolves the alerts at PagerDuty and the other receivers.

The paging rule and the chat threads decide when a fault is paged. This module works out which alerts those pages need.
It looks only at the current state, never at what has just changed, so a restart or a new leader neither loses an alert
nor leaves one open.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from alerting.dispatch.rule import Paging, Situation
from alerting.dispatch.thread_step import Listening
from alerting.dispatch.threads import Role, Shape, Thread
from alerting.incidents.commands import acknowledge
from alerting.incidents.incident import EventType, Fault, FaultId, Incident, Page, PageReason, SentAlert, Status
from alerting.incidents.ledger import Ledger
from alerting.isolation import isolated
from alerting.routes import Receiver
from exporter.problems.kind import Severity
from exporter.settings import MINUTE

LATE_ERROR = 5 * MINUTE
"""An error found this long after its alert opened is not sent, as that could reopen a manually resolved alert."""


class Action(StrEnum):
    """What one message to a receiver does to its alert."""

    TRIGGER = "trigger"
    EXTEND = "extend"
    """More faults have joined the alert."""
    EXPLAIN = "explain"
    """Adds the task's error, which was not known when the alert was triggered."""
    ACKNOWLEDGE = "acknowledge"
    RESOLVE = "resolve"


@dataclass(frozen=True, slots=True)
class AlertedFault:
    """A fault that an alert is about."""

    incident_id: str
    name: str
    subject: str
    message: str
    """The key of the alert's first message that named this fault."""

    @property
    def id(self) -> FaultId:
        return self.incident_id, self.name


@dataclass(frozen=True, slots=True)
class Alert:
    """One page at one receiver, such as one PagerDuty alert.

    A resolved alert is never triggered again: a new page gets a new alert.
    """

    id: str
    receiver: str
    """The receiver's id. It does not change when the alert's faults move to another route."""
    opened: float
    closed: float | None = None
    thread: str = ""
    route: str = ""
    kind: str = ""
    """The kind that the alert's first faults share, or empty if they differ.

    The same goes for `subject`. Neither these nor `severity` change later.
    """
    subject: str = ""
    severity: Severity = Severity.PAGE
    faults: tuple[AlertedFault, ...] = ()
    messages: int = 0
    """How many messages have been queued for this alert. The count numbers their keys."""
    acknowledged: bool = False
    """True once the alert is acknowledged at the receiver. That cannot be undone there."""
    awaits_an_error: bool = False
    """True if the alert went out without the task's error, which is still to be sent once it is known."""

    @property
    def next_key(self) -> str:
        return f"{self.id}/{self.messages + 1}"


class MemberState(StrEnum):
    """Whether a fault still keeps its alert open at a receiver such as PagerDuty, or has ended or moved elsewhere."""

    OPEN = "open"
    MOVED = "moved"
    """The fault now belongs to a newer alert, or to a route that does not have this receiver."""
    ENDED = "ended"


class AlertMember(NamedTuple):
    """One of an alert's faults, with its current state and incident."""

    subject: str
    state: MemberState
    incident: Incident | None
    """None if the incident was closed so long ago that it is no longer loaded."""
    fault: Fault | None


@dataclass(frozen=True)
class AlertNotification:
    key: str
    action: Action
    alert: Alert
    members: Sequence[AlertMember]
    reason: PageReason = PageReason.NEW


class _Unsent(NamedTuple):
    """A fault whose page has yet to be sent to a receiver, such as PagerDuty."""

    incident: Incident
    fault: Fault

    @property
    def id(self) -> FaultId:
        return self.incident.id, self.fault.name


def update_alerts(
    ledger: Ledger, alerts: dict[str, Alert], threads: Mapping[str, Thread], situation: Situation, listening: Listening
) -> list[AlertNotification]:
    """Brings the receivers' alerts up to date with the faults, and returns the notifications to send.

    It changes `ledger` and `alerts` in place. Store both, and the notifications, in one transaction.
    """
    return _AlertUpdater(ledger, alerts, threads, situation, listening).run()


def acknowledge_at_receiver(
    ledger: Ledger, alerts: dict[str, Alert], alert_id: str, by: str, remark: str, seen: Collection[str]
) -> None:
    """Records that somebody acknowledged an alert in PagerDuty, and acknowledges the alert's faults here too.

    `seen` holds the keys of the alert's messages that had arrived by then. A fault that joined in a later message is
    not acknowledged, and gets a new alert.
    """
    alert = alerts.get(alert_id)
    if alert is None or alert.closed is not None or alert.acknowledged:
        return
    alerts[alert_id] = replace(alert, acknowledged=True)
    taken = set()
    for member in alert.faults:
        incident, fault = _look_up(ledger, member.id)
        sent = fault.page.alert_at(alert.receiver) if fault and fault.page else None
        # A fault that has got worse since, or was paged again, is no longer what the person acknowledged.
        if not (incident and fault and sent and sent.alert == alert_id) or fault.owed or fault.taken(ledger.now):
            continue
        if member.message in seen:
            taken.add(member.id)
        else:
            _record_sent(ledger, member.id, alert.receiver, None)
    incidents = [ledger.incidents[incident_id] for incident_id in sorted({incident_id for incident_id, _ in taken})]
    acknowledge(ledger, incidents, by, remark=remark, only=taken)


def _look_up(ledger: Ledger, fault_id: FaultId) -> tuple[Incident | None, Fault | None]:
    incident = ledger.incidents.get(fault_id[0])
    return incident, incident.fault_named(fault_id[1]) if incident else None


def _record_sent(ledger: Ledger, fault_id: FaultId, receiver_id: str, sent: SentAlert | None) -> None:
    """Records on the fault which alert was sent for it to this receiver. If `sent` is None, removes that record."""
    incident, fault = _look_up(ledger, fault_id)
    if incident and fault and fault.page:
        others = (each for each in fault.page.alerts if each.receiver != receiver_id)
        noted = replace(fault, page=replace(fault.page, alerts=(*others, sent) if sent else tuple(others)))
        ledger.put(replace(incident, faults=tuple(noted if each is fault else each for each in incident.faults)))


def _has_ended(incident: Incident, fault: Fault) -> bool:
    """Returns whether the fault no longer needs an open alert. A cleared run and a flapping problem still need one."""
    if not incident.unresolved or incident.closed is not None:
        return True
    return not (fault.present or fault.interrupted or incident.flapping or incident.status is Status.CLEARED)


def _lacks_an_error(fault: Fault | None) -> bool:
    return fault is not None and fault.attempt is not None and not (fault.error and fault.error.complete)


def _shared(values: Collection[str]) -> str:
    return next(iter(values)) if len(values) == 1 else ""


class _AlertUpdater:
    """Makes one pass over the incidents and open alerts, and collects the notifications for the receivers."""

    def __init__(
        self,
        ledger: Ledger,
        alerts: dict[str, Alert],
        threads: Mapping[str, Thread],
        situation: Situation,
        listening: Listening,
    ) -> None:
        self._ledger, self._alerts, self._threads, self._listening = ledger, alerts, threads, listening
        self._situation, self._routes, self._now = situation, situation.routes, ledger.now
        self._notifications: list[AlertNotification] = []
        self._newest = {(alert.receiver, each.id): alert.id for alert in self._open() for each in alert.faults}
        """For each receiver and fault, the id of the newest open alert that has the fault."""

    def run(self) -> list[AlertNotification]:
        unsent: dict[tuple[Receiver, str], list[_Unsent]] = defaultdict(list)
        for incident in self._situation.incidents.values():
            with isolated(f"the alerts of {incident.id}"):
                for receiver, thread_id, fault in self._unsent_pages(incident):
                    unsent[receiver, thread_id].append(_Unsent(incident, fault))
        # New alerts go first, so that a fault is never without an open one.
        for (receiver, thread_id), faults in unsent.items():
            with isolated(f"the alert of {thread_id}"):
                self._send_page(receiver, thread_id, faults)
        for alert in self._open():
            with isolated(alert.id):
                self._update(alert)
        return self._notifications

    def _open(self) -> list[Alert]:
        return [alert for alert in self._alerts.values() if alert.closed is None]

    def _unsent_pages(self, incident: Incident) -> Iterator[tuple[Receiver, str, Fault]]:
        for fault in incident.faults:
            if (page := fault.current_page) and (answer := self._situation.of_fault(incident, fault)):
                for receiver in answer.route.receivers:
                    if self._is_due(receiver, incident, fault, answer):
                        yield receiver, page.thread, fault

    def _is_due(self, receiver: Receiver, incident: Incident, fault: Fault, answer: Paging) -> bool:
        page, wait = fault.page, receiver.settings.after
        if page is None:
            return False
        if sent := page.alert_at(receiver.id):
            alert = self._alerts.get(sent.alert)
            if alert and alert.closed is None:
                # After an `unack`, a new alert is needed: the receiver cannot undo an acknowledgement.
                if not alert.acknowledged or fault.unanswered_since is None:
                    return False
                wait = wait or answer.route.escalate_after
            elif incident.kind.is_follow_up or (fault.failure and fault.interrupted):
                # No second alert for runs to clear, nor for an unpaused DAG until it fails again.
                return False
        elif not wait and page.at == self._now and not fault.present:
            # A fault that came and went between two steps still gets its page.
            return True
        if not (answer.awaits_a_person and fault.present and answer.route.may_mention(self._now)):
            return False
        return not wait or self._has_gone_unanswered_for(wait, fault, page)

    def _has_gone_unanswered_for(self, wait: float, fault: Fault, page: Page) -> bool:
        # A notice has no `unanswered_since`, so it reaches a delayed receiver only if the chat mentioned nobody.
        since = fault.unanswered_since or (page.at if page.by_receivers else None)
        return since is not None and self._now - since >= wait and self._listening.caught_up

    def _send_page(self, receiver: Receiver, thread_id: str, unsent: Sequence[_Unsent]) -> None:
        joined = self._alert_to_join(receiver, thread_id, unsent)
        alert = joined or self._new_alert(receiver, thread_id, unsent)
        key, first = alert.next_key, unsent[0]
        added = (AlertedFault(*each.id, each.incident.subject, key) for each in unsent)
        alert = replace(alert, faults=(*alert.faults, *added))
        sent = SentAlert(receiver.id, receiver.label, alert.id, self._now, key, receiver.settings.wakes)
        for each in unsent:
            _record_sent(self._ledger, each.id, receiver.id, sent)
            self._newest[receiver.id, each.id] = alert.id
        reason = first.fault.page.reason if first.fault.page else PageReason.NEW
        self._send(Action.EXTEND if joined else Action.TRIGGER, alert, reason)
        if receiver.settings.wakes:
            self._add_to_history(receiver, thread_id, unsent)

    def _add_to_history(self, receiver: Receiver, thread_id: str, unsent: Sequence[_Unsent]) -> None:
        """Logs the alert as a page or an escalation in each incident's history.

        An alert that went out together with a mention in the chat is not logged, since the two are one page.
        """
        pages = {each.incident.id: (each.incident, page) for each in unsent if (page := each.fault.page)}
        for incident, page in pages.values():
            if page.by_receivers:
                self._ledger.log(incident, EventType.MENTIONED, receiver.label, thread=thread_id)
            elif receiver.settings.after:
                self._ledger.log(incident, EventType.ESCALATED, receiver.label, thread=thread_id)

    def _alert_to_join(self, receiver: Receiver, thread_id: str, unsent: Sequence[_Unsent]) -> Alert | None:
        """Returns the open alert that these faults should join, or None if they need a new alert.

        Faults of one chat thread share an alert, so that many failures at once page only once. The exceptions are:

        - A fault that is already in an open alert at this receiver gets a new one.
        - In a thread about one incident, only other incidents with the same error join.
        - A fault of severity `page` joins only an unacknowledged alert of that severity. It never joins if the
          receiver wakes people and its acknowledgements cannot be read.
        """
        thread = self._threads.get(thread_id)
        if thread is None or any((receiver.id, each.id) in self._newest for each in unsent):
            return None
        peers = {member.incident_id for member in thread.current(Role.PEER)}
        if thread.shape is Shape.SINGLE and any(each.incident.id not in peers for each in unsent):
            return None
        is_page = any(each.incident.severity is Severity.PAGE for each in unsent)
        if is_page and receiver.settings.wakes and receiver.id not in self._listening.receivers:
            # Somebody may have acknowledged it on the phone unknown to us. Joining it would then wake nobody.
            return None
        alike = [alert for alert in self._open() if (alert.receiver, alert.thread) == (receiver.id, thread_id)]
        unacknowledged = (
            alert for alert in reversed(alike) if alert.severity is Severity.PAGE and not alert.acknowledged
        )
        return next(unacknowledged if is_page else reversed(alike), None)

    def _new_alert(self, receiver: Receiver, thread_id: str, unsent: Sequence[_Unsent]) -> Alert:
        incidents = [each.incident for each in unsent]
        return Alert(
            self._ledger.new_id(),
            receiver.id,
            self._now,
            thread=thread_id,
            route=self._routes.of(incidents[0].labels).label,
            kind=_shared({incident.kind.name for incident in incidents}),
            subject=_shared({incident.subject for incident in incidents}),
            severity=min((incident.severity for incident in incidents), key=lambda severity: severity.rank),
            awaits_an_error=_lacks_an_error(unsent[0].fault),
        )

    def _update(self, alert: Alert) -> None:
        members = self._members(alert)
        still_open = [member for member in members if member.state is MemberState.OPEN]
        receiver = self._routes.receivers.get(alert.receiver)
        if not still_open:
            self._send(Action.RESOLVE, replace(alert, closed=self._now))
        elif alert.acknowledged or receiver is None:
            return
        elif receiver.settings.kind == "pagerduty" and self._all_answered(still_open):
            self._send(Action.ACKNOWLEDGE, replace(alert, acknowledged=True))
        elif alert.awaits_an_error and abs(self._now - alert.opened) >= LATE_ERROR:
            self._alerts[alert.id] = replace(alert, awaits_an_error=False)
        elif alert.awaits_an_error and not _lacks_an_error(members[0].fault):
            self._send(Action.EXPLAIN, replace(alert, awaits_an_error=False))

    def _all_answered(self, members: Sequence[AlertMember]) -> bool:
        """Whether at least one of the faults is acknowledged, snoozed or silenced, and none has an unanswered page.

        A page that is yet to be sent or delivered counts as unanswered.
        """
        # Use the members' incidents: the situation's copies lack the alerts that this step has recorded.
        answers = [
            self._situation.of_fault(each.incident, each.fault) for each in members if each.incident and each.fault
        ]
        taken = any(answer and (answer.acknowledgement or answer.silence) for answer in answers)
        return taken and not any(answer is None or answer.awaits_a_person for answer in answers)

    def _members(self, alert: Alert) -> list[AlertMember]:
        members = []
        for alerted in alert.faults:
            incident, fault = _look_up(self._ledger, alerted.id)
            if incident is None or fault is None:
                state = MemberState.ENDED
            elif self._newest.get((alert.receiver, alerted.id)) != alert.id:
                state = MemberState.MOVED
            elif _has_ended(incident, fault):
                state = MemberState.ENDED
            else:
                on_its_route = any(each.id == alert.receiver for each in self._routes.of(incident.labels).receivers)
                state = MemberState.OPEN if on_its_route else MemberState.MOVED
            members.append(AlertMember(alerted.subject, state, incident, fault))
        return members

    def _send(self, action: Action, alert: Alert, reason: PageReason = PageReason.NEW) -> None:
        self._notifications.append(AlertNotification(alert.next_key, action, alert, self._members(alert), reason))
        self._alerts[alert.id] = replace(alert, messages=alert.messages + 1)
