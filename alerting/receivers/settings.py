"""The `receivers` of the config: PagerDuty, a webhook, or any service that Apprise knows."""

import hashlib
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from exporter.settings import AnyCase, Duration, HttpUrl, Secret
from exporter.sources.http import HttpAccess

PAGERDUTY_EVENTS = "https://events.pagerduty.com"
ROUTING_KEY_LENGTH = 32
_KEYS_OF_ALL = {"kind", "name", "url", "after"}
_KEYS_BY_KIND = {
    "pagerduty": {"routing_key", "api_token", "api_url", "ca_file", "timeout"},
    "webhook": {"username", "password", "token", "ca_file", "timeout"},
    "apprise": {"timeout"},
}


def _one_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError("has a line break or another control character")
    return text


def _web_address(url: SecretStr) -> SecretStr:
    try:
        parts = urlsplit(url.get_secret_value())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not parts.geturl().isprintable():
        raise ValueError("must be one address that starts with http:// or https:// and a host")
    if "@" in parts.netloc:
        raise ValueError("must not hold a user or password")
    return url


ShortName = Annotated[str, Field(max_length=60), AfterValidator(_one_line)]
SecretUrl = Annotated[Secret, AfterValidator(_web_address)]


class ReceiverSettings(HttpAccess):
    kind: Annotated[Literal["pagerduty", "webhook", "apprise"], AnyCase]
    """`pagerduty`, `webhook` or `apprise`."""
    name: ShortName = ""
    """The receiver's name in `status` and in the gauges."""
    url: Secret | None = None
    """The webhook or Apprise URL to send to. PagerDuty needs a URL only in its EU region."""
    routing_key: Secret | None = None
    """PagerDuty's integration key, for Events API v2."""
    api_token: Secret | None = None
    """A read-only key for PagerDuty's REST API, with which acknowledgements made in PagerDuty are read."""
    api_url: HttpUrl | None = None
    """The address of PagerDuty's REST API, if it cannot be derived from `url`."""
    after: Duration = 0
    """If set, this receiver gets only the pages that nobody has acknowledged for this long."""

    @property
    def address(self) -> str:
        """The URL to send to. It can contain a secret, so never log or show it."""
        return self.url.get_secret_value() if self.url else PAGERDUTY_EVENTS

    @property
    def destination(self) -> str:
        """An id for the place that this receiver sends to. It is made from a hash, so it reveals no key or URL."""
        key = self.routing_key.get_secret_value() if self.routing_key else self.address
        return f"{self.kind}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"

    @property
    def wakes(self) -> bool:
        """True if this kind of receiver can wake somebody. Apprise's services, such as e-mail, are assumed not to."""
        return self.kind != "apprise"

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if foreign := sorted(self.model_fields_set - _KEYS_OF_ALL - _KEYS_BY_KIND[self.kind]):
            raise ValueError(f"a receiver of kind {self.kind} takes no {' or '.join(foreign)}")
        if self.kind != "pagerduty" and not self.url:
            raise ValueError(f"url is missing or empty; a receiver of kind {self.kind} needs one")
        if self.kind != "apprise" and self.url:
            try:
                _web_address(self.url)
            except ValueError as error:
                raise ValueError(f"url {error}") from None
        key = self.routing_key.get_secret_value() if self.routing_key else ""
        if self.kind == "pagerduty" and len(key) != ROUTING_KEY_LENGTH:
            raise ValueError(f"routing_key must be the {ROUTING_KEY_LENGTH} characters of an integration key")
        if self.api_token and not all("!" <= character <= "~" for character in self.api_token.get_secret_value()):
            raise ValueError("api_token has a space, a line break or a character outside ASCII")
        return self


def _as_list(given: object) -> object:
    """Accepts a single receiver in place of a list, and drops a list's empty entries."""
    if isinstance(given, dict):
        return [given]
    return [row for row in given if row] if isinstance(given, list) else given


def _each_once(receivers: tuple[ReceiverSettings, ...]) -> tuple[ReceiverSettings, ...]:
    if len({receiver.destination for receiver in receivers}) < len(receivers):
        raise ValueError("the same url or routing_key is given twice")
    return receivers


ReceiverList = Annotated[tuple[ReceiverSettings, ...], BeforeValidator(_as_list), AfterValidator(_each_once)]
