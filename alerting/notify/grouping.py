"""Stage: gives each incident a thread. One fault is one thread, and many at once are one message."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from sqlalchemy import func, select

from alerting.hours import NEVER
from alerting.incidents.ledger import is_unresolved, kind_of
from alerting.incidents.status import is_present
from alerting.notify.batch import Batch, for_each
from alerting.notify.mentions import failure_earns_mention
from alerting.routes import Route
from alerting.store.columns import storable
from alerting.store.incidents import EventType, Incident, Status
from alerting.store.messages import Member, Role, Shape, Thread
from exporter.problems.kind import About, Severity
from exporter.settings import DAY, HOUR, MINUTE

STORM_SIZE = 5
STORM_WINDOW = 5 * MINUTE
DIGEST_OPEN_FOR = 30 * MINUTE
SAME_ERROR_WITHIN = HOUR
LISTED_AFTER_CLOSING = DAY
GREATEST_IMPACTS = 3
"""So many roots of a storm that hold up other DAGs still get a thread of their own."""


def group(batch: Batch) -> None:
    for_each(batch.threads, lambda thread: _forget_long_closed(batch, thread))
    for_each(list(batch.incidents.values()), lambda incident: _release_if_outgrown(batch, incident))
    unplaced = [incident for incident in batch.incidents.values() if _needs_place(batch, incident)]
    roots: dict[Route, list[Incident]] = defaultdict(list)
    symptoms: list[Incident] = []

    def sort(incident: Incident) -> None:
        if _follows_its_cause(batch, incident):
            symptoms.append(incident)
        elif earlier := batch.places.get(incident.sequel_to or ""):
            _join(batch, earlier.thread, incident, Role.SEQUEL)
        else:
            roots[batch.route_of(incident)].append(incident)

    for_each(unplaced, sort)
    for route, incidents in roots.items():
        _RouteGrouping(batch, route).place(incidents)
    # Twice, since a cause can itself be a symptom. One whose cause is silenced waits with it.
    for symptom in symptoms * 2:
        if symptom.id not in batch.places and (cause := batch.places.get(symptom.cause or "")):
            _join(batch, cause.thread, symptom, Role.SYMPTOM)


def _needs_place(batch: Batch, incident: Incident) -> bool:
    if incident.id in batch.places or incident.id in batch.silenced:
        return False
    return is_present(incident) or bool(batch.events_of(incident, EventType.OPENED, EventType.FAILED))


def _follows_its_cause(batch: Batch, incident: Incident) -> bool:
    if incident.cause is None:
        return False
    # A page must not be lost in the thread of a sandbox that mentions nobody.
    cause = batch.incidents.get(incident.cause)
    unheard = cause is not None and batch.route_of(cause).hours == NEVER and batch.route_of(incident).hours != NEVER
    return not (unheard and incident.severity == Severity.PAGE)


def _release_if_outgrown(batch: Batch, incident: Incident) -> None:
    if (member := batch.places.get(incident.id)) is None or member.role in (Role.LEAD, Role.SEQUEL):
        return
    if member.role == Role.SYMPTOM:
        cause = batch.places.get(incident.cause or "")
        elsewhere = cause is not None and cause.thread is not member.thread and cause.role != Role.SYMPTOM
        outgrown = incident.status == Status.OPEN and (elsewhere or not _follows_its_cause(batch, incident))
    else:
        # A list has no room for one DAG's story.
        failed = bool(batch.events_of(incident, EventType.FAILED))
        own_story = failure_earns_mention(batch, member) and not _still_shares_the_error(batch, member)
        outgrown = failed and (member.thread.shape == Shape.SUMMARY or own_story or _has_another_error(batch, member))
    if outgrown:
        batch.release(member)


def _still_shares_the_error(batch: Batch, member: Member) -> bool:
    lead = member.thread.lead
    if lead is None or lead.moved or not is_unresolved(lead.incident):
        return False
    return _is_an_error_of(batch, member.thread, batch.signature_of(member.incident))


def _has_another_error(batch: Batch, member: Member) -> bool:
    """One that is not known yet may still be the same."""
    trace = batch.trace_of(batch.last_failure(member.incident)) if member.role == Role.PEER else None
    if trace is None or not (trace.complete or trace.signature):
        return False
    return not _is_an_error_of(batch, member.thread, trace.signature)


def _is_an_error_of(batch: Batch, thread: Thread, signature: str | None) -> bool:
    """The one that its DAGs have shared, or the one that its lead has gone on to."""
    lead = thread.lead
    return signature is not None and signature in (thread.topic, lead and batch.signature_of(lead.incident))


def _forget_long_closed(batch: Batch, thread: Thread) -> None:
    """A fault can last for weeks, while what shares its thread comes and goes every hour."""
    fixed_list = thread.shape in (Shape.STORM, Shape.SUMMARY)
    for member in list(thread.members):
        in_root = member.role == Role.LEAD or (member.role == Role.LISTED and fixed_list)
        if not in_root and batch.now - (member.incident.closed or batch.now) > LISTED_AFTER_CLOSING:
            thread.members.remove(member)
            thread.shown = {part: value for part, value in thread.shown.items() if part != member.incident_id}


def _join(batch: Batch, thread: Thread, incident: Incident, role: Role) -> None:
    member = next((each for each in thread.members if each.incident is incident), None)
    if member is None:
        member = Member(incident=incident, incident_id=incident.id, silenced=False)
        thread.members.append(member)
    # A thread keeps its lead, also one that has been away.
    member.role = Role.LEAD if member.role == Role.LEAD else role
    member.moved, member.mentioned_at = False, None
    batch.places[incident.id] = member
    batch.joined.add(member)


class _RouteGrouping:
    def __init__(self, batch: Batch, route: Route) -> None:
        self._batch, self._route = batch, route

    def place(self, roots: Sequence[Incident]) -> None:
        """Each list of roots that share an error counts as one."""
        alike: dict[str, list[Incident]] = defaultdict(list)
        signatures: set[str] = set()

        def sort(incident: Incident) -> None:
            if incident.at_first_sight and self._batch.events_of(incident, EventType.OPENED):
                self._list([incident], Shape.SUMMARY)
            elif kind_of(incident).about is About.METRIC:
                project = storable(incident.labels["project"])
                thread = self._open_thread(Shape.PROJECT, project) or self._new_thread(Shape.PROJECT, project)
                _join(self._batch, thread, incident, Role.LISTED)
            elif not (signature := self._batch.signature_of(incident)):
                alike[incident.id].append(incident)
            elif same_error := self._open_thread(Shape.SINGLE, signature, SAME_ERROR_WITHIN):
                _join(self._batch, same_error, incident, Role.PEER)
            else:
                alike[signature].append(incident)
                signatures.add(signature)

        for_each(roots, sort)
        in_storm = self._in_storm(alike)
        for topic, (lead, *peers) in alike.items():
            if topic not in in_storm:
                thread = self._new_thread(Shape.SINGLE, topic if topic in signatures else "")
                _join(self._batch, thread, lead, Role.LEAD)
                for peer in peers:
                    _join(self._batch, thread, peer, Role.PEER)
        self._list((incident for topic in in_storm for incident in alike[topic]), Shape.STORM)

    def _in_storm(self, alike: dict[str, list[Incident]]) -> list[str]:
        # Faults of the installation are few, and tend to be what explains a storm.
        apart = (About.INSTALLATION, About.SOURCE)
        topics = [topic for topic, (lead, *_) in alike.items() if kind_of(lead).about not in apart]
        if not topics or self._recently_told() + len(topics) <= STORM_SIZE:
            return []
        reach = {topic: len(alike[topic]) - 1 + len(alike[topic][0].impact.get("dags", ())) for topic in topics}
        greatest = sorted(filter(reach.get, topics), key=lambda topic: -reach[topic])[:GREATEST_IMPACTS]
        return [topic for topic in topics if topic not in greatest]

    def _recently_told(self) -> int:
        window = self._batch.now - STORM_WINDOW, self._batch.now
        query = (
            select(func.count())
            .select_from(Member)
            .join(Member.thread)
            .join(Member.incident)
            .where(Thread.route == self._route.name, Incident.opened.between(*window) | Thread.opened.between(*window))
            .where((Member.role == Role.LEAD) | ((Member.role == Role.LISTED) & (Thread.shape == Shape.STORM)))
        )
        return self._batch.ledger.state.session.scalar(query) or 0

    def _list(self, incidents: Iterable[Incident], shape: Shape) -> None:
        for incident in incidents:
            thread = self._earlier_list(incident, shape) or self._open_thread(shape, within=DIGEST_OPEN_FOR)
            _join(self._batch, thread or self._new_thread(shape), incident, Role.LISTED)

    def _earlier_list(self, incident: Incident, shape: Shape) -> Thread | None:
        """It stays open as long as the incident does, so a new one each night would pile up."""
        for thread in reversed(self._batch.threads):
            fits = (thread.route, thread.shape) == (self._route.name, shape)
            if fits and any(each.incident is incident and each.role == Role.LISTED for each in thread.members):
                return thread
        return None

    def _open_thread(self, shape: Shape, topic: str = "", within: float = float("inf")) -> Thread | None:
        for thread in self._batch.threads:
            recent = self._batch.now - max(thread.opened, thread.replied_at) < within
            fits = (thread.route, thread.shape, thread.topic) == (self._route.name, shape, topic)
            if fits and recent and "end" not in thread.shown:
                return thread
        return None

    def _new_thread(self, shape: Shape, topic: str = "") -> Thread:
        batch = self._batch
        thread = Thread(id=batch.ledger.new_id(), route=self._route.name, shape=shape, topic=topic, opened=batch.now)
        batch.ledger.state.session.add(thread)
        batch.ledger.state.session.flush()
        batch.threads.append(thread)
        return thread
