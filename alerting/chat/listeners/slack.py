"""Polls Slack threads for commands."""

import html
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from alerting.chat.commands import ACK, parse_command
from alerting.chat.listeners.by_thread import REACTION, FoundCommand, Root, ThreadListener
from alerting.chat.listeners.listener import Author, OpenThread
from alerting.chat.settings import ChatSettings
from alerting.chat.slack import Slack

_BY_PEOPLE = (None, "thread_broadcast", "file_share")
_FAR_FUTURE = "9999999999"


class SlackListener(ThreadListener[Slack]):
    client_type = Slack
    # Slack allows 50 calls a minute to each method. Three in each poll make 36.
    scans_per_poll = reads_per_poll = 3
    # A scan does not show a reaction to a reply, so threads are read again often.
    polls_between_rereads = 2

    def __init__(self, channels: Sequence[ChatSettings]) -> None:
        super().__init__(channels)
        self._last_scan: dict[str, dict[str, object]] = {}
        self._outside_threads: set[tuple[str, str]] = set()
        """The bot's replies that were posted in the channel because their thread was locked.

        People may write commands under them, so each is polled like a thread.
        """

    def obstacles(self, destination: str) -> list[str]:
        client = self.clients[destination]
        client.call("conversations.history", data={"channel": client.channel, "limit": 1})
        if self._user(client, self._our_id) is None:
            return ["reactions are ignored, since they could be a bot's; give the app the scope users:read"]
        return []

    @cached_property
    def _our_id(self) -> str:
        return str(self._any_client.call("auth.test")["user_id"])

    def _root_ids(self, thread: OpenThread) -> Sequence[str]:
        root_id, *replies = thread.message_ids
        return [root_id, *(ts for ts in replies if (thread.destination, ts) in self._outside_threads)]

    def _scan(self, client: Slack, root_ids: Sequence[str]) -> set[str]:
        # With `oldest` and no `latest`, Slack would return the oldest messages instead of the newest.
        span = {"oldest": min(root_ids, key=float), "latest": _FAR_FUTURE, "inclusive": "true"}
        query = {"channel": client.channel, "limit": 200, **span}
        messages = client.call("conversations.history", data=query)["messages"]
        before = self._last_scan.get(client.destination, {})
        scanned = self._last_scan[client.destination] = {
            message["ts"]: (message.get("latest_reply"), _eyes(message)) for message in messages
        }
        return {ts for ts in root_ids if ts in scanned and scanned[ts] != before.get(ts, (None, []))}

    def _is_beyond_the_scan(self, root: Root) -> bool:
        return root.id not in self._last_scan.get(root.destination, {})

    def _read(self, client: Slack, root_id: str, thread: OpenThread) -> list[FoundCommand]:
        pages = client.pages("conversations.replies", tolerated=["thread_not_found"], ts=root_id)
        messages = {message["ts"]: message for page in pages for message in page.get("messages", ())}
        if root_id == thread.message_ids[0]:
            self._outside_threads |= {(thread.destination, ts) for ts in thread.message_ids[1:] if ts not in messages}
        # Slack gives no time for a reaction. Reactions go first, so that one cannot undo a later `unack`.
        reactions = [
            FoundCommand(f"{REACTION} {ts} {user}", user, ACK, None)
            for ts, message in messages.items()
            if ts == root_id or message.get("user") == self._our_id
            for user in _eyes(message)
        ]
        return [*reactions, *self._replies([messages[ts] for ts in messages if ts != root_id])]

    def _replies(self, messages: list[dict[str, Any]]) -> Iterator[FoundCommand]:
        for message in messages:
            is_typed = message.get("subtype") in _BY_PEOPLE and not message.get("bot_id") and "edited" not in message
            text = html.unescape(message.get("text", ""))
            if is_typed and (command := parse_command(text, [f"<@{self._our_id}>"])):
                yield FoundCommand(message["ts"], message["user"], command, float(message["ts"]))

    def _author(self, client: Slack, said: FoundCommand) -> Author | None:
        members = client.members()
        if said.user == self._our_id or (members is not None and said.user not in members):
            return None
        if (user := self._user(client, said.user)) is None:
            return None if said.id.startswith(REACTION) else Author(said.user, [said.user])
        name = user.get("profile", {}).get("display_name") or user.get("real_name") or said.user
        return None if user.get("is_bot") else Author(name, [said.user])

    def _user(self, client: Slack, user_id: str) -> dict[str, Any] | None:
        unknown = ["missing_scope", "user_not_found", "user_not_visible"]
        return client.call("users.info", tolerated=unknown, data={"user": user_id}).get("user")


def _eyes(message: dict[str, Any]) -> list[str]:
    return next((reaction["users"] for reaction in message.get("reactions", ()) if reaction["name"] == "eyes"), [])
