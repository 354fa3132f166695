"""Teams, e-mail and the other services that Apprise can write to. Nothing comes back from them."""

import logging
import re
from urllib.parse import unquote

from alerting.chat.client import Pace
from alerting.chat.markup import disarm
from alerting.dispatch.alerts import Action
from alerting.receivers.alert_text import AlertText
from alerting.receivers.client import ReceiverError
from alerting.routes import Receiver
from exporter.errors import ConfigError, first_line
from exporter.masking import MASK, SHORTEST_SECRET

_NEWS = (Action.TRIGGER, Action.EXTEND, Action.RESOLVE)
_LONG_DETAILS = ("faults", "traceback")


class OneWay:
    pace = Pace(burst=5, per_minute=30)

    def __init__(self, receiver: Receiver) -> None:
        try:
            import apprise
        except ImportError:
            raise ConfigError(f"the receiver {receiver.label} needs: pip install 'airflow-oncall[apprise]'") from None
        # Its log quotes parts of the URL.
        logger = logging.getLogger("apprise")
        logger.propagate, logger.handlers = False, logger.handlers or [logging.NullHandler()]
        url = receiver.settings.address
        # By default its messages load images from GitHub.
        asset = apprise.AppriseAsset(
            app_id="airflow-oncall", app_desc="airflow-oncall", image_url_mask="", image_url_logo="", async_mode=False
        )
        service = apprise.Apprise.instantiate(url, asset=asset)
        if service is None:
            raise ConfigError(
                f"the url of the receiver {receiver.label} is not one that Apprise knows, or lacks a part"
            )
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM:
            # Or a service would refuse a long message for ever.
            service.overflow_mode = apprise.OverflowMode.TRUNCATE
        self._service_name, self._apprise = str(service.service_name), apprise.Apprise(service, asset=asset)
        self._timeout = receiver.settings.timeout
        parts = {part for each in re.split(r"[:/?&=@,]", url)[1:] for part in (each, unquote(each))}
        self._url_parts = sorted((part for part in parts if len(part) >= SHORTEST_SECRET), key=len, reverse=True)

    def send(self, text: AlertText) -> None:
        if text.action not in _NEWS or (text.action is Action.RESOLVE and text.only_moved):
            return
        tone = "info" if text.action is Action.RESOLVE else "failure" if text.is_page else "warning"
        with self._apprise.notify(
            title=disarm(text.summary), body=_body(text), notify_type=tone, body_format="text", timeout=self._timeout
        ) as result:
            if not result:
                reason = next((entry.message for entry in result.logs()), result.status.name.lower())
                for part in self._url_parts:
                    reason = reason.replace(part, MASK)
                raise ReceiverError(f"{self._service_name}: {first_line(reason)}")

    def check(self) -> str:
        return f"Apprise reads its url as {self._service_name}; only --test-page shows that a message arrives"


def _body(text: AlertText) -> str:
    """Teams gets only the first 1,000 characters, so our link comes first and what is long comes last."""
    links = [f"{label}: {url}" for label, url in text.links.items()]
    short = [f"{key.capitalize()}: {value}" for key, value in text.details.items() if key not in _LONG_DETAILS]
    long = [f"\n{text.details[key]}" for key in _LONG_DETAILS if key in text.details]
    return "\n".join([*links[:1], *map(disarm, short), *links[1:], *map(disarm, long)]) or disarm(text.summary)
