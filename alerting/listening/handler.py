"""What a command in a thread does to that thread's incidents."""

from collections.abc import Collection, Sequence

from alerting.chat.commands import LONGEST_SNOOZE_DAYS, Verb
from alerting.chat.listeners.listener import Author, HeardCommand
from alerting.dispatch.posting import GATHER
from alerting.dispatch.threads import Member, Role, Thread
from alerting.incidents.commands import LONGEST_REMARK, acknowledge, unacknowledge
from alerting.incidents.incident import Incident
from alerting.incidents.ledger import Ledger
from alerting.routes import Route, Routes
from alerting.store.records import editing
from alerting.store.state import State
from alerting.templates.renderer import Draft, Renderer
from exporter.masking import mask_secrets
from exporter.settings import MINUTE

CLOCK_SKEW = MINUTE
"""By which the chat's clock may be behind ours."""


def handle(heard: HeardCommand, state: State, routes: Routes, renderer: Renderer, secrets: Collection[str]) -> None:
    """The next step confirms what has changed. Only a command that changes nothing is answered here."""
    with editing(state) as records:
        thread, ledger = records.threads.get(heard.thread), records.ledger
        incidents, by, known_until = [], heard.author.name, None
        if thread and thread.closed is None:
            members = _members_in_question(thread, ledger, routes)
            if heard.command.verb is not Verb.UNACK:
                known_until = max(heard.at or state.now, thread.opened) + CLOCK_SKEW
                members = _known_to_the_author(members, thread, ledger, known_until)
            incidents = [ledger.incidents[member.incident_id] for member in members]
            by = _name(heard.author, routes.named(thread.route))
        remark = mask_secrets(heard.command.remark, secrets)[:LONGEST_REMARK]
        why = _carry_out(heard, incidents, ledger, by, remark, known_until)
    if why:
        context = {"why": why, "verb": str(heard.command.verb), "longest_snooze_days": LONGEST_SNOOZE_DAYS}
        renderer.send(Draft(f"{heard.thread}/answer to {heard.id}", "help", context, heard.thread), state)


def _carry_out(
    heard: HeardCommand, incidents: Sequence[Incident], ledger: Ledger, by: str, remark: str, known_until: float | None
) -> str | None:
    """Returns the case of the `help` template that is called for, if any."""
    command = heard.command
    if command.mistyped:
        return "mistyped"
    if command.verb is Verb.HELP:
        return "asked"
    if command.verb is Verb.UNACK:
        if not any(incident.taken(ledger.now) for incident in incidents):
            return "not_taken"
        unacknowledge(ledger, incidents, by)
        return None
    if not incidents:
        return "nothing_open"
    until = min(heard.at or ledger.now, ledger.now) + (command.seconds or 0) if command.verb is Verb.SNOOZE else None
    if until is not None and until <= ledger.now:
        return "ran_out"
    acknowledge(ledger, incidents, by, until, remark, known_until)
    return None


def _members_in_question(thread: Thread, ledger: Ledger, routes: Routes) -> list[Member]:
    """Not the symptoms while their cause is open: a symptom that outlives its cause must still page."""

    def is_still_listed(member: Member) -> bool:
        """The first message goes on showing an incident that has moved, so this is as good a place to take it."""
        incident = ledger.incidents[member.incident_id]
        is_listed = member.role is Role.LISTED and incident.cause is None
        return is_listed and routes.of(incident.labels) is routes.named(thread.route)

    unresolved = (each for each in thread.members if ledger.incidents[each.incident_id].unresolved)
    members = [each for each in unresolved if not each.moved or is_still_listed(each)]
    return [member for member in members if member.role is not Role.SYMPTOM] or members


def _known_to_the_author(members: list[Member], thread: Thread, ledger: Ledger, known_until: float) -> list[Member]:
    """Leaves out what opened after the command was written, and what was edited into a list and awaits its page."""
    known = [each for each in members if ledger.incidents[each.incident_id].opened <= known_until]
    gathering = thread.latest_page is not None and ledger.now - thread.latest_page.at < GATHER

    def awaits_its_page(member: Member) -> bool:
        faults = ledger.incidents[member.incident_id].faults
        return member.role is Role.LISTED and any(each.unanswered_since and each.page is None for each in faults)

    return [each for each in known if not (gathering and awaits_its_page(each))] or known


def _name(author: Author, route: Route) -> str:
    """As the rota has it, so that pages and acknowledgements are counted for one person."""
    handles = {handle.casefold() for handle in author.handles}
    people = route.rota.rota.people() if route.rota and route.rota.rota else set()
    names = (person.name for person in people if person.handle.removeprefix("@").casefold() in handles)
    return min(names, default=author.name)
