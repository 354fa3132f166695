"""Polls Mattermost threads for commands."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from alerting.chat.commands import ACK, parse_command
from alerting.chat.listeners.by_thread import REACTION, FoundCommand, ThreadListener
from alerting.chat.listeners.listener import Author, OpenThread
from alerting.chat.mattermost import Mattermost
from alerting.chat.settings import ChatSettings

_AUTOMATED = ("from_bot", "from_webhook", "from_plugin")


class MattermostListener(ThreadListener[Mattermost]):
    client_type = Mattermost
    # Reading and posting share 10 requests a second, of which posting may take 5.
    scans_per_poll = 4
    reads_per_poll = 6
    polls_between_rereads = 12

    def __init__(self, channels: Sequence[ChatSettings]) -> None:
        super().__init__(channels)
        self._newest_change: dict[str, int] = {}

    def obstacles(self, destination: str) -> list[str]:
        self._channel_posts(self.clients[destination], {"per_page": 1})
        return []

    @cached_property
    def _us(self) -> dict[str, Any]:
        return self._any_client.body(self._any_client.request("GET", "/api/v4/users/me"))

    def _scan(self, client: Mattermost, root_ids: Sequence[str]) -> set[str]:
        """Returns those of `root_ids` whose threads have a new or changed post since the last scan.

        A reaction counts as a change, because it moves its post's `update_at`.
        """
        since = self._newest_change.get(client.destination, 0)
        posts = self._channel_posts(client, {"since": since} if since else {"per_page": 1})
        self._newest_change[client.destination] = max([since, *(post["update_at"] for post in posts)])
        return {post["root_id"] or post["id"] for post in posts} & set(root_ids)

    def _channel_posts(self, client: Mattermost, query: dict[str, int]) -> list[dict[str, Any]]:
        answer = client.request("GET", f"/api/v4/channels/{client.channel}/posts", params=query)
        return list(client.body(answer)["posts"].values())

    def _read(self, client: Mattermost, root_id: str, thread: OpenThread) -> list[FoundCommand]:
        answer = client.request("GET", f"/api/v4/posts/{root_id}/thread")
        # The scan has shown that the bot may read the channel, so both statuses mean that the post was deleted.
        if answer.status in (403, 404):
            return []
        found = [said for post in client.body(answer)["posts"].values() for said in self._commands_in(post)]
        return sorted(found, key=lambda said: said.at or 0)

    def _commands_in(self, post: dict[str, Any]) -> Iterator[FoundCommand]:
        if post["user_id"] == self._us["id"]:
            for reaction in post.get("metadata", {}).get("reactions") or ():
                user, at = reaction["user_id"], reaction["create_at"]
                if reaction["emoji_name"] == "eyes" and user != self._us["id"]:
                    yield FoundCommand(f"{REACTION} {post['id']} {user} {at}", user, ACK, at / 1000)
            return
        is_automated = post.get("type") or any((post.get("props") or {}).get(mark) == "true" for mark in _AUTOMATED)
        command = parse_command(post["message"], [f"@{self._us['username']}"])
        if command and not is_automated and not post.get("edit_at"):
            yield FoundCommand(post["id"], post["user_id"], command, post["create_at"] / 1000)

    def _author(self, client: Mattermost, said: FoundCommand) -> Author | None:
        members = client.look_up("/api/v4/users/ids", list(client.members_among([said.user])))
        people = [Author(user["username"], [user["username"]]) for user in members if not user.get("is_bot")]
        return people[0] if people else None
