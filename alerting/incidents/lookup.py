"""Finds the open incidents that a person means by a name."""

import difflib
import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from alerting.incidents.incident import Incident
from alerting.incidents.ledger import Ledger
from exporter.errors import OncallError
from exporter.problems.kind import About
from exporter.problems.kinds import KINDS
from exporter.problems.problem import problem_id

_NAMED = 8


class NoSuchIncident(OncallError):
    pass


def incidents_called(ledger: Ledger, typed: str) -> list[Incident]:
    """Returns the open incidents that `typed` names by a subject, a problem's id, a project or a short name.

    Raises `OncallError` if the name fits no incident, or is ambiguous.
    """
    incidents, typed = [each for each in ledger.incidents.values() if each.unresolved], typed.strip()
    wanted = _loose(typed)
    for found in (
        [each for each in incidents if typed == each.subject],
        [each for each in incidents if wanted in map(_loose, _full_names(each))],
        [each for each in incidents if not each.run_id and wanted.startswith(_run_id_prefixes(each))],
        [each for each in incidents if wanted and wanted == _loose(each.labels.project)],
    ):
        if found:
            return found
    found = [each for each in incidents if wanted in map(_loose, _short_names(each))]
    if len(subjects := sorted({each.subject for each in found})) > 1:
        raise OncallError(f"{typed!r} could be {' or '.join(map(repr, subjects[:_NAMED]))}; give one of those")
    if found:
        return found
    raise NoSuchIncident(f"no open incident is about {typed[:250]!r}; {_hint(incidents, typed)}")


def _loose(name: str) -> str:
    return re.sub(r"\s*/\s*", "/", name.casefold())


def _problem_ids(incident: Incident) -> list[str]:
    """Returns each id that the incident's problem can have. The id changes when a failed task becomes a failing DAG."""
    kin = (kind for kind in KINDS.values() if kind.family == incident.kind.family)
    return [problem_id(kind, incident.subject, incident.run_id) for kind in kin]


def _full_names(incident: Incident) -> list[str]:
    return [incident.subject, incident.id, incident.problem_id or incident.id, *_problem_ids(incident)]


def _run_id_prefixes(incident: Incident) -> tuple[str, ...]:
    """Returns the `kind:dag_id:` prefixes by which the id of a single run's problem is matched to this incident."""
    return tuple(f"{_loose(each)}:" for each in _problem_ids(incident) if incident.kind.about is About.DAG)


def _short_names(incident: Incident) -> list[str]:
    kind, subject = incident.kind, incident.subject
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
