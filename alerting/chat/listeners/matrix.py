"""Polls Matrix rooms for commands."""

import html
import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from alerting.chat.client import ChatError, MessageFailed
from alerting.chat.commands import ACK, EYES, Command, Verb, parse_command
from alerting.chat.listeners.by_stream import StreamCommand, StreamListener
from alerting.chat.listeners.listener import Author
from alerting.chat.matrix import Matrix

PAGE = 100
_NOTHING = {"not_types": ["*"]}
# Older clients begin a reply with a copy of what it answers.
_QUOTED_BODY = re.compile(r"\A> (\* )?<@.*\n(>.*\n)*\n")
_QUOTED_HTML = re.compile(r"\A<mx-reply>.*</mx-reply>", re.DOTALL)
_PILL = re.compile(r'<a href="https://matrix\.to/#/([^"]+)">([^<]+)</a>')

Event = dict[str, Any]


class MatrixListener(StreamListener[Matrix]):
    """Reads commands from the timelines of Matrix rooms.

    Matrix's API for a thread's events is not used, because it omits the plain replies from apps without threads.

    Reactions from bots are ignored. Matrix does not mark bots, so anybody who has sent an `m.notice` counts as one.
    """

    client_type = Matrix

    def obstacles(self, destination: str) -> list[str]:
        client = self.clients[destination]
        if client.request("GET", f"/_matrix/client/v3{client.room_path}/state/m.room.encryption").status == 200:
            raise ChatError(client.describe("the room is encrypted; use one that is not"))
        return []

    @cached_property
    def _our_id(self) -> str:
        return str(self._any_client.call("GET", "/account/whoami")["user_id"])

    @property
    def _wanted(self) -> dict[str, Any]:
        return {"types": ["m.room.message", "m.reaction"], "not_senders": [self._our_id], "limit": PAGE}

    def _read(self, position: Any) -> Iterator[tuple[list[StreamCommand], Any]]:
        since, bots = (position["since"], set(position["bots"])) if position else (None, set())
        try:
            news = self._sync(since)
        except MessageFailed as error:
            if "HTTP 400" not in str(error):
                raise
            # The server no longer knows the position.
            since, news = None, self._sync(None)
        found = []
        for client in self.clients.values():
            timeline = news.get("rooms", {}).get("join", {}).get(client.channel, {}).get("timeline", {})
            gap = self._between(client, since, timeline["prev_batch"]) if since and timeline.get("limited") else ()
            events = [*gap, *timeline.get("events", ())]
            bots |= {event["sender"] for event in events if event["content"].get("msgtype") == "m.notice"}
            events = [event for event in events if event["type"] != "m.reaction" or event["sender"] not in bots]
            found += [said for event in events if (said := self._command_in(client, event))]
        yield found, {"since": news["next_batch"], "bots": sorted(bots)}

    def _sync(self, since: str | None) -> dict[str, Any]:
        rooms = {
            "rooms": [client.channel for client in self.clients.values()],
            "timeline": self._wanted,
            **dict.fromkeys(("state", "ephemeral", "account_data"), _NOTHING),
        }
        wanted = json.dumps({"room": rooms, "presence": _NOTHING, "account_data": _NOTHING})
        query = {"since": since, "filter": wanted, "timeout": 0, "set_presence": "offline"}
        return self._any_client.call("GET", "/sync", params=query)

    def _between(self, client: Matrix, start: str, end: str) -> Iterator[Event]:
        query = {"dir": "f", "from": start, "to": end, "limit": PAGE, "filter": json.dumps(self._wanted)}
        while True:
            page = client.call("GET", f"{client.room_path}/messages", params=query)
            yield from page["chunk"]
            if page.get("end") in (None, query["from"]):
                return
            query["from"] = page["end"]

    def _command_in(self, client: Matrix, event: Event) -> StreamCommand | None:
        """Returns the command in a Matrix event, or None if it has none.

        The sender's app can put anything in an event's content, so its shape is checked.
        """
        command: Command | None
        match event["type"], event["content"]:
            case "m.reaction", {"m.relates_to": {"event_id": str(parent_id), "key": str(key)}}:
                command = ACK if key.rstrip("\ufe0f") == EYES else None
            case _, {"m.relates_to": {"rel_type": "m.replace"}}:
                return None
            case _, {
                "msgtype": "m.text",
                "body": str(body),
                "m.relates_to": {"rel_type": "m.thread", "event_id": str(parent_id)}
                | {"m.in_reply_to": {"event_id": str(parent_id)}},
            }:
                command = self._command(body, str(event["content"].get("formatted_body", "")))
            case _:
                return None
        author = Author(event["sender"], [event["sender"].removeprefix("@")])
        at = event["origin_server_ts"] / 1000
        return StreamCommand(event["event_id"], client.destination, parent_id, command, author, at) if command else None

    def _command(self, body: str, formatted: str) -> Command | None:
        formatted = _QUOTED_HTML.sub("", formatted).lstrip()
        if formatted.startswith(("<pre", "<blockquote")):
            return None
        pills = {html.unescape(name): unquote(user) for user, name in _PILL.findall(formatted)}
        our_pills = [name for name, user in pills.items() if user == self._our_id]
        command = parse_command(_QUOTED_BODY.sub("", body), [self._our_id, *our_pills])
        if command and command.verb is Verb.ASSIGN:
            # The plain body has only the display name of whoever is mentioned.
            return command._replace(remark=pills.get(command.remark.rstrip(": "), command.remark))
        return command
