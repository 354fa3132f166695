"""Stage: what each thread says, in the order in which it is read."""

from collections import defaultdict
from collections.abc import Sequence

from alerting.incidents.failures import is_failure
from alerting.incidents.ledger import is_unresolved, kind_of
from alerting.notify.escalation import due_escalations
from alerting.notify.failure_replies import tell_failures, tell_late_tracebacks
from alerting.notify.poster import Poster
from alerting.notify.silencing import ANSWERS
from alerting.rota.schedule import Person
from alerting.store.incidents import EventType, Status
from alerting.store.messages import AwaitedTraceback, Member, Role, Shape
from exporter.problems.kind import About, Severity


def tell(poster: Poster, awaited: Sequence[AwaitedTraceback]) -> None:
    thread = poster.thread
    is_new = thread.opened == poster.batch.now and not thread.shown
    if is_new:
        _post_root(poster)
    tell_failures(poster)
    tell_late_tracebacks(poster, awaited)
    _make_mentions(poster)
    _tell_news_without_mention(poster, is_new)
    _keep_lists(poster)
    _escalate(poster)
    _confirm_answers(poster)
    _tell_endings(poster)
    _keep_sequels(poster)
    _keep_root(poster)
    settled = all(member.incident.closed is not None and not member.owed for member in _followed(poster))
    if settled and not awaited and not poster.awaits_traceback:
        thread.closed = poster.batch.now


def _followed(poster: Poster) -> list[Member]:
    """The root goes on showing its own, also those that a newer thread tells of."""
    return [each for each in poster.thread.members if not each.moved or each.role in (Role.LEAD, Role.LISTED)]


def _post_root(poster: Poster) -> None:
    # A failure's mention comes with its traceback, in the first reply.
    mentions = bool(poster.due) and not (poster.lead and is_failure(poster.lead.incident))
    person = poster.on_duty._asdict() if poster.on_duty else {}
    poster.thread.on_duty = person | {"mentions": mentions, "hint": poster.listens}
    for member in poster.members(Role.LISTED):
        if is_failure(member.incident) and (trace := poster.batch.trace_of(poster.batch.last_failure(member.incident))):
            member.incident.error = trace.headline
    if (text := _keep_root(poster)) and mentions:
        poster.count_as_mentioned(text)


def _keep_root(poster: Poster) -> str | None:
    thread, named = poster.thread, poster.thread.on_duty
    mentions = bool(named.get("mentions"))
    # With no handle, a template's mention is just the name.
    person = Person(named["name"], named["handle"] if mentions else "") if "name" in named else None
    context: dict[str, object] = {"on_duty": person, "mention": mentions}
    hint = bool(named.get("hint")) and any(map(_is_unanswered, poster.members(Role.LEAD, Role.LISTED)))
    if poster.lead:
        item = poster.item(poster.lead.incident)
        return poster.keep("", item["kind"], context | {"item": item}, hint=hint)
    context |= poster.by_state(member for member in thread.members if member.role == Role.LISTED)
    if thread.shape == Shape.PROJECT:
        return poster.keep("", "project", context | {"project": thread.topic}, hint=hint)
    context |= {"first_start": thread.shape == Shape.SUMMARY, "opened": thread.opened, "urgent": mentions}
    return poster.keep("", "digest", context | {"outstanding": len(poster.outstanding())}, hint=hint)


def _is_unanswered(member: Member) -> bool:
    return member.incident.status == Status.OPEN and not (member.incident.acknowledged_by or member.silenced)


def _make_mentions(poster: Poster) -> None:
    """A mention that is added by an edit notifies nobody, so each is a post; as many as it takes to name them all."""
    template = "digest_page" if poster.thread.shape in (Shape.STORM, Shape.SUMMARY) else "reminder"
    while poster.due:
        context = {
            "open": poster.items(poster.due),
            "on_duty": poster.on_duty,
            "mention": True,
            "why": poster.due[0].owed,
        }
        poster.count_as_mentioned(poster.reply(template, context), at_least_one=True)


def _tell_news_without_mention(poster: Poster, is_new: bool) -> None:
    """An edit shows nobody that something has happened."""
    batch = poster.batch
    news: dict[str, list[Member]] = defaultdict(list)
    for member in (each for each in poster.thread.members if not each.moved and each not in poster.mentioned):
        incident = member.incident
        is_metric = incident.id in batch.incidents and kind_of(incident).about is About.METRIC
        if incident.status != Status.OPEN or (member.role == Role.SYMPTOM and not is_metric) or _is_quiet(poster):
            continue
        if member in batch.unsilenced:
            news["unsilenced"].append(member)
        elif batch.events_of(incident, EventType.WORSENED):
            news["worse"].append(member)
        elif member in batch.joined and is_metric and not is_new:
            news["new"].append(member)
    for why, members in news.items():
        poster.reply(
            "reminder", {"open": poster.items(members), "on_duty": poster.on_duty, "mention": False, "why": why}
        )


def _is_quiet(poster: Poster) -> bool:
    return all(member.silenced for member in poster.members(Role.LEAD, Role.LISTED, Role.PEER))


def _keep_lists(poster: Poster) -> None:
    """What shares the thread's fault or is held up by it."""
    batch, shown = poster.batch, poster.thread.shown
    symptoms = [
        member
        for member in poster.members(Role.SYMPTOM)
        if member.incident.id in batch.incidents or "held-up" in shown
        if not (poster.lead and member.incident.subject == poster.lead.incident.subject)
    ]
    quiet = _is_quiet(poster)
    if "held-up" in shown or (symptoms and not quiet):
        poster.keep("held-up", "held_up", poster.by_state(symptoms))

    if (peers := poster.members(Role.PEER)) or "same-error" in shown:
        poster.keep("same-error", "same_error", poster.by_state(peers))

    _keep_team_notes(poster, symptoms)


def _keep_sequels(poster: Poster) -> None:
    for member in poster.members(Role.SEQUEL):
        item = poster.item(member.incident)
        poster.keep(member.incident_id, item["kind"], {"item": item, "on_duty": None, "mention": False})


def _keep_team_notes(poster: Poster, symptoms: Sequence[Member]) -> None:
    """One in each other channel whose DAGs are held up, or were."""
    routes, thread = poster.batch.routes, poster.thread
    by_channel = defaultdict(list)
    for member in symptoms:
        by_channel[routes.channel_of(poster.batch.route_of(member.incident))].append(member)
    for channel in routes.channels:
        part, members = f"note/{channel.name}", by_channel[channel]
        is_due = members and channel is not routes.channel_of(poster.route) and not _is_quiet(poster)
        if is_due or part in thread.shown:
            causes = {member.incident.cause for member in members}
            culprits = [poster.lead] if poster.lead else [each for each in thread.members if each.incident_id in causes]
            poster.keep(part, "team_note", poster.by_state(members) | {"causes": poster.items(culprits)}, channel.name)


def _escalate(poster: Poster) -> None:
    batch = poster.batch
    if not batch.hearing.caught_up:
        return
    if (members := due_escalations(batch, poster.thread)) and (backup := poster.route.backup(batch.now)):
        context = {"open": poster.items(members), "backup": backup, "waited": poster.route.escalate_after}
        poster.reply("escalation", context | {"on_duty": poster.on_duty}, hint=True)
        for member in members:
            member.incident.escalated = True
            batch.ledger.log(member.incident, EventType.ESCALATED, backup.name, pending=False, thread=poster.thread.id)


def _confirm_answers(poster: Poster) -> None:
    answered: dict[tuple[str, str, float | None], list[Member]] = defaultdict(list)
    for member in poster.members(*Role):
        for event in poster.batch.events_of(member.incident, *ANSWERS)[-1:]:
            answered[event.type, event.by, event.data.get("until")].append(member)
    for (answer, by, until), members in answered.items():
        poster.reply("answer", {"answer": str(answer), "by": by, "until": until, "items": poster.items(members)})


def _tell_endings(poster: Poster) -> None:
    thread, lead = poster.thread, poster.lead
    lead_changed = lead is not None and not lead.moved and bool(poster.batch.events_of(lead.incident, EventType.STATUS))
    if lead and lead_changed and (lead.incident.severity == Severity.PAGE or thread.mentioned_at is not None):
        poster.reply("status_reply", {"item": poster.item(lead.incident)})

    members = poster.members(*Role)
    if any(is_unresolved(member.incident) for member in (members if lead else _followed(poster))):
        thread.shown = {part: value for part, value in thread.shown.items() if part != "end"}
    elif "end" not in thread.shown:
        thread.shown = thread.shown | {"end": "told"}
        told_by_lead = lead is not None and (lead_changed or len(members) == 1)
        unnoticed = thread.shape == Shape.PROJECT and thread.mentioned_at is None
        if members and not (told_by_lead or unnoticed or _is_quiet(poster)):
            context = {"first_start": thread.shape == Shape.SUMMARY, "opened": thread.opened, "urgent": False}
            poster.reply("digest_end", context | poster.by_state(members) | {"on_duty": poster.on_duty})
