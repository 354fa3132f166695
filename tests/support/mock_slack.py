"""Slack's Web API, by its method reference."""

import html
import re

from tests.support.chat_posts import EMOJI_NAMES, EVERYONE, Post, Said, View
from tests.support.chat_server import MockChat, Reply

_SCOPES = {
    "chat.postMessage": "chat:write",
    "chat.update": "chat:write",
    "conversations.history": "channels:history",
    "conversations.info": "channels:read",
    "conversations.members": "channels:read",
    "conversations.replies": "channels:history",
    "users.info": "users:read",
}
# For each method, over all of an app's channels.
_PER_MINUTE = {"conversations.history": 50, "conversations.info": 50, "conversations.replies": 50}
_HIGHEST_TIER = 100


class MockSlack(MockChat):
    KIND, CHANNEL, DUTY = "slack", "C0123", "U0123"
    LIMITS = ((1, 1),)
    BYSTANDER, BOT, OTHER_BOT = "U0777", "U0B01", "U0B02"
    MEMBERS = ("U0456", "U1", "U2")

    def __init__(self, rate_limited=False):
        super().__init__(rate_limited)
        self.scopes = set(_SCOPES.values())
        self.page_size = 1000
        """Slack may return fewer items than were asked for."""
        self.thread_error = None
        """The answer to any reply."""

    def too_many_requests(self, seconds):
        return Reply(429, {"ok": False, "error": "ratelimited"}, (("Retry-After", seconds),))

    def serve(self, method, path, bearer, body):
        result = self._result(path[1:], body) if bearer == self.token else "invalid_auth"
        return Reply(200, {"ok": False, "error": result} if isinstance(result, str) else {"ok": True, **result})

    def _new_id(self):
        return f"{int(self.clock())}.{next(self._numbers):05}0"

    def _too_many_reads(self, path):
        return self._over_limit({path: [(_PER_MINUTE.get(path[1:], _HIGHEST_TIER), 60)]})

    def _result(self, method, body):
        if method == "auth.test":
            return {"user": "oncall", "user_id": self.BOT}
        if _SCOPES[method] not in self.scopes:
            return "missing_scope"
        if method == "users.info":
            profile = {"display_name": f"name of {body['user']}"}
            return {"user": {"is_bot": body["user"] in (self.BOT, self.OTHER_BOT), "profile": profile}}
        if body["channel"] not in self.joined:
            return "channel_not_found"
        if method == "conversations.info":
            return {"channel": {"name": "data", "is_member": self.joined[body["channel"]], "is_archived": False}}
        if method == "conversations.members":
            return self._page("members", sorted(self._members[body["channel"]]), body)
        if not self.joined[body["channel"]]:
            return "not_in_channel"
        if method.startswith("conversations."):
            return {"conversations.history": self._history, "conversations.replies": self._replies}[method](body)
        if not (read := self._read(body)):
            return "invalid_blocks"
        return {"chat.postMessage": self._post, "chat.update": self._update}[method](body, *read)

    def _history(self, body):
        roots = [post for post in self._posts.values() if post.channel == body["channel"] and not post.root]
        newest_first = [root for root in reversed(roots) if root.id >= body.get("oldest", "")]
        newest_first = [root for root in newest_first if float(root.id) <= float(body.get("latest", "inf"))]
        # With only `oldest`, pages begin there. Each page is still newest first (slackhq/slack-api-docs, issue 4).
        order = -1 if "oldest" in body and "latest" not in body else 1
        page = self._page("messages", newest_first[::order], body)
        return page | {"messages": list(map(self._shown, page["messages"][::order]))}

    def _replies(self, body):
        if not self._post_in(body["channel"], body["ts"]):
            return "thread_not_found"
        return self._page("messages", list(map(self._shown, self._thread(body["ts"]))), body)

    def _page(self, name, items, body):
        start = int(body.get("cursor", 0))
        end = start + min(int(body.get("limit", 100)), self.page_size)
        return {name: items[start:end], "response_metadata": {"next_cursor": str(end) if end < len(items) else ""}}

    def _shown(self, message):
        user = message.by if isinstance(message, Said) else self.BOT
        text = re.sub(r"&lt;(@\w+)&gt;", r"<\1>", html.escape(message.text, quote=False))
        shown = {"type": "message", "ts": message.id, "user": user, "text": text}
        if user in (self.BOT, self.OTHER_BOT):
            shown["bot_id"] = f"B{user[1:]}"
        if message.edited if isinstance(message, Said) else message.edits:
            shown["edited"] = {"user": user}
        if not message.root and (replies := self._thread(message.id)[1:]):
            shown["latest_reply"] = replies[-1].id
        for emoji, name in EMOJI_NAMES.items():
            if users := [reaction.by for reaction in self._reactions_to(message.id) if reaction.emoji == emoji]:
                shown.setdefault("reactions", []).append({"name": name, "users": users, "count": len(users)})
        return shown

    def _post(self, body, view, alerted):
        root = self._post_in(body["channel"], body.get("thread_ts"))
        if "thread_ts" in body and (self.thread_error or root is None or root.root):
            return self.thread_error or "cannot_reply_to_message"
        ts = self._new_id()
        self._posts[ts] = Post(ts, root and root.id, view, alerted - self._absent[body["channel"]], body["channel"])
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
