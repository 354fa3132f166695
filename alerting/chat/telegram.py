"""The Telegram client. Messages are sent as plain text with a list of styled ranges, so nothing needs escaping."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from alerting.chat.api import ApiClient
from alerting.chat.client import ChatError, MessageFailed, MessageGone, MessageRefused, Pace, Unreachable
from alerting.chat.markup import Message, Span, disarm, on_own_lines, text_of
from alerting.chat.settings import ChatSettings
from alerting.chat.shorten import shorten

MAX_UNITS = 4096
ONE_READER = "a bot has only one reader, so give this service a bot of its own, or set chat.listen to false"
_DOTTED_HOST = re.compile(r"\w+://[^/?#:]+\.")
_GONE = re.compile("message to edit not found|message can't be edited|message_id_invalid")
_REFUSED = re.compile("too.long|entit|text is empty|text must be|user not found")
_NOT_A_MEMBER = "check chat.channel, and add the bot to the chat with the right to post"
_GENERAL_TOPIC = 1
_TOPIC_IS_SHUT = re.compile("message thread not found|topic_closed|topic_deleted")


class SecondReaderError(ChatError):
    """Another program polls the same bot. Telegram gives each update to only one of the two, so commands get lost."""


class Telegram(ApiClient):
    # Telegram allows a bot 20 messages a minute in a group.
    default_pace = Pace(burst=1, per_minute=19)
    token_in_header = False

    def __init__(self, settings: ChatSettings) -> None:
        super().__init__(settings)
        self.chat_id, _, topic = self.channel.partition("/")
        self._topic = int(topic) if topic else None
        # The topics of a group share its rate limit.
        self.pace_shared_by = f"{self.kind} {self.chat_id}"

    def post(self, message: Message, nonce: str, root_id: str | None = None) -> str:
        content = self._content(message)
        # Telegram refuses the id of General, which is the default.
        if self._topic not in (None, _GENERAL_TOPIC):
            content["message_thread_id"] = self._topic
        if root_id:
            content["reply_parameters"] = {"message_id": int(root_id), "allow_sending_without_reply": True}
        return str(self.call("sendMessage", content)["message_id"])

    def edit(self, message: Message, nonce: str, message_id: str) -> None:
        self.call("editMessageText", self._content(message) | {"message_id": int(message_id)})

    def check(self) -> str:
        bot = self.call("getMe", {})
        member = self.call("getChatMember", {"chat_id": self.chat_id, "user_id": bot["id"]})
        rights = member.get("can_send_messages"), member.get("can_post_messages")
        if member.get("status") in ("left", "kicked") or False in rights:
            raise ChatError(self.describe(f"{bot.get('username')} cannot post; {_NOT_A_MEMBER}"))
        chat, found = self.chat(), f"telegram: {bot.get('username')} is in {self.channel}"
        if self._topic and not chat.get("is_forum") and chat["type"] != "private":
            raise ChatError(self.describe(f"the chat has no topics; set chat.channel to {self.chat_id}"))
        if chat.get("is_forum") and not self._topic:
            return f"{found}, and posts to the topic General; for another, set chat.channel to {self.chat_id}/TOPIC_ID"
        return found

    def chat(self) -> dict[str, Any]:
        return dict(self.call("getChat", {"chat_id": self.chat_id}))

    def unreachable(self, handles: Collection[str]) -> Unreachable:
        inside = {handle: self._is_member(handle.removeprefix("@")) for handle in sorted(handles)}
        unknown = ", ".join(handle for handle in inside if inside[handle] is None)
        doubt = f"telegram cannot look for {unknown}: that takes a numeric ID, and a bot that is an administrator"
        return Unreachable([handle for handle in inside if inside[handle] is False], doubt if unknown else "")

    def _is_member(self, user: str) -> bool | None:
        if not user.isdigit():
            return None
        try:
            member = self.call("getChatMember", {"chat_id": self.chat_id, "user_id": int(user)})
        except (MessageFailed, MessageRefused):
            # "Not found" is also said of members whom the bot has not seen lately.
            return None
        return member["status"] not in ("left", "kicked") and member.get("is_member") is not False

    def _content(self, message: Message) -> dict[str, Any]:
        message = shorten(self.with_known_handles(message), lambda short: _units(_styled(short)["text"]) <= MAX_UNITS)
        return {"chat_id": self.chat_id, "link_preview_options": {"is_disabled": True}, **_styled(message)}

    def call(self, method: str, arguments: dict[str, Any]) -> Any:
        answer = self.request("POST", f"/bot{quote(self.token, safe=':')}/{method}", json=arguments)
        cause, hints = answer.body.get("description", ""), answer.body.get("parameters", {})
        if answer.body.get("ok") or "message is not modified" in cause:
            return answer.body.get("result")
        if new_id := hints.get("migrate_to_chat_id"):
            raise ChatError(self.describe(f"the group has a new id; set chat.channel to {new_id}"))
        if answer.status == 400 and _GONE.search(cause.lower()):
            raise MessageGone(self.describe(cause))
        if answer.status == 400 and _REFUSED.search(cause.lower()):
            raise MessageRefused(self.describe(cause))
        if cause and (answer.status == 403 or "chat not found" in cause or "rights" in cause):
            raise ChatError(self.describe(f"{cause}; {_NOT_A_MEMBER}"))
        if _TOPIC_IS_SHUT.search(cause.lower()):
            raise ChatError(self.describe(f"{cause}; reopen the topic, or name another in chat.channel"))
        if cause and answer.status == 409:
            conflict = SecondReaderError if "other getUpdates" in cause else ChatError
            raise conflict(self.describe(f"{cause}; {ONE_READER}"))
        if cause and answer.status == 404:
            raise ChatError(self.describe(f"{cause}; check chat.token"))
        raise self.fault(replace(answer, retry_after=hints.get("retry_after", answer.retry_after)), cause)


def _units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def _styled(message: Message) -> dict[str, Any]:
    texts, entities, offset = [], [], 0
    for span in map(_as_telegram_takes_it, on_own_lines(message)):
        place = {"offset": offset, "length": _units(span.text)}
        if span.url:
            entities.append({"type": "text_link", "url": span.url, **place})
        # Code can be neither inside nor around another style.
        styles = ("code",) if span.code and not span.url else ("bold", "italic", "pre")
        entities += [{"type": style, **place} for style in styles if getattr(span, style)]
        texts.append(span.text)
        offset += place["length"]
    return {"text": "".join(texts), "entities": entities}


def _as_telegram_takes_it(span: Span) -> Span:
    if span.who:
        return Span(disarm(span.text), url=f"tg://user?id={span.who}") if span.who.isdigit() else Span(f"@{span.who}")
    if span.url and not _DOTTED_HOST.match(span.url):
        # A link to a host such as `airflow` or `localhost` would have the whole message rejected.
        span = replace(span, text=text_of([span]), url=None)
    return replace(span, text=disarm(span.text))
