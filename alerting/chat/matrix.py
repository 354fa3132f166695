"""The Matrix client. Messages are sent as HTML, and only the people in `m.mentions` are notified."""

import html
import json
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from alerting.chat.api import ApiClient
from alerting.chat.client import ChatError, MessageGone, MessageRefused, Pace, Unreachable
from alerting.chat.markup import Message, Span, blocks, text_of
from alerting.chat.shorten import shorten

# An event has 65,536 bytes, of which the server needs some for ids, hashes and signatures.
MAX_CONTENT_BYTES = 60_000
_JOIN = "check chat.channel, and let the bot join the room and send to it"

Content = dict[str, Any]


class Matrix(ApiClient):
    # By default Synapse allows a burst of 10, then 12 a minute.
    default_pace = Pace(burst=9, per_minute=12)
    pace_is_per_token = True

    @property
    def room_path(self) -> str:
        return f"/rooms/{quote(self.channel, safe='')}"

    def post(self, message: Message, nonce: str, root_id: str | None = None) -> str:
        fallback = {"is_falling_back": True, "m.in_reply_to": {"event_id": root_id}}
        thread = {"m.relates_to": {"rel_type": "m.thread", "event_id": root_id, **fallback}} if root_id else {}
        return self._send(message, nonce, lambda short: _content(short) | thread)

    def edit(self, message: Message, nonce: str, message_id: str) -> None:
        self._send(message, nonce, lambda short: _replacement(short, message_id))

    def check(self) -> str:
        user = self.call("GET", "/account/whoami").get("user_id")
        if self.channel not in self.call("GET", "/joined_rooms").get("joined_rooms", ()):
            raise ChatError(self.describe(f"{user} is not in {self.channel}; {_JOIN}"))
        return f"matrix: {user} is in {self.channel}"

    def unreachable(self, handles: Collection[str]) -> Unreachable:
        joined = self.call("GET", f"{self.room_path}/joined_members")["joined"]
        return Unreachable(sorted(handle for handle in handles if f"@{handle.removeprefix('@')}" not in joined))

    def _send(self, message: Message, nonce: str, build: Callable[[Message], Content]) -> str:
        message = shorten(self.with_known_handles(message), lambda short: _size(build(short)) <= MAX_CONTENT_BYTES)
        path = f"{self.room_path}/send/m.room.message/{nonce}"
        return str(self.call("PUT", path, json=build(message))["event_id"])

    def call(self, method: str, path: str, **options: Any) -> dict[str, Any]:
        answer = self.request(method, f"/_matrix/client/v3{path}", **options)
        if answer.status == 200 and answer.body:
            return answer.body
        code, cause = answer.body.get("errcode"), answer.body.get("error")
        if answer.status == 400 and code == "M_BAD_JSON":
            raise MessageRefused(self.describe(cause))
        if answer.status == 400 and "relation" in str(cause).lower():
            raise MessageGone(self.describe(cause))
        if answer.status == 403 and code:
            raise ChatError(self.describe(f"{cause}; {_JOIN}"))
        wait = answer.retry_after or answer.body.get("retry_after_ms", 0) / 1000
        raise self.fault(replace(answer, retry_after=wait), cause)


def _size(content: Content) -> int:
    return len(json.dumps(content, ensure_ascii=False).encode())


def _content(message: Message) -> Content:
    mentioned = sorted({f"@{span.who}" for span in message if span.who})
    return {
        # Not m.notice, which highlights nobody.
        "msgtype": "m.text",
        "body": text_of(message),
        "format": "org.matrix.custom.html",
        "formatted_body": "".join(_html(span) for block in blocks(message) for span in block),
        # Without this key, even when it is empty, "@room" in the body would alert everybody.
        "m.mentions": {"user_ids": mentioned} if mentioned else {},
    }


def _replacement(message: Message, event_id: str) -> Content:
    return {
        "msgtype": "m.text",
        "body": f"* {text_of(message)}",
        "m.mentions": {},
        "m.new_content": _content(message),
        "m.relates_to": {"rel_type": "m.replace", "event_id": event_id},
    }


def _html(span: Span) -> str:
    text = html.escape(span.text, quote=False)
    if span.pre:
        return f"<pre><code>{text}</code></pre>"
    text = text.replace("\n", "<br>")
    for tag, wanted in (("code", span.code), ("i", span.italic), ("b", span.bold)):
        text = f"<{tag}>{text}</{tag}>" if wanted else text
    url = f"https://matrix.to/#/@{quote(span.who, safe=':')}" if span.who else span.url
    return f'<a href="{html.escape(url)}">{text}</a>' if url else text
