"""Sends alerts through Apprise to Teams, e-mail and other services, from which no acknowledgement comes back."""

import logging
import re
from urllib.parse import unquote

from markupsafe import Markup, escape

from alerting.chat.client import Pace
from alerting.chat.markup import disarm
from alerting.dispatch.alerts import Action
from alerting.receivers.alert_text import AlertText
from alerting.receivers.client import ReceiverError
from alerting.routes import Receiver
from exporter.errors import ConfigError, first_line
from exporter.masking import MASK, SHORTEST_SECRET

_NEWS = (Action.TRIGGER, Action.EXTEND, Action.RESOLVE)


class OneWay:
    pace = Pace(burst=5, per_minute=30)

    def __init__(self, receiver: Receiver) -> None:
        try:
            import apprise
        except ImportError:
            raise ConfigError(f"the receiver {receiver.label} needs: pip install 'airflow-oncall[apprise]'") from None
        # Mute Apprise's log, which quotes parts of the secret URL.
        logger = logging.getLogger("apprise")
        logger.propagate, logger.handlers = False, logger.handlers or [logging.NullHandler()]
        url = receiver.settings.address
        # Turn off the images that Apprise's messages would load from GitHub.
        asset = apprise.AppriseAsset(
            app_id="airflow-oncall", app_desc="airflow-oncall", image_url_mask="", image_url_logo="", async_mode=False
        )
        service = apprise.Apprise.instantiate(url, asset=asset)
        if service is None:
            raise ConfigError(
                f"the url of the receiver {receiver.label} is not one that Apprise knows, or lacks a part"
            )
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM:
            # Truncate long messages, which the service would otherwise refuse on every try.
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
            title=_title(text), body=_body(text), notify_type=tone, body_format="html", timeout=self._timeout
        ) as result:
            if not result:
                reason = next((entry.message for entry in result.logs()), result.status.name.lower())
                for part in self._url_parts:
                    reason = reason.replace(part, MASK)
                raise ReceiverError(f"{self._service_name}: {first_line(reason)}")

    def check(self) -> str:
        return f"Apprise reads its url as {self._service_name}; only --test-page shows that a message arrives"


def _title(text: AlertText) -> str:
    """Returns the summary with its mentions, tags and Markdown links disabled, since Apprise does not escape titles."""
    return disarm(text.summary).replace("<", "<\u200b").replace("](", "]\u200b(")


def _inert(text: str) -> str:
    """Disables the mentions in `text`. Apprise finds Discord's `@name` and Teams' `<at>` tag even inside code."""
    return re.sub("(?i)<(?=at>)", "<\u200b", disarm(text))


def _body(text: AlertText) -> str:
    """Returns the message's body as HTML, which Apprise converts for each service.

    Long details come last, because a service may cut the message short.
    """
    # Use the URL as each link's text, since a plain-text service keeps only the text.
    links = [Markup('{0}: <a href="{1}">{1}</a>').format(label, url) for label, url in text.links.items()]
    details = {key: _inert(value) for key, value in text.details.items()}
    short = [f"{key.capitalize()}: {value}" for key, value in details.items() if "\n" not in value]
    long = [Markup("<pre>{}</pre>").format(value) for value in details.values() if "\n" in value]
    return str(Markup("<br>").join([*links[:1], *short, *links[1:]]) + Markup().join(long) or escape(_title(text)))
