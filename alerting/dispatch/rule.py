"""The rule of who is paged. Dispatch acts on `who_is_paged`; `status`, the web UI and the gauges show its answer."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from alerting.incidents.incident import (
    Acknowledgement,
    Cover,
    CoverBasis,
    Fault,
    Incident,
    Page,
    PageReason,
    SentAlert,
    Status,
)
from alerting.routes import Route, Routes
from alerting.silences import Silence
from exporter.problems.kind import Severity
from exporter.settings import MINUTE

STUCK_IN_OUTBOX = MINUTE
"""After this, an undelivered page no longer covers the faults that could be paged in another channel."""


class PagingState(StrEnum):
    """Whether a fault has been paged, or why not.

    The states are in order of priority: an incident shows the first one that any of its faults has.
    """

    DUE = "due"
    """The page is about to be sent. It waits up to 5 s for a traceback, or up to 5 min in a storm."""
    NOBODY_ON_DUTY = "nobody_on_duty"
    NOT_DELIVERED = "not_delivered"
    OUTSIDE_HOURS = "outside_hours"
    """It is outside the hours of the fault's route, or the route says `mention: never`."""
    PAGED = "paged"
    LEFT_TO_ALERT_RULES = "left_to_alert_rules"
    IN_GRACE = "in_grace"
    ACKNOWLEDGED = "acknowledged"
    COVERED = "covered"
    SILENCED = "silenced"
    NOT_A_PAGE = "not_a_page"
    RESOLVED = "resolved"


_ORDER = {state: position for position, state in enumerate(PagingState)}
_UNANSWERED = (PagingState.DUE, PagingState.NOBODY_ON_DUTY, PagingState.NOT_DELIVERED, PagingState.PAGED)


class Paging(NamedTuple):
    """Whether one fault has been paged, and the page, acknowledgement, silence or cause that explains that state."""

    state: PagingState
    route: Route
    page: Page | None = None
    """The fault's latest page, whatever the state."""
    acknowledgement: Acknowledgement | None = None
    silence: Silence | None = None
    cover: Cover | None = None
    covered_by: Incident | None = None
    """The incident of `cover` or, if that was closed long ago, the fault's cause."""
    undelivered: frozenset[str] = frozenset()
    """The outbox keys of the pages that have not been delivered."""

    @property
    def mention_arrived(self) -> bool:
        return self.page is not None and not self.page.by_receivers and self.page.message not in self.undelivered

    @property
    def alerts_arrived(self) -> list[SentAlert]:
        alerts = _alerts_on(self.route, self.page) if self.page else []
        return [each for each in alerts if each.message not in self.undelivered]

    @property
    def awaits_a_person(self) -> bool:
        return self.state in (*_UNANSWERED, PagingState.LEFT_TO_ALERT_RULES)

    @property
    def silence_or_snooze(self) -> Silence | None:
        taken = self.acknowledgement
        snooze = Silence(taken.by, taken.remark or "snoozed", taken.until) if taken and taken.until else None
        return self.silence or snooze


def most_pressing(answers: Iterable[Paging]) -> Paging:
    return min(answers, key=lambda answer: _ORDER[answer.state])


@dataclass(frozen=True, eq=False)
class Situation:
    """The incidents, routes, silences and undelivered pages at one moment, from which `who_is_paged` decides.

    Each fault's answer is worked out once, and cached.
    """

    now: float
    incidents: Mapping[str, Incident]
    routes: Routes
    silences: Sequence[Silence] = ()
    undelivered: frozenset[str] = frozenset()
    """The keys of the pages that wait in the outbox, or that the chat or a receiver has refused."""
    by_day: bool = True
    """Whether it is within the hours of the freshness report, in which late metrics are paged."""
    _answers: dict[tuple[str, str], Paging | None] = field(default_factory=dict, init=False)

    def of_fault(self, incident: Incident, fault: Fault) -> Paging | None:
        """Returns whether the fault has been paged, or why not.

        Returns None if that same answer is still being worked out, as happens when DAGs wait for each other.
        """
        key = incident.id, fault.name
        if key not in self._answers:
            self._answers[key] = None
            try:
                self._answers[key] = who_is_paged(incident, fault, self)
            except Exception:
                del self._answers[key]
                raise
        return self._answers[key]

    def of_faults(self, incident: Incident) -> list[tuple[Fault, Paging]]:
        return [(fault, answer) for fault in incident.faults if (answer := self.of_fault(incident, fault))]

    def due_faults(self, incident: Incident) -> list[Fault]:
        return [fault for fault, answer in self.of_faults(incident) if answer.state is PagingState.DUE]

    def of(self, incident: Incident) -> Paging:
        """Returns whether the incident has been paged, going by the fault that most needs attention."""
        answers = [answer for _, answer in self.of_faults(incident)]
        return most_pressing(answers) if answers else Paging(PagingState.RESOLVED, self.routes.of(incident.labels))

    def causes_of(self, fault: Fault) -> list[Incident]:
        return [self.incidents[each] for each in fault.causes if each in self.incidents]

    def silence_of(self, incident: Incident, fault: Fault) -> Silence | None:
        """Returns the silence that keeps the fault quiet, or None. Of several, it is the one that ends last.

        A silence applies if it matches the incident, or if it has `downstream` and matches one of the fault's causes.
        """
        causes = self.causes_of(fault)
        matching = (
            silence
            for silence in self.silences
            if silence.covers(incident.labels, self.now)
            or (silence.downstream and any(silence.covers(cause.labels, self.now) for cause in causes))
        )
        return max(matching, key=lambda silence: silence.ends, default=None)

    @cached_property
    def unrecovered_failures(self) -> Mapping[str, Status]:
        """The status of each DAG's failure that has not recovered, such as firing or paused, by DAG id."""
        return {
            each.subject: each.status
            for each in self.incidents.values()
            if each.has_unrecovered_failure and each.closed is None
        }

    @cached_property
    def paged_symptoms(self) -> Mapping[tuple[str, Route], list[tuple[Incident, Fault]]]:
        """The open symptoms that are acknowledged or have been paged, by the id of their root cause and their route.

        When a root cause pages nobody, as when it is silenced, one of these spares the route's other symptoms a page.
        """
        found = defaultdict(list)
        for incident in self.incidents.values():
            for fault in incident.faults:
                if fault.causes and fault.present and (incident.latest_page or fault.taken(self.now)):
                    found[fault.causes[0], self.routes.of(incident.labels)].append((incident, fault))
        return found


def who_is_paged(incident: Incident, fault: Fault, situation: Situation) -> Paging:
    """Returns whether the fault has been paged, must be paged now, or why it pages nobody."""
    now, route = situation.now, situation.routes.of(incident.labels)
    taken, silence = fault.taken(now), situation.silence_of(incident, fault)

    def answer(state: PagingState, cover: Cover | None = None) -> Paging:
        by = situation.incidents.get(cover.by) or situation.causes_of(fault)[0] if cover else None
        return Paging(state, route, fault.page, taken, silence, cover, by, situation.undelivered)

    is_page = incident.severity is Severity.PAGE
    if not is_page and not _affects_metrics(incident):
        return answer(PagingState.NOT_A_PAGE)
    # A fault that came and went between two looks still gets its page.
    if not fault.present and fault.owed in (None, PageReason.UNSILENCED):
        return answer(PagingState.RESOLVED)
    if silence:
        return answer(PagingState.SILENCED)
    if taken:
        return answer(PagingState.ACKNOWLEDGED)
    if fault.in_grace or incident.status is Status.PENDING:
        return answer(PagingState.IN_GRACE)
    if cover := cover_of(incident, fault, situation):
        return answer(PagingState.COVERED, cover)
    if not route.notifies:
        return answer(PagingState.LEFT_TO_ALERT_RULES)
    if (page := fault.current_page) and not _awaits_a_mention(page, route):
        return answer(PagingState.PAGED if _has_arrived(page, route, situation) else PagingState.NOT_DELIVERED)
    if not route.may_mention(now) or not (is_page or situation.by_day):
        return answer(PagingState.OUTSIDE_HOURS)
    return answer(PagingState.DUE if _has_somebody_to_page(fault, route, now) else PagingState.NOBODY_ON_DUTY)


def _has_somebody_to_page(fault: Fault, route: Route, now: float) -> bool:
    """Whether somebody is on duty, or the route has a receiver, such as PagerDuty, that has yet to get this page."""
    return bool(route.on_duty(now) or (route.receivers and not fault.current_page))


def _awaits_a_mention(page: Page, route: Route) -> bool:
    """Whether a page went only to the receivers, as nobody was on duty, and must still mention somebody in the chat.

    A route with PagerDuty or a webhook needs no such mention. One whose only receivers are Apprise's, such as e-mail,
    does.
    """
    return page.by_receivers and route.chat is not None and not route.has_pager


def _alerts_on(route: Route, page: Page) -> list[SentAlert]:
    """Returns the alerts that the page has opened at this route's receivers, and not at those of an earlier route."""
    return [sent for receiver in route.receivers if (sent := page.alert_at(receiver.id))]


def _has_arrived(page: Page, route: Route, situation: Situation) -> bool:
    """Whether the page has been delivered to the chat, to PagerDuty or to a webhook.

    An Apprise receiver, such as e-mail, counts only on a route that has none of those.
    """
    has_better = route.chat is not None or route.has_pager
    messages = [each.message for each in _alerts_on(route, page) if each.wakes or not has_better]
    messages += [] if page.by_receivers else [page.message]
    return any(message not in situation.undelivered for message in messages)


def _affects_metrics(incident: Incident) -> bool:
    """Whether the incident is a late product metric or delays one, and so may page even below severity `page`."""
    return incident.kind.mentions_by_day or bool(incident.impact.late or incident.impact.at_risk)


def cover_of(incident: Incident, fault: Fault, situation: Situation) -> Cover | None:
    """Returns a record of the page or acknowledgement that makes a page for this fault needless, or None."""
    causes, route = situation.causes_of(fault), situation.routes.of(incident.labels)
    if not causes:
        return None
    if earlier := _earlier_cover(fault, causes, route, situation):
        return earlier
    # A fault that has been paged goes on to the backup unless a cause has a page of its own, or is acknowledged.
    # A page that the cause has only inherited may be this very fault's.
    is_paged = fault.current_page is not None
    for cause in causes:
        if is_paged and cause.kind.is_follow_up and not cause.taken(situation.now):
            continue
        behind = _faults_behind(fault, cause)
        for its in behind:
            if _reaches_somebody(cause, its, route, situation):
                return Cover(cause.id, cause.id, its.name, _basis_of(cause, its, route, situation))
        # A cause that is itself covered passes that on, unless its cover is this incident or one of these causes.
        for answer in filter(None, (situation.of_fault(cause, its) for its in behind if not is_paged)):
            if answer.cover and answer.covered_by and answer.covered_by.id not in (incident.id, *fault.causes):
                return replace(answer.cover, cause=fault.causes[0])
    # The cause is quiet. Each route is then paged once, for the first faults that the cause holds up.
    for other, its in () if fault.page else situation.paged_symptoms.get((fault.causes[0], route), ()):
        if _reaches_somebody(other, its, route, situation):
            return Cover(fault.causes[0], other.id, its.name, _basis_of(other, its, route, situation))
    return None


def _faults_behind(fault: Fault, cause: Incident) -> list[Fault]:
    """Returns the faults of `cause` that can cover `fault`.

    If it waited for failed tasks of that DAG, only those can. In a DAG in the middle of the chain, they are the faults
    with the same root cause. Any other cause, such as a pause or a stuck run, counts as a whole.
    """
    waited_for = {name for dag_id, name in fault.waited_for if dag_id == cause.subject}
    if waited_for and cause.latest_failure:
        return [each for each in cause.faults if each.name in waited_for]
    return [each for each in cause.faults if each.causes[:1] == fault.causes[:1]] or cause.own_faults


def _earlier_cover(fault: Fault, causes: Sequence[Incident], route: Route, situation: Situation) -> Cover | None:
    """Returns the cover that the fault already has, if that still counts.

    It still counts after the root cause is silenced or fixed, or its paging hours end. For a failed task it also counts
    when a newer root cause appears, since that cannot be why the task failed.
    """
    cover = fault.cover
    if cover is None or not (fault.failure or any(cover.cause in (each.id, each.follows) for each in causes)):
        return None
    by = situation.incidents.get(cover.by)
    # Go by the covering fault's latest page. If a change of route has wiped that, the one that was delivered counts.
    if by and (its := by.fault_named(cover.fault)) and (its.page or cover.basis is not CoverBasis.DELIVERED_PAGE):
        cover = replace(cover, basis=_basis_of(by, its, route, situation))
    return None if cover.basis is CoverBasis.EXPECTED_PAGE else cover


def _basis_of(other: Incident, fault: Fault, route: Route, situation: Situation) -> CoverBasis:
    """Returns how surely `fault` of the incident `other` has reached somebody, as a cover for a symptom on `route`."""
    its_route, page = situation.routes.of(other.labels), fault.page
    if page and _has_arrived(page, its_route, situation):
        return CoverBasis.DELIVERED_PAGE
    is_on_its_way = page and not _is_stuck(page, its_route, route, situation)
    if is_on_its_way or fault.taken(situation.now) or not its_route.notifies:
        return CoverBasis.FOR_NOW
    return CoverBasis.EXPECTED_PAGE


def _reaches_somebody(other: Incident, fault: Fault, route: Route, situation: Situation) -> bool:
    """Whether `fault` of the incident `other` reaches a person, so that its symptoms on `route` need no page.

    True if it is acknowledged, has been or is about to be paged, or its route leaves paging to the alert rules. False
    if it is itself covered by another incident or, unless acknowledged, if it is silenced, outside its route's hours,
    or its page is stuck in the outbox.
    """
    answer = situation.of_fault(other, fault)
    if answer is None:
        # Its answer depends on the one that is being worked out, so only a page that it has already had counts.
        is_paged = fault.current_page is not None and not situation.silence_of(other, fault)
        return is_paged and _basis_of(other, fault, route, situation) is not CoverBasis.EXPECTED_PAGE
    if answer.state is PagingState.COVERED:
        return False
    if answer.acknowledgement:
        return True
    if answer.silence:
        return False
    if not answer.route.notifies:
        # An alert rule fires only for as long as its problem lasts.
        return fault.present
    if not answer.route.may_mention(situation.now):
        return False
    if answer.state is PagingState.NOBODY_ON_DUTY:
        return answer.route is route
    if answer.state in (PagingState.DUE, PagingState.IN_GRACE):
        return True
    return answer.page is not None and not _is_stuck(answer.page, answer.route, route, situation)


def _is_stuck(page: Page, its_route: Route, route: Route, situation: Situation) -> bool:
    """Whether a root cause's page has gone undelivered for a minute, while a symptom's page could get through.

    `its_route` is the cause's route and `route` the symptom's, which must have another way to reach somebody.
    """
    # A receiver that the route has only just got is sent the page in this step, and has its own minute.
    sent_at = (
        sent.at if (sent := page.alert_at(each.id)) else page.at if each.settings.after else situation.now
        for each in its_route.receivers
    )
    waited = abs(situation.now - max((page.at, *sent_at)))
    waiting = not _has_arrived(page, its_route, situation) and waited >= STUCK_IN_OUTBOX
    has_another_way = its_route.chat != route.chat or not set(route.receivers) <= set(its_route.receivers)
    return waiting and (has_another_way or (_awaits_a_mention(page, its_route) and its_route is not route))
