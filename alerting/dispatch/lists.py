"""Posts the replies that a thread keeps up to date by editing them.

These list the DAGs that are held up, the DAGs with the same error, and the runs to clear after a fix.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from alerting.dispatch import notifications as to_send
from alerting.dispatch.notifications import Notification
from alerting.dispatch.thread_step import ThreadStep
from alerting.dispatch.threads import Role
from alerting.incidents.incident import Incident
from alerting.routes import Route


def update_lists(step: ThreadStep) -> None:
    """Posts or edits a chat thread's lists of affected DAGs, and its notices in the channels of affected teams."""
    symptoms = [each for each in _to_list(step, Role.SYMPTOM) if not _is_caused_by_its_own_dag(step, each)]
    news = [each for each in symptoms if each.unresolved or step.members[each.id].posted is None]
    _post_or_edit(step, to_send.HeldUpList, "held-up", symptoms, wanted=bool(news) and not step.is_quiet)
    peers = _to_list(step, Role.PEER)
    _post_or_edit(step, to_send.SameErrorList, "same-error", peers, wanted=bool(peers))
    _update_team_notes(step, symptoms)


def update_follow_ups(step: ThreadStep) -> None:
    for incident in step.current(Role.FOLLOW_UP):
        _post_or_edit(step, to_send.FollowUp, incident.id, [incident], wanted=True)


def _to_list(step: ThreadStep, role: Role) -> list[Incident]:
    """Returns the thread's incidents that have this role, for the reply that lists them.

    A resolved incident is left out if its DAG has moved to a newer thread, or has an unrecovered failure with another
    status. Listing it would wrongly suggest, for example, that the DAG has recovered.
    """
    moved = {step.incidents[each.incident_id].subject for each in step.thread.members if each.moved}
    failures = step.situation.unrecovered_failures

    def is_outdated(incident: Incident) -> bool:
        return incident.subject in moved or failures.get(incident.subject, incident.status) is not incident.status

    return [each for each in step.current(role) if each.unresolved or not is_outdated(each)]


def _is_caused_by_its_own_dag(step: ThreadStep, symptom: Incident) -> bool:
    causes = step.lead, step.incidents.get(symptom.cause or "")
    return any(cause and cause.subject == symptom.subject for cause in causes)


def _update_team_notes(step: ThreadStep, symptoms: Sequence[Incident]) -> None:
    """Keeps a note in the channel of each other team whose DAGs this thread's fault holds up."""
    routes = step.situation.routes
    by_channel: dict[Route, list[Incident]] = defaultdict(list)
    for symptom in symptoms:
        by_channel[routes.channel_of(routes.of(symptom.labels))].append(symptom)
    for channel in routes.channels:
        theirs, part = by_channel[channel], f"note/{channel.name}"
        is_other = channel is not routes.channel_of(step.route)
        wanted = is_other and not step.is_quiet and any(each.present for each in theirs)
        if wanted or part in step.thread.kept:
            ids = dict.fromkeys(each.cause for each in theirs)
            causes = [step.lead] if step.lead else [step.incidents[i] for i in ids if i and i in step.incidents]
            _post_or_edit(step, to_send.TeamNote, part, theirs, wanted=True, route=channel, causes=causes)
    # After a change of the config, another route can stand for a channel. Its old note must not stay open.
    parts = {f"note/{channel.name}" for channel in routes.channels}
    for part in (each for each in step.thread.kept if each.startswith("note/") and each not in parts):
        _post_or_edit(
            step, to_send.TeamNote, part, [], wanted=True, route=routes.named(part.removeprefix("note/")), causes=[]
        )


def _post_or_edit(
    step: ThreadStep, kind: type[Notification], part: str, incidents: Sequence[Incident], *, wanted: bool, **fields: Any
) -> None:
    """Posts a message about `incidents` once `wanted` is true, and edits that message on every later call.

    `part` names the message within its chat thread, such as "held-up".
    """
    if wanted and part not in step.thread.kept:
        step.change_thread(kept=(*step.thread.kept, part))
    if part in step.thread.kept:
        step.send(kind, incidents, key=f"{step.thread.id}/{part}", **fields)
