"""Writes an alert's summary, details and links as plain text, in one form that all kinds of receiver use."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from pydantic import BaseModel

from alerting.dispatch.alerts import Action, AlertMember, AlertNotification, MemberState
from alerting.incidents.incident import Fault, Incident, PageReason, Status
from alerting.receivers.items import item_of
from alerting.review.wording import seen_before_text
from alerting.routes import Routes
from alerting.settings import AlertingSettings
from alerting.tracebacks.trace import Attempt, Trace
from exporter.model.links import problem_page
from exporter.printable import printable
from exporter.problems import kinds
from exporter.problems.kind import Severity
from exporter.words import count, day_and_time, some_of

log = logging.getLogger(__name__)

SUMMARY_BYTES = 1024
"""The longest summary that PagerDuty accepts."""
DETAIL_BYTES = 4000
NAMES_BYTES = 100_000
"""The room for the list of affected names, enough for 2,500 DAGs.

Even with every character escaped, a request stays within PagerDuty's 512 KB.
"""
NAMES_IN_A_SUMMARY = 5
FAULTS_IN_FULL = 20
ALL_NAMES = "affected"

_PREFIXES = {
    PageReason.AGAIN: "Again: ",
    PageReason.WORSE: "Worse: ",
    PageReason.UNSILENCED: "Still open: ",
    PageReason.CHANGED_ERROR: "Another error: ",
}
_ENDINGS = {
    Status.PAUSED: "{} was paused, not fixed",
    Status.DELETED: "{} is gone from Airflow, not fixed",
    Status.IMPORT_ERROR: "{} now has an import error, and cannot run",
    Status.AGED_OUT: "{} has not succeeded since, but the failed run is too old or was deleted",
    Status.UNWATCHED: "{} is no longer watched",
}


class AlertText(BaseModel):
    """One message about an alert, in the form in which the outbox stores it."""

    action: Action
    key: str
    """Identifies the alert at the receiver. It is the same in all of the alert's messages."""
    summary: str
    source: str
    opened: float
    closed: float | None = None
    is_page: bool = True
    labels: dict[str, str] = {}
    """Alertmanager-style labels. They are the same in all of the alert's messages."""
    details: dict[str, str] = {}
    """Texts by their heading, with the most useful first."""
    links: dict[str, str] = {}
    """URLs by their link text. The link to our web UI comes first."""
    public_url: str = ""
    only_moved: bool = False
    """True if none of the alert's faults has ended: all have moved to another alert or route."""


def source_of(name: str) -> str:
    return f"airflow-oncall/{name}" if name else "airflow-oncall"


def titled(name: str, summary: str) -> str:
    return clipped(" ".join(printable(f"[{name}] {summary}" if name else summary).split()), SUMMARY_BYTES)


def clipped(text: str, most_bytes: int) -> str:
    encoded = text.encode(errors="replace")
    return encoded.decode() if len(encoded) <= most_bytes else encoded[: most_bytes - 3].decode(errors="ignore") + "…"


class AlertWording:
    def __init__(self, settings: AlertingSettings, routes: Routes, trace_of: Callable[[Attempt], Trace | None]) -> None:
        self._settings, self._routes, self._trace_of = settings, routes, trace_of

    def of(self, given: AlertNotification) -> AlertText:
        """Returns the text of the notification.

        If writing it fails, the text still names the DAGs or other subjects.
        """
        alert, name = given.alert, self._settings.name
        names = _subjects(given.members)
        summary, details, links = some_of(names, NAMES_IN_A_SUMMARY), dict[str, str](), dict[str, str]()
        try:
            summary, details, links = self._ending(given) if given.action is Action.RESOLVE else self._page(given)
        except Exception:
            log.exception("cannot write the text of %s, so it is sent with only the names", alert.id)
        details = {key: clipped(printable(text), DETAIL_BYTES) for key, text in details.items() if text}
        if len(names) > 1:
            details = {ALL_NAMES: clipped(printable(", ".join(names)), NAMES_BYTES)} | details
        kind = kinds.KINDS.get(alert.kind)
        labels = {
            "alertname": (kind and kind.rule) or "AirflowProblem",
            "name": name,
            "route": alert.route,
            "kind": alert.kind,
            "subject": clipped(alert.subject, SUMMARY_BYTES),
        }
        if kind:
            labels[kind.about.value] = labels["subject"]
        return AlertText(
            action=given.action,
            key=f"{source_of(name)}/{alert.id}",
            summary=titled(name, summary),
            source=source_of(name),
            opened=alert.opened,
            closed=alert.closed,
            is_page=alert.severity is Severity.PAGE,
            labels={key: value for key, value in labels.items() if value},
            details=details,
            links={text: url for text, url in links.items() if url and len(url) <= DETAIL_BYTES},
            public_url=self._settings.public_url or "",
            only_moved=all(member.state is MemberState.MOVED for member in given.members),
        )

    def _page(self, given: AlertNotification) -> tuple[str, dict[str, str], dict[str, str]]:
        faults = [(each.incident, _as_worded(each.fault)) for each in given.members if each.incident and each.fault]
        (incident, fault), names = faults[0], _subjects(given.members)
        prefix, lines = _PREFIXES.get(given.reason, ""), [_line(*each) for each in faults[:FAULTS_IN_FULL]]
        listed = "\n".join(clipped(line, DETAIL_BYTES // FAULTS_IN_FULL) for line in lines) if len(faults) > 1 else ""
        if len(names) == 1:
            more = f" (and {count(len(faults) - 1, 'more fault')})" if listed else ""
            details = self._details(incident, fault) | {"faults": listed, "traceback": self._excerpt(fault)}
            return f"{prefix}{lines[0]}{more}", details, self._links(incident)
        summary = f"{prefix}{count(len(names), 'problem')} at once: {some_of(names, NAMES_IN_A_SUMMARY)}"
        if fault.error and all(each.error and each.error.signature == fault.error.signature for _, each in faults):
            summary += f": {fault.error.headline}" if fault.error.signature else ""
        held_up = sorted({dag_id for each, _ in faults for dag_id in each.impact.dags} - set(names))
        details = {"faults": listed, "what changed": self._what_changed(incident), "holds up": ", ".join(held_up)}
        if details["what changed"]:
            details["what changed"] = f"For {incident.subject}: {details['what changed']}"
        return summary, details, {"All problems": self._settings.public_url or ""}

    def _details(self, incident: Incident, fault: Fault) -> dict[str, str]:
        impact, item = incident.impact, item_of(incident, incident.opened, None)
        run_id = fault.failure.run_id if fault.failure else incident.run_id
        errors_run_id = fault.attempt.run_id if fault.attempt and fault.error else run_id
        return {
            "reason": _reason(incident, fault) or incident.detail,
            "what changed": self._what_changed(incident),
            "seen before": self._seen_before(fault),
            "holds up": ", ".join(impact.dags),
            "late": ", ".join(impact.late),
            "at risk": ", ".join(f"{each.metric}, due {self._when(each.due)}" for each in impact.at_risk),
            "run": run_id,
            "error is from run": errors_run_id if errors_run_id != run_id else "",
            "owners": ", ".join(incident.labels.owners),
            "runbook": item["runbook"],
        }

    def _what_changed(self, incident: Incident) -> str:
        changes = incident.details.get("changes")
        if not changes or changes["since"] is None:
            return ""
        found = [
            f"{each['text']} ({'no later than ' if each['earliest'] else ''}{self._when(each['time'])})"
            for each in changes["items"]
        ]
        unknown = (f"cannot tell {each['what']}" for each in changes["unknown"])
        return "; ".join(found or [f"no change seen since {self._when(changes['since'])}", *unknown])

    def _seen_before(self, fault: Fault) -> str:
        if not (seen := fault.error_seen_before) or not seen.times:
            return ""
        return "\n".join([seen_before_text(seen, self._when), *(f"{note.by}: {note.text}" for note in seen.notes)])

    def _excerpt(self, fault: Fault) -> str:
        trace = self._trace_of(fault.attempt) if fault.attempt and not fault.is_back_at_an_older_run else None
        return "\n".join(trace.excerpt) if trace and trace.text else ""

    def _links(self, incident: Incident) -> dict[str, str]:
        return {
            "Cause and impact": problem_page(self._settings.public_url, incident.problem_id),
            "Open in Airflow": incident.url,
            "Task log": incident.details.get("log_url", ""),
            "The team's runbook": incident.details.get("runbook_url") or self._routes.of(incident.labels).runbook,
        }

    def _ending(self, given: AlertNotification) -> tuple[str, dict[str, str], dict[str, str]]:
        members, names = given.members, _subjects(given.members)
        outcomes = list(dict.fromkeys(map(_outcome, members)))
        incidents = {each.incident.id: each.incident for each in members if each.incident}.values()
        details = {
            "outcomes": "\n".join(outcomes) if len(outcomes) > 1 else "",
            "still failed": ", ".join(f"{each.subject} {run}" for each in incidents for run in each.still_failed),
            "not all recovered": ", ".join(_held_up_by_recovered(members)),
        }
        if len(names) > 1:
            summary = f"Closed, {count(len(names), 'problem')}: {some_of(names, NAMES_IN_A_SUMMARY)}"
            return summary, details, {"All problems": self._settings.public_url or ""}
        links = self._links(members[0].incident) if members[0].incident else {}
        return f"Closed: {'; '.join(outcomes)}", details, links

    def _when(self, time: float) -> str:
        return day_and_time(time, self._settings.timezone)


def _subjects(members: Sequence[AlertMember]) -> list[str]:
    return list(dict.fromkeys(member.subject for member in members))


def _as_worded(fault: Fault) -> Fault:
    """Returns the fault without its error, if that is from another run than the one that the alert names."""
    return replace(fault, error=None) if fault.is_back_at_an_older_run else fault


def _line(incident: Incident, fault: Fault) -> str:
    """Returns one line that says what is wrong and, if known, why."""
    if fault.failure is None:
        return f"{incident.title}: {incident.detail}"
    where = f"failed at {fault.attempt.task_id}" if fault.attempt else f"has a failed {fault.name}"
    backfill = " in a backfill" if fault.attempt and fault.name.startswith("backfill") else ""
    return ": ".join(filter(None, [f"{incident.subject} {where}{backfill}", _reason(incident, fault)]))


def _reason(incident: Incident, fault: Fault) -> str:
    """Returns the task's error or else Airflow's own explanation, such as a lost heartbeat. Empty if there is none."""
    event = incident.details.get("event") if fault is incident.shown_fault else None
    return fault.error.headline if fault.error else event["text"] if event else ""


def _outcome(member: AlertMember) -> str:
    incident, subject = member.incident, member.subject
    if member.state is MemberState.MOVED:
        return f"{subject} has moved to another alert or route"
    if incident and incident.status is Status.RECOVERED:
        return incident.kind.recovery.format(subject=subject)
    if incident and incident.status is Status.FIRING and member.fault:
        return f"{subject} is still failing, but no longer at {member.fault.name}"
    return _ENDINGS.get(incident.status if incident else Status.SUPERSEDED, "{} is no longer tracked").format(subject)


def _held_up_by_recovered(members: Sequence[AlertMember]) -> Iterator[str]:
    """Yields the ids of the downstream DAGs that were blocked by an incident that has now recovered.

    A recovered incident stays open until those DAGs recover too. Closed incidents are skipped.
    """
    causes = (each.incident for each in members if each.incident and each.incident.status is Status.RECOVERED)
    yield from dict.fromkeys(dag_id for cause in causes if cause.closed is None for dag_id in cause.impact.dags)
