"""Checks that we can post to a chat channel, mention the people on the on-call rota, and read their replies."""

import time
from collections.abc import Iterator

from airflow_oncall.doctor.findings import Finding, Level, attempt
from alerting.chat import connect
from alerting.chat.client import ChatError, MessageFailed, RateLimited
from alerting.chat.listeners import listeners_for
from alerting.chat.listeners.listener import Cursors
from alerting.chat.settings import ChatSettings
from alerting.rota.members import people_due
from alerting.rota.schedule import Rota
from exporter.errors import ConfigError
from exporter.settings import DAY

_AHEAD = 90 * DAY


def check_channel(chat: ChatSettings, route: str, cursors: Cursors | None) -> Iterator[Finding]:
    posting = attempt(
        "chat", connect(chat).check, "check chat.token and chat.channel, and invite the bot to the channel"
    )
    yield posting._replace(text=f"{posting.text} (route {route})") if route else posting
    if posting.level is Level.OK:
        yield from check_chat_commands(chat, cursors)


def check_mentions(chat: ChatSettings, rota: Rota) -> Iterator[Finding]:
    try:
        chat.check_handles({person.handle for person in rota.people()})
        absent, doubt = connect(chat).unreachable({each.handle for each in people_due(rota, time.time(), _AHEAD)})
    except ConfigError as error:
        yield Finding(Level.FAIL, "mentions", str(error))
        return
    except (MessageFailed, RateLimited) as error:
        absent, doubt = [], f"the channel's members cannot be listed: {error}"
    except ChatError:
        # `check_channel` reports this error.
        return
    if absent:
        text = f"a mention would not notify {', '.join(absent)}: not in {chat.channel}"
        yield Finding(Level.FAIL, "mentions", text, "add them to the channel, or correct the rota")
    if doubt:
        yield Finding(Level.WARN, "mentions", doubt)


def check_chat_commands(chat: ChatSettings, cursors: Cursors | None = None) -> Iterator[Finding]:
    """Checks that the bot can read replies and reactions, through which people send commands such as `ack`.

    A fault is only a warning, because messages are still posted. `cursors` says how far a running `serve` has read the
    chat, and is None if it is not running.
    """
    if not chat.listen:
        yield Finding(Level.OFF, "replies", f"chat.listen is false, so `ack` does nothing in {chat.channel}")
    for listener in listeners_for([chat]):
        try:
            obstacles = listener.obstacles(connect(chat).destination)
            obstacles += filter(None, [listener.second_reader(cursors)])
        except ChatError as error:
            obstacles = [f"replies such as `ack` cannot be read: {error}"]
        yield from (Finding(Level.WARN, "replies", obstacle) for obstacle in obstacles)
        if not obstacles:
            yield Finding(Level.OK, "replies", f"replies and reactions in {chat.channel} can be read")
