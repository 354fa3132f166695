"""Stage: keeps each thread with the route of its incidents, when the config or a DAG's owners and tags change."""

from alerting.notify.batch import Batch, for_each
from alerting.routes import Route
from alerting.store.incidents import Status
from alerting.store.messages import Role, Thread


def follow_routes(batch: Batch) -> None:
    for_each(batch.threads, lambda thread: _follow(batch, thread))


def _follow(batch: Batch, thread: Thread) -> None:
    wanted = {
        member: batch.route_of(member.incident)
        for member in thread.members
        if member.role not in (Role.SYMPTOM, Role.SEQUEL) and not member.moved and member.incident_id in batch.incidents
    }
    if successor := _successor(batch, thread, list(dict.fromkeys(wanted.values()))):
        thread.route = successor.name
        batch.ledger.state.reroute(thread.id, successor.name)
    for member, route in wanted.items():
        if route.name != thread.route and member.incident.status == Status.OPEN:
            # It is new to those people, who get their own time to answer.
            member.incident.unanswered_since, member.incident.escalated = None, False
            batch.release(member)


def _successor(batch: Batch, thread: Thread, wanted: list[Route]) -> Route | None:
    """The route that takes over the thread as it is. One whose `match` is edited may have a new name."""
    routes, present = batch.routes, batch.routes.named(thread.route)
    if present.name != thread.route:
        return next(iter(wanted), None)
    if present in wanted:
        return None
    return next((route for route in wanted if routes.channel_of(route) is routes.channel_of(present)), None)
