"""What a command does to the incidents of its thread."""

from alerting.chat.commands import LONGEST_SNOOZE_DAYS, Verb
from alerting.chat.listeners.listener import Author, HeardCommand
from alerting.incidents.answers import acknowledge, snooze, snooze_of, unacknowledge
from alerting.incidents.ledger import Ledger, is_unresolved
from alerting.routes import Route, Routes
from alerting.store.incidents import Incident
from alerting.store.messages import Role, Thread
from alerting.store.state import State
from alerting.templates.draft import Draft
from alerting.templates.renderer import Renderer


def obey(heard: HeardCommand, state: State, routes: Routes, renderer: Renderer) -> None:
    """The next step confirms what has changed. Only what changes nothing is answered here."""
    thread = state.session.get_one(Thread, heard.thread)
    if why := _carry_out(heard, thread, Ledger(state), _name(heard.author, routes.named(thread.route))):
        context = {"why": why, "verb": str(heard.command.verb), "longest_snooze_days": LONGEST_SNOOZE_DAYS}
        renderer.send(Draft(f"{thread.id}/answer to {heard.id}", "help", context, thread.id), state)


def _carry_out(heard: HeardCommand, thread: Thread, ledger: Ledger, by: str) -> str | None:
    """Returns the case of the `help` template that is called for, if any."""
    command, incidents = heard.command, _in_question(thread)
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


def _in_question(thread: Thread) -> list[Incident]:
    """Not the symptoms, while their cause is open: one that goes on to fail by itself must still page."""
    members = [member for member in thread.members if not member.moved and is_unresolved(member.incident)]
    causes = [member for member in members if member.role != Role.SYMPTOM]
    return [member.incident for member in causes or members]


def _name(author: Author, route: Route) -> str:
    """As the rota has it, so that pages and answers are counted for one person."""
    handles = {handle.casefold() for handle in author.handles}
    people = route.rota.rota.people() if route.rota and route.rota.rota else set()
    names = (person.name for person in people if person.handle.removeprefix("@").casefold() in handles)
    return min(names, default=author.name)
