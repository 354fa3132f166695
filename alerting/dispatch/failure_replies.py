"""Posts a reply in the chat thread for each new failure, and another if its traceback arrives later."""

from collections.abc import Mapping
from dataclasses import replace

from alerting.dispatch import notifications as to_send
from alerting.dispatch.pages import record_page
from alerting.dispatch.thread_step import ThreadStep
from alerting.dispatch.threads import AwaitedTraceback, Member, Role
from alerting.incidents.failures import LATE_TRACEBACK
from alerting.incidents.incident import Error, Incident, PageReason
from alerting.tracebacks.trace import Attempt
from exporter.settings import HOUR

FREE_REPLIES = 4
REPLY_INTERVAL = HOUR
"""After the free replies, a DAG that goes on failing gets one reply in this time."""
TRACEBACKS_IN_A_LIST = 10
"""A list with more failures than this gets no replies with tracebacks."""
AWAITED_TRACEBACKS = 5
PEERS_IN_A_PAGE = 20


def post_failures(step: ThreadStep) -> None:
    """Posts a reply if the thread's main incident has a new failure.

    In a thread that lists many incidents, a new failure gets no such reply: only its traceback is posted, later.
    """
    for member in step.thread.current(Role.LEAD, Role.LISTED):
        incident = step.incidents[member.incident_id]
        if incident.latest_failure is None or incident.id in step.muted:
            continue
        posted = member.posted.failures if member.posted else incident.failures - 1
        if incident.failures > posted:
            if member.role is Role.LEAD:
                _reply_to_failure(step, incident, others=incident.failures - posted - 1)
            else:
                _await_traceback(step, incident, step.next_key(), shown=False)


def post_tracebacks(step: ThreadStep, errors: Mapping[Attempt, Error]) -> None:
    """Posts the awaited tracebacks that have arrived. A traceback is given up an hour after its failure."""
    awaiting = [each for each in step.members.values() if each.awaited]
    listed = sum(each.latest_failure is not None for each in step.current(Role.LISTED)) if awaiting else 0
    for member in awaiting:
        incident, still_awaited = step.incidents[member.incident_id], []
        for awaited in (each for each in member.awaited if abs(step.now - each.since) < LATE_TRACEBACK):
            fault = incident.latest_fault
            error = fault.error if fault and fault.attempt == awaited.attempt else errors.get(awaited.attempt)
            if error and (error.complete or awaited.headline is None):
                if incident.id not in step.muted and (member.role is Role.LEAD or listed <= TRACEBACKS_IN_A_LIST):
                    _post_traceback(step, member, awaited)
                awaited = replace(awaited, headline=error.headline)
            if not (error and error.complete):
                still_awaited.append(awaited)
        step.members[member.incident_id] = replace(member, awaited=tuple(still_awaited))


def _post_traceback(step: ThreadStep, member: Member, awaited: AwaitedTraceback) -> None:
    incident = step.incidents[member.incident_id]
    if member.role is Role.LEAD:
        step.send(to_send.Traceback, [incident], attempt=awaited.attempt)
        _follow_the_leads_error(step, incident)
    else:
        step.send(to_send.Traceback, [incident], attempt=awaited.attempt, key=awaited.key)


def _reply_to_failure(step: ThreadStep, lead: Incident, others: int) -> None:
    """Posts a reply about the latest failure of `lead`, the thread's main incident, and pages in it if needed.

    `others` counts the earlier failures that got no reply. A DAG that keeps failing gets only one reply an hour, unless
    it needs a page or has a new error.
    """
    thread, due, fault, error = step.thread, lead.id in step.due, lead.latest_fault, lead.latest_error
    # An error that has not been paged is posted even if the DAG has used up its replies.
    unknown_error = bool(fault and error and error.complete and error.fingerprint not in fault.known_errors)
    throttled = thread.failure_replies >= FREE_REPLIES and abs(step.now - thread.replied_at) < REPLY_INTERVAL
    if throttled and not due and not (unknown_error and error and error.fingerprint != thread.latest_error):
        step.change_thread(unposted_failures=thread.unposted_failures + 1 + others)
        return
    changed = unknown_error or (due and fault is not None and fault.owed is PageReason.CHANGED_ERROR)
    pages = due and _reply_names_all_due_faults(step, lead)
    reply = step.send(
        to_send.FailureReply,
        [lead],
        pages=pages or step.finds_nobody(lead),
        others=others + thread.unposted_failures,
        changed_error=changed,
    )
    if pages:
        peers = [each for each in step.firing_peers()[:PEERS_IN_A_PAGE] if each.id in step.due]
        record_page(step, [lead, *peers], reply.key)
    step.change_thread(
        failure_replies=thread.failure_replies + 1,
        replied_at=step.now,
        unposted_failures=0,
        latest_error=error.fingerprint if error else "",
    )
    _follow_the_leads_error(step, lead)
    _await_traceback(step, lead, reply.key, shown=True)


def _reply_names_all_due_faults(step: ThreadStep, lead: Incident) -> bool:
    """Whether every failure of `lead` that is due to page is in its latest failed run.

    `lead` is the thread's main incident. A reply describes only that run, so only then can it carry the page.
    """
    named = lead.latest_fault.failure if lead.latest_fault else None
    due = (each.failure for each in step.situation.due_faults(lead) if each.failure)
    # A run that has been cleared and has failed again has the same id, but another time.
    return all(named and (each.run_id, each.time) == (named.run_id, named.time) for each in due)


def _follow_the_leads_error(step: ThreadStep, lead: Incident) -> None:
    """Updates the error by which other DAGs join this chat thread, to the latest error of its main incident, `lead`.

    Nothing changes while another failing DAG in the thread may still have the earlier error.
    """
    error = lead.latest_error
    signature = error.signature if error else None
    theirs = (peer.latest_error for peer in step.current(Role.PEER) if peer.unresolved)
    if all(signature and each and each.signature == signature for each in theirs):
        step.change_thread(topic=signature or "")


def _await_traceback(step: ThreadStep, incident: Incident, key: str, *, shown: bool) -> None:
    """Notes that the traceback of the incident's latest failure must be posted when it arrives, unless it already is.

    `key` identifies the chat message that will hold it. `shown` is true if that message already has the part of the
    traceback that is known so far.
    """
    member, fault, error = step.members[incident.id], incident.latest_fault, incident.latest_error
    if fault and fault.attempt and not (shown and error and error.complete):
        # A list shows only the traceback of each DAG's first failure.
        is_first = member.posted is None or not (incident.latest_failure and incident.latest_failure.again)
        new = AwaitedTraceback(fault.attempt, step.now, key, error.headline if error and shown else None)
        if shown or is_first:
            step.members[incident.id] = replace(member, awaited=(*member.awaited, new)[-AWAITED_TRACEBACKS:])
