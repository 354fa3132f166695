"""Events become messages: silence, route, group, mention, tell."""

from collections import defaultdict
from typing import NamedTuple

from alerting.notify.batch import Batch, for_each
from alerting.notify.escalation import time_unanswered
from alerting.notify.failure_replies import LATE_TRACEBACK, awaited, should_wait, untraced, wanted_attempts
from alerting.notify.grouping import group
from alerting.notify.mentions import note_owed_mentions
from alerting.notify.poster import Poster
from alerting.notify.routing import follow_routes
from alerting.notify.silencing import apply_silences
from alerting.notify.telling import tell
from alerting.templates.renderer import Renderer
from alerting.tracebacks.trace import Attempt


class Progress(NamedTuple):
    waiting: bool = False
    """Nothing was told yet, as a traceback may be a moment away."""
    wanted: tuple[Attempt, ...] = ()
    """The tries whose logs are worth reading."""


def notify(batch: Batch, renderer: Renderer) -> Progress:
    # All events wait together, since the error decides which failures share a thread.
    if should_wait(batch, failures := untraced(batch)):
        return Progress(True, tuple(wanted_attempts(batch, failures)))
    for stage in (apply_silences, follow_routes, group, note_owed_mentions, time_unanswered):
        stage(batch)

    late = defaultdict(list)
    for row in awaited(batch):
        if abs(batch.now - row.since) < LATE_TRACEBACK:
            late[row.thread_id].append(row)
        else:
            batch.ledger.state.session.delete(row)
    for_each(batch.threads, lambda thread: tell(Poster(batch, thread, renderer), late[thread.id]))
    for event in batch.pending:
        event.pending = False
    return Progress(wanted=tuple(wanted_attempts(batch, [])))


def keep_records_only(batch: Batch, *, for_a_later_chat: bool) -> None:
    """With no chat, the pages that nobody answers are still timed for Grafana's rule."""
    apply_silences(batch)
    time_unanswered(batch)
    for event in () if for_a_later_chat else batch.pending:
        event.pending = False
