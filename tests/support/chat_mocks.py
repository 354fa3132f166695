"""Slack, Mattermost and Telegram on loopback, with the limits and errors that their references and sources give."""

import re
import time
from urllib.parse import urlsplit

from markdown_it import MarkdownIt

from tests.support.chat_posts import EVERYONE, Post, View, read_html
from tests.support.chat_server import MockChat, Reply


class MockSlack(MockChat):
    KIND, CHANNEL, DUTY = "slack", "C0123", "U0123"
    LIMITS = ((1, 1),)
    can_read_channels = True

    def too_many_requests(self, seconds):
        return Reply(429, {"ok": False, "error": "ratelimited"}, (("Retry-After", seconds),))

    def serve(self, method, path, bearer, body):
        result = self._result(path[1:], body) if bearer == self.token else "invalid_auth"
        return Reply(200, {"ok": False, "error": result} if isinstance(result, str) else {"ok": True, **result})

    def _result(self, method, body):
        if method == "auth.test":
            return {"user": "oncall"}
        if method == "conversations.info" and not self.can_read_channels:
            return "missing_scope"
        if body["channel"] not in self.joined:
            return "channel_not_found"
        if method == "conversations.info":
            return {"channel": {"name": "data", "is_member": self.joined[body["channel"]], "is_archived": False}}
        if not self.joined[body["channel"]]:
            return "not_in_channel"
        if not (read := self._read(body)):
            return "invalid_blocks"
        return {"chat.postMessage": self._post, "chat.update": self._update}[method](body, *read)

    def _post(self, body, view, alerted):
        root = self._post_in(body["channel"], body.get("thread_ts"))
        if "thread_ts" in body and (root is None or root.root):
            return "cannot_reply_to_message"
        ts = f"1798690000.{next(self._numbers):05}0"
        self._posts[ts] = Post(ts, root and root.id, view, alerted, body["channel"])
        return {"ts": ts, "channel": body["channel"]}

    def _update(self, body, view, _):
        if len(body["text"]) > 4000:
            return "msg_too_long"
        if not self._post_in(body["channel"], body["ts"]):
            return "message_not_found"
        self._posts[body["ts"]].edit(view)
        return {"ts": body["ts"]}

    def _read(self, body):
        view = View()
        alerted = {who or EVERYONE for who in re.findall(r"<(?:@|!subteam\^)(\w+)|<!", body["text"])}
        if body.get("parse") != "none" and re.search("@(channel|here|everyone)", body["text"]):
            alerted.add(EVERYONE)
        for section in body["blocks"][0]["elements"]:
            pre = ["pre"] if section["type"] == "rich_text_preformatted" else []
            for element in section["elements"]:
                who = element.get("user_id") or element.get("usergroup_id")
                if not (re.fullmatch("[SUW][A-Z0-9]+", who) if who else element.get("text")):
                    return None
                view.add(f"@{who}" if who else element["text"], [*pre, *element.get("style", ())])
                view.links += [element["url"]] if element["type"] == "link" else []
                alerted |= {who} if who else set()
            view.add("\n")
        return view, alerted


class MockMattermost(MockChat):
    KIND, CHANNEL, DUTY = "mattermost", "c" * 26, "duty_a"
    LIMITS = TOKEN_LIMITS = ((110, 1), (200, 10))
    max_characters = 16_383

    def __init__(self, rate_limited=False):
        super().__init__(rate_limited)
        self._pending = {}
        self._markdown = MarkdownIt("commonmark").enable(["strikethrough", "table"])

    def too_many_requests(self, seconds):
        return Reply(429, "limit exceeded\n", (("Retry-After", seconds),))

    def serve(self, method, path, bearer, body):
        path = path.removeprefix("/api/v4/")
        if bearer != self.token:
            return self._error(401, "api.context.session_expired.app_error")
        if path == "users/me":
            return Reply(200, {"id": "b" * 26, "username": "oncall"})
        if path.startswith("channels/") and path.split("/")[1] not in self.joined:
            return self._error(404, "app.channel.get.app_error")
        if not self.joined.get(
            path.split("/")[1] if path.startswith("channels/") else body.get("channel_id"), method == "PUT"
        ):
            return self._error(403, "api.context.permissions.app_error")
        if path.startswith("channels/"):
            return Reply(200, {"name": "data", "delete_at": 0})
        if len(body["message"]) > self.max_characters:
            return self._error(400, "model.post.is_valid.message_length.app_error")
        if (method, path) == ("POST", "posts"):
            return self._create(body)
        post = self._posts.get(re.fullmatch(r"posts/(\w+)/patch", path)[1])
        if post is None or not self.joined[post.channel]:
            return self._error(403, "api.context.permissions.app_error")
        post.edit(read_html(self._markdown.render(body["message"])))
        return Reply(200, {"id": post.id})

    def _create(self, body):
        first_id, at = self._pending.get(body.get("pending_post_id"), (None, 0))
        if first_id and time.monotonic() - at < 30:
            return Reply(201, {"id": first_id})
        root = self._post_in(body["channel_id"], body.get("root_id"))
        if body.get("root_id") and (root is None or root.root):
            return self._error(400, "api.post.create_post.root_id.app_error")
        view, post_id = read_html(self._markdown.render(body["message"])), f"{next(self._numbers):026}"
        self._posts[post_id] = Post(
            post_id, root and root.id, view, self._mentions(body["message"]), body["channel_id"]
        )
        if body.get("pending_post_id"):
            self._pending[body["pending_post_id"]] = post_id, time.monotonic()
        return Reply(201, {"id": post_id})

    def _mentions(self, message):
        """Only text nodes are searched."""
        nodes = [
            node for block in self._markdown.parse(message) for node in block.children or () if node.type == "text"
        ]
        names = {name.rstrip(".").lower() for node in nodes for name in re.findall(r"@([\w.-]+)", node.content)}
        return {EVERYONE if name in ("all", "channel", "here") else name for name in names}

    @staticmethod
    def _error(status, error):
        return Reply(status, {"id": error, "message": f"{error}.", "status_code": status})


class MockTelegram(MockChat):
    KIND, CHANNEL, DUTY = "telegram", "-1001234", "duty_a"
    LIMITS = ((1, 1), (20, 60))
    TOKEN_LIMITS = ((30, 1),)

    def too_many_requests(self, seconds):
        return self._error(429, f"Too Many Requests: retry after {seconds}", retry_after=seconds)

    def serve(self, method, path, bearer, body):
        _, bot, method = path.split("/")
        if bot != f"bot{self.token}":
            return self._error(401, "Unauthorized")
        if method == "getMe":
            return self._ok(id=42, username="oncall_bot")
        if body["chat_id"] not in self.joined:
            return self._error(400, "Bad Request: chat not found")
        if not self.joined[body["chat_id"]]:
            return self._error(403, "Forbidden: bot was kicked from the supergroup chat")
        if method == "getChatMember":
            return self._ok(status="member")
        if fault := self._fault(body):
            return self._error(400, f"Bad Request: {fault}")
        return {"sendMessage": self._send, "editMessageText": self._edit}[method](body, *self._read(body))

    def _send(self, body, view, alerted):
        reply = body.get("reply_parameters", {})
        root = self._post_in(body["chat_id"], str(reply.get("message_id")))
        if reply and root is None and not reply.get("allow_sending_without_reply"):
            return self._error(400, "Bad Request: message to be replied not found")
        number = next(self._numbers)
        self._posts[str(number)] = Post(str(number), root and root.id, view, alerted, body["chat_id"])
        return self._ok(message_id=number)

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


MOCKS = {mock.KIND: mock for mock in (MockSlack, MockMattermost, MockTelegram)}
