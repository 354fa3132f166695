"""Mattermost's API v4, by its server's source."""

import re

from tests.support.chat_posts import EMOJI_NAMES, EVERYONE, Post, Said
from tests.support.chat_server import MockChat, Reply
from tests.support.mattermost_markdown import COMMONMARK, on_the_web


class MockMattermost(MockChat):
    KIND, CHANNEL, DUTY = "mattermost", "c" * 26, "duty_a"
    BYSTANDER, BOT, OTHER_BOT = "bystander", "oncall", "other_bot"
    LIMITS = TOKEN_LIMITS = ((110, 1), (200, 10))
    max_characters = 16_383

    def __init__(self, rate_limited=False):
        super().__init__(rate_limited)
        self.deactivated = set()
        self.groups = None
        """Names, on a server with a licence."""
        self._pending = {}
        self._updated = {}

    def too_many_requests(self, seconds):
        return Reply(429, "limit exceeded\n", (("Retry-After", seconds),))

    def serve(self, method, path, bearer, body):
        if bearer != self.token:
            return self._error(401, "api.context.session_expired.app_error")
        match path.removeprefix("/api/v4/").split("/"):
            case ["users", "me"]:
                return Reply(200, self._user(self.BOT))
            case ["users", "usernames" | "ids" as key]:
                known = set().union(self._members[self.CHANNEL], *self._members.values(), *self._absent.values())
                users = [user for user in map(self._user, known) if user[key[:-1]] in body]
                return Reply(200, users) if body else self._error(400, "api.context.invalid_body_param.app_error")
            case ["groups"] if self.groups is None:
                return self._error(501, "api.license_error")
            case ["groups"]:
                return Reply(200, [{"name": name} for name in self.groups if body["q"] in name])
            case ["channels", channel, *_] if channel not in self.joined:
                return self._error(404, "app.channel.get.app_error")
            case ["channels", channel, *rest] if self.joined[channel]:
                return Reply(200, self._about_channel(channel, rest, body))
            case ["posts"] if self.joined.get(body["channel_id"]):
                return self._too_long(body) or self._create(body)
            case ["posts", post_id, "thread"] if post_id not in self._posts:
                return self._error(404, "app.post.get.app_error")
            case ["posts", post_id, "thread"] if self.joined[self._posts[post_id].channel]:
                return Reply(200, self._listed(self._thread(post_id)))
            case ["posts", post_id, "patch"] if post_id in self._posts and self.joined[self._posts[post_id].channel]:
                return self._too_long(body) or self._patch(self._posts[post_id], body)
        return self._error(403, "api.context.permissions.app_error")

    def _new_id(self):
        return f"{next(self._numbers):026}"

    def _too_many_reads(self, path):
        return self._over_limit({"token": self.TOKEN_LIMITS})

    def _on_said(self, said, parent):
        self._touch(said.id, said.root)

    def _on_reaction(self, reaction, added):
        self._touch(reaction.message_id)

    def _touch(self, *post_ids):
        now = max([int(self.clock() * 1000), *(at + 1 for at in self._updated.values())])
        self._updated |= dict.fromkeys(filter(None, post_ids), now)

    def _user(self, name):
        state = {"is_bot": name in (self.BOT, self.OTHER_BOT), "delete_at": int(name in self.deactivated)}
        return {"id": f"id-of-{name}", "username": name, **state}

    def _about_channel(self, channel, path, body):
        if path == ["members", "ids"]:
            return [{"user_id": user["id"]} for user in map(self._user, self._members[channel]) if user["id"] in body]
        if path != ["posts"]:
            return {"name": "data", "delete_at": 0}
        posts = [post for post in map(self._message, sorted(self._updated)) if post and post.channel == channel]
        if since := int(body.get("since", 0)):
            return self._listed([post for post in posts if self._updated[post.id] > since][:1000])
        return self._listed(posts[-int(body.get("per_page", 60)) :])

    def _listed(self, posts):
        return {"order": [post.id for post in reversed(posts)], "posts": {post.id: self._shown(post) for post in posts}}

    def _shown(self, post):
        is_ours = not isinstance(post, Said)
        user = self._user(self.BOT if is_ours else post.by)
        reactions = [
            {"user_id": self._user(by)["id"], "emoji_name": EMOJI_NAMES[emoji], "create_at": int(at * 1000)}
            for _, by, emoji, at in self._reactions_to(post.id)
        ]
        return {
            "id": post.id,
            "root_id": post.root or "",
            "user_id": user["id"],
            "message": post.text,
            "type": "",
            "props": {"from_bot": "true"} if user["is_bot"] else {},
            "create_at": 1 if is_ours else int(post.at * 1000),
            "update_at": self._updated[post.id],
            "edit_at": self._updated[post.id] if (post.edits if is_ours else post.edited) else 0,
            "metadata": {"reactions": reactions} if reactions else {},
        }

    def _too_long(self, body):
        too_long = len(body["message"]) > self.max_characters
        return too_long and self._error(400, "model.post.is_valid.message_length.app_error")

    def _patch(self, post, body):
        post.edit(on_the_web(body["message"]))
        self._touch(post.id)
        return Reply(200, {"id": post.id})

    def _create(self, body):
        first_id, at = self._pending.get(body.get("pending_post_id"), (None, 0))
        if first_id and self.clock() - at < 30:
            return Reply(201, {"id": first_id})
        channel, root = body["channel_id"], self._post_in(body["channel_id"], body.get("root_id"))
        if body.get("root_id") and (root is None or root.root):
            return self._error(400, "api.post.create_post.root_id.app_error")
        alerted = self._mentions(body["message"]) - self._absent[channel] - self.deactivated
        post = Post(self._new_id(), root and root.id, on_the_web(body["message"]), alerted, channel)
        self._posts[post.id] = post
        self._touch(post.id, post.root)
        if body.get("pending_post_id"):
            self._pending[body["pending_post_id"]] = post.id, self.clock()
        return Reply(201, {"id": post.id})

    def _mentions(self, message):
        """Only text nodes are searched."""
        nodes = [node for block in COMMONMARK.parse(message) for node in block.children or () if node.type == "text"]
        names = {name.rstrip(".").lower() for node in nodes for name in re.findall(r"@([\w.-]+)", node.content)}
        return {EVERYONE if name in ("all", "channel", "here") else name for name in names}

    @staticmethod
    def _error(status, error):
        return Reply(status, {"id": error, "message": f"{error}.", "status_code": status})
