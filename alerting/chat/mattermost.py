"""Mattermost's API v4. Messages go as Markdown."""

import re
from itertools import groupby
from typing import Any

from alerting.chat.api import Answer, ApiClient
from alerting.chat.client import ChatError, MessageGone, MessageRefused, Pace
from alerting.chat.markup import Message, Span, blocks, disarm
from alerting.chat.shorten import shorten

MAX_CHARACTERS = 16_383
_ACTIVE = re.compile(r"[\\`*_\[\]<>#|~&$!]")
_LIST_OR_RULE = re.compile(r"^(\d*)([-+=]|(?<=\d)[.)](?!\S))", re.MULTILINE)
_INDENT = re.compile(r"^[ \t]+", re.MULTILINE)
_LINE_CONTENT = re.compile(r"\S(?:.*\S)?")


class Mattermost(ApiClient):
    default_pace = Pace(burst=20, per_minute=300)

    def post(self, message: Message, nonce: str, root_id: str | None = None) -> str:
        post = {"channel_id": self.channel, "message": self._text(message), "root_id": root_id or ""}
        return str(self._body(self.request("POST", "/api/v4/posts", json=post | {"pending_post_id": nonce}))["id"])

    def edit(self, message: Message, nonce: str, message_id: str) -> None:
        answer = self.request("PUT", f"/api/v4/posts/{message_id}/patch", json={"message": self._text(message)})
        error = str(answer.body.get("id"))
        # A post that was deleted is answered with a lack of permission, as is one that is too old to edit.
        if answer.status >= 400 and ("permissions" in error or error == "app.post.get.app_error"):
            raise MessageGone(self.describe(error))
        self._body(answer)

    def check(self) -> str:
        user = self._body(self.request("GET", "/api/v4/users/me"))
        channel = self._body(self.request("GET", f"/api/v4/channels/{self.channel}"))
        self._body(self.request("GET", f"/api/v4/channels/{self.channel}/members/me"))
        if channel.get("delete_at"):
            raise ChatError(self.describe("the channel is archived; unarchive it, or change chat.channel"))
        return f"mattermost: {user.get('username')} is in ~{channel.get('name')}"

    def _text(self, message: Message) -> str:
        return _markdown(
            shorten(self.with_known_handles(message), lambda short: len(_markdown(short)) <= MAX_CHARACTERS)
        )

    def _body(self, answer: Answer) -> dict[str, Any]:
        if answer.status in (200, 201) and answer.body:
            return answer.body
        error, cause = str(answer.body.get("id")), answer.body.get("message")
        if "root_id" in error:
            raise MessageGone(self.describe(cause))
        if error.startswith(("model.post.is_valid.msg", "model.post.is_valid.message_length")):
            raise MessageRefused(self.describe(cause))
        if cause and answer.status in (403, 404):
            raise ChatError(self.describe(f"{cause} Check chat.channel, and add the bot to its team and to it"))
        raise self.fault(answer, cause)


def _markdown(message: Message) -> str:
    return "\n".join(_fenced(block[0].text) if block[0].pre else _paragraph(block) for block in blocks(message))


def _backticks(text: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])


def _fenced(text: str) -> str:
    fence = _backticks(text, 3)
    return f"{fence}\n{text}\n{fence}"


def _paragraph(spans: Message) -> str:
    text = "".join(
        _emphasised("".join(map(_inline, run)), "*" * stars)
        for stars, run in groupby(spans, lambda span: 2 * span.bold + span.italic)
    )
    text = _INDENT.sub(lambda indent: "\u00a0" * len(indent[0]), text)
    return _LIST_OR_RULE.sub(r"\1\\\2", text)


def _emphasised(text: str, stars: str) -> str:
    """Emphasis cannot span lines, nor begin or end with a space."""
    return _LINE_CONTENT.sub(lambda line: stars + line[0] + stars, text)


def _inline(span: Span) -> str:
    if span.who:
        return f"@{span.who}"
    text = span.text.replace("\n", " ") if span.code or span.url else span.text
    if span.code:
        ticks = _backticks(text, 1)
        text = f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"
    else:
        text = _ACTIVE.sub(r"\\\g<0>", disarm(text))
    return f"[{text}]({span.url})" if span.url else text
