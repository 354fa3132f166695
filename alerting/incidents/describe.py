"""Copies what problems say into their incident."""

import json
from collections.abc import Collection, Sequence

from alerting.matching import Labels, labels_of
from alerting.store.incidents import Incident
from exporter.masking import mask_secrets
from exporter.problems import kinds
from exporter.problems.details import as_json
from exporter.problems.problem import Problem


def describe(incident: Incident, problems: Sequence[Problem], secrets: Collection[str]) -> None:
    """`problems` share the incident's key, and the first speaks for it."""
    problem = problems[0]
    details = as_json(problem.details)
    if reason := details.get("reason"):
        details["reason"] = mask_secrets(reason, secrets)
    later_stages = {each.kind.name: each.title for each in problems if each.kind.stage > problem.kind.stage}
    if later_stages:
        details["also"] = list(later_stages.values())
    # As it comes back from the state, so that an unchanged one compares equal and is not written again.
    details = json.loads(json.dumps(details))

    same_kind = incident.kind == problem.kind.name and bool(incident.detail)
    # The reason for blindness counts the seconds, and so may any detail, which is not worth an edit each time.
    if not same_kind or (details != incident.details and problem.kind is not kinds.BLIND):
        incident.details, incident.detail = details, mask_secrets(problem.detail, secrets)
    incident.kind, incident.problem_id, incident.url = problem.kind.name, problem.id, problem.url
    label(incident, labels_of(problem))


def label(incident: Incident, labels: Labels) -> None:
    _, dag, owners, tags, project = labels
    # A metric's producer is unknown while Airflow cannot be read, which must not end its silence or change its route.
    if dag or not (incident.labels or {}).get("dag"):
        incident.labels = {"dag": dag, "owners": list(owners), "tags": list(tags), "project": project}


def impact_of(problems: Sequence[Problem]) -> dict[str, object]:
    """Empty if they hold up nothing."""
    impact = {
        "dags": sorted({dag_id for problem in problems for dag_id in problem.holds_up}),
        "teams": sorted({owner for problem in problems for owner in problem.impact.owners}),
        "late": sorted({metric for problem in problems for metric in problem.impact.late}),
        "at_risk": [
            each._asdict() for each in dict.fromkeys(risk for each in problems for risk in each.impact.at_risk)
        ],
    }
    return impact if any(impact.values()) else {}
