"""Turns each notification into the text of a chat message, and puts that in the outbox."""

from collections.abc import Iterable, Mapping
from typing import Any

from alerting.dispatch import notifications as sent
from alerting.dispatch.notifications import Notification
from alerting.dispatch.threads import Shape
from alerting.incidents.incident import Incident, Status
from alerting.receivers.items import Item, item_of, latest_of_each_subject, most_urgent_first, try_in_another_run
from alerting.store.state import State
from alerting.templates.renderer import Renderer, has_a_mention, mention
from alerting.tracebacks.cache import TracebackCache

_LISTS = (Shape.STORM, Shape.SUMMARY)


class ChatReceiver:
    def __init__(self, state: State, renderer: Renderer, public_url: str | None) -> None:
        self._state, self._renderer, self._public_url = state, renderer, public_url
        self._now, self._trace_of = state.now, TracebackCache(state).of

    def send(self, notifications: Iterable[Notification]) -> None:
        """Puts the notifications in the outbox. If one cannot be rendered, this raises and stores none of them."""
        for notification, text in [(each, self._text(each)) for each in notifications]:
            if text is not None:
                self._store(notification, text)

    def send_bare(self, notifications: Iterable[Notification]) -> None:
        """Queues a minimal message for each notification, with only the names and the mention.

        This is the fallback when normal rendering keeps failing. A message that already exists is not edited.
        """
        for given in [each for each in notifications if not self._state.message(each.key)]:
            items = [{"name": each.subject, "label": each.kind.name, "status": each.status} for each in given.incidents]
            self._store(given, self._render(given, "bare", {"items": items}))

    def _store(self, given: Notification, text: str) -> None:
        # A page must mention its person, even if the user's template does not.
        person = given.person if given.pages else None
        if person and person.handle and not has_a_mention(text) and not self._state.message(given.key):
            text = f"{mention(person)}: {text}"
        if given.hint and has_a_mention(text):
            text = f"{text}\n{self._renderer.render('how_to_answer', {})}"
        thread = None if isinstance(given, sent.FirstMessage | sent.TeamNote) else given.thread.id
        route = given.route.name if isinstance(given, sent.TeamNote) else given.thread.route
        self._state.post_or_edit(given.key, text, thread, route)

    def _render(self, given: Notification, template: str, variables: Mapping[str, Any]) -> str:
        usual = {"on_duty": given.person, "mention": given.pages, "route_runbook_url": given.route.runbook}
        return self._renderer.render(template, {**usual, **variables})

    def _text(self, given: Notification) -> str | None:
        """Returns the text of the notification's message, or None if there is nothing to say."""
        match given:
            case sent.FirstMessage():
                return self._first_message(given)
            case sent.FailureReply():
                return self._failure_reply(given)
            case sent.Traceback():
                return self._traceback(given)
            case sent.Reminder():
                template = "digest_page" if given.pages and given.thread.shape in _LISTS else "reminder"
                return self._render(
                    given, template, {"open": self._items(given, given.incidents), "why": str(given.reason)}
                )
            case sent.Escalation():
                about = {"open": self._items(given, given.incidents), "waited": given.route.escalate_after}
                return self._render(
                    given, "escalation", about | {"backup": given.person, "on_duty": given.route.on_duty(self._now)}
                )
            case sent.Confirmation(command=command):
                about = {"answer": str(command.type), "by": command.by, "until": command.until}
                return self._render(given, "answer", about | {"items": self._items(given, given.incidents)})
            case sent.Assigned():
                about = {"assignee": given.person, "by": given.by}
                return self._render(given, "assignment", about | {"open": self._items(given, given.incidents)})
            case sent.StatusChange():
                return self._render(given, "status_reply", {"item": self._lead_item(given)})
            case sent.ThreadEnd():
                return self._render(given, "digest_end", self._by_status(given) | _about_the_list(given))
            case sent.HeldUpList():
                return self._render(given, "held_up", self._by_status(given))
            case sent.SameErrorList():
                return self._render(given, "same_error", self._by_status(given))
            case sent.TeamNote():
                return self._render(
                    given, "team_note", self._by_status(given) | {"causes": self._items(given, given.causes)}
                )
            case sent.FollowUp():
                item = self._item(given, given.incidents[0])
                return self._render(given, item["kind"], {"item": item, "on_duty": None})
        raise TypeError(f"the chat cannot word a {type(given).__name__}")

    def _first_message(self, given: sent.FirstMessage) -> str:
        thread = given.thread
        if thread.shape is Shape.SINGLE:
            item = self._lead_item(given)
            return self._render(given, item["kind"], {"item": item})
        listed = self._by_status(given)
        if thread.shape is Shape.PROJECT:
            return self._render(given, "project", listed | {"project": thread.topic})
        if thread.shape is Shape.QUIET_CAUSE:
            cause = self._item(given, given.cause) if given.cause else None
            return self._render(given, "quiet_cause", listed | {"cause": cause, "outstanding": given.outstanding})
        return self._render(given, "digest", listed | _about_the_list(given) | {"outstanding": given.outstanding})

    def _failure_reply(self, given: sent.FailureReply) -> str:
        (lead,) = given.incidents
        fault = lead.shown_fault or lead.latest_fault
        about = {
            "item": self._lead_item(given) | {"error_from": try_in_another_run(lead, fault)},
            "trace": self._trace_of(fault.attempt) if fault and fault.attempt else None,
            "others": given.others,
            "changed_error": given.changed_error,
        }
        return self._render(given, "failure_reply", _about_the_failure(lead) | about)

    def _traceback(self, given: sent.Traceback) -> str | None:
        (incident,) = given.incidents
        attempt, item, trace = given.attempt, self._item(given, incident), self._trace_of(given.attempt)
        if item.get("run_id") != attempt.run_id:
            # The DAG has failed again since, so the incident's details are those of another run.
            task = {"id": attempt.task_id, "failed": 1, "instances": 1, "label": ""}
            item |= {"run_id": attempt.run_id, "causes": [task], "cause_count": 1, "url": "", "log_url": ""}
            item["seen_before"] = None
        about = _about_the_failure(incident) | {"item": item, "others": 0, "trace": trace}
        if given.thread.shape is Shape.SINGLE:
            return self._render(given, "failure_late_traceback", about) if trace else None
        # The list itself already shows the headline.
        return self._render(given, "digest_traceback", about) if trace and trace.text else None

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


def _about_the_failure(incident: Incident) -> dict[str, Any]:
    latest = incident.latest_failure
    return {
        name: bool(latest and getattr(latest, name)) for name in ("again", "same_run", "after_clearing", "superseded")
    }


def _about_the_list(given: Notification) -> dict[str, Any]:
    return {"first_start": given.thread.shape is Shape.SUMMARY, "opened": given.thread.opened, "urgent": given.pages}
