"""Assigns each incident to a chat thread. Symptoms share their root cause's thread, and a storm shares one too."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from alerting.dispatch.rule import PagingState, Situation
from alerting.dispatch.threads import Member, Role, Shape, Thread
from alerting.incidents.incident import Incident, PageReason, Status
from alerting.incidents.ledger import Ledger
from alerting.isolation import isolated
from alerting.routes import Route, Routes
from alerting.silences import Silence
from exporter.printable import storable
from exporter.problems.kind import About
from exporter.settings import DAY, HOUR, MINUTE

STORM_SIZE = 5
STORM_WINDOW = 5 * MINUTE
LIST_OPEN_FOR = 30 * MINUTE
SAME_ERROR_WITHIN = HOUR
LISTED_AFTER_CLOSING = DAY
GREATEST_IMPACTS = 3
"""In a storm, this many of the root causes that affect the most DAGs still get a thread of their own."""


class Place(NamedTuple):
    thread_id: str
    member: Member


def places_in(threads: Iterable[Thread]) -> dict[str, Place]:
    """Returns the open thread that each incident is posted in, and its role there, by the incident's id."""
    return {
        member.incident_id: Place(thread.id, member)
        for thread in threads
        if thread.closed is None
        for member in thread.members
        if not member.moved
    }


def follow_routes(ledger: Ledger, threads: dict[str, Thread], routes: Routes) -> None:
    """Keeps each thread on the route of its incidents when the config, or a DAG's owners or tags, change."""
    for thread in [each for each in threads.values() if each.closed is None]:
        with isolated(thread.id):
            threads[thread.id] = _in_its_channel(ledger, _on_its_route(ledger, thread, routes), routes)


def group(ledger: Ledger, threads: dict[str, Thread], situation: Situation, muted: Mapping[str, Silence]) -> None:
    """Puts each incident that needs a thread into a new or an existing one, by changing `threads`.

    The `muted` incidents are silenced or snoozed. They get no thread until that ends, or somebody is assigned to them.
    """
    _Grouping(ledger, threads, situation, muted).run()


def _on_its_route(ledger: Ledger, thread: Thread, routes: Routes) -> Thread:
    incidents = (ledger.incidents[each.incident_id] for each in thread.current(Role.LEAD, Role.LISTED, Role.PEER))
    wanted = [(incident, routes.of(incident.labels)) for incident in incidents if incident.closed is None]
    if all(route.name == thread.route for _, route in wanted):
        return thread
    name = _route_to_use(thread, [route for _, route in wanted], routes)
    leaving = {each.id: each for each, route in wanted if route.name != name and each.status is Status.FIRING}
    for incident in leaving.values():
        ledger.put(_with_pages_forgotten(incident))
    members = tuple(replace(each, moved=True) if each.incident_id in leaving else each for each in thread.members)
    return thread if name == thread.route and not leaving else replace(thread, route=name, members=members)


def _in_its_channel(ledger: Ledger, thread: Thread, routes: Routes) -> Thread:
    """Returns the chat thread with its channel set to the one that the config now gives its route.

    If the channel has changed, the incidents are paged again, since an `ack` in the old one would not be read.
    """
    channel = routes.named(thread.route).channel
    if channel == thread.channel:
        return thread
    for member in thread.current(Role.LEAD, Role.LISTED, Role.PEER) if thread.channel else ():
        ledger.put(_with_pages_forgotten(ledger.incidents[member.incident_id]))
    return replace(thread, channel=channel, latest_page=None if thread.channel else thread.latest_page)


def _with_pages_forgotten(incident: Incident) -> Incident:
    """Returns the incident marked as never paged, so that it pages and escalates again on a new route or channel."""
    faults = (
        replace(fault, page=None, owed=PageReason.NEW, unanswered_since=None, escalated=False)
        if fault.present
        else fault
        for fault in incident.faults
    )
    return replace(incident, faults=tuple(faults))


def _route_to_use(thread: Thread, wanted: Sequence[Route], routes: Routes) -> str:
    """Returns the name of the route that a chat thread should use, given the routes that its incidents now match.

    The thread keeps its route, unless that has left the config or a route in `wanted` has the same channel.
    """
    present = routes.named(thread.route)
    if present.name != thread.route:
        return wanted[0].name
    if present in wanted:
        return present.name
    return next((route for route in wanted if routes.channel_of(route) is routes.channel_of(present)), present).name


def _signature(incident: Incident) -> str | None:
    error = incident.latest_error
    return error.signature if error else None


class _Grouping:
    def __init__(
        self, ledger: Ledger, threads: dict[str, Thread], situation: Situation, muted: Mapping[str, Silence]
    ) -> None:
        self._ledger, self._threads, self._situation, self._muted = ledger, threads, situation, muted
        self._incidents, self._routes, self._now = ledger.incidents, situation.routes, ledger.now
        self._places = places_in(threads.values())
        self._members: dict[str, dict[str, Member]] = {}
        """The members of each thread whose members change in this step, by thread id and incident id."""

    def run(self) -> None:
        for incident_id, place in list(self._places.items()):
            with isolated(incident_id):
                if self._has_outgrown(self._incidents[incident_id], place):
                    self._members_of(place.thread_id)[incident_id] = replace(place.member, moved=True, awaited=())
                    del self._places[incident_id]
        self._place([incident for incident in self._incidents.values() if self._needs_a_thread(incident)])
        for thread in [each for each in self._threads.values() if each.closed is None]:
            members = self._members[thread.id].values() if thread.id in self._members else thread.members
            kept = tuple(member for member in members if not self._is_long_closed(member, thread))
            if kept != thread.members:
                self._threads[thread.id] = replace(thread, members=kept)

    def _needs_a_thread(self, incident: Incident) -> bool:
        if incident.id in self._places or incident.status is Status.PENDING:
            return False
        if incident.id in self._muted:
            return incident.unresolved and incident.assignment is not None and not incident.assignment.paged
        return incident.present or incident.unposted_since is not None or self._is_due(incident)

    def _is_due(self, incident: Incident) -> bool:
        return self._situation.of(incident).state is PagingState.DUE

    def _place(self, incidents: Sequence[Incident]) -> None:
        roots: dict[Route, list[Incident]] = defaultdict(list)
        symptoms = []
        for incident in incidents:
            with isolated(incident.id):
                route = self._routes.of(incident.labels)
                if cause := self._quiet_cause(incident):
                    self._join(self._thread(route, Shape.QUIET_CAUSE, cause.id), incident, Role.LISTED)
                elif incident.cause in self._incidents and not self._is_due(incident):
                    symptoms.append(incident)
                elif (earlier := self._places.get(incident.follows or "")) and self._is_on(earlier, route):
                    self._join(earlier.thread_id, incident, Role.FOLLOW_UP)
                else:
                    roots[route].append(incident)
        for route, its_roots in roots.items():
            self._place_roots(route, its_roots)
        # Twice, since the incident that a symptom goes with can itself be a symptom.
        for symptom in symptoms * 2:
            if symptom.id not in self._places and (place := self._place_of_cause(symptom)):
                self._join(place.thread_id, symptom, Role.SYMPTOM)

    def _is_on(self, place: Place, route: Route) -> bool:
        return self._threads[place.thread_id].route == route.name or place.member.role is Role.SYMPTOM

    def _quiet_cause(self, incident: Incident) -> Incident | None:
        """Returns the incident's root cause if that cause pages nobody and the incident needs another thread, or None.

        The incident needs another chat thread if it must page, or if the cause is silenced.
        """
        cause = self._incidents.get(incident.cause or "")
        if cause is None:
            return None
        state = self._situation.of(incident).state
        if state is PagingState.DUE:
            # A DAG's sensors can have different causes, of which only some are quiet.
            causes = (
                each for fault in self._situation.due_faults(incident) for each in self._situation.causes_of(fault)
            )
            return next(causes, None)
        is_silenced = cause.id in self._muted and not cause.taken(self._now)
        return cause if is_silenced and state is not PagingState.COVERED else None

    def _place_of_cause(self, symptom: Incident) -> Place | None:
        """Returns the thread that a symptom belongs in, or None if there is none yet.

        That is its root cause's thread. If the cause pages nobody and another symptom was paged instead, it is the
        thread of that other symptom.
        """
        by = self._situation.of(symptom).covered_by
        place = self._places.get(by.id) if by else None
        if place and self._threads[place.thread_id].shape is Shape.QUIET_CAUSE:
            return place
        return self._places.get(symptom.cause or "") or place

    def _place_roots(self, route: Route, roots: Sequence[Incident]) -> None:
        """Puts each new root cause into a thread: a new one of its own, or a shared one.

        A thread is shared by DAGs with the same error, by a project's late metrics, by the problems found at the first
        read, and by a storm of many incidents at once.
        """
        alike: dict[str, list[Incident]] = defaultdict(list)
        for incident in roots:
            with isolated(incident.id):
                signature = _signature(incident)
                if incident.at_first_read:
                    self._list(route, Shape.SUMMARY, [incident])
                elif incident.kind.about is About.METRIC:
                    project = storable(incident.labels.project)
                    self._join(self._thread(route, Shape.PROJECT, project), incident, Role.LISTED)
                elif signature and (thread_id := self._open_thread(route, Shape.SINGLE, signature, SAME_ERROR_WITHIN)):
                    self._join(thread_id, incident, Role.PEER)
                else:
                    alike[signature or incident.id].append(incident)
        in_storm = self._in_storm(route, alike)
        for topic, (lead, *peers) in alike.items():
            if topic not in in_storm:
                thread_id = self._new_thread(route, Shape.SINGLE, _signature(lead) or "")
                self._join(thread_id, lead, Role.LEAD)
                for peer in peers:
                    self._join(thread_id, peer, Role.PEER)
        self._list(route, Shape.STORM, [each for topic in alike if topic in in_storm for each in alike[topic]])

    def _in_storm(self, route: Route, alike: Mapping[str, Sequence[Incident]]) -> set[str]:
        # Faults of the installation are few, and tend to be what explains a storm.
        apart = (About.INSTALLATION, About.SOURCE)
        topics = [topic for topic, incidents in alike.items() if incidents[0].kind.about not in apart]
        if not topics or self._recently_posted(route) + len(topics) <= STORM_SIZE:
            return set()
        reach = {topic: len(alike[topic]) - 1 + len(alike[topic][0].impact.dags) for topic in topics}
        greatest = sorted(filter(reach.get, topics), key=lambda topic: -reach[topic])[:GREATEST_IMPACTS]
        return set(topics) - set(greatest)

    def _recently_posted(self, route: Route) -> int:
        def is_recent(time: float) -> bool:
            return 0 <= self._now - time <= STORM_WINDOW

        threads = [each for each in self._threads.values() if each.route == route.name]
        quiet_causes = sum(each.shape is Shape.QUIET_CAUSE and is_recent(each.opened) for each in threads)
        return quiet_causes + sum(
            is_recent(thread.opened) or is_recent(self._incidents[member.incident_id].opened)
            for thread in threads
            for member in thread.members
            if member.role is Role.LEAD or (member.role is Role.LISTED and thread.shape is Shape.STORM)
        )

    def _list(self, route: Route, shape: Shape, incidents: Sequence[Incident]) -> None:
        # A list stays open as long as its incidents do, so one that returns each night goes back to its old list.
        earlier = {
            member.incident_id: thread.id
            for thread in self._threads.values()
            if (thread.route, thread.shape, thread.closed) == (route.name, shape, None)
            for member in thread.members
            if member.role is Role.LISTED
        }
        for incident in incidents:
            thread_id = earlier.get(incident.id) or self._thread(route, shape, within=LIST_OPEN_FOR)
            self._join(thread_id, incident, Role.LISTED)

    def _has_outgrown(self, incident: Incident, place: Place) -> bool:
        """Whether the incident must leave the thread that it shares, as when a symptom needs a page of its own."""
        member, thread = place.member, self._threads[place.thread_id]
        if member.role in (Role.LEAD, Role.FOLLOW_UP):
            return False
        if member.role is Role.SYMPTOM:
            return self._is_due(incident) or (incident.present and self._belongs_elsewhere(incident, place))
        if thread.shape is Shape.QUIET_CAUSE:
            return incident.present and incident.cause is None and self._is_due(incident)
        if member.posted is None or incident.id in self._muted:
            return False
        if member.role is Role.PEER and self._has_another_error(incident, thread):
            return True
        # A list has no room for the story of one DAG that goes on failing.
        pages_again = incident.latest_page is not None and self._is_due(incident)
        own_story = thread.shape is Shape.SUMMARY or (pages_again and not self._shares_the_error(incident, thread))
        return incident.failures > member.posted.failures and own_story

    def _belongs_elsewhere(self, symptom: Incident, place: Place) -> bool:
        if symptom.cause is None:
            return True
        cause = self._place_of_cause(symptom)
        return cause is not None and cause.thread_id != place.thread_id and cause.member.role is not Role.SYMPTOM

    def _shares_the_error(self, incident: Incident, thread: Thread) -> bool:
        lead = thread.lead
        if lead is None or lead.moved or not self._incidents[lead.incident_id].unresolved:
            return False
        return self._is_an_error_of(thread, _signature(incident))

    def _has_another_error(self, peer: Incident, thread: Thread) -> bool:
        """Whether a DAG that joined the thread for its error now fails with a different one.

        An error whose traceback is incomplete may still turn out to be the same, so it does not count.
        """
        error = peer.latest_error
        known = peer.present and error is not None and (error.complete or error.signature is not None)
        return known and not self._is_an_error_of(thread, _signature(peer))

    def _is_an_error_of(self, thread: Thread, signature: str | None) -> bool:
        """Whether `signature` matches the error that the thread's DAGs share, or its main incident's latest error."""
        lead = thread.lead
        leads = _signature(self._incidents[lead.incident_id]) if lead else None
        return signature is not None and signature in (thread.topic, leads)

    def _is_long_closed(self, member: Member, thread: Thread) -> bool:
        """Whether the member's incident closed over a day ago, so that the thread can stop listing it.

        A thread can last for weeks while its symptoms come and go every hour.
        """
        fixed_list = member.role is Role.LISTED and thread.shape in (Shape.STORM, Shape.SUMMARY)
        closed = self._incidents[member.incident_id].closed
        long_ago = closed is not None and self._now - closed > LISTED_AFTER_CLOSING
        return long_ago and member.role is not Role.LEAD and not fixed_list

    def _thread(self, route: Route, shape: Shape, topic: str = "", within: float = float("inf")) -> str:
        return self._open_thread(route, shape, topic, within) or self._new_thread(route, shape, topic)

    def _open_thread(self, route: Route, shape: Shape, topic: str, within: float) -> str | None:
        for thread in self._threads.values():
            fits = (thread.route, thread.shape, thread.topic) == (route.name, shape, topic)
            is_open = thread.closed is None and not thread.ended
            if fits and is_open and abs(self._now - max(thread.opened, thread.replied_at)) < within:
                return thread.id
        return None

    def _new_thread(self, route: Route, shape: Shape, topic: str) -> str:
        thread = Thread(self._ledger.new_id(), route.name, shape, self._now, topic, route.channel)
        self._threads[thread.id] = thread
        return thread.id

    def _members_of(self, thread_id: str) -> dict[str, Member]:
        if thread_id not in self._members:
            self._members[thread_id] = {member.incident_id: member for member in self._threads[thread_id].members}
        return self._members[thread_id]

    def _join(self, thread_id: str, incident: Incident, role: Role) -> None:
        members = self._members_of(thread_id)
        earlier = members.get(incident.id)
        # A thread keeps its lead, also one that has been away.
        members[incident.id] = Member(incident.id, Role.LEAD if earlier and earlier.role is Role.LEAD else role)
        self._places[incident.id] = Place(thread_id, members[incident.id])
