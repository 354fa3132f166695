"""PagerDuty: alerts go out by Events API v2, and acknowledgements come back by its REST API."""

from datetime import UTC, datetime
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from uuid import uuid4

from pydantic import AwareDatetime, BaseModel, ValidationError

from alerting.chat.client import Pace
from alerting.dispatch.alerts import Action
from alerting.receivers.alert_text import AlertText
from alerting.receivers.client import Endpoint, ReceiverError
from alerting.receivers.settings import ReceiverSettings

_ENQUEUE = "/v2/enqueue"


class PagerDuty:
    pace = Pace(burst=20, per_minute=90)
    """PagerDuty allows about 120 calls a minute for each routing key."""

    def __init__(self, settings: ReceiverSettings) -> None:
        self._routing_key = settings.routing_key.get_secret_value() if settings.routing_key else ""
        self._events = Endpoint(_events_base(settings) + _ENQUEUE, settings)

    def send(self, text: AlertText) -> None:
        if text.action in (Action.ACKNOWLEDGE, Action.RESOLVE):
            self._enqueue(str(text.action), text.key)
            return
        payload = {
            "summary": text.summary,
            "source": text.source,
            "severity": "critical" if text.is_page else "warning",
            "timestamp": datetime.fromtimestamp(text.opened, UTC).isoformat(timespec="seconds"),
            "component": text.labels.get("subject"),
            "group": text.labels.get("route"),
            "class": text.labels.get("kind"),
            "custom_details": text.details,
        }
        links = [{"href": url, "text": label} for label, url in text.links.items()]
        client = {"client": "airflow-oncall"} | ({"client_url": links[0]["href"]} if links else {})
        given = {key: value for key, value in payload.items() if value}
        self._enqueue("trigger", text.key, payload=given, links=links, **client)

    def check(self) -> str:
        # PagerDuty drops a resolve for a key that is not open.
        self._enqueue("resolve", f"airflow-oncall/doctor/{uuid4()}")
        return "it accepts events; only --test-page shows that routing_key rings a phone"

    def _enqueue(self, action: str, key: str, **more: object) -> None:
        event = {"routing_key": self._routing_key, "event_action": action, "dedup_key": key, **more}
        if (status := self._events.request("POST", json=event).status_code) != 202:
            raise ReceiverError(f"HTTP {status} is not an answer of the Events API; check its url")


class PagerDutyAnswer(NamedTuple):
    """Who acknowledged or resolved an alert in PagerDuty, and when."""

    by: str
    at: float
    remark: str


class _Agent(BaseModel):
    type: str = ""
    summary: str | None = None


class _Acknowledgement(BaseModel):
    at: AwareDatetime
    acknowledger: _Agent


class _Incident(BaseModel):
    status: str
    acknowledgements: list[_Acknowledgement] = []
    last_status_change_at: AwareDatetime
    last_status_change_by: _Agent | None = None


class _Incidents(BaseModel):
    incidents: list[_Incident]


class PagerDutyIncidents:
    def __init__(self, settings: ReceiverSettings) -> None:
        # events.pagerduty.com goes with api.pagerduty.com, and events.eu.pagerduty.com with api.eu.pagerduty.com.
        parts = urlsplit(settings.address)
        base = settings.api_url or f"{parts.scheme}://{parts.netloc}".replace("://events.", "://api.", 1)
        self._incidents = Endpoint(f"{base}/incidents", settings)
        token = settings.api_token.get_secret_value() if settings.api_token else ""
        self._headers = {"Authorization": f"Token token={token}", "Accept": "application/vnd.pagerduty+json;version=2"}

    def answer_to(self, key: str) -> PagerDutyAnswer | None:
        """Returns who acknowledged or resolved the alert with this `dedup_key` in PagerDuty, or None if nobody has.

        Only a person counts. PagerDuty's own timeouts and our own events also change an incident's status.
        """
        found = self._list(incident_key=key, date_range="all")
        incident = max(found, key=lambda each: (each.status != "resolved", each.last_status_change_at), default=None)
        if incident is None or incident.status == "triggered":
            return None
        answers = [(each.at, each.acknowledger) for each in incident.acknowledgements]
        for at, agent in answers or [(incident.last_status_change_at, incident.last_status_change_by or _Agent())]:
            if agent.type.startswith("user"):
                return PagerDutyAnswer(agent.summary or "somebody", at.timestamp(), f"{incident.status} in PagerDuty")
        return None

    def check(self) -> str:
        self._list(limit=1)
        return "api_token can read incidents, so an acknowledgement on the phone comes back"

    def _list(self, **query: Any) -> list[_Incident]:
        try:
            answer = self._incidents.request("GET", params=query, headers=self._headers)
            return _Incidents.model_validate_json(answer.content).incidents
        except ValidationError:
            raise ReceiverError("its REST API gave no list of incidents; check api_url") from None
        except ReceiverError as error:
            reason = str(error).replace("its url and key", "api_token and api_url")
            raise ReceiverError(f"its REST API: {reason}", error.retry_after) from None


def _events_base(settings: ReceiverSettings) -> str:
    return settings.address.rstrip("/").removesuffix(_ENQUEUE)
