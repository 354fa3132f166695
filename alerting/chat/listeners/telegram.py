from collections.abc import Iterator
from functools import cached_property
from typing import Any

from alerting.chat.client import ChatError
from alerting.chat.commands import ACK, EYES, parse_command
from alerting.chat.listeners.by_stream import StreamCommand, StreamListener
from alerting.chat.listeners.listener import Author
from alerting.chat.telegram import ONE_READER, Telegram

_KINDS = ["message", "message_reaction"]
_MOST_PAGES = 10
_QUOTING = ("pre", "blockquote", "expandable_blockquote")
_EYES = {"type": "emoji", "emoji": EYES}


class TelegramListener(StreamListener[Telegram]):
    client_type = Telegram

    def obstacles(self, destination: str) -> list[str]:
        client = self.clients[destination]
        if client.call("getWebhookInfo", {}).get("url"):
            raise ChatError(client.describe(f"the bot has a webhook; {ONE_READER}"))
        member = client.call("getChatMember", {"chat_id": client.channel, "user_id": self._us["id"]})
        # A private chat has a positive id, and no administrators.
        if member["status"] != "administrator" and not client.channel.isdigit():
            return ["reactions are not heard; make the bot an administrator of the group"]
        return []

    @cached_property
    def _us(self) -> dict[str, Any]:
        return dict(self._any_client.call("getMe", {}))

    def _read(self, position: Any) -> Iterator[tuple[list[StreamCommand], Any]]:
        """Telegram keeps the position: an `offset` drops all before it, so one is sent only for a page just stored.

        A stored offset would be wrong after a quiet week, when the numbers start anew.
        """
        query: dict[str, Any] = {"allowed_updates": _KINDS, "timeout": 0}
        for _ in range(_MOST_PAGES):
            updates = self._any_client.call("getUpdates", query)
            yield [said for update in updates if (said := self._said(update))], None
            if not updates:
                return
            query["offset"] = updates[-1]["update_id"] + 1

    def _said(self, update: dict[str, Any]) -> StreamCommand | None:
        if reaction := update.get("message_reaction"):
            event, parent, said_id = reaction, reaction, f"reaction {update['update_id']}"
            command = ACK if _EYES in reaction["new_reaction"] and _EYES not in reaction["old_reaction"] else None
        elif (message := update.get("message", {})).get("reply_to_message") and _is_typed(message):
            event, parent, said_id = message, message["reply_to_message"], str(message["message_id"])
            command = parse_command(message["text"], [f"@{self._us['username']}"])
        else:
            return None
        destination, author = self._destination(event["chat"]), _author(event)
        if not (command and destination and author):
            return None
        return StreamCommand(said_id, destination, str(parent["message_id"]), command, author, event["date"])

    def _destination(self, chat: dict[str, Any]) -> str | None:
        names = (str(chat["id"]), f"@{chat.get('username', '')}".lower())
        return next((client.destination for client in self.clients.values() if client.channel.lower() in names), None)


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
