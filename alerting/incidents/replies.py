"""What a failure's thread says: the mention and the traceback."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from alerting.incidents.failures import first_attempt
from alerting.incidents.model import Incident, Kind, Memory, Moment, Reply, Status
from alerting.templates.draft import Draft
from alerting.tracebacks.trace import Trace
from exporter.settings import HOUR
from exporter.verdicts.model import Failure

WAIT_FOR_TRACEBACK = 5
LATE_TRACEBACK = HOUR
MENTION_AGAIN_AFTER = 4 * HOUR
FREE_REPLIES = 4
REPLY_INTERVAL = HOUR
REMEMBERED_FAILURES = 50
TRACEBACKS_IN_DIGEST = 10
"""A digest with more failures stays one message."""


def _names(failure: Failure) -> tuple[str, str]:
    return failure.run.run_id, failure.causes[0].task_id if failure.causes else ""


def _after_clearing(incident: Incident, news: Sequence[Failure]) -> bool:
    return any(_names(failure) in incident.announced for failure in news)


def needs_mention(incident: Incident, news: Sequence[Failure], moment: Moment) -> bool:
    """Whether more failures tell the person on duty something that they do not know."""
    return (
        incident.status is not Status.OPEN
        or _after_clearing(incident, news)
        or incident.paged != moment.on_duty
        or moment.now - incident.paged_at >= MENTION_AGAIN_AFTER
    )


def add_failures(incident: Incident, news: Sequence[Failure], superseded: bool, memory: Memory, moment: Moment) -> None:
    """Counts them, and prepares a reply unless the thread has had its share."""
    again = bool(incident.announced)
    mention = not again or needs_mention(incident, news, moment)
    known_runs = {run_id for run_id, _ in incident.announced}
    context = {
        "item": incident.problem.view(),
        "again": again,
        "same_run": news[0].run.run_id in known_runs,
        "after_clearing": _after_clearing(incident, news),
        "superseded": superseded,
        "others": incident.untold + len(news) - 1,
    }
    incident.failed_runs += sum(failure.run.run_id not in known_runs for failure in news)
    incident.announced = [*incident.announced, *map(_names, reversed(news))][-REMEMBERED_FAILURES:]
    if mention:
        incident.paged, incident.paged_at = moment.on_duty, moment.now
    elif incident.replies >= FREE_REPLIES and moment.now - incident.replied_at < REPLY_INTERVAL:
        incident.untold += len(news)
        return
    incident.replies, incident.replied_at, incident.untold = incident.replies + 1, moment.now, 0
    reply = Reply(
        id=memory.new_id(moment.now),
        incident=incident.id,
        attempt=first_attempt(news[0]),
        created=moment.now,
        context=context,
        mention=mention,
    )
    memory.replies.append(reply)


def release_replies(memory: Memory, moment: Moment, traces: Mapping[str, Trace]) -> Iterator[Draft]:
    incidents = {incident.id: incident for incident in memory.incidents}
    listed = Counter(incident.digest for incident in memory.incidents if incident.problem.kind is Kind.FAILURE)
    waiting = []
    for reply in memory.replies:
        if (incident := incidents.get(reply.incident)) is None:
            continue
        keys = reply.attempt.keys if reply.attempt else []
        trace = next((traces[key] for key in keys if key in traces), None)
        # A callback may bring only the exception's line, while the log has the frames.
        complete = reply.attempt is None or bool(trace and trace.text)
        # Without its sign, so that a clock that is set back delays no mention.
        age = abs(moment.now - reply.created)
        context = reply.context | {"trace": trace, "mention": reply.mention, "on_duty": moment.on_duty}
        if incident.digest:
            reply.posted = True
            if trace and reply.context["item"]["run_id"] == incident.problem.details["run_id"]:
                incident.error = trace.headline
            if trace and trace.text and not reply.context["again"] and listed[incident.digest] <= TRACEBACKS_IN_DIGEST:
                yield Draft(reply.id, "digest_traceback", context, incident.digest)
        elif not reply.posted:
            if complete or age >= WAIT_FOR_TRACEBACK:
                reply.posted, reply.showed_error = True, trace is not None
                yield Draft(reply.id, "failure_reply", context, incident.id)
        elif trace and (complete or not reply.showed_error):
            reply.showed_error = True
            yield Draft(f"{reply.id}/late", "failure_late_traceback", context, incident.id)
        if not complete and age < LATE_TRACEBACK:
            waiting.append(reply)
    memory.replies = waiting
