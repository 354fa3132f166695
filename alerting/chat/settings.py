import re
from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import DirectoryPath, Field, model_validator

from exporter.errors import ConfigError
from exporter.settings import AnyCase, HttpUrl
from exporter.sources.http import HttpAccess


class Form(NamedTuple):
    pattern: str
    description: str

    def matches(self, text: str) -> bool:
        return re.fullmatch(self.pattern, text, re.ASCII) is not None


PUBLIC_URLS = {"slack": "https://slack.com/api", "telegram": "https://api.telegram.org"}
CHANNELS = {
    "slack": Form(r"[CDG][A-Z0-9]+", "a channel ID such as C0123ABCD, not its name"),
    "mattermost": Form(r"[a-z0-9]{26}", "a channel ID of 26 letters and digits, not its name"),
    "matrix": Form(r"!\S+", 'a room ID such as "!abc:example.org", not its alias'),
    "telegram": Form(
        r"(-?\d+|@\w+)(/\d+)?", 'a chat ID such as -1001234567890, or a public "@name"; add /TOPIC_ID for a topic'
    ),
}
HANDLES = {
    "slack": Form(r"@?[UWS][A-Z0-9]+", "a member ID such as U0123ABCD, or a user group's ID"),
    "mattermost": Form(r"@?[\w.-]+", "a username"),
    "matrix": Form(r"@?[\w.=/+-]+:[\w.:-]+", "a user ID such as @duty:example.org"),
    "telegram": Form(r"@?\w+", "a username or a numeric user ID"),
    "terminal": Form(r".*", "any name"),
}


class ChatSettings(HttpAccess):
    kind: Annotated[Literal["slack", "mattermost", "matrix", "telegram", "terminal"], AnyCase]
    """`slack`, `mattermost`, `matrix`, `telegram` or `terminal`."""
    url: HttpUrl | None = None
    """The address of the chat server. Mattermost and Matrix need it."""
    channel: str = ""
    """The ID (not the name) of the channel to post in."""
    per_minute: float | None = Field(None, ge=1, allow_inf_nan=False)
    """The most messages to send in a minute. Set this if your chat server has its own rate limit."""
    listen: bool = True
    """Whether to poll the chat for `ack` and the other commands."""
    templates_dir: DirectoryPath | None = None
    """A folder of your own message templates, which replace the built-in ones."""

    @property
    def api_url(self) -> str:
        return self.url or PUBLIC_URLS[self.kind]

    def check_handles(self, handles: Iterable[str]) -> None:
        form = HANDLES[self.kind]
        if wrong := sorted(handle for handle in handles if not form.matches(handle)):
            raise ConfigError(
                f"{self.kind} cannot mention {', '.join(map(repr, wrong[:10]))};"
                f" under `people` in the rota, give each {form.description}"
            )

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.kind == "terminal":
            return self
        if not self.token:
            raise ValueError(f"token is missing or empty; {self.kind} needs a bot's token")
        if not self.url and self.kind not in PUBLIC_URLS:
            raise ValueError(f"url is missing or empty; give the address of your {self.kind} server")
        if not CHANNELS[self.kind].matches(self.channel):
            raise ValueError(f"channel must be {CHANNELS[self.kind].description}")
        return self
