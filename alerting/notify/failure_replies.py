"""What a thread says of each failure: the mention and the traceback, which may come late."""

from collections.abc import Sequence

from sqlalchemy import select

from alerting.incidents.failures import is_failure
from alerting.incidents.ledger import is_unresolved
from alerting.notify.batch import Batch, attempt_of
from alerting.notify.poster import Poster
from alerting.store.columns import Json
from alerting.store.incidents import Event, EventType
from alerting.store.messages import AwaitedTraceback, Member, Role, Shape
from alerting.tracebacks.trace import Attempt, Trace
from exporter.settings import HOUR

WAIT_FOR_TRACEBACK = 5
LATE_TRACEBACK = HOUR
FREE_REPLIES = 4
REPLY_INTERVAL = HOUR
TRACEBACKS_IN_DIGEST = 10
"""A digest with more failures stays one message."""
_FLAGS = ("again", "same_run", "after_clearing", "superseded")
_NAMING = ("name", "causes", "cause_count", "blocked", "blocked_count", "run_id", "run_state", "url", "log_url")


def untraced(batch: Batch) -> list[Event]:
    """The failures that are about to be told, and whose traceback may yet come."""
    failures = [event for event in batch.pending if event.type == EventType.FAILED and attempt_of(event.data)]
    return [event for event in failures if not ((trace := batch.trace_of(event)) and trace.complete)]


def should_wait(batch: Batch, failures: Sequence[Event]) -> bool:
    """Timed from the first that waits, with its traceback or not: failures can keep coming."""
    # Without its sign, so that a clock that is set back delays no mention.
    waited = (abs(batch.now - event.time) for event in batch.pending if event.type == EventType.FAILED)
    return bool(failures) and max(waited) < WAIT_FOR_TRACEBACK


def awaited(batch: Batch) -> Sequence[AwaitedTraceback]:
    return batch.ledger.state.session.scalars(select(AwaitedTraceback).order_by(AwaitedTraceback.since)).all()


def wanted_attempts(batch: Batch, failures: Sequence[Event]) -> list[Attempt]:
    """Those that a mention waits for go first, and of those the roots."""
    roots_first = sorted(failures, key=lambda event: event.incident.cause is not None)
    wanted = [*(event.data for event in roots_first), *(row.context for row in awaited(batch))]
    return list(filter(None, map(attempt_of, wanted)))


def tell_failures(poster: Poster) -> None:
    for member in poster.members(Role.LEAD, Role.LISTED):
        events = poster.batch.events_of(member.incident, EventType.FAILED)
        joined = member in poster.batch.joined
        if is_failure(member.incident) and (events or joined) and (last := poster.batch.last_failure(member.incident)):
            context = {flag: bool(last.data.get(flag)) for flag in _FLAGS} | {
                "others": sum(1 + event.data.get("others", 0) for event in events or [last]) - 1,
                "attempt": last.data.get("attempt"),
            }
            tell = _reply if member.role == Role.LEAD else _note_in_digest
            tell(poster, member, context, poster.batch.trace_of(last))


def tell_late_tracebacks(poster: Poster, rows: Sequence[AwaitedTraceback]) -> None:
    batch = poster.batch
    for row in rows:
        attempt = attempt_of(row.context)
        trace = batch.tracebacks.of(attempt) if attempt else None
        member = next(each for each in poster.thread.members if each.incident_id == row.incident_id)
        if trace and (trace.complete or row.shown is None) and not member.silenced:
            item = poster.item(member.incident) | {key: row.context["item"][key] for key in _NAMING}
            context = row.context | {"item": item, "trace": trace, "mention": False, "on_duty": poster.on_duty}
            if member.role == Role.LEAD:
                poster.reply("failure_late_traceback", context)
                _note_the_leads_error(poster, trace)
            else:
                _show_in_digest(poster, member, context, trace, row.key)
            row.shown = trace.headline
        if trace and trace.complete:
            batch.ledger.state.session.delete(row)


def _reply(poster: Poster, lead: Member, context: Json, trace: Trace | None) -> None:
    thread, now, mention = poster.thread, poster.batch.now, lead in poster.due
    if not mention and thread.replies >= FREE_REPLIES and now - thread.replied_at < REPLY_INTERVAL:
        thread.untold += 1 + context["others"]
        return
    context |= {"item": poster.item(lead.incident), "others": context["others"] + thread.untold}
    thread.replies, thread.replied_at, thread.untold = thread.replies + 1, now, 0
    _note_the_leads_error(poster, trace)
    key = poster.batch.ledger.new_id()
    text = poster.reply("failure_reply", context | {"trace": trace, "mention": mention, "on_duty": poster.on_duty}, key)
    if mention:
        poster.count_as_mentioned(text)
    _await_the_rest(poster, lead, key, context, trace)


def _note_the_leads_error(poster: Poster, trace: Trace | None) -> None:
    """The thread stays that of the shared error while another of its DAGs may still have it."""
    signature = trace.signature if trace else None
    peers = (each.incident for each in poster.members(Role.PEER) if is_unresolved(each.incident))
    if all(signature and poster.batch.signature_of(peer) == signature for peer in peers):
        poster.thread.topic = signature or ""


def _note_in_digest(poster: Poster, member: Member, context: Json, trace: Trace | None) -> None:
    key = poster.batch.ledger.new_id()
    context |= {"item": poster.item(member.incident), "again": context["again"] and member not in poster.batch.joined}
    if trace:
        _show_in_digest(
            poster, member, context | {"trace": trace, "mention": False, "on_duty": poster.on_duty}, trace, key
        )
    _await_the_rest(poster, member, key, context, trace)


def _show_in_digest(poster: Poster, member: Member, context: Json, trace: Trace, key: str) -> None:
    if context["item"]["run_id"] == member.incident.details.get("run_id"):
        member.incident.error = trace.headline
    failures = sum(is_failure(each.incident) for each in poster.members(Role.LISTED))
    if (
        trace.text
        and not context["again"]
        and failures <= TRACEBACKS_IN_DIGEST
        and poster.thread.shape != Shape.PROJECT
    ):
        poster.reply("digest_traceback", context, key)


def _await_the_rest(poster: Poster, member: Member, key: str, context: Json, trace: Trace | None) -> None:
    if context["attempt"] and not (trace and trace.complete):
        row = AwaitedTraceback(
            key=key,
            thread_id=poster.thread.id,
            incident_id=member.incident.id,
            since=poster.batch.now,
            context=context | {"item": {name: context["item"][name] for name in _NAMING}},
            shown=trace.headline if trace else None,
        )
        poster.batch.ledger.state.session.add(row)
        poster.awaits_traceback = True
