"""Converts incidents into `item` dictionaries, the variables that the chat templates read."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any, Self

from alerting.incidents.incident import Fault, Impact, Incident, Status
from alerting.review.wording import last_outcome
from alerting.silences import Silence
from exporter.model.links import problem_page
from exporter.problems import kinds
from exporter.problems.kind import Severity
from exporter.words import some_of

Item = dict[str, Any]
_NAMED_TASKS = 5
_POSITIONS = {kind: position for position, kind in enumerate(kinds.KINDS.values())}


class TemplateName(str):
    """The name of an incident's chat template, which templates see as `item.kind`. It has two extra attributes.

    `urgent` is true if the incident's severity is `page`. `may_end_badly` is true if this kind of problem can go away
    without anything having succeeded.
    """

    urgent: bool
    may_end_badly: bool

    @classmethod
    def of(cls, incident: Incident) -> Self:
        kind = incident.kind
        # The failure's template needs a failed run, which a DAG that Airflow has paused may not have.
        lacks_run = kind.family == kinds.FAILING.family and "run_state" not in incident.details
        name = cls(kind.name if lacks_run else kind.family)
        name.urgent, name.may_end_badly = incident.severity is Severity.PAGE, kind.may_end_badly
        return name


def item_of(incident: Incident, now: float, public_url: str | None, silence: Silence | None = None) -> Item:
    kind, taken = incident.kind, incident.taken(now) if incident.unresolved else None
    seen = incident.seen_before
    return {
        "url": incident.url,
        **incident.details,
        "also": [*incident.details.get("also", ()), *_other_failed_tasks(incident)],
        "kind": TemplateName.of(incident),
        "label": kind.name,
        "name": incident.subject,
        "title": kind.title,
        "recovery": kind.recovery,
        "runbook": incident.runbook or kind.runbook.format(subject=incident.subject),
        "detail": incident.detail,
        "owners": list(incident.labels.owners),
        "impact": _impact(incident.impact),
        "page_url": problem_page(public_url, incident.problem_id),
        "opened": incident.opened,
        "status": str(incident.status),
        "status_since": incident.status_since,
        "recovered_by": incident.recovered_by,
        "still_failed": list(incident.still_failed),
        "flapping": incident.flapping,
        "well_for_now": incident.flapping and incident.status is Status.FIRING and not incident.present,
        "failed_runs": incident.failed_runs,
        "error": _error(incident),
        "error_from": try_in_another_run(incident, incident.shown_fault),
        "failed_before": incident.failed_before,
        "seen_before": asdict(seen) | {"outcome": last_outcome(seen)} if seen and seen.times else None,
        "acknowledged_by": taken.by if taken and taken.until is None else None,
        "remark": taken.remark if taken else "",
        "assigned_to": incident.assignment.name if incident.assignment and not taken else None,
        "notes": [asdict(note) for note in incident.notes],
        "silence": silence and {"by": silence.by, "reason": silence.reason, "until": silence.ends},
        "peers": [],
        "outstanding": 0,
    }


def try_in_another_run(incident: Incident, fault: Fault | None) -> dict[str, str] | None:
    """Returns the task and run of the fault's last failed try, or None if the incident's messages link to that run.

    A task that is failed in two runs keeps only its latest error, so a message may have to say where that is from.
    """
    if fault and fault.attempt and incident.shown_run_id not in ("", fault.attempt.run_id):
        return {"task_id": fault.attempt.task_id, "run_id": fault.attempt.run_id}
    return None


def most_urgent_first(incidents: Iterable[Incident]) -> list[Incident]:
    return sorted(incidents, key=lambda each: (each.severity.rank, -len(each.impact.dags), _POSITIONS[each.kind]))


def latest_of_each_subject(incidents: Iterable[Incident]) -> list[Incident]:
    """Returns the incidents that best describe the current state of each DAG or other subject, most urgent first.

    A subject can have several incidents, as when a long wait becomes a failure. All its firing incidents are returned.
    If none is firing, the one whose status changed last is, preferring one that has neither recovered nor closed.
    """

    def weight(incident: Incident) -> tuple[bool, bool, float, bool]:
        if incident.status is Status.FIRING:
            return True, True, 0, True
        still_followed = incident.status is not Status.RECOVERED and incident.closed is None
        return False, still_followed, incident.status_since, not incident.kind.may_end_badly

    known = most_urgent_first(incidents)
    greatest = {incident.subject: weight(incident) for incident in sorted(known, key=weight)}
    return [incident for incident in known if weight(incident) == greatest[incident.subject]]


def _error(incident: Incident) -> str | None:
    """Returns the error line of the failed task that the incident's messages name, or None if it is unknown."""
    fault = incident.shown_fault
    if fault is incident.latest_fault:
        return incident.error
    return fault.error.headline if fault and fault.error else None


def _other_failed_tasks(incident: Incident) -> list[str]:
    """Returns a list with one sentence that names the tasks that failed in the DAG's other runs, or an empty list.

    The rest of the message describes only one run, but the incident pages for these tasks too.
    """
    attempts = (fault.attempt for fault in incident.own_faults if fault.present and fault.attempt)
    shown = {task["id"] for task in incident.details.get("causes", ())}
    others = {each.task_id for each in attempts if each.run_id != incident.details.get("run_id")} - shown
    return [f"It has also failed at {some_of(sorted(others), _NAMED_TASKS)}"] if others else []


def _impact(impact: Impact) -> dict[str, object]:
    """Returns the DAGs, teams and product metrics that an incident delays, as template variables. Empty if none."""
    if impact == Impact():
        return {}
    at_risk = [each._asdict() for each in impact.at_risk]
    return {"dags": list(impact.dags), "teams": list(impact.teams), "late": list(impact.late), "at_risk": at_risk}
