"""Works out what one thread posts in a step, by comparing each incident with what the thread last said about it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from alerting.dispatch import notifications as to_send
from alerting.dispatch.failure_replies import post_failures, post_tracebacks
from alerting.dispatch.lists import update_follow_ups, update_lists
from alerting.dispatch.pages import due_now, escalate, length_of_names, page_assignees, post_pages, record_page
from alerting.dispatch.rule import PagingState
from alerting.dispatch.thread_step import ThreadStep, ThreadUpdate
from alerting.dispatch.threads import Addressee, Member, Posted, Role, Shape, Thread
from alerting.incidents.incident import Command, Error, Incident, PageReason, Status
from alerting.rota.schedule import Person
from alerting.tracebacks.trace import Attempt
from exporter.problems.kind import About, Severity

NAMES_IN_FIRST_MESSAGE = 900
"""How many characters of names a first message shows. A longer list is paged in replies, which name everything."""


def update_of(step: ThreadStep, errors: Mapping[Attempt, Error], *, refresh: bool) -> ThreadUpdate:
    """Returns the thread's notifications for this step, in the order in which they are posted.

    `refresh` is true if the thread's incidents may have changed, so that its first message and lists need an edit.
    """
    before, is_new = step.thread, step.thread.addressee is None
    step.due = due_now(step)
    if is_new:
        _open(step)
    post_failures(step)
    post_tracebacks(step, errors)
    post_pages(step)
    _post_news(step, is_new)
    if refresh:
        update_lists(step)
    escalate(step)
    _confirm_commands(step)
    page_assignees(step)
    _post_endings(step)
    if refresh:
        update_follow_ups(step)
    if refresh and not is_new:
        _send_first_message(step)
    thread = _with_all_posted(step)
    step.update.thread = before if thread == before else thread
    return step.update


def _open(step: ThreadStep) -> None:
    """Posts a new chat thread's first message, which also pages for the incidents that it names, if they need it.

    The page for a failed run, or for a list too long to name in full, is left to a reply.
    """
    listed = step.current(Role.LISTED)
    if step.lead:
        # A failure's page comes with its traceback, in the first reply.
        named = [] if step.lead.latest_failure else [step.lead]
    else:
        fits = step.thread.shape is Shape.PROJECT or length_of_names(listed) <= NAMES_IN_FIRST_MESSAGE
        named = listed if fits else []
    due = [incident for incident in named if incident.id in step.due]
    pages = bool(due) or any(map(step.finds_nobody, named))
    person = step.route.addressee(step.now)
    name, handle = (person.name, person.handle) if person else (None, "")
    step.change_thread(addressee=Addressee(name, handle, pages, step.reads_commands))
    _send_first_message(step)
    record_page(step, due, step.thread.id)


def _send_first_message(step: ThreadStep) -> None:
    thread, named = step.thread, step.thread.addressee or Addressee()
    listed = [step.incidents[member.incident_id] for member in thread.members if member.role is Role.LISTED]
    unanswered = any(
        each.status is Status.FIRING and each.id not in step.muted and not each.taken(step.now)
        for each in step.current(Role.LEAD, Role.LISTED)
    )
    step.send(
        to_send.FirstMessage,
        [step.lead] if step.lead else listed,
        key=thread.id,
        person=None if named.name is None else Person(named.name, named.handle if named.paged else ""),
        pages=named.paged,
        hint=named.hint and unanswered,
        cause=step.incidents.get(thread.topic) if thread.shape is Shape.QUIET_CAUSE else None,
    )


def _post_news(step: ThreadStep, is_new: bool) -> None:
    """Replies, with no page, when a metric joins the thread, a silence ends or an incident gets worse.

    The first message is edited too, but nobody notices an edit.
    """
    news: dict[PageReason, list[Incident]] = defaultdict(list)
    for member in step.thread.current(*Role) if not step.is_quiet else ():
        incident, posted = step.incidents[member.incident_id], member.posted
        is_metric = incident.kind.about is About.METRIC
        if not incident.present or incident.id in step.paged or incident.id in step.muted:
            continue
        if member.role is Role.SYMPTOM and not is_metric:
            continue
        if posted is None:
            if is_metric and not is_new:
                news[PageReason.NEW].append(incident)
        elif posted.muted and not incident.taken(step.now) and posted.command == incident.latest_command:
            news[PageReason.UNSILENCED].append(incident)
        elif incident.worsenings > posted.worsenings:
            news[PageReason.WORSE].append(incident)
    for reason, incidents in news.items():
        step.send(to_send.Reminder, incidents, reason=reason)


def _confirm_commands(step: ThreadStep) -> None:
    """Replies once to each `ack`, `snooze` or `unack` that the thread has not yet confirmed."""
    given: dict[Command, list[Incident]] = defaultdict(list)
    for member in step.thread.current(*Role):
        incident = step.incidents[member.incident_id]
        command = incident.latest_command
        if command and member.posted and member.posted.command != command:
            given[replace(command, at=0)].append(incident)
    for command, incidents in given.items():
        step.send(to_send.Confirmation, incidents, command=command)


def _post_endings(step: ThreadStep) -> None:
    """Posts a reply when the status of the thread's main incident changes, and when all its incidents have ended."""
    thread, lead = step.thread, step.lead
    lead_changed = _lead_has_a_new_status(step)
    if lead and lead_changed and (lead.severity is Severity.PAGE or thread.latest_page):
        step.send(to_send.StatusChange, [lead])
    members = step.current(*Role)
    ended = not any(each.unresolved for each in (members if lead else _shown_incidents(step)))
    if ended and not thread.ended:
        said_by_lead = lead is not None and (lead_changed or len(members) == 1)
        unnoticed = thread.shape is Shape.PROJECT and thread.latest_page is None
        if members and not (said_by_lead or unnoticed or step.is_quiet):
            step.send(to_send.ThreadEnd, members)
    if ended != thread.ended:
        step.change_thread(ended=ended)


def _lead_has_a_new_status(step: ThreadStep) -> bool:
    member, lead = step.thread.lead, step.lead
    if member is None or lead is None or member.moved or lead.id in step.muted:
        return False
    posted = member.posted or Posted(Status.FIRING)
    if lead.failures > posted.failures:
        # The reply about the new failure has said that it is failing again.
        return lead.status is not Status.FIRING
    return lead.status is not posted.status


def _shown_incidents(step: ThreadStep) -> list[Incident]:
    """Returns the thread's incidents, including any that moved to a newer thread but are in its first message."""
    members = (each for each in step.thread.members if not each.moved or each.role in (Role.LEAD, Role.LISTED))
    return [step.incidents[member.incident_id] for member in members]


def _with_all_posted(step: ThreadStep) -> Thread:
    """Returns the chat thread, updated with what has just been posted, and closed if nothing is left to post."""

    def is_done(incident: Incident) -> bool:
        is_due = incident.id not in step.paged and step.situation.of(incident).state is PagingState.DUE
        return incident.closed is not None and not is_due

    members = tuple(member if member.moved else _as_posted(step, member) for member in step.members.values())
    done = all(map(is_done, _shown_incidents(step))) and not any(member.awaited for member in members)
    return replace(step.thread, members=members, closed=step.now if done else None)


def _as_posted(step: ThreadStep, member: Member) -> Member:
    incident = step.incidents[member.incident_id]
    # A flapping incident that is well when its silence ends is announced if it comes back.
    waits_for_return = bool(member.posted and member.posted.muted) and incident.status is Status.FIRING
    muted = incident.id in step.muted or (waits_for_return and not incident.present)
    posted = Posted(incident.status, incident.failures, incident.worsenings, incident.latest_command, muted)
    return member if member.posted == posted else replace(member, posted=posted)
