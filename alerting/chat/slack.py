"""The Slack client. Messages are sent as rich text, because mrkdwn cannot escape `*`, `_` or a backtick."""

import html
from collections import deque
from collections.abc import Collection, Iterator
from typing import Any

from alerting.chat.api import ApiClient
from alerting.chat.client import ChatError, MessageGone, MessageRefused, Pace, Unreachable
from alerting.chat.markup import Message, Span, blocks, on_own_lines
from alerting.chat.settings import ChatSettings
from alerting.chat.shorten import shorten

# The limit of chat.update, in characters. Counting bytes keeps below it however Slack counts those.
MAX_TEXT = 4000
_PAGE = 999
_REFUSED = ("invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long", "msg_too_long", "no_text")
_GONE = (
    "cannot_reply_to_message",
    "cant_update_message",
    "edit_window_closed",
    "message_not_found",
    "thread_not_found",
)
_NO_REPLIES = ("restricted_action_non_threadable_channel", "restricted_action_thread_locked")
_MEMBERS_SCOPE = "the scope channels:read or groups:read"
_REMEDIES = {
    **dict.fromkeys(
        ("account_inactive", "invalid_auth", "not_authed", "token_expired", "token_revoked"), "check chat.token"
    ),
    "channel_not_found": "check chat.channel, and invite the app to it",
    "is_archived": "unarchive the channel, or change chat.channel",
    "not_in_channel": "invite the app to the channel",
    **dict.fromkeys(
        ("restricted_action", "restricted_action_read_only_channel", "restricted_action_thread_only_channel"),
        "let the app post in the channel, or change chat.channel",
    ),
}
_HISTORY_SCOPE = "channels:history (groups:history for a private channel)"
_SCOPES = {"conversations.history": _HISTORY_SCOPE, "conversations.replies": _HISTORY_SCOPE}


class Slack(ApiClient):
    default_pace = Pace(burst=1, per_minute=50)

    def __init__(self, settings: ChatSettings) -> None:
        super().__init__(settings)
        # Threads that accept no replies. Without this list, a refused reply could use up the rate limit before each
        # retry.
        self._closed_threads: deque[str] = deque(maxlen=100)

    def post(self, message: Message, nonce: str, root_id: str | None = None) -> str:
        """Posts the message and returns its id. If the thread accepts no replies, it is posted in the channel."""
        content = self._content(message) | {"unfurl_links": False, "unfurl_media": False, "mrkdwn": False}
        if root_id and root_id not in self._closed_threads:
            reply = self.call("chat.postMessage", tolerated=_NO_REPLIES, json=content | {"thread_ts": root_id})
            if reply["ok"]:
                return str(reply["ts"])
            self._closed_threads.append(root_id)
        return str(self.call("chat.postMessage", json=content)["ts"])

    def edit(self, message: Message, nonce: str, message_id: str) -> None:
        self.call("chat.update", json=self._content(message) | {"ts": message_id})

    def check(self) -> str:
        user = self.call("auth.test").get("user")
        found = self.call("conversations.info", tolerated=["missing_scope"], data={"channel": self.channel})
        if not (channel := found.get("channel")):
            return f"slack knows the token as {user}; checking the channel needs {_MEMBERS_SCOPE}"
        if channel.get("is_archived"):
            raise self._needs_person("is_archived")
        if channel.get("is_member") is False:
            raise self._needs_person("not_in_channel")
        return f"slack: {user} is in #{channel.get('name')}"

    def unreachable(self, handles: Collection[str]) -> Unreachable:
        if (members := self.members()) is None:
            return Unreachable([], f"listing the channel's members needs {_MEMBERS_SCOPE}")
        people = [handle for handle in handles if not handle.removeprefix("@").startswith("S")]
        return Unreachable(sorted(handle for handle in people if handle.removeprefix("@") not in members))

    def members(self) -> set[str] | None:
        """Returns the ids of the channel's members, or None if the token lacks the scope to list them."""
        pages = list(self.pages("conversations.members", tolerated=["missing_scope"]))
        return {member for page in pages for member in page["members"]} if pages[-1]["ok"] else None

    def pages(self, method: str, tolerated: Collection[str] = (), **arguments: str) -> Iterator[dict[str, Any]]:
        query = {"channel": self.channel, "limit": _PAGE, **arguments}
        while True:
            yield (page := self.call(method, tolerated, data=query))
            if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                return
            query["cursor"] = cursor

    def _content(self, message: Message) -> dict[str, Any]:
        message = shorten(self.with_known_handles(message), lambda short: len(_summary(short).encode()) <= MAX_TEXT)
        sections = [
            {
                "type": "rich_text_preformatted" if block[0].pre else "rich_text_section",
                "elements": list(map(_element, block)),
            }
            for block in blocks(message)
        ]
        return {
            "channel": self.channel,
            "text": _summary(message),
            "blocks": [{"type": "rich_text", "elements": sections}],
            "parse": "none",
        }

    def call(self, method: str, tolerated: Collection[str] = (), **options: Any) -> dict[str, Any]:
        answer = self.request("POST", f"/{method}", **options)
        error = answer.body.get("error")
        if answer.status == 200 and (answer.body.get("ok") or error in tolerated):
            return answer.body
        if error == "missing_scope":
            raise ChatError(self.describe(f"{error}; give the app the scope {_SCOPES.get(method, 'chat:write')}"))
        if error in _REFUSED:
            raise MessageRefused(self.describe(error))
        if error in _GONE:
            raise MessageGone(self.describe(error))
        raise self._needs_person(error) if error in _REMEDIES else self.fault(answer, error)

    def _needs_person(self, error: str) -> ChatError:
        return ChatError(self.describe(f"{error}; {_REMEDIES[error]}"))


def _element(span: Span) -> dict[str, Any]:
    if span.who:
        kind = "usergroup" if span.who.startswith("S") else "user"
        return {"type": kind, f"{kind}_id": span.who}
    element: dict[str, Any] = {"type": "link", "url": span.url} if span.url else {"type": "text"}
    style = {name: True for name in ("bold", "italic", "code") if getattr(span, name)}
    return element | {"text": span.text} | ({"style": style} if style else {})


def _summary(message: Message) -> str:
    """Returns the message's fallback text, which Slack shows in notifications and to screen readers."""
    return "".join(map(_summary_part, on_own_lines(message)))


def _summary_part(span: Span) -> str:
    if span.who:
        return f"<!subteam^{span.who}>" if span.who.startswith("S") else f"<@{span.who}>"
    text = html.escape(span.text, quote=False)
    return f"<{html.escape(span.url)}|{text}>" if span.url else text
