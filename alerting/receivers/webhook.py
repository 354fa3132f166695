"""Posts alerts to a webhook in Alertmanager's format, version 4. Each alert is sent as a group of its own."""

import hashlib
import json
from datetime import UTC, datetime

from alerting.chat.client import Pace
from alerting.dispatch.alerts import Action
from alerting.receivers.alert_text import AlertText
from alerting.receivers.client import Endpoint, ReceiverError
from alerting.receivers.settings import ReceiverSettings

_NOT_ENDED = "0001-01-01T00:00:00Z"


class Webhook:
    pace = Pace(burst=20, per_minute=120)

    def __init__(self, settings: ReceiverSettings) -> None:
        self._endpoint = Endpoint(settings.address, settings)

    def send(self, text: AlertText) -> None:
        # Alertmanager's format cannot express an acknowledgement.
        if text.action is not Action.ACKNOWLEDGE:
            self._endpoint.request("POST", json=payload_of(text))

    def check(self) -> str:
        # Working webhooks answer HEAD with all sorts of statuses, so only 502, 503 and 504 count as failures.
        if (status := self._endpoint.answer("HEAD").status_code) in (502, 503, 504):
            raise ReceiverError(f"HTTP {status}")
        return "its server answers; only --test-page shows that it takes alerts"


def payload_of(text: AlertText) -> dict[str, object]:
    status = "resolved" if text.action is Action.RESOLVE else "firing"
    # With its key among the labels, a new page is a new alert whether a tool goes by group, labels or fingerprint.
    labels = text.labels | {"severity": "critical" if text.is_page else "warning", "alert_key": text.key}
    lines = [f"{label.capitalize()}: {value}" for label, value in (text.details | text.links).items()]
    annotations = {"summary": text.summary, "description": "\n".join(lines) or text.summary}
    alert = {
        "status": status,
        "labels": labels,
        "annotations": annotations,
        "startsAt": _timestamp(text.opened),
        "endsAt": _NOT_ENDED if text.closed is None else _timestamp(max(text.closed, text.opened)),
        "generatorURL": next(iter(text.links.values()), ""),
        "fingerprint": hashlib.sha256(text.key.encode()).hexdigest()[:16],
    }
    return {
        "version": "4",
        "receiver": text.source,
        "status": status,
        "groupKey": f"{{}}:{{alert_key={json.dumps(text.key, ensure_ascii=False)}}}",
        "groupLabels": {"alert_key": text.key},
        "commonLabels": labels,
        "commonAnnotations": annotations,
        "externalURL": text.public_url,
        "truncatedAlerts": 0,
        "alerts": [alert],
    }


def _timestamp(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
