"""The Mattermost client, for API v4. Messages are sent as Markdown."""

from collections.abc import Collection
from typing import Any

from alerting.chat.api import ApiClient, ApiResponse
from alerting.chat.client import ChatError, MessageGone, MessageRefused, Pace, Unreachable
from alerting.chat.markdown import markdown
from alerting.chat.markup import Message
from alerting.chat.shorten import shorten

MAX_CHARACTERS = 16_383
_WHOLE_CHANNEL = ("all", "channel", "here")


class Mattermost(ApiClient):
    default_pace = Pace(burst=20, per_minute=300)
    pace_is_per_token = True

    def post(self, message: Message, nonce: str, root_id: str | None = None) -> str:
        post = {"channel_id": self.channel, "message": self._text(message), "root_id": root_id or ""}
        return str(self.body(self.request("POST", "/api/v4/posts", json=post | {"pending_post_id": nonce}))["id"])

    def edit(self, message: Message, nonce: str, message_id: str) -> None:
        answer = self.request("PUT", f"/api/v4/posts/{message_id}/patch", json={"message": self._text(message)})
        error = str(answer.body.get("id"))
        # A post that was deleted is answered with a lack of permission, as is one that is too old to edit.
        if answer.status >= 400 and ("permissions" in error or error == "app.post.get.app_error"):
            raise MessageGone(self.describe(error))
        self.body(answer)

    def check(self) -> str:
        user = self.body(self.request("GET", "/api/v4/users/me"))
        channel = self.body(self.request("GET", f"/api/v4/channels/{self.channel}"))
        self.body(self.request("GET", f"/api/v4/channels/{self.channel}/members/me"))
        if channel.get("delete_at"):
            raise ChatError(self.describe("the channel is archived; unarchive it, or change chat.channel"))
        return f"mattermost: {user.get('username')} is in ~{channel.get('name')}"

    def unreachable(self, handles: Collection[str]) -> Unreachable:
        names = {handle: handle.removeprefix("@").lower() for handle in handles}
        wanted = sorted(set(names.values()) - set(_WHOLE_CHANNEL))
        users = self.look_up("/api/v4/users/usernames", wanted)
        members = self.members_among([user["id"] for user in users if not user.get("delete_at")])
        absent = {user["username"] for user in users if user["id"] not in members}
        unknown = set(wanted) - {user["username"] for user in users}
        absent |= {name for name in unknown if not self._is_group(name)}
        return Unreachable(sorted(handle for handle, name in names.items() if name in absent))

    def members_among(self, user_ids: list[str]) -> set[str]:
        return {member["user_id"] for member in self.look_up(f"/api/v4/channels/{self.channel}/members/ids", user_ids)}

    def look_up(self, path: str, keys: list[str]) -> list[dict[str, Any]]:
        if not keys:
            return []
        answer = self.request("POST", path, json=keys)
        if answer.status != 200 or answer.items is None:
            raise self._error(answer)
        return answer.items

    def _is_group(self, name: str) -> bool:
        answer = self.request("GET", "/api/v4/groups", params={"q": name, "filter_allow_reference": "true"})
        # Without a licence there are no groups.
        if answer.items is None and answer.status not in (403, 501):
            raise self._error(answer)
        return any(group.get("name") == name for group in answer.items or ())

    def _text(self, message: Message) -> str:
        return markdown(shorten(self.with_known_handles(message), lambda short: len(markdown(short)) <= MAX_CHARACTERS))

    def body(self, answer: ApiResponse) -> dict[str, Any]:
        if answer.status in (200, 201) and answer.body:
            return answer.body
        raise self._error(answer)

    def _error(self, answer: ApiResponse) -> ChatError:
        error, cause = str(answer.body.get("id")), answer.body.get("message")
        if "root_id" in error:
            return MessageGone(self.describe(cause))
        if error.startswith(("model.post.is_valid.msg", "model.post.is_valid.message_length")):
            return MessageRefused(self.describe(cause))
        if cause and answer.status in (403, 404):
            return ChatError(self.describe(f"{cause} Check chat.channel, and add the bot to the team and the channel"))
        return self.fault(answer, cause)
