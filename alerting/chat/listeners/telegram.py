"""Polls Telegram for commands. Telegram has no threads, so a command is a reply or a reaction to a bot's message."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from alerting.chat.client import ChatError
from alerting.chat.commands import ACK, EYES, parse_command
from alerting.chat.listeners.by_stream import StreamCommand, StreamCursor, StreamListener
from alerting.chat.listeners.listener import POLL_INTERVAL, Author, Cursors
from alerting.chat.settings import ChatSettings
from alerting.chat.telegram import ONE_READER, SecondReaderError, Telegram

LONG_POLL = int(POLL_INTERVAL) + 3
"""The seconds that a long poll waits.

It must outlast the pause between polls, because Telegram reports a second reader of the bot only when two long polls
overlap.
"""
_SECOND_READER = "second reader"
"""Stored in place of the read position when Telegram reports that another program polls the bot.

It is removed when a long poll runs its full time without a conflict.
"""
_COMMANDS_ARE_LOST = f"another program reads this bot, and takes some of the commands; {ONE_READER}"
_KINDS = ["message", "message_reaction"]
_MOST_PAGES = 10
_QUOTING = ("pre", "blockquote", "expandable_blockquote")
_EYES = {"type": "emoji", "emoji": EYES}

Update = dict[str, Any]


class TelegramListener(StreamListener[Telegram]):
    client_type = Telegram

    def __init__(self, channels: Sequence[ChatSettings]) -> None:
        super().__init__(channels)
        self._long_poll = int(min(LONG_POLL, channels[0].timeout / 2))
        self._has_polled = False

    def obstacles(self, destination: str) -> list[str]:
        client = self.clients[destination]
        if client.call("getWebhookInfo", {}).get("url"):
            raise ChatError(client.describe(f"the bot has a webhook; {ONE_READER}"))
        kind = client.chat()["type"]
        if kind == "channel":
            cause = "in a broadcast channel, members cannot reply and reactions are anonymous"
            raise ChatError(client.describe(f"{cause}; use a group, or set chat.listen to false"))
        member = client.call("getChatMember", {"chat_id": client.chat_id, "user_id": self._us["id"]})
        if member["status"] != "administrator" and kind != "private":
            return ["the bot cannot see reactions; make the bot an administrator of the group"]
        return []

    def second_reader(self, cursors: Cursors | None) -> str | None:
        client = self._any_client
        if cursors is not None:
            position = StreamCursor.model_validate(cursors.get(client.account, {})).position
            return client.describe(_COMMANDS_ARE_LOST) if position == _SECOND_READER else None
        try:
            # With no `offset`, this drops no update.
            client.call("getUpdates", {"timeout": self._long_poll})
        except SecondReaderError:
            return client.describe(_COMMANDS_ARE_LOST)
        return None

    @cached_property
    def _us(self) -> dict[str, Any]:
        return dict(self._any_client.call("getMe", {}))

    def _read(self, position: Any) -> Iterator[tuple[list[StreamCommand], Any]]:
        # The first poll does not wait, because escalations are held back until it ends.
        waits, self._has_polled = self._has_polled, True
        try:
            yield from self._pages(self._updates(), position)
            if waits:
                updates = self._updates(timeout=self._long_poll)
                yield from self._pages(updates, position if updates else None)
        except SecondReaderError:
            yield [], _SECOND_READER
            raise ChatError(self._any_client.describe(_COMMANDS_ARE_LOST)) from None

    def _pages(self, updates: list[Update], position: Any) -> Iterator[tuple[list[StreamCommand], Any]]:
        """Yields (commands, `position`) for `updates`, then for each further page of updates.

        `position` is passed through unchanged. It is not an offset, but the marker that another program polls the bot,
        or None. The offset is not stored, because Telegram renumbers its updates after a quiet week. Asking for the
        next page makes Telegram drop the earlier updates, so it is done only after the caller has stored the last page.
        """
        for _ in range(_MOST_PAGES):
            yield [said for update in updates for said in self._commands_in(update)], position
            if not updates:
                return
            updates = self._updates(offset=updates[-1]["update_id"] + 1)

    def _updates(self, **query: int) -> list[Update]:
        return list(self._any_client.call("getUpdates", {"allowed_updates": _KINDS, "timeout": 0, **query}))

    def _commands_in(self, update: Update) -> list[StreamCommand]:
        """Returns the command in a Telegram update, or an empty list if it has none.

        The command is listed once for each configured topic of its chat, because a reaction does not name its topic.
        """
        if reaction := update.get("message_reaction"):
            event, parent, said_id = reaction, reaction, f"reaction {update['update_id']}"
            command = ACK if _EYES in reaction["new_reaction"] and _EYES not in reaction["old_reaction"] else None
        elif (message := update.get("message", {})).get("reply_to_message") and _is_typed(message):
            event, parent, said_id = message, message["reply_to_message"], str(message["message_id"])
            command = parse_command(message["text"], [f"@{self._us['username']}"])
        else:
            return []
        if not (command and (author := _author(event))):
            return []
        names = (str(event["chat"]["id"]), f"@{event['chat'].get('username', '')}".lower())
        return [
            StreamCommand(said_id, client.destination, str(parent["message_id"]), command, author, event["date"])
            for client in self.clients.values()
            if client.chat_id.lower() in names
        ]


def _is_typed(message: dict[str, Any]) -> bool:
    is_quoted = any(entity["type"] in _QUOTING and entity["offset"] == 0 for entity in message.get("entities", ()))
    return "text" in message and not (is_quoted or "forward_origin" in message or "via_bot" in message)


def _author(event: dict[str, Any]) -> Author | None:
    if speaker := event.get("sender_chat") or event.get("actor_chat"):
        # An anonymous administrator speaks as the group itself.
        name = event.get("author_signature", "an administrator")
        return Author(name, []) if speaker["id"] == event["chat"]["id"] else None
    user = event.get("from") or event.get("user")
    if not user or user["is_bot"]:
        return None
    handles = [str(user["id"]), *([user["username"]] if "username" in user else [])]
    return Author(user.get("username") or user["first_name"], handles)
