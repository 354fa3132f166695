"""Stage: what each thread says, in the order in which it is read."""

from collections import defaultdict
from collections.abc import Sequence

from alerting.incidents.failures import is_failure
from alerting.incidents.ledger import is_unresolved, kind_of
from alerting.notify.escalation import due_escalations
from alerting.notify.failure_replies import tell_failures, tell_late_tracebacks
from alerting.notify.silencing import ANSWERS
from alerting.notify.voice import Voice
from alerting.rota.schedule import Person
from alerting.store.incidents import EventType, Status
from alerting.store.messages import AwaitedTraceback, Member, Role, Shape
from exporter.problems.kind import About, Severity


def tell(voice: Voice, awaited: Sequence[AwaitedTraceback]) -> None:
    thread = voice.thread
    is_new = thread.opened == voice.batch.now and not thread.shown
    if is_new:
        _post_root(voice)
    tell_failures(voice)
    tell_late_tracebacks(voice, awaited)
    _make_mentions(voice)
    _tell_news_without_mention(voice, is_new)
    _keep_lists(voice)
    _escalate(voice)
    _confirm_answers(voice)
    _tell_endings(voice)
    _keep_sequels(voice)
    _keep_root(voice)
    settled = all(member.incident.closed is not None and not member.owed for member in _followed(voice))
    if settled and not awaited and not voice.awaits_traceback:
        thread.closed = voice.batch.now


def _followed(voice: Voice) -> list[Member]:
    """The root goes on showing its own, also those that a newer thread tells of."""
    return [each for each in voice.thread.members if not each.moved or each.role in (Role.LEAD, Role.LISTED)]


def _post_root(voice: Voice) -> None:
    # A failure's mention comes with its traceback, in the first reply.
    mentions = bool(voice.due) and not (voice.lead and is_failure(voice.lead.incident))
    person = voice.on_duty._asdict() if voice.on_duty else {}
    voice.thread.on_duty = person | {"mentions": mentions, "hint": voice.listens}
    for member in voice.members(Role.LISTED):
        if is_failure(member.incident) and (trace := voice.batch.trace_of(voice.batch.last_failure(member.incident))):
            member.incident.error = trace.headline
    if (text := _keep_root(voice)) and mentions:
        voice.count_as_mentioned(text)


def _keep_root(voice: Voice) -> str | None:
    thread, named = voice.thread, voice.thread.on_duty
    mentions = bool(named.get("mentions"))
    # With no handle, a template's mention is just the name.
    person = Person(named["name"], named["handle"] if mentions else "") if "name" in named else None
    context: dict[str, object] = {"on_duty": person, "mention": mentions}
    hint = bool(named.get("hint")) and any(map(_is_unanswered, voice.members(Role.LEAD, Role.LISTED)))
    if voice.lead:
        item = voice.item(voice.lead.incident)
        return voice.keep("", item["kind"], context | {"item": item}, hint=hint)
    context |= voice.by_state(member for member in thread.members if member.role == Role.LISTED)
    if thread.shape == Shape.PROJECT:
        return voice.keep("", "project", context | {"project": thread.topic}, hint=hint)
    context |= {"first_start": thread.shape == Shape.SUMMARY, "opened": thread.opened, "urgent": mentions}
    return voice.keep("", "digest", context | {"outstanding": len(voice.outstanding())}, hint=hint)


def _is_unanswered(member: Member) -> bool:
    return member.incident.status == Status.OPEN and not (member.incident.acknowledged_by or member.silenced)


def _make_mentions(voice: Voice) -> None:
    """A mention that is added by an edit notifies nobody, so each is a post; as many as it takes to name them all."""
    template = "digest_page" if voice.thread.shape in (Shape.STORM, Shape.SUMMARY) else "reminder"
    while voice.due:
        context = {"open": voice.items(voice.due), "on_duty": voice.on_duty, "mention": True, "why": voice.due[0].owed}
        voice.count_as_mentioned(voice.reply(template, context), at_least_one=True)


def _tell_news_without_mention(voice: Voice, is_new: bool) -> None:
    """An edit shows nobody that something has happened."""
    batch = voice.batch
    news: dict[str, list[Member]] = defaultdict(list)
    for member in (each for each in voice.thread.members if not each.moved and each not in voice.mentioned):
        incident = member.incident
        is_metric = incident.id in batch.incidents and kind_of(incident).about is About.METRIC
        if incident.status != Status.OPEN or (member.role == Role.SYMPTOM and not is_metric) or _is_quiet(voice):
            continue
        if member in batch.unsilenced:
            news["unsilenced"].append(member)
        elif batch.events_of(incident, EventType.WORSENED):
            news["worse"].append(member)
        elif member in batch.joined and is_metric and not is_new:
            news["new"].append(member)
    for why, members in news.items():
        voice.reply("reminder", {"open": voice.items(members), "on_duty": voice.on_duty, "mention": False, "why": why})


def _is_quiet(voice: Voice) -> bool:
    return all(member.silenced for member in voice.members(Role.LEAD, Role.LISTED, Role.PEER))


def _keep_lists(voice: Voice) -> None:
    """What shares the thread's fault or is held up by it."""
    batch, shown = voice.batch, voice.thread.shown
    symptoms = [
        member
        for member in voice.members(Role.SYMPTOM)
        if member.incident.id in batch.incidents or "held-up" in shown
        if not (voice.lead and member.incident.subject == voice.lead.incident.subject)
    ]
    quiet = _is_quiet(voice)
    if "held-up" in shown or (symptoms and not quiet):
        voice.keep("held-up", "held_up", voice.by_state(symptoms))

    if (peers := voice.members(Role.PEER)) or "same-error" in shown:
        voice.keep("same-error", "same_error", voice.by_state(peers))

    _keep_team_notes(voice, symptoms)


def _keep_sequels(voice: Voice) -> None:
    for member in voice.members(Role.SEQUEL):
        item = voice.item(member.incident)
        voice.keep(member.incident_id, item["kind"], {"item": item, "on_duty": None, "mention": False})


def _keep_team_notes(voice: Voice, symptoms: Sequence[Member]) -> None:
    """One in each other channel whose DAGs are held up, or were."""
    routes, thread = voice.batch.routes, voice.thread
    by_channel = defaultdict(list)
    for member in symptoms:
        by_channel[routes.channel_of(voice.batch.route_of(member.incident))].append(member)
    for channel in routes.channels:
        part, members = f"note/{channel.name}", by_channel[channel]
        is_due = members and channel is not routes.channel_of(voice.route) and not _is_quiet(voice)
        if is_due or part in thread.shown:
            causes = {member.incident.cause for member in members}
            culprits = [voice.lead] if voice.lead else [each for each in thread.members if each.incident_id in causes]
            voice.keep(part, "team_note", voice.by_state(members) | {"causes": voice.items(culprits)}, channel.name)


def _escalate(voice: Voice) -> None:
    batch = voice.batch
    if not batch.hearing.caught_up:
        return
    if (members := due_escalations(batch, voice.thread)) and (backup := voice.route.backup(batch.now)):
        context = {"open": voice.items(members), "backup": backup, "waited": voice.route.escalate_after}
        voice.reply("escalation", context | {"on_duty": voice.on_duty}, hint=True)
        for member in members:
            member.incident.escalated = True
            batch.ledger.log(member.incident, EventType.ESCALATED, backup.name, pending=False, thread=voice.thread.id)


def _confirm_answers(voice: Voice) -> None:
    answered: dict[tuple[str, str, float | None], list[Member]] = defaultdict(list)
    for member in voice.members(*Role):
        for event in voice.batch.events_of(member.incident, *ANSWERS)[-1:]:
            answered[event.type, event.by, event.data.get("until")].append(member)
    for (answer, by, until), members in answered.items():
        voice.reply("answer", {"answer": str(answer), "by": by, "until": until, "items": voice.items(members)})


def _tell_endings(voice: Voice) -> None:
    thread, lead = voice.thread, voice.lead
    lead_changed = lead is not None and not lead.moved and bool(voice.batch.events_of(lead.incident, EventType.STATUS))
    if lead and lead_changed and (lead.incident.severity == Severity.PAGE or thread.mentioned_at is not None):
        voice.reply("status_reply", {"item": voice.item(lead.incident)})

    members = voice.members(*Role)
    if any(is_unresolved(member.incident) for member in (members if lead else _followed(voice))):
        thread.shown = {part: value for part, value in thread.shown.items() if part != "end"}
    elif "end" not in thread.shown:
        thread.shown = thread.shown | {"end": "told"}
        told_by_lead = lead is not None and (lead_changed or len(members) == 1)
        unnoticed = thread.shape == Shape.PROJECT and thread.mentioned_at is None
        if members and not (told_by_lead or unnoticed or _is_quiet(voice)):
            context = {"first_start": thread.shape == Shape.SUMMARY, "opened": thread.opened, "urgent": False}
            voice.reply("digest_end", context | voice.by_state(members) | {"on_duty": voice.on_duty})
