"""What one thread posts in a step: it compares each incident with what the thread last said about it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from alerting.dispatch import notifications as to_send
from alerting.dispatch.grouping import STORM_SIZE, STORM_WINDOW
from alerting.dispatch.notifications import Notification
from alerting.dispatch.rule import PagingState, Situation
from alerting.dispatch.threads import Addressee, AwaitedTraceback, Member, Posted, Role, Shape, Thread
from alerting.incidents.failures import LATE_TRACEBACK, with_error_known
from alerting.incidents.incident import (
    Assignment,
    Command,
    Error,
    Event,
    EventType,
    Fault,
    Incident,
    Page,
    PageReason,
    Status,
)
from alerting.rota.schedule import Person
from alerting.routes import Route
from alerting.silences import Silence
from alerting.tracebacks.trace import Attempt
from exporter.problems.kind import About, Severity
from exporter.settings import HOUR, MINUTE

GATHER = 4 * MINUTE
"""What joins a thread soon after a page waits for others, so that each is named in a page within five minutes."""
FREE_REPLIES = 4
REPLY_INTERVAL = HOUR
"""After the free replies, a DAG that goes on failing gets one reply in this time."""
TRACEBACKS_IN_A_LIST = 10
"""A list with more failures than this gets no replies with tracebacks."""
AWAITED_TRACEBACKS = 5
PEERS_IN_A_PAGE = 20
NAMES_IN_FIRST_MESSAGE = 900
NAMES_IN_A_PAGE = 1900
"""In characters. The templates show this much, and no chat cuts such a message."""

N = TypeVar("N", bound=Notification)


class Listening(NamedTuple):
    """Whether commands in the chat are being read."""

    works: bool = True
    caught_up: bool = True
    """False while commands that were given before a restart may still be unread."""
    receivers: frozenset[str] = frozenset()
    """The ids of the receivers whose acknowledgements are being read."""


@dataclass
class ThreadUpdate:
    """What to send, and how the thread and its incidents stand once that is in the outbox."""

    thread: Thread
    notifications: list[Notification] = field(default_factory=list)
    incidents: dict[str, Incident] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)


def update_of(
    thread: Thread,
    situation: Situation,
    muted: Mapping[str, Silence],
    errors: Mapping[Attempt, Error],
    listening: Listening,
    *,
    refresh: bool,
) -> ThreadUpdate:
    """With `refresh`, the messages that are kept up to date are sent again, since something in them may differ."""
    return _Posting(thread, situation, muted, errors, listening).run(refresh)


def _name_length(incidents: Iterable[Incident]) -> int:
    return sum(len(incident.subject) + len(", ") for incident in incidents)


def _pages_for(incidents: Sequence[Incident]) -> Iterator[list[Incident]]:
    """Splits them so that each message can name all of its own."""
    page, length = list[Incident](), 0
    for incident in incidents:
        length += _name_length([incident])
        if page and length > NAMES_IN_A_PAGE:
            yield page
            page, length = [], _name_length([incident])
        page.append(incident)
    if page:
        yield page


class _Posting:
    def __init__(
        self,
        thread: Thread,
        situation: Situation,
        muted: Mapping[str, Silence],
        errors: Mapping[Attempt, Error],
        listening: Listening,
    ) -> None:
        self._thread, self._situation, self._muted, self._listening = thread, situation, muted, listening
        self._now, self._incidents, self._errors = situation.now, situation.incidents, errors
        self._route = situation.routes.named(thread.route)
        self._members = {member.incident_id: member for member in thread.members}
        self._lead = self._incidents[thread.lead.incident_id] if thread.lead else None
        self._update = ThreadUpdate(thread)
        self._due = self._due_now()
        """The incidents that have yet to be paged in this step, by id."""
        self._paged: set[str] = set()

    def run(self, refresh: bool) -> ThreadUpdate:
        before, is_new = self._thread, self._thread.addressee is None
        if is_new:
            self._open()
        self._post_failures()
        self._post_late_tracebacks()
        self._post_pages()
        self._post_news(is_new)
        if refresh:
            self._keep_lists()
        self._escalate()
        self._confirm_commands()
        self._page_assignees()
        self._post_endings()
        if refresh:
            self._keep_follow_ups()
        if refresh and not is_new:
            self._send_first_message()
        thread = self._with_all_posted()
        self._update.thread = before if thread == before else thread
        return self._update

    def _current(self, *roles: Role) -> list[Incident]:
        return [self._incidents[member.incident_id] for member in self._thread.current(*roles)]

    def _due_now(self) -> dict[str, Incident]:
        members = self._current(Role.LEAD, Role.LISTED, Role.PEER, Role.FOLLOW_UP)
        due = {each.id: each for each in members if self._situation.of(each).state is PagingState.DUE}
        last = self._thread.latest_page
        if not due or last is None or not 0 <= self._now - last.at < GATHER:
            return due
        person = self._route.addressee(self._now)
        same_person = (person.handle if person else "") == last.handle
        return {} if same_person and not any(map(self._cannot_wait, due.values())) else due

    def _cannot_wait(self, incident: Incident) -> bool:
        """Only a storm shares its pages: of DAGs, of one DAG's tasks, or of failures with the same error."""
        faults = self._due_faults(incident)
        if self._members[incident.id].role is not Role.LEAD:
            return any(fault.owed is PageReason.CHANGED_ERROR for fault in faults)
        in_storm = sum(self._now - fault.since < STORM_WINDOW for fault in incident.faults) > STORM_SIZE
        paged_errors = {each.error.signature for each in incident.faults if each.page and each.error} - {None}
        return any(
            fault.owed is not PageReason.NEW
            or not (in_storm or (fault.error and fault.error.signature in paged_errors))
            for fault in faults
        )

    def _due_faults(self, incident: Incident) -> list[Fault]:
        return [fault for fault, answer in self._situation.of_faults(incident) if answer.state is PagingState.DUE]

    def _finds_nobody(self, incident: Incident) -> bool:
        return self._situation.of(incident).state is PagingState.NOBODY_ON_DUTY

    def _open(self) -> None:
        listed = self._current(Role.LISTED)
        if self._lead:
            # A failure's page comes with its traceback, in the first reply.
            named = [] if self._lead.latest_failure else [self._lead]
        else:
            fits = self._thread.shape is Shape.PROJECT or _name_length(listed) <= NAMES_IN_FIRST_MESSAGE
            named = listed if fits else []
        due = [incident for incident in named if incident.id in self._due]
        pages = bool(due) or any(map(self._finds_nobody, named))
        person = self._route.addressee(self._now)
        addressee = Addressee(person.name if person else None, person.handle if person else "", pages, self._listens)
        self._thread = replace(self._thread, addressee=addressee)
        self._send_first_message()
        self._record_page(due, self._thread.id)

    @property
    def _listens(self) -> bool:
        return bool(self._route.chat and self._route.chat.listen) and self._listening.works

    def _send_first_message(self) -> None:
        thread, named = self._thread, self._thread.addressee or Addressee()
        listed = [self._incidents[member.incident_id] for member in thread.members if member.role is Role.LISTED]
        unanswered = any(
            each.status is Status.FIRING and each.id not in self._muted and not each.taken(self._now)
            for each in self._current(Role.LEAD, Role.LISTED)
        )
        self._send(
            to_send.FirstMessage,
            [self._lead] if self._lead else listed,
            key=thread.id,
            person=None if named.name is None else Person(named.name, named.handle if named.paged else ""),
            pages=named.paged,
            hint=named.hint and unanswered,
            cause=self._incidents.get(thread.topic) if thread.shape is Shape.QUIET_CAUSE else None,
        )

    def _post_failures(self) -> None:
        for member in self._thread.current(Role.LEAD, Role.LISTED):
            incident = self._incidents[member.incident_id]
            if incident.latest_failure is None or incident.id in self._muted:
                continue
            posted = member.posted.failures if member.posted else incident.failures - 1
            if incident.failures > posted:
                if member.role is Role.LEAD:
                    self._reply_to_failure(incident, others=incident.failures - posted - 1)
                else:
                    self._await_traceback(incident, self._next_key(), shown=False)

    def _reply_to_failure(self, lead: Incident, others: int) -> None:
        thread, due, fault = self._thread, lead.id in self._due, lead.latest_fault
        error = lead.latest_error
        # An error that has not been paged is posted even if the DAG has used up its replies.
        unknown_error = bool(fault and error and error.complete and error.fingerprint not in fault.known_errors)
        throttled = thread.failure_replies >= FREE_REPLIES and abs(self._now - thread.replied_at) < REPLY_INTERVAL
        if throttled and not due and not (unknown_error and error and error.fingerprint != thread.latest_error):
            self._thread = replace(thread, unposted_failures=thread.unposted_failures + 1 + others)
            return
        changed = unknown_error or (due and fault is not None and fault.owed is PageReason.CHANGED_ERROR)
        pages = due and self._reply_names_all_due_faults(lead)
        reply = self._send(
            to_send.FailureReply,
            [lead],
            pages=pages or self._finds_nobody(lead),
            others=others + thread.unposted_failures,
            changed_error=changed,
        )
        if pages:
            peers = [each for each in self._firing_peers()[:PEERS_IN_A_PAGE] if each.id in self._due]
            self._record_page([lead, *peers], reply.key)
        self._thread = replace(
            self._thread,
            failure_replies=thread.failure_replies + 1,
            replied_at=self._now,
            unposted_failures=0,
            latest_error=error.fingerprint if error else "",
        )
        self._follow_the_leads_error(lead)
        self._await_traceback(lead, reply.key, shown=True)

    def _reply_names_all_due_faults(self, lead: Incident) -> bool:
        """The reply names only the latest failure's run, so a fault from another run needs a page of its own."""
        latest = lead.latest_fault
        return all(each.failure == (latest and latest.failure) for each in self._due_faults(lead) if each.failure)

    def _follow_the_leads_error(self, lead: Incident) -> None:
        """The thread stays that of the shared error while another of its DAGs may still have that error."""
        error = lead.latest_error
        signature = error.signature if error else None
        theirs = (peer.latest_error for peer in self._current(Role.PEER) if peer.unresolved)
        if all(signature and each and each.signature == signature for each in theirs):
            self._thread = replace(self._thread, topic=signature or "")

    def _await_traceback(self, incident: Incident, key: str, *, shown: bool) -> None:
        """`shown` says that the message with that key already has as much of the traceback as is known."""
        member, fault, error = self._members[incident.id], incident.latest_fault, incident.latest_error
        if fault and fault.attempt and not (shown and error and error.complete):
            # A list shows only the traceback of each DAG's first failure.
            is_first = member.posted is None or not (incident.latest_failure and incident.latest_failure.again)
            new = AwaitedTraceback(fault.attempt, self._now, key, error.headline if error and shown else None)
            if shown or is_first:
                self._members[incident.id] = replace(member, awaited=(*member.awaited, new)[-AWAITED_TRACEBACKS:])

    def _post_late_tracebacks(self) -> None:
        """Also the tracebacks of listed incidents, which have no reply of their own to go in."""
        for member in [each for each in self._members.values() if each.awaited]:
            recent = (each for each in member.awaited if abs(self._now - each.since) < LATE_TRACEBACK)
            still_awaited = [self._post_traceback(member, each) for each in recent]
            self._members[member.incident_id] = replace(member, awaited=tuple(filter(None, still_awaited)))

    def _post_traceback(self, member: Member, awaited: AwaitedTraceback) -> AwaitedTraceback | None:
        """Returns what is still awaited."""
        incident, fault = self._incidents[member.incident_id], self._incidents[member.incident_id].latest_fault
        error = fault.error if fault and fault.attempt == awaited.attempt else self._errors.get(awaited.attempt)
        if error is None or not (error.complete or awaited.headline is None):
            return awaited
        if incident.id not in self._muted and member.role is Role.LEAD:
            self._send(to_send.Traceback, [incident], attempt=awaited.attempt)
            self._follow_the_leads_error(incident)
        elif incident.id not in self._muted and self._listed_failures <= TRACEBACKS_IN_A_LIST:
            self._send(to_send.Traceback, [incident], attempt=awaited.attempt, key=awaited.key)
        return None if error.complete else replace(awaited, headline=error.headline)

    @cached_property
    def _listed_failures(self) -> int:
        return sum(each.latest_failure is not None for each in self._current(Role.LISTED))

    def _post_pages(self) -> None:
        """A mention that is added by an edit notifies nobody, so each page is a new message."""
        for incidents in _pages_for(list(self._due.values())):
            reason = self._due_faults(incidents[0])[0].owed or PageReason.NEW
            self._record_page(incidents, self._send(to_send.Reminder, incidents, pages=True, reason=reason).key)

    def _record_page(self, incidents: Sequence[Incident], message: str) -> None:
        if not incidents:
            return
        person = self._route.addressee(self._now) or Person("", "")
        page = Page(person.name, person.handle, self._now, message, by_receivers=not person.handle)
        self._thread = replace(self._thread, latest_page=page)
        for incident in incidents:
            due = self._due_faults(incident)
            faults = (
                with_error_known(replace(each, page=replace(page, reason=each.owed or page.reason), owed=None))
                if each in due
                else each
                for each in incident.faults
            )
            self._change(replace(incident, faults=tuple(faults)), EventType.MENTIONED, person)
            del self._due[incident.id]
            self._paged.add(incident.id)

    def _change(self, incident: Incident, what: EventType, person: Person) -> None:
        self._update.incidents[incident.id] = incident
        # A receiver's page enters the history when its alert is sent, which may be later or never.
        if person.handle:
            self._update.events.append(Event(incident.id, what, self._now, person.name, {"thread": self._thread.id}))

    def _post_news(self, is_new: bool) -> None:
        """News that pages nobody still gets a reply, since nobody notices an edit."""
        news: dict[PageReason, list[Incident]] = defaultdict(list)
        for member in self._thread.current(*Role) if not self._is_quiet else ():
            incident, posted = self._incidents[member.incident_id], member.posted
            is_metric = incident.kind.about is About.METRIC
            if not incident.present or incident.id in self._paged or incident.id in self._muted:
                continue
            if member.role is Role.SYMPTOM and not is_metric:
                continue
            if posted is None:
                if is_metric and not is_new:
                    news[PageReason.NEW].append(incident)
            elif posted.muted and not incident.taken(self._now) and posted.command == incident.latest_command:
                news[PageReason.UNSILENCED].append(incident)
            elif incident.worsenings > posted.worsenings:
                news[PageReason.WORSE].append(incident)
        for reason, incidents in news.items():
            self._send(to_send.Reminder, incidents, reason=reason)

    @cached_property
    def _is_quiet(self) -> bool:
        """Everything that the thread is about is silenced or snoozed."""
        return all(
            member.incident_id in self._muted for member in self._thread.current(Role.LEAD, Role.LISTED, Role.PEER)
        )

    def _keep_lists(self) -> None:
        symptoms = self._held_up()
        news = [each for each in symptoms if each.unresolved or self._members[each.id].posted is None]
        self._keep(to_send.HeldUpList, "held-up", symptoms, wanted=bool(news) and not self._is_quiet)
        peers = self._current(Role.PEER)
        self._keep(to_send.SameErrorList, "same-error", peers, wanted=bool(peers))
        self._keep_team_notes(symptoms)

    def _held_up(self) -> list[Incident]:
        """Returns the symptoms to list as held up.

        A symptom of a DAG's own fault is left out. So is a resolved symptom of a DAG that has gone on to a newer
        thread, since the list would say that the DAG is well.
        """
        moved = {self._incidents[each.incident_id].subject for each in self._thread.members if each.moved}
        symptoms = (each for each in self._current(Role.SYMPTOM) if each.unresolved or each.subject not in moved)
        return [each for each in symptoms if not self._is_its_own_dags_fault(each)]

    def _is_its_own_dags_fault(self, symptom: Incident) -> bool:
        causes = self._lead, self._incidents.get(symptom.cause or "")
        return any(cause and cause.subject == symptom.subject for cause in causes)

    def _keep_team_notes(self, symptoms: Sequence[Incident]) -> None:
        """One in each other channel whose DAGs are held up."""
        routes = self._situation.routes
        by_channel: dict[Route, list[Incident]] = defaultdict(list)
        for symptom in symptoms:
            by_channel[routes.channel_of(routes.of(symptom.labels))].append(symptom)
        for channel in routes.channels:
            theirs, part = by_channel[channel], f"note/{channel.name}"
            is_other = channel is not routes.channel_of(self._route)
            wanted = is_other and not self._is_quiet and any(each.present for each in theirs)
            if wanted or part in self._thread.kept:
                ids = dict.fromkeys(each.cause for each in theirs)
                causes = [self._lead] if self._lead else [self._incidents[i] for i in ids if i and i in self._incidents]
                self._keep(to_send.TeamNote, part, theirs, wanted=True, route=channel, causes=causes)
        # After a change of the config, another route can stand for a channel. Its old note must not stay open.
        parts = {f"note/{channel.name}" for channel in routes.channels}
        for part in (each for each in self._thread.kept if each.startswith("note/") and each not in parts):
            self._keep(
                to_send.TeamNote, part, [], wanted=True, route=routes.named(part.removeprefix("note/")), causes=[]
            )

    def _keep_follow_ups(self) -> None:
        for incident in self._current(Role.FOLLOW_UP):
            self._keep(to_send.FollowUp, incident.id, [incident], wanted=True)

    def _keep(
        self, kind: type[Notification], part: str, incidents: Sequence[Incident], *, wanted: bool, **fields: Any
    ) -> None:
        """Posts a message once it is wanted, and keeps it up to date from then on."""
        if wanted and part not in self._thread.kept:
            self._thread = replace(self._thread, kept=(*self._thread.kept, part))
        if part in self._thread.kept:
            self._send(kind, incidents, key=f"{self._thread.id}/{part}", **fields)

    def _escalate(self) -> None:
        """The first fault that is due for the backup takes the thread's others along, so the backup is woken once."""
        current = (
            self._update.incidents.get(each.id, each) for each in self._current(Role.LEAD, Role.LISTED, Role.PEER)
        )
        waiting = [(incident, faults) for incident in current if (faults := _awaiting_the_backup(incident))]
        longest = max(
            (self._now - (each.unanswered_since or 0) for _, faults in waiting for each in faults), default=-1
        )
        if longest < self._route.escalate_after or not self._listening.caught_up:
            return
        if self._route.chat is None or (backup := self._route.backup(self._now)) is None:
            return
        for incidents in _pages_for([incident for incident, _ in waiting]):
            self._send(to_send.Escalation, incidents, person=backup, pages=True, hint=self._listens)
        for incident, due in waiting:
            escalated = tuple(replace(fault, escalated=True) if fault in due else fault for fault in incident.faults)
            self._change(replace(incident, faults=escalated), EventType.ESCALATED, backup)

    def _confirm_commands(self) -> None:
        given: dict[Command, list[Incident]] = defaultdict(list)
        for member in self._thread.current(*Role):
            incident = self._incidents[member.incident_id]
            command = incident.latest_command
            if command and member.posted and member.posted.command != command:
                given[replace(command, at=0)].append(incident)
        for command, incidents in given.items():
            self._send(to_send.Confirmation, incidents, command=command)

    def _page_assignees(self) -> None:
        """A person asked for this page, so neither a silence nor the route's hours hold it back."""
        waiting: dict[Assignment, list[Incident]] = defaultdict(list)
        for incident in self._current(*Role):
            if incident.assignment and not incident.assignment.paged:
                waiting[incident.assignment].append(self._update.incidents.get(incident.id, incident))
        for assignment, incidents in waiting.items():
            person, paged = Person(assignment.name, assignment.handle), replace(assignment, paged=True)
            self._send(to_send.Assigned, incidents, person=person, pages=True, hint=self._listens, by=assignment.by)
            for incident in incidents:
                self._change(replace(incident, assignment=paged), EventType.MENTIONED, person)

    def _post_endings(self) -> None:
        thread, lead = self._thread, self._lead
        lead_changed = self._lead_has_a_new_status()
        if lead and lead_changed and (lead.severity is Severity.PAGE or thread.latest_page):
            self._send(to_send.StatusChange, [lead])
        members = self._current(*Role)
        ended = not any(each.unresolved for each in (members if lead else self._followed()))
        if ended and not thread.ended:
            said_by_lead = lead is not None and (lead_changed or len(members) == 1)
            unnoticed = thread.shape is Shape.PROJECT and thread.latest_page is None
            if members and not (said_by_lead or unnoticed or self._is_quiet):
                self._send(to_send.ThreadEnd, members)
        if ended != thread.ended:
            self._thread = replace(self._thread, ended=ended)

    def _lead_has_a_new_status(self) -> bool:
        member, lead = self._thread.lead, self._lead
        if member is None or lead is None or member.moved or lead.id in self._muted:
            return False
        posted = member.posted or Posted(Status.FIRING)
        if lead.failures > posted.failures:
            # The reply about the new failure has said that it is failing again.
            return lead.status is not Status.FIRING
        return lead.status is not posted.status

    def _followed(self) -> list[Incident]:
        """The first message goes on showing its own incidents, also those that have moved to a newer thread."""
        members = (each for each in self._thread.members if not each.moved or each.role in (Role.LEAD, Role.LISTED))
        return [self._incidents[member.incident_id] for member in members]

    def _with_all_posted(self) -> Thread:
        members = tuple(member if member.moved else self._as_posted(member) for member in self._members.values())
        followed = (self._update.incidents.get(each.id, each) for each in self._followed())
        settled = all(each.closed is not None and not self._still_due(each) for each in followed)
        closed = self._now if settled and not any(member.awaited for member in members) else None
        return replace(self._thread, members=members, closed=closed)

    def _still_due(self, incident: Incident) -> bool:
        return incident.id not in self._paged and self._situation.of(incident).state is PagingState.DUE

    def _as_posted(self, member: Member) -> Member:
        incident = self._incidents[member.incident_id]
        # A flapping incident that is well when its silence ends is announced if it comes back.
        waits_for_return = bool(member.posted and member.posted.muted) and incident.status is Status.FIRING
        muted = incident.id in self._muted or (waits_for_return and not incident.present)
        posted = Posted(incident.status, incident.failures, incident.worsenings, incident.latest_command, muted)
        return member if member.posted == posted else replace(member, posted=posted)

    def _firing_peers(self) -> list[Incident]:
        return [peer for peer in self._current(Role.PEER) if peer.present]

    def _next_key(self) -> str:
        self._thread = replace(self._thread, messages=self._thread.messages + 1)
        return f"{self._thread.id}/{self._thread.messages}"

    def _send(self, kind: type[N], incidents: Sequence[Incident], **fields: Any) -> N:
        others = {each.subject for each in self._current(Role.PEER, Role.SYMPTOM) if each.unresolved}
        usual: dict[str, Any] = {
            "key": fields.get("key") or self._next_key(),
            "route": self._route,
            "person": self._route.addressee(self._now),
            "hint": self._listens and self._thread.latest_page is None,
            "peers": self._firing_peers(),
            "outstanding": len(others - {self._lead.subject if self._lead else ""}),
            "silences": self._muted,
        }
        notification = kind(thread=self._thread, incidents=incidents, **usual | fields)
        self._update.notifications.append(notification)
        return notification


def _awaiting_the_backup(incident: Incident) -> list[Fault]:
    return [each for each in incident.faults if each.unanswered_since is not None and each.page and not each.escalated]
