"""Words each notification with a template, as a message for the chat's outbox."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from alerting.dispatch import notifications as sent
from alerting.dispatch.notifications import Notification
from alerting.dispatch.threads import Shape
from alerting.incidents.incident import Incident, Status
from alerting.receivers.items import Item, item_of, latest_of_each_subject, most_urgent_first
from alerting.templates.renderer import Draft
from alerting.tracebacks.trace import Attempt, Trace

_LISTS = (Shape.STORM, Shape.SUMMARY)


class _Wording(NamedTuple):
    template: str
    variables: dict[str, Any]


class ChatReceiver:
    def __init__(self, now: float, public_url: str | None, trace_of: Callable[[Attempt], Trace | None]) -> None:
        self._now, self._public_url, self._trace_of = now, public_url, trace_of

    def draft(self, notification: Notification) -> Draft | None:
        """None if there turns out to be nothing to say."""
        wording = self._wording(notification)
        return wording and _draft(notification, wording)

    def _wording(self, given: Notification) -> _Wording | None:
        match given:
            case sent.FirstMessage():
                return self._first_message(given)
            case sent.FailureReply():
                return self._failure_reply(given)
            case sent.Traceback():
                return self._traceback(given)
            case sent.Reminder():
                template = "digest_page" if given.pages and given.thread.shape in _LISTS else "reminder"
                return _Wording(template, {"open": self._items(given, given.incidents), "why": str(given.reason)})
            case sent.Escalation():
                about = {"open": self._items(given, given.incidents), "waited": given.route.escalate_after}
                return _Wording(
                    "escalation", about | {"backup": given.person, "on_duty": given.route.on_duty(self._now)}
                )
            case sent.Confirmation(command=command):
                about = {"answer": str(command.type), "by": command.by, "until": command.until}
                return _Wording("answer", about | {"items": self._items(given, given.incidents)})
            case sent.Assigned():
                about = {"assignee": given.person, "by": given.by}
                return _Wording("assignment", about | {"open": self._items(given, given.incidents)})
            case sent.StatusChange():
                return _Wording("status_reply", {"item": self._lead_item(given)})
            case sent.ThreadEnd():
                return _Wording("digest_end", self._by_status(given) | _about_the_list(given))
            case sent.HeldUpList():
                return _Wording("held_up", self._by_status(given))
            case sent.SameErrorList():
                return _Wording("same_error", self._by_status(given))
            case sent.TeamNote():
                return _Wording("team_note", self._by_status(given) | {"causes": self._items(given, given.causes)})
            case sent.FollowUp():
                item = self._item(given, given.incidents[0])
                return _Wording(item["kind"], {"item": item, "on_duty": None})
        raise TypeError(f"the chat cannot word a {type(given).__name__}")

    def _first_message(self, given: sent.FirstMessage) -> _Wording:
        thread = given.thread
        if thread.shape is Shape.SINGLE:
            item = self._lead_item(given)
            return _Wording(item["kind"], {"item": item})
        listed = self._by_status(given)
        if thread.shape is Shape.PROJECT:
            return _Wording("project", listed | {"project": thread.topic})
        if thread.shape is Shape.QUIET_CAUSE:
            cause = self._item(given, given.cause) if given.cause else None
            return _Wording("quiet_cause", listed | {"cause": cause, "outstanding": given.outstanding})
        return _Wording("digest", listed | _about_the_list(given) | {"outstanding": given.outstanding})

    def _failure_reply(self, given: sent.FailureReply) -> _Wording:
        (lead,) = given.incidents
        about = {"item": self._lead_item(given), "others": given.others, "changed_error": given.changed_error}
        return _Wording("failure_reply", self._about_the_failure(lead) | about)

    def _traceback(self, given: sent.Traceback) -> _Wording | None:
        (incident,) = given.incidents
        attempt, item, trace = given.attempt, self._item(given, incident), self._trace_of(given.attempt)
        if item.get("run_id") != attempt.run_id:
            # The DAG has failed again since, so the incident's details are those of another run.
            task = {"id": attempt.task_id, "failed": 1, "instances": 1, "label": ""}
            item |= {"run_id": attempt.run_id, "causes": [task], "cause_count": 1, "url": "", "log_url": ""}
            item["seen_before"] = None
        about = self._about_the_failure(incident) | {"item": item, "others": 0, "trace": trace}
        if given.thread.shape is Shape.SINGLE:
            return _Wording("failure_late_traceback", about) if trace else None
        # The list itself already shows the headline.
        return _Wording("digest_traceback", about) if trace and trace.text else None

    def _about_the_failure(self, incident: Incident) -> dict[str, Any]:
        latest, fault = incident.latest_failure, incident.latest_fault
        flags = {
            name: bool(latest and getattr(latest, name))
            for name in ("again", "same_run", "after_clearing", "superseded")
        }
        return flags | {"trace": self._trace_of(fault.attempt) if fault and fault.attempt else None}

    def _item(self, given: Notification, incident: Incident) -> Item:
        return item_of(incident, self._now, self._public_url, given.silences.get(incident.id))

    def _lead_item(self, given: Notification) -> Item:
        peers = [peer.subject for peer in given.peers]
        return self._item(given, given.incidents[0]) | {"peers": peers, "outstanding": given.outstanding}

    def _items(self, given: Notification, incidents: Iterable[Incident]) -> list[Item]:
        return [self._item(given, incident) for incident in most_urgent_first(incidents)]

    def _by_status(self, given: Notification) -> dict[str, Any]:
        items = [self._item(given, incident) for incident in latest_of_each_subject(given.incidents)]
        return {
            "open": [item for item in items if item["status"] == Status.FIRING],
            "ended": [item for item in items if item["status"] != Status.FIRING],
        }


def bare_draft(notification: Notification) -> Draft:
    """Only names and the mention, for a notification that cannot be worded."""
    items = [{"name": each.subject, "label": each.kind.name, "status": each.status} for each in notification.incidents]
    return _draft(notification, _Wording("bare", {"items": items}))


def _about_the_list(given: Notification) -> dict[str, Any]:
    return {"first_start": given.thread.shape is Shape.SUMMARY, "opened": given.thread.opened, "urgent": given.pages}


def _draft(given: Notification, wording: _Wording) -> Draft:
    stands_alone = isinstance(given, sent.FirstMessage | sent.TeamNote)
    return Draft(
        given.key,
        wording.template,
        {"on_duty": given.person, "mention": given.pages, "route_runbook_url": given.route.runbook} | wording.variables,
        thread=None if stands_alone else given.thread.id,
        route=given.route.name if isinstance(given, sent.TeamNote) else given.thread.route,
        hint=given.hint,
        pages=given.person if given.pages else None,
    )
