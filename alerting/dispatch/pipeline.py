"""Runs one round of dispatch: decides who is paged, gives each incident a chat thread, and works out its posts."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from alerting.dispatch.grouping import follow_routes, group, places_in
from alerting.dispatch.posting import update_of
from alerting.dispatch.rule import Paging, PagingState, Situation, cover_of
from alerting.dispatch.thread_step import Listening, ThreadStep, ThreadUpdate
from alerting.dispatch.threads import Shape, Thread
from alerting.incidents.failures import awaited_tracebacks
from alerting.incidents.incident import Cover, CoverBasis, Error, Fault, Incident, PageReason, Status
from alerting.incidents.ledger import Ledger
from alerting.isolation import isolated
from alerting.routes import Route
from alerting.silences import Silence
from alerting.tracebacks.trace import Attempt
from exporter.problems.kind import Severity
from exporter.settings import HOUR

WAIT_FOR_TRACEBACK = 5
PAGE_AGAIN_AFTER = 4 * HOUR
PROJECT_AGAIN_AFTER = 12 * HOUR
"""For this long after a page for a project's late metric, its other metrics are not paged."""


class Shown:
    """Remembers the incidents that each thread's messages last showed, so that an unchanged thread is not rendered."""

    def __init__(self) -> None:
        self._made_from: dict[str, object] = {}
        self._asked: dict[str, object] = {}

    def may_differ(self, thread: Thread, situation: Situation, muted: Mapping[str, Silence]) -> bool:
        incidents, failures = situation.incidents, situation.unrecovered_failures
        ids = [*(member.incident_id for member in thread.members), thread.topic]
        places = [(member.role, member.moved) for member in thread.members]
        # A list leaves out a DAG that has failed again, even if that failure is in another thread.
        shown = [(each, muted.get(each.id), failures.get(each.subject)) for each in map(incidents.get, ids) if each]
        self._asked[thread.id] = thread.route, places, shown
        return self._asked[thread.id] != self._made_from.get(thread.id)

    def stored(self, thread_ids: Collection[str]) -> None:
        """Records that the messages of these chat threads are queued, so that they are not rendered until they change.

        Every other thread is rendered again in the next step.
        """
        self._made_from = {key: self._asked[key] for key in thread_ids if key in self._asked}
        self._asked = {}


def wanted_tracebacks(ledger: Ledger, threads: Mapping[str, Thread]) -> list[Attempt]:
    """Returns the tries of failed tasks whose tracebacks are still needed, those that delay a page first."""
    posted = (each.attempt for thread in threads.values() for member in thread.members for each in member.awaited)
    return list(dict.fromkeys([*awaited_tracebacks(ledger), *posted]))


def waits_for_a_traceback(ledger: Ledger) -> bool:
    """Whether this step should post nothing yet, because a new failure's traceback may arrive within 5 seconds.

    All posts wait together, since the errors decide which failures share a thread.
    """
    unposted = [each for each in ledger.incidents.values() if each.latest_failure and each.status is not Status.PENDING]
    unposted = [each for each in unposted if each.unposted_since is not None]
    faults = (incident.latest_fault for incident in unposted)
    if not any(fault and fault.attempt and not (fault.error and fault.error.complete) for fault in faults):
        return False
    # Timed from the first failure, since more can keep coming. abs(): a clock that is set back must not delay a page.
    return max(abs(ledger.now - (each.unposted_since or 0)) for each in unposted) < WAIT_FOR_TRACEBACK


def dispatch(
    ledger: Ledger,
    threads: dict[str, Thread],
    situation: Situation,
    errors: Mapping[Attempt, Error],
    listening: Listening,
    shown: Shown,
) -> list[ThreadUpdate]:
    """Gives each incident a thread, and returns the notifications that each open thread must send.

    Changes that need no message are made in `ledger` and `threads` at once. The others are in the returned updates,
    which the caller applies after their messages are in the outbox.
    """
    follow_routes(ledger, threads, situation.routes)
    situation = apply_rule(ledger, situation)
    muted = muted_incidents(situation)
    group(ledger, threads, situation, muted)
    _share_project_pages(ledger, threads)
    mark_as_dispatched(ledger)
    situation = _with_incidents(situation, ledger)
    updates = []
    for thread in (each for each in threads.values() if each.closed is None):
        with isolated(thread.id):
            refresh = shown.may_differ(thread, situation, muted)
            updates.append(update_of(ThreadStep(thread, situation, muted, listening), errors, refresh=refresh))
    return updates


def apply_rule(ledger: Ledger, situation: Situation) -> Situation:
    """Decides for every fault whether it pages, stores that in `ledger`, and returns the updated `situation`.

    Each fault also records the incident that was paged in its place, and since when it has been unacknowledged.
    """
    _change_faults(
        ledger, lambda incident, fault: _after_a_repeat(fault, situation.routes.of(incident.labels), ledger.now)
    )
    asked = _with_incidents(situation, ledger)
    _change_faults(ledger, lambda incident, fault: _with_the_answer(incident, fault, asked, ledger))
    return _with_incidents(asked, ledger)


def mark_as_dispatched(ledger: Ledger) -> None:
    for incident in list(ledger.incidents.values()):
        if incident.unposted_since is not None and incident.status is not Status.PENDING:
            ledger.put(replace(incident, unposted_since=None, at_first_read=False))


def muted_incidents(situation: Situation) -> dict[str, Silence]:
    """Returns the incidents about which nothing is posted, by id, each with the silence or snooze that mutes it."""
    muted = {}
    for incident in situation.incidents.values():
        with isolated(incident.id):
            own, answers = incident.own_faults, situation.of_faults(incident)
            quiet = [answer.silence_or_snooze for fault, answer in answers if fault in own]
            if quiet and quiet[0] and all(quiet) and not any(answer.awaits_a_person for _, answer in answers):
                muted[incident.id] = quiet[0]
    return muted


def _with_incidents(situation: Situation, ledger: Ledger) -> Situation:
    """Returns `situation` with the ledger's current incidents.

    If no incident has changed it is the same object, which keeps its cached decisions on who is paged.
    """
    return (
        situation if situation.incidents == ledger.incidents else replace(situation, incidents=dict(ledger.incidents))
    )


def _change_faults(ledger: Ledger, change: Callable[[Incident, Fault], Fault]) -> None:
    for incident in list(ledger.incidents.values()):
        with isolated(incident.id):
            faults = tuple(change(incident, fault) for fault in incident.faults)
            if faults != incident.faults:
                ledger.put(replace(incident, faults=faults))


def _after_a_repeat(fault: Fault, route: Route, now: float) -> Fault:
    """Returns the fault marked for another page if it has failed again, unacknowledged, since an earlier page.

    That happens only if the person on duty has changed, or the page is at least 4 hours old.
    """
    if not fault.failed_again:
        return fault
    fault, page = replace(fault, failed_again=False), fault.page
    if page is None or fault.taken(now):
        return fault
    on_duty = route.on_duty(now) if route.chat else None
    # A receiver has a rota of its own, of whose handovers we know nothing.
    handed_over = on_duty.handle != page.handle if on_duty else not page.by_receivers
    is_news = (handed_over and not (page.by_receivers and route.has_pager)) or abs(now - page.at) >= PAGE_AGAIN_AFTER
    return replace(fault, owed=fault.owed or PageReason.AGAIN) if is_news else fault


def _with_the_answer(incident: Incident, fault: Fault, situation: Situation, ledger: Ledger) -> Fault:
    if (answer := situation.of_fault(incident, fault)) is None:
        return fault
    owed, cover = fault.owed, fault.cover
    if not fault.present:
        # A fault that has ended keeps a page that is on its way, but not one that a silence or hours held back.
        kept_for_a_chat = answer.state is PagingState.LEFT_TO_ALERT_RULES and incident.unposted_since is not None
        may_yet_be_due = kept_for_a_chat or (
            answer.cover is not None and answer.cover.basis is CoverBasis.EXPECTED_PAGE
        )
        owed = owed if answer.state in (PagingState.DUE, PagingState.RESOLVED) or may_yet_be_due else None
    elif answer.state is PagingState.SILENCED and not answer.acknowledgement:
        owed = owed or PageReason.UNSILENCED
    if fault.present:
        cover = _cover_to_store(incident, fault, answer, situation)
    # What is left to do after a fix is in the hands of whoever made the fix.
    waits = answer.awaits_a_person and fault.present and incident.severity is Severity.PAGE
    waits = waits and not incident.kind.is_follow_up and answer.route.may_mention(ledger.now)
    # The backup's time runs from the first page that can reach somebody.
    began = None if answer.state is PagingState.DUE and fault.page is None else fault.unanswered_since
    unanswered_since = ledger.timer(began) if waits else None
    if (owed, cover, unanswered_since) == (fault.owed, fault.cover, fault.unanswered_since):
        return fault
    return replace(fault, owed=owed, cover=cover, unanswered_since=unanswered_since)


def _cover_to_store(incident: Incident, fault: Fault, answer: Paging, situation: Situation) -> Cover | None:
    if answer.state is PagingState.SILENCED:
        # If the cause itself is paged meanwhile, the fault needs no page when the silence ends.
        cover = cover_of(incident, fault, situation)
        return cover if cover and cover.by in fault.causes else fault.cover
    return answer.cover if answer.state is PagingState.COVERED or answer.awaits_a_person else fault.cover


def _share_project_pages(ledger: Ledger, threads: Mapping[str, Thread]) -> None:
    """Marks a late product metric as paged if its project's chat thread has paged in the last 12 hours.

    A metric of severity `page` still gets a page of its own.
    """
    projects = [each for each in threads.values() if each.shape is Shape.PROJECT]
    for incident_id, place in places_in(projects).items():
        incident, page = ledger.incidents[incident_id], threads[place.thread_id].latest_page
        if page and abs(ledger.now - page.at) < PROJECT_AGAIN_AFTER and incident.severity is not Severity.PAGE:
            shared = (PageReason.NEW, PageReason.WORSE)
            faults = (replace(each, page=page, owed=None) if each.owed in shared else each for each in incident.faults)
            ledger.put(replace(incident, faults=tuple(faults)))
