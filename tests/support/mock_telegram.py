"""Telegram's Bot API, by its reference and its server's source."""

import re
import threading
from urllib.parse import urlsplit

from tests.support.chat_posts import Post, View
from tests.support.chat_server import MockChat, Reply


def _typed(text):
    """The apps turn the marks of a block of code or a quotation into an entity."""
    for pattern, style in ((r"```\n(.*)\n```", "pre"), (r"> (.*)", "blockquote")):
        if found := re.fullmatch(pattern, text, re.DOTALL):
            return {"text": found[1], "entities": [{"type": style, "offset": 0, "length": len(found[1])}]}
    return {"text": text}


class MockTelegram(MockChat):
    KIND, CHANNEL, DUTY = "telegram", "-1001234", "duty_a"
    LIMITS = ((1, 1), (20, 60))
    TOKEN_LIMITS = ((30, 1),)
    BYSTANDER, BOT, OTHER_BOT = "bystander", "oncall_bot", "other_bot"
    IDS = ((BOT, 42), (OTHER_BOT, 43), (DUTY, 777), (BYSTANDER, 778))

    def __init__(self, rate_limited=False):
        super().__init__(rate_limited)
        self.is_administrator = True
        self.chat_type = "supergroup"
        self.topics = None
        """For a forum, the ids of its open topics besides General."""
        self.topic_of = {}
        """By the id of a message. None is General."""
        self.second = 0.002
        """How long one second of a long poll really takes."""
        self.long_poll = None
        """Stands for the request that is waiting."""
        self._news = threading.Condition(self._lock)
        self.webhook = ""
        self.next_update_id = 5000
        self.updates = []
        # Reactions must be asked for, and arrive only from then on.
        self._allowed = ["message", "edited_message"]

    def too_many_requests(self, seconds):
        return self._error(429, f"Too Many Requests: retry after {seconds}", retry_after=seconds)

    def serve(self, method, path, bearer, body):
        _, bot, method = path.split("/")
        if bot != f"bot{self.token}":
            return self._error(401, "Unauthorized")
        if method == "getMe":
            return self._ok(**self._user(self.BOT))
        if method == "getWebhookInfo":
            return self._ok(url=self.webhook)
        if method == "getUpdates":
            return self._get_updates(body)
        if body["chat_id"] not in self.joined:
            return self._error(400, "Bad Request: chat not found")
        if not self.joined[body["chat_id"]]:
            return self._error(403, "Forbidden: bot was kicked from the supergroup chat")
        if method == "getChat":
            return self._ok(type=self.chat_type, **({"is_forum": True} if self.topics else {}))
        if "message_thread_id" in body and body["message_thread_id"] not in (self.topics or ()):
            return self._error(400, "Bad Request: message thread not found")
        if method == "getChatMember":
            return self._member(body["chat_id"], body["user_id"])
        if fault := self._fault(body):
            return self._error(400, f"Bad Request: {fault}")
        return {"sendMessage": self._send, "editMessageText": self._edit}[method](body, *self._read(body))

    def _new_id(self):
        return str(next(self._numbers))

    def _user(self, name):
        return {"id": dict(self.IDS)[name], "username": name, "first_name": name, "is_bot": name.endswith("_bot")}

    def _member(self, channel, user_id):
        name = {number: name for name, number in self.IDS}.get(user_id)
        if name is None:
            return self._error(400, "Bad Request: member not found")
        if name == self.BOT and self.is_administrator:
            return self._ok(status="administrator")
        return self._ok(status="member" if name in self._members[channel] else "left")

    def _get_updates(self, body):
        if self.webhook:
            return self._error(409, "Conflict: can't use getUpdates method while webhook is active")
        self._allowed = body.get("allowed_updates", self._allowed)
        self.updates = [update for update in self.updates if update["update_id"] >= body.get("offset", 0)]
        if body.get("timeout") and not self.updates and self._is_displaced_within(body["timeout"] * self.second):
            cause = "terminated by other getUpdates request; make sure that only one bot instance is running"
            return self._error(409, f"Conflict: {cause}")
        return Reply(200, {"ok": True, "result": self.updates[:100]})

    def _is_displaced_within(self, seconds):
        """The server keeps one waiting request. Requests that do not wait never conflict."""
        self.long_poll = ours = object()
        self._news.notify_all()
        self._news.wait_for(lambda: self.updates or self.long_poll is not ours, seconds)
        if self.long_poll is not ours:
            return True
        self.long_poll = None
        return False

    def _on_said(self, said, parent):
        # In privacy mode a bot gets only the replies to its own messages.
        if isinstance(parent, Post) or self.is_administrator:
            message = {"message_id": int(said.id), "from": self._user(said.by), **_typed(said.text)}
            message["reply_to_message"] = {"message_id": int(parent.id)}
            self._queue("edited_message" if said.edited else "message", said.channel, message)

    def _on_reaction(self, reaction, added):
        emoji = [{"type": "emoji", "emoji": reaction.emoji}]
        change = {"old_reaction": [] if added else emoji, "new_reaction": emoji if added else []}
        if self.is_administrator:
            event = {"message_id": int(reaction.message_id), "user": self._user(reaction.by), **change}
            self._queue("message_reaction", self._message(reaction.message_id).channel, event)

    def _queue(self, kind, channel, event):
        if self.chat_type == "channel":
            kind = {"message_reaction": "message_reaction_count"}.get(kind, "channel_post")
        if kind in self._allowed:
            place = {"chat": {"id": int(channel), "type": self.chat_type}, "date": int(self.clock())}
            self.updates.append({"update_id": self.next_update_id, kind: event | place})
            self.next_update_id += 1
            self._news.notify_all()

    def _send(self, body, view, alerted):
        reply = body.get("reply_parameters", {})
        root = self._post_in(body["chat_id"], str(reply.get("message_id")))
        if reply and root is None and not reply.get("allow_sending_without_reply"):
            return self._error(400, "Bad Request: message to be replied not found")
        number, channel = self._new_id(), body["chat_id"]
        self._posts[number] = Post(number, root and root.id, view, alerted - self._absent[channel], channel)
        self.topic_of[number] = body.get("message_thread_id")
        return self._ok(message_id=int(number))

    def _edit(self, body, view, _):
        if (post := self._post_in(body["chat_id"], str(body["message_id"]))) is None:
            return self._error(400, "Bad Request: message to edit not found")
        if post.view == view:
            return self._error(400, "Bad Request: message is not modified: specified new message content is the same")
        post.edit(view)
        return self._ok(message_id=body["message_id"])

    @staticmethod
    def _fault(body):
        units = len(body["text"].encode("utf-16-le")) // 2
        if not body["text"].strip():
            return "message text is empty"
        if units > 4096:
            return "message is too long"
        for entity in body.get("entities", ()):
            if entity["offset"] + entity["length"] > units:
                return "entity ends after the end of the text"
            url = urlsplit(entity.get("url", "tg:"))
            if url.scheme != "tg" and "." not in url.hostname:
                return f"entity URL '{entity['url']}' is invalid: Wrong HTTP URL"
        return None

    @staticmethod
    def _read(body):
        view, alerted = View(body["text"]), set(re.findall(r"(?<!\w)@(\w+)", body["text"]))
        for entity in body.get("entities", ()):
            text = body["text"].encode("utf-16-le")[2 * entity["offset"] :][: 2 * entity["length"]].decode("utf-16-le")
            if entity["type"] != "text_link":
                view.styled.append((entity["type"], text.replace("\u200b", "")))
            elif entity["url"].startswith("tg://user?id="):
                alerted.add(entity["url"].partition("=")[2])
            else:
                view.links.append(entity["url"])
        return view, alerted

    @staticmethod
    def _ok(**result):
        return Reply(200, {"ok": True, "result": result})

    @staticmethod
    def _error(status, description, **parameters):
        hints = {"parameters": parameters} if parameters else {}
        return Reply(status, {"ok": False, "error_code": status, "description": description, **hints})
