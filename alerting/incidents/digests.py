"""Many incidents in one message: those found at a first start, and those that come in a storm."""

from collections.abc import Iterator, Sequence

from alerting.incidents.model import Digest, Incident, Kind, Memory, Moment, Status
from alerting.templates.draft import Draft
from exporter.settings import MINUTE

STORM_SIZE = 5
STORM_WINDOW = 5 * MINUTE
TAKES_MEMBERS_FOR = 30 * MINUTE
# There are few of these, and they tend to be what explains a storm.
NEVER_IN_A_STORM = (Kind.BLIND, Kind.SCHEDULER, Kind.WORKERS, Kind.ROTA)


def fold(new: Sequence[Incident], memory: Memory, moment: Moment) -> None:
    """Gives a digest to those of the new incidents that get no message of their own."""
    at_first_sight = [
        each for each in new if each.problem.source not in memory.sources_met and each.problem.kind is not Kind.BLIND
    ]
    _join(at_first_sight, memory, moment, first_start=True)

    summaries = {digest.id for digest in memory.digests if digest.first_start}
    recent = [
        incident
        for incident in memory.incidents
        if moment.now - incident.opened < STORM_WINDOW
        and incident.digest not in summaries
        and incident.problem.kind not in NEVER_IN_A_STORM
    ]
    if len(recent) > STORM_SIZE:
        new_ids = {incident.id for incident in new}
        _join([incident for incident in recent if incident.id in new_ids], memory, moment, first_start=False)


def _join(incidents: Sequence[Incident], memory: Memory, moment: Moment, *, first_start: bool) -> None:
    if not incidents:
        return
    fitting = (
        digest
        for digest in memory.digests
        if digest.first_start == first_start and not digest.ended and moment.now - digest.opened < TAKES_MEMBERS_FOR
    )
    if (digest := next(fitting, None)) is None:
        digest = Digest(
            id=memory.new_id(moment.now),
            first_start=first_start,
            opened=moment.now,
            urgent=any(incident.problem.kind.urgent for incident in incidents),
            paged=moment.on_duty,
        )
        memory.digests.append(digest)
    for incident in incidents:
        incident.digest = digest.id


def tell(digest: Digest, members: Sequence[Incident], moment: Moment) -> Iterator[Draft]:
    """The digest as it is now, and what its thread has yet to say."""
    order = list(Kind)
    views = [member.view() for member in sorted(members, key=lambda member: order.index(member.problem.kind))]
    context = {
        "first_start": digest.first_start,
        "opened": digest.opened,
        "urgent": digest.urgent,
        "on_duty": digest.paged,
        "open": [view for view in views if view["status"] is Status.OPEN],
        "ended": [view for view in views if view["status"] is not Status.OPEN],
    }
    yield Draft(digest.id, "digest", context)

    urgent = [view for view in views if view["kind"].urgent and view["opened"] == moment.now]
    told = [digest.paged, *digest.paged_later] if digest.urgent else digest.paged_later
    if urgent and moment.on_duty not in told:
        # A mention that is added by an edit notifies nobody.
        digest.paged_later.append(moment.on_duty)
        key = f"{digest.id}/page-{len(digest.paged_later)}"
        yield Draft(key, "digest_page", {"open": urgent, "on_duty": moment.on_duty}, digest.id)
    if not digest.ended and all(member.status not in (Status.OPEN, Status.CLEARED) for member in members):
        digest.ended = True
        # Beside a failure that has moved on, this would read as an all-clear.
        if all(member.status is not Status.MOVED for member in members):
            yield Draft(f"{digest.id}/end", "digest_end", context, digest.id)
