"""What a command does to the incidents of its thread."""

from alerting.chat.commands import LONGEST_SNOOZE_DAYS, Verb
from alerting.chat.listeners.listener import Author, HeardCommand
from alerting.incidents.answers import acknowledge, snooze, snooze_of, unacknowledge
from alerting.incidents.ledger import Ledger, incident_labels, is_unresolved
from alerting.notify.mentions import GATHER
from alerting.routes import Route, Routes
from alerting.store.incidents import Incident
from alerting.store.messages import Member, Role, Thread
from alerting.store.state import State
from alerting.templates.draft import Draft
from alerting.templates.renderer import Renderer
from exporter.problems.kinds import KINDS
from exporter.settings import MINUTE

CLOCK_SKEW = MINUTE
"""By which the chat's clock may be behind ours."""


def obey(heard: HeardCommand, state: State, routes: Routes, renderer: Renderer) -> None:
    """The next step confirms what has changed. Only what changes nothing is answered here."""
    thread = state.session.get_one(Thread, heard.thread)
    members = _in_question(thread, routes)
    if heard.command.verb is not Verb.UNACK:
        members = _known_to_the_author(members, thread, heard.at or state.now, state.now)
    incidents, by = [member.incident for member in members], _name(heard.author, routes.named(thread.route))
    if why := _carry_out(heard, incidents, Ledger(state), by):
        context = {"why": why, "verb": str(heard.command.verb), "longest_snooze_days": LONGEST_SNOOZE_DAYS}
        renderer.send(Draft(f"{thread.id}/answer to {heard.id}", "help", context, thread.id), state)


def _carry_out(heard: HeardCommand, incidents: list[Incident], ledger: Ledger, by: str) -> str | None:
    """Returns the case of the `help` template that is called for, if any."""
    command = heard.command
    if command.mistyped:
        return "mistyped"
    match command.verb:
        case Verb.HELP:
            return "asked"
        case Verb.ACK:
            acknowledge(ledger, incidents, by)
        case Verb.UNACK:
            if not any(incident.acknowledged_by or snooze_of(incident, ledger.now) for incident in incidents):
                return "not_taken"
            unacknowledge(ledger, incidents, by)
        case Verb.SNOOZE:
            until = min(heard.at or ledger.now, ledger.now) + (command.seconds or 0)
            if not incidents or until <= ledger.now:
                return "ran_out" if incidents else "nothing_open"
            snooze(ledger, incidents, by, until)
    return None


def _in_question(thread: Thread, routes: Routes) -> list[Member]:
    """Not the symptoms, while their cause is open: one that goes on to fail by itself must still page."""

    def is_still_listed(member: Member) -> bool:
        """The root goes on showing what a newer thread tells of, and is as good a place to answer for it."""
        incident = member.incident
        is_listed = member.role == Role.LISTED and incident.cause is None and incident.kind in KINDS
        return is_listed and routes.of(incident_labels(incident)) is routes.named(thread.route)

    members = [
        each for each in thread.members if is_unresolved(each.incident) and (not each.moved or is_still_listed(each))
    ]
    return [member for member in members if member.role != Role.SYMPTOM] or members


def _known_to_the_author(members: list[Member], thread: Thread, said_at: float, now: float) -> list[Member]:
    """Not what has opened since, nor a page that has joined a list by an edit and is about to be mentioned."""
    known = [each for each in members if each.incident.opened <= max(said_at, thread.opened) + CLOCK_SKEW]
    gathering = thread.mentioned_at is not None and now - thread.mentioned_at < GATHER
    unnamed = [each for each in known if each.role == Role.LISTED and each.owed and each.mentioned_at is None]
    return [each for each in known if not (gathering and each in unnamed)] or known


def _name(author: Author, route: Route) -> str:
    """As the rota has it, so that pages and answers are counted for one person."""
    handles = {handle.casefold() for handle in author.handles}
    people = route.rota.rota.people() if route.rota and route.rota.rota else set()
    names = (person.name for person in people if person.handle.removeprefix("@").casefold() in handles)
    return min(names, default=author.name)
