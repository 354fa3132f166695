"""Incidents as templates see them."""

from collections.abc import Iterable
from typing import Any, Self

from alerting.incidents.failures import is_failure
from alerting.incidents.ledger import kind_of
from alerting.silences import Silence
from alerting.store.incidents import Incident, Status
from exporter.model.links import problem_page
from exporter.problems import kinds
from exporter.problems.kind import Severity

Item = dict[str, Any]
_POSITIONS = {name: position for position, name in enumerate(kinds.KINDS)}


class KindWord(str):
    """An item's `kind`: the name of its template, with two facts about it."""

    urgent: bool
    may_end_badly: bool

    @classmethod
    def of(cls, incident: Incident) -> Self:
        kind = kind_of(incident)
        # The failure's template needs a failed run, which not every kind of its family has.
        lacks_run = kind.family == kinds.FAILING.family and not is_failure(incident)
        word = cls(kind.name if lacks_run else kind.family)
        word.urgent, word.may_end_badly = incident.severity == Severity.PAGE, kind.may_end_badly
        return word


def view(incident: Incident, public_url: str | None, silence: Silence | None = None) -> Item:
    kind = kind_of(incident)
    return {
        "url": incident.url,
        "also": [],
        **incident.details,
        "kind": KindWord.of(incident),
        "label": kind.name,
        "name": incident.subject,
        "title": kind.title,
        "recovery": kind.recovery,
        "runbook": kind.runbook.format(subject=incident.subject),
        "detail": incident.detail,
        "owners": incident.labels.get("owners", []),
        "impact": incident.impact,
        "page_url": problem_page(public_url, incident.problem_id),
        "opened": incident.opened,
        "status": str(incident.status),
        "status_since": incident.status_since,
        "recovered_by": incident.recovered_by,
        "flapping": incident.flapping,
        "failed_runs": incident.failed_runs,
        "error": incident.error,
        "acknowledged_by": incident.acknowledged_by,
        "silence": silence and {"by": silence.by, "reason": silence.reason, "until": silence.ends},
        "peers": [],
        "outstanding": 0,
    }


def where_each_stands(incidents: Iterable[Incident]) -> list[Incident]:
    """One subject can have several in a list, as when a wait becomes a failure. Keeps those that say how it is now."""

    def weight(incident: Incident) -> tuple[bool, bool, float, bool]:
        if incident.status == Status.OPEN:
            return True, True, 0, True
        still_followed = incident.status != Status.OVER and incident.closed is None
        return False, still_followed, incident.status_since, not kind_of(incident).may_end_badly

    known = most_urgent_first(incidents)
    greatest = {incident.subject: weight(incident) for incident in sorted(known, key=weight)}
    return [incident for incident in known if weight(incident) == greatest[incident.subject]]


def most_urgent_first(incidents: Iterable[Incident]) -> list[Incident]:
    """Without those of a kind that this release does not know."""

    def rank(incident: Incident) -> tuple[int, int, int]:
        return Severity(incident.severity).rank, -len(incident.impact.get("dags", ())), _POSITIONS[incident.kind]

    return sorted((incident for incident in incidents if incident.kind in _POSITIONS), key=rank)
