"""Finds the open incidents that a person means by a name."""

import difflib
import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from sqlalchemy import select

from alerting.incidents.ledger import Ledger, is_unresolved, kind_of
from alerting.store.incidents import Incident
from alerting.store.messages import Member, Role, Shape, Thread
from exporter.errors import OncallError
from exporter.problems.kind import About
from exporter.problems.kinds import KINDS
from exporter.problems.problem import problem_id

_NAMED = 8


def incidents_called(ledger: Ledger, typed: str) -> list[Incident]:
    """Roots, with those that share their error and thread. Raises if the name fits none, or only a symptom."""
    unresolved = {each.id: each for each in ledger.live.values() if is_unresolved(each)}
    named = _named(list(unresolved.values()), typed.strip())
    current = select(Member).join(Member.thread).where(Thread.closed.is_(None), ~Member.moved)
    places = {member.incident_id: member for member in ledger.state.session.scalars(current)}

    def is_symptom(incident: Incident) -> bool:
        place = places.get(incident.id)
        return incident.cause in unresolved and (place is None or place.role == Role.SYMPTOM)

    if not (roots := [each for each in named if not is_symptom(each)]):
        cause = unresolved[str(named[0].cause)]
        raise OncallError(
            f"{named[0].subject} is only a symptom: {title_of(cause)}. Take that, as {cause.problem_id!r}"
        )
    threads = {places[each.id].thread for each in roots if each.id in places}
    peers = [
        member.incident
        for member in places.values()
        if member.thread in threads and member.thread.shape == Shape.SINGLE and member.role != Role.SYMPTOM
    ]
    return list(filter(is_unresolved, dict.fromkeys([*roots, *peers])))


def title_of(incident: Incident) -> str:
    return kind_of(incident).title_for(incident.subject)


def _named(incidents: Sequence[Incident], typed: str) -> list[Incident]:
    wanted = _loose(typed)
    for found in (
        [each for each in incidents if typed == each.subject],
        [each for each in incidents if wanted in map(_loose, _full_names(each))],
        [each for each in incidents if wanted and wanted == _loose(each.labels.get("project", ""))],
    ):
        if found:
            return found
    found = [each for each in incidents if wanted in map(_loose, _short_names(each))]
    if len(subjects := sorted({each.subject for each in found})) > 1:
        raise OncallError(f"{typed!r} could be {' or '.join(map(repr, subjects[:_NAMED]))}; give one of those")
    if found:
        return found
    raise OncallError(f"no open incident is about {typed[:250]!r}; {_hint(incidents, typed)}")


def _loose(name: str) -> str:
    return re.sub(r"\s*/\s*", "/", name.casefold())


def _full_names(incident: Incident) -> list[str]:
    """A problem's id changes with its kind, as when a failed task becomes a failing DAG."""
    kin = (kind for kind in KINDS.values() if kind.family == kind_of(incident).family)
    ids = (problem_id(kind, incident.subject, incident.run_id) for kind in kin)
    return [incident.subject, incident.id, incident.problem_id or incident.id, *ids]


def _short_names(incident: Incident) -> list[str]:
    kind, subject = kind_of(incident), incident.subject
    if kind.about is About.METRIC:
        return [subject.partition(" / ")[2], *(subject.replace(" / ", between) for between in ".: ")]
    if kind.about is About.FILE:
        return [PurePosixPath(subject).name]
    return [] if kind.about is About.DAG else [kind.name]


def _hint(incidents: Sequence[Incident], typed: str) -> str:
    if near := difflib.get_close_matches(typed[:250].lower(), [each.subject for each in incidents], n=1):
        return f"did you mean {near[0]!r}?"
    roots = list(dict.fromkeys(each.subject for each in incidents if each.cause is None))
    return f"open now: {', '.join(roots[:_NAMED])}{', …' * (len(roots) > _NAMED)}" if roots else "none is open"
