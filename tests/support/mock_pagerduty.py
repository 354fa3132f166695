"""PagerDuty as its documents describe Events API v2 and `GET /incidents`. It imports nothing of the product."""

import json
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

ROUTING_KEY, OTHER_KEY = "a1b2c3d4" * 4, "e5f6a7b8" * 4
API_TOKEN = "u+s3cretReadOnlyToken"
LARGEST_EVENT = 512 * 1024
CALLS_A_MINUTE = 120
_SEVERITIES = ("critical", "error", "warning", "info")
_THE_INTEGRATION = {"type": "service_reference", "summary": "Airflow"}


@dataclass(eq=False)
class PagerDutyIncident:
    routing_key: str
    key: str
    triggers: list
    """The events. Only the first rings a phone."""
    opened: float
    changed: float
    status: str = "triggered"
    changed_by: dict = field(default_factory=_THE_INTEGRATION.copy)

    @property
    def summary(self):
        return self.triggers[0]["payload"]["summary"]

    @property
    def details(self):
        return self.triggers[-1]["payload"].get("custom_details", {})


class PagerDutyAccount:
    def __init__(self, clock=time.time):
        self.clock = clock
        self.routing_keys, self.api_token = {ROUTING_KEY, OTHER_KEY}, API_TOKEN
        self.incidents, self.dropped, self.invalid = [], [], []
        self._calls = {}

    @property
    def open(self):
        return [incident for incident in self.incidents if incident.status != "resolved"]

    def answer(self, method, path, query, headers, content):
        """Returns the status and the body."""
        if (method, path) == ("POST", "/v2/enqueue"):
            return self._enqueue(content)
        if (method, path) == ("GET", "/incidents"):
            return self._list(query, headers)
        return 404, {}

    def take(self, incident, who="Duty A", status="acknowledged"):
        """As a person does on the phone."""
        self._change(incident, status, {"type": "user_reference", "summary": who})

    def time_out(self, incident):
        self._change(incident, "resolved", _THE_INTEGRATION)

    def _change(self, incident, status, agent):
        incident.status, incident.changed, incident.changed_by = status, self.clock(), agent

    def _enqueue(self, content):
        event = json.loads(content)
        if errors := _errors_in(event, len(content), self.routing_keys):
            self.invalid.append(errors)
            return 400, {"status": "invalid event", "message": "Event object is invalid", "errors": errors}
        now, routing_key, key = self.clock(), event["routing_key"], event.get("dedup_key")
        recent = self._calls[routing_key] = [each for each in self._calls.get(routing_key, ()) if 0 <= now - each < 60]
        if len(recent) >= CALLS_A_MINUTE:
            return 429, {}
        recent.append(now)
        incident = next((each for each in self.open if (each.routing_key, each.key) == (routing_key, key)), None)
        action = event["event_action"]
        if action == "trigger" and incident:
            incident.triggers.append(event)
        elif action == "trigger":
            self.incidents.append(PagerDutyIncident(routing_key, key, [event], now, now))
        elif incident is None:
            self.dropped.append(event)
        elif action == "resolve" or incident.status == "triggered":
            self._change(incident, action + "d", _THE_INTEGRATION)
        return 202, {"status": "success", "message": "Event processed", "dedup_key": key}

    def _list(self, query, headers):
        if headers.get("Authorization") != f"Token token={self.api_token}":
            return 401, {}
        found = [each for each in self.incidents if query.get("incident_key", each.key) == each.key]
        return 200, {"incidents": list(map(_as_json, found[: int(query.get("limit", 25))])), "more": False}


def _as_json(incident):
    at = f"{datetime.fromtimestamp(incident.changed, UTC):%Y-%m-%dT%H:%M:%SZ}"
    acknowledged = incident.status == "acknowledged"
    return {
        "type": "incident",
        "title": incident.summary,
        "status": incident.status,
        # An incident that has alerts has no key of its own, though the query finds it by theirs.
        "incident_key": None,
        "acknowledgements": [{"at": at, "acknowledger": incident.changed_by}] if acknowledged else [],
        "last_status_change_at": at,
        "last_status_change_by": incident.changed_by,
    }


def _errors_in(event, size, routing_keys):
    payload, is_trigger = event.get("payload", {}), event.get("event_action") == "trigger"
    checks = {
        "over 512 KB": size <= LARGEST_EVENT,
        "Invalid routing key": event.get("routing_key") in routing_keys,
        "event_action": event.get("event_action") in ("trigger", "acknowledge", "resolve"),
        "dedup_key": len(event.get("dedup_key", "")) <= 255 and (is_trigger or event.get("dedup_key")),
    }
    if is_trigger:
        checks |= {
            "summary": 0 < len(payload.get("summary", "")) <= 1024,
            "source": payload.get("source"),
            "severity": payload.get("severity") in _SEVERITIES,
            "links": all(link.get("href") for link in event.get("links", ())),
            "timestamp": "timestamp" not in payload or datetime.fromisoformat(payload["timestamp"]),
        }
    return [name for name, passed in checks.items() if not passed]
