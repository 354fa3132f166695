"""Listeners, which poll a chat service for commands such as `ack` in the bot's threads."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from alerting.chat.listeners.listener import Listener
from alerting.chat.listeners.matrix import MatrixListener
from alerting.chat.listeners.mattermost import MattermostListener
from alerting.chat.listeners.slack import SlackListener
from alerting.chat.listeners.telegram import TelegramListener
from alerting.chat.settings import ChatSettings

_LISTENERS: dict[str, type[Listener[Any]]] = {
    "matrix": MatrixListener,
    "mattermost": MattermostListener,
    "slack": SlackListener,
    "telegram": TelegramListener,
}


def listeners_for(channels: Iterable[ChatSettings]) -> list[Listener[Any]]:
    """Returns one listener for each bot token, without making any request.

    Channels with the same token share a listener, because rate limits and queues of updates belong to the token.
    """
    by_token = defaultdict(list)
    for chat in channels:
        if chat.listen and chat.kind in _LISTENERS:
            by_token[chat.kind, chat.api_url, chat.token].append(chat)
    return [_LISTENERS[kind](chats) for (kind, _, _), chats in by_token.items()]
