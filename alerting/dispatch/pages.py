"""The messages of a thread that wake somebody: the person on duty, the backup, or a person who was assigned."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from alerting.dispatch import notifications as to_send
from alerting.dispatch.grouping import STORM_SIZE, STORM_WINDOW
from alerting.dispatch.rule import PagingState
from alerting.dispatch.thread_step import ThreadStep
from alerting.dispatch.threads import Role, Shape
from alerting.incidents.failures import with_error_known
from alerting.incidents.incident import Assignment, EventType, Fault, Incident, Page, PageReason
from alerting.rota.schedule import Person
from exporter.settings import MINUTE

GATHER = 4 * MINUTE
"""For this long after a page, a storm's further faults wait to share the next one. Each is paged within 5 minutes."""
NAMES_IN_A_PAGE = 1900
"""How many characters of names one page can hold. The templates show this much, and no chat cuts such a message."""


def due_now(step: ThreadStep) -> dict[str, Incident]:
    """Returns the thread's incidents that must be paged now, by id.

    Pages that can wait are held back for 4 minutes after the thread's last page, so that a storm shares one page.
    """
    members = step.current(Role.LEAD, Role.LISTED, Role.PEER, Role.FOLLOW_UP)
    due = {each.id: each for each in members if step.situation.of(each).state is PagingState.DUE}
    last = step.thread.latest_page
    if not due or last is None or not 0 <= step.now - last.at < GATHER:
        return due
    person = step.route.addressee(step.now)
    same_person = (person.handle if person else "") == last.handle
    return {} if same_person and not any(_cannot_wait(step, each) for each in due.values()) else due


def post_pages(step: ThreadStep) -> None:
    """Posts a page for the thread's incidents that need one and that no other new message has paged for.

    Each page is a new message, since a mention that is added by an edit notifies nobody.
    """
    for incidents in _split_into_pages(list(step.due.values())):
        reason = step.situation.due_faults(incidents[0])[0].owed or PageReason.NEW
        record_page(step, incidents, step.send(to_send.Reminder, incidents, pages=True, reason=reason).key)


def record_page(step: ThreadStep, incidents: Sequence[Incident], message: str) -> None:
    """Marks the incidents' faults that needed a page as paged, by the message whose outbox key is `message`."""
    if not incidents:
        return
    person = step.route.addressee(step.now) or Person("", "")
    page = Page(person.name, person.handle, step.now, message, by_receivers=not person.handle)
    step.change_thread(latest_page=page)
    for incident in incidents:
        due = step.situation.due_faults(incident)
        faults = (_as_paged(each, page) if each in due else each for each in incident.faults)
        step.change_incident(replace(incident, faults=tuple(faults)), EventType.MENTIONED, person)
        del step.due[incident.id]
        step.paged.add(incident.id)


def _as_paged(fault: Fault, page: Page) -> Fault:
    # A snooze that has run out is dropped, or a clock that is set back would revive it.
    paged = replace(fault, page=replace(page, reason=fault.owed or page.reason), owed=None, acknowledgement=None)
    return with_error_known(paged)


def escalate(step: ThreadStep) -> None:
    """Pages the backup once a fault has gone unacknowledged for the route's `escalate_after`.

    That page names all of the thread's unacknowledged faults, so that the backup is woken only once.
    """
    current = step.with_changes(step.current(Role.LEAD, Role.LISTED, Role.PEER))
    waiting = [(incident, faults) for incident in current if (faults := _awaiting_the_backup(incident))]
    longest = max((step.now - (each.unanswered_since or 0) for _, faults in waiting for each in faults), default=-1)
    if longest < step.route.escalate_after or not step.listening.caught_up:
        return
    if step.route.chat is None or (backup := step.route.backup(step.now)) is None:
        return
    for incidents in _split_into_pages([incident for incident, _ in waiting]):
        step.send(to_send.Escalation, incidents, person=backup, pages=True, hint=step.reads_commands)
    for incident, due in waiting:
        escalated = tuple(replace(fault, escalated=True) if fault in due else fault for fault in incident.faults)
        step.change_incident(replace(incident, faults=escalated), EventType.ESCALATED, backup)


def page_assignees(step: ThreadStep) -> None:
    """Pages each person whom an `assign` command has named. Neither a silence nor the route's hours hold that back."""
    waiting: dict[Assignment, list[Incident]] = defaultdict(list)
    for incident in step.with_changes(step.current(*Role)):
        if incident.assignment and not incident.assignment.paged:
            waiting[incident.assignment].append(incident)
    for assignment, incidents in waiting.items():
        person, paged = Person(assignment.name, assignment.handle), replace(assignment, paged=True)
        step.send(to_send.Assigned, incidents, person=person, pages=True, hint=step.reads_commands, by=assignment.by)
        for incident in incidents:
            step.change_incident(replace(incident, assignment=paged), EventType.MENTIONED, person)


def length_of_names(incidents: Iterable[Incident]) -> int:
    """Returns how many characters a comma-separated list of the incidents' subjects takes."""
    return sum(len(incident.subject) + len(", ") for incident in incidents)


def _split_into_pages(incidents: Sequence[Incident]) -> Iterator[list[Incident]]:
    """Splits the incidents into groups that are each small enough for one message to name in full."""
    page, length = list[Incident](), 0
    for incident in incidents:
        length += length_of_names([incident])
        if page and length > NAMES_IN_A_PAGE:
            yield page
            page, length = [], length_of_names([incident])
        page.append(incident)
    if page:
        yield page


def _cannot_wait(step: ThreadStep, incident: Incident) -> bool:
    """Whether the incident must be paged at once, although its thread has only just paged.

    One of many DAGs in a thread may wait, unless its error has changed, its silence or snooze has ended, or it has
    failed by itself in a thread for the symptoms of a quiet cause. The DAG that a thread is about may wait only with
    new faults, and only if many of its tasks have just failed or their error has already been paged.
    """
    faults = step.situation.due_faults(incident)
    if step.members[incident.id].role is not Role.LEAD:
        is_unrelated = step.thread.shape is Shape.QUIET_CAUSE and not all(fault.causes for fault in faults)
        return is_unrelated or any(fault.owed in (PageReason.CHANGED_ERROR, PageReason.UNSILENCED) for fault in faults)
    in_storm = sum(step.now - fault.since < STORM_WINDOW for fault in incident.faults) > STORM_SIZE
    paged_errors = {each.error.signature for each in incident.faults if each.page and each.error} - {None}
    return any(
        fault.owed is not PageReason.NEW or not (in_storm or (fault.error and fault.error.signature in paged_errors))
        for fault in faults
    )


def _awaiting_the_backup(incident: Incident) -> list[Fault]:
    return [each for each in incident.faults if each.unanswered_since is not None and each.page and not each.escalated]
