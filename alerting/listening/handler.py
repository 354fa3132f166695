"""Applies a chat command, such as `ack`, to the incidents of the thread in which it was written."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from alerting.chat.commands import LONGEST_SNOOZE_DAYS, Verb
from alerting.chat.listeners.listener import HeardCommand
from alerting.dismissal import dismiss_runs_of
from alerting.dispatch.pages import GATHER
from alerting.dispatch.threads import Member, Role, Shape, Thread
from alerting.incidents.commands import LONGEST_REMARK, acknowledge, unacknowledge
from alerting.incidents.incident import Incident
from alerting.incidents.ledger import Ledger
from alerting.incidents.notes import add_note, assign
from alerting.people import people_of_channel, person_called
from alerting.routes import Routes
from alerting.silences import silence_dags_of
from alerting.store.records import Records, editing
from alerting.store.state import State
from alerting.templates.renderer import Draft, Renderer
from exporter.errors import OncallError
from exporter.evaluation import Evaluation
from exporter.masking import mask_secrets
from exporter.settings import MINUTE

CLOCK_SKEW = MINUTE
"""How far the chat server's clock may be behind this machine's."""
_NOTHING_OPEN = "nothing here is open any more"

Reply = tuple[str, dict[str, Any]]
"""The name of a message template, and the template's variables."""
PlanHandler = Callable[[HeardCommand, State, str, Sequence[str]], None]
"""Handles `clear`, `confirm` and `cancel`. The last two arguments are the author's name and the thread's subjects."""


def handle(
    heard: HeardCommand,
    state: State,
    routes: Routes,
    renderer: Renderer,
    secrets: Collection[str],
    evaluation: Callable[[], Evaluation],
    handle_plan: PlanHandler | None,
) -> None:
    """Carries out a chat command and, if it needs one, queues a reply in its thread.

    A successful `ack`, `snooze`, `unack` or `assign` gets no reply here. The service's next step posts the
    confirmation, or pages the assigned person.
    """
    with editing(state) as records:
        reply = _Handling(heard, state, records, routes, secrets, evaluation, handle_plan).reply()
    if reply:
        renderer.send(Draft(f"{heard.thread}/answer to {heard.id}", *reply, heard.thread), state)


class _Handling:
    def __init__(
        self,
        heard: HeardCommand,
        state: State,
        records: Records,
        routes: Routes,
        secrets: Collection[str],
        evaluation: Callable[[], Evaluation],
        handle_plan: PlanHandler | None,
    ) -> None:
        self._handle_plan = handle_plan
        self._heard, self._command, self._state, self._records = heard, heard.command, state, records
        self._ledger, self._routes, self._secrets, self._evaluation = records.ledger, routes, secrets, evaluation
        # A thread that closed long ago is not in the records, and counts as one with no members.
        self._thread = records.threads.get(heard.thread) or Thread(heard.thread, "", Shape.SINGLE, state.now)
        self._people = people_of_channel(routes, routes.named(self._thread.route))
        self._known_until = max(heard.at or state.now, self._thread.opened) + CLOCK_SKEW
        self._ends = min(heard.at or state.now, state.now) + (heard.command.seconds or 0)
        """When a snooze or a silence ends. Its length counts from when the command was written."""

    def reply(self) -> Reply | None:
        """Carries out the command, and returns the reply to post. None means that no reply is posted from here."""
        verb, mistyped = self._command.verb, self._command.mistyped
        actions = {
            Verb.NOTE: self._note,
            Verb.ASSIGN: self._assign,
            Verb.SILENCE: self._silence,
            Verb.DISMISS: self._dismiss,
            **dict.fromkeys((Verb.CLEAR, Verb.CONFIRM, Verb.CANCEL), self._plan),
        }
        if verb not in actions:
            why = "mistyped" if mistyped else self._acknowledge_or_explain()
            return (
                ("help", {"why": why, "verb": str(verb), "longest_snooze_days": LONGEST_SNOOZE_DAYS}) if why else None
            )
        usual = {"verb": str(verb), "by": self._by, "mistyped": mistyped, "longest_days": LONGEST_SNOOZE_DAYS}
        try:
            done = {} if mistyped else actions[verb]()
        except OncallError as error:
            return "command_reply", usual | {"refusal": str(error)}
        return None if done is None else ("command_reply", usual | {"refusal": ""} | done)

    @property
    def _by(self) -> str:
        """The name of the command's author: as in the rota, or else as in the chat.

        Using the rota's name lets the statistics count pages and acknowledgements for the same person.
        """
        handles = {handle.casefold() for handle in self._heard.author.handles}
        names = (each.name for each in self._people if each.handle.removeprefix("@").casefold() in handles)
        return min(names, default=self._heard.author.name)

    def _acknowledge_or_explain(self) -> str | None:
        """Carries out `ack`, `snooze`, `unack` or `help`. Returns None if it has changed the incidents.

        Otherwise it returns a keyword, such as "nothing_open", that selects which explanation the `help` template
        posts.
        """
        verb, ledger = self._command.verb, self._ledger
        if verb is Verb.HELP:
            return "asked"
        if verb is Verb.UNACK:
            incidents = self._incidents(_targeted_members(self._thread, ledger, self._routes))
            if not any(incident.taken(ledger.now) for incident in incidents):
                return "not_taken"
            unacknowledge(ledger, incidents, self._by)
            return None
        if not (incidents := self._targeted_incidents()):
            return "nothing_open"
        until = self._ends if verb is Verb.SNOOZE else None
        if until is not None and until <= ledger.now:
            return "ran_out"
        remark = mask_secrets(self._command.remark, self._secrets)[:LONGEST_REMARK]
        acknowledge(ledger, incidents, self._by, until, remark, self._known_until)
        return None

    def _note(self) -> dict[str, Any] | None:
        """Adds the text of a `note` command to the thread's incidents, and returns the template variables of the reply.

        A resolved incident can get a note too, because people often write down the fix after the recovery.
        """
        incidents = self._incidents([each for each in self._thread.members if each.role is not Role.SYMPTOM])
        if self._thread.shape is not Shape.SINGLE:
            incidents = [each for each in incidents if each.unresolved] or incidents
        if not incidents:
            raise OncallError("this thread has closed; use `airflow-oncall note`")
        add_note(self._ledger, incidents, self._by, self._command.remark, self._secrets)
        return {"items": _names(dict.fromkeys(each.subject for each in incidents))}

    def _assign(self) -> dict[str, Any] | None:
        if not (incidents := self._targeted_incidents()):
            raise OncallError(_NOTHING_OPEN)
        typed = self._command.remark
        spellings = self._heard.author.handles if typed.casefold() in ("me", "myself") else [typed]
        assign(self._ledger, incidents, self._by, *person_called(self._people, *spellings))
        return None

    def _silence(self) -> dict[str, Any] | None:
        named = self._incidents([each for each in self._thread.members if each.posted])
        incidents = [each for each in named if each.unresolved and each.opened <= self._known_until]
        if not incidents:
            raise OncallError(_NOTHING_OPEN)
        silence = silence_dags_of(self._state, incidents, self._by, self._ends, self._command.remark, self._secrets)
        return {"items": _names(silence.match.dag), "until": silence.ends, "number": silence.id}

    def _dismiss(self) -> dict[str, Any] | None:
        incidents = self._incidents([each for each in self._thread.members if each.role is not Role.SYMPTOM])
        runs = dismiss_runs_of(self._records, self._evaluation(), {each.subject for each in incidents})
        return {"items": _names([dag_id for dag_id, _ in runs])}

    def _plan(self) -> dict[str, Any] | None:
        """Passes `clear`, `confirm` or `cancel` to the clearing service, which posts its own replies."""
        if self._handle_plan is None:
            raise OncallError("clearing needs `actions` in the config; `airflow-oncall explain` prints the commands")
        members = [each for each in self._thread.members if each.role is not Role.SYMPTOM] or self._thread.members
        incidents = self._incidents(members)
        subjects = dict.fromkeys(each.subject for each in [each for each in incidents if each.unresolved] or incidents)
        self._handle_plan(self._heard, self._state, self._by, list(subjects))
        return None

    def _targeted_incidents(self) -> list[Incident]:
        members = _targeted_members(self._thread, self._ledger, self._routes)
        return self._incidents(_known_to_the_author(members, self._thread, self._ledger, self._known_until))

    def _incidents(self, members: Sequence[Member]) -> list[Incident]:
        return [self._ledger.incidents[member.incident_id] for member in members]


def _names(names: Collection[str]) -> list[dict[str, str]]:
    return [{"name": name} for name in names]


def _targeted_members(thread: Thread, ledger: Ledger, routes: Routes) -> list[Member]:
    """Returns the chat thread's unresolved incidents that a command such as `ack` applies to.

    An incident that another one caused is left out, so that it still pages if it outlasts its cause. If only such
    incidents remain, they are returned.
    """

    def is_still_listed(member: Member) -> bool:
        """Whether this thread's first message still lists an incident that has since moved to another chat thread.

        If so, an `ack` in this thread applies to that incident too.
        """
        incident = ledger.incidents[member.incident_id]
        is_listed = member.role is Role.LISTED and incident.cause is None
        return is_listed and routes.of(incident.labels) is routes.named(thread.route)

    if thread.closed is not None:
        return []
    unresolved = (each for each in thread.members if ledger.incidents[each.incident_id].unresolved)
    members = [each for each in unresolved if not each.moved or is_still_listed(each)]
    return [member for member in members if member.role is not Role.SYMPTOM] or members


def _known_to_the_author(members: list[Member], thread: Thread, ledger: Ledger, known_until: float) -> list[Member]:
    """Returns the incidents in `members` that the command's author can have seen before writing the command.

    Incidents that opened after `known_until` are left out. For `GATHER` after the thread's latest page, so are the
    listed incidents that still await their page, unless that would leave none.
    """
    known = [each for each in members if ledger.incidents[each.incident_id].opened <= known_until]
    gathering = thread.latest_page is not None and ledger.now - thread.latest_page.at < GATHER

    def awaits_its_page(member: Member) -> bool:
        faults = ledger.incidents[member.incident_id].faults
        return member.role is Role.LISTED and any(each.unanswered_since and each.page is None for each in faults)

    return [each for each in known if not (gathering and awaits_its_page(each))] or known
