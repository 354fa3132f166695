"""A real Matrix server with a room, the bot, the person on duty and a bystander."""

import base64
import hashlib
import hmac
import os
from urllib.parse import quote
from uuid import uuid4

import requests
import yaml

from tests.support.chat_posts import EYES, Post, read_html
from tests.support.environments import environment
from tests.support.servers import Server

_SECRET = "test-only"
_UNLIMITED = {"per_second": 1000, "burst_count": 1000}
_ONLY_WARNINGS = {
    "version": 1,
    "handlers": {"console": {"class": "logging.StreamHandler"}},
    "root": {"level": "WARNING", "handlers": ["console"]},
}


class Synapse(Server):
    """Messages have Synapse's default rate limit only if `rate_limited`."""

    BOT, DUTY, BYSTANDER = "@bot:localhost", "@duty:localhost", "@bystander:localhost"
    OTHER_BOT = "@other_bot:localhost"

    def __init__(self, rate_limited=False):
        super().__init__()
        self.url = f"http://127.0.0.1:{self.port}"
        self.rate_limited = rate_limited
        self.tokens = {}
        self.room = None
        self._session = requests.Session()
        self._rooms = []
        self._reactions = []

    def prepare(self):
        listener = {"port": self.port, "bind_addresses": ["127.0.0.1"], "type": "http"}
        config = {
            "server_name": "localhost",
            "report_stats": False,
            "listeners": [listener | {"resources": [{"names": ["client"]}]}],
            "database": {"name": "sqlite3", "args": {"database": "hs.db"}},
            "signing_key_path": "hs.key",
            "trusted_key_servers": [],
            "federation_domain_whitelist": [],
            "registration_shared_secret": _SECRET,
            "bcrypt_rounds": 4,
            "log_config": "log.yaml",
            "presence": {"enabled": False},
            "gc_thresholds": [50_000, 20, 20],
            "rc_joins": {"local": _UNLIMITED},
            "rc_room_creation": _UNLIMITED,
        } | ({} if self.rate_limited else {"rc_message": _UNLIMITED})
        (self.folder / "homeserver.yaml").write_text(yaml.safe_dump(config))
        (self.folder / "log.yaml").write_text(yaml.safe_dump(_ONLY_WARNINGS))
        (self.folder / "hs.key").write_text(f"ed25519 a_test {base64.b64encode(os.urandom(32)).decode().rstrip('=')}\n")

    def command(self):
        return [environment("synapse") / "python", "-m", "synapse.app.homeserver", "-c", "homeserver.yaml"]

    def ready(self):
        return requests.get(f"{self.url}/health", timeout=5).ok

    def start(self):
        super().start()
        if not self.tokens:
            self.tokens = {user: self._register(user) for user in (self.BOT, self.DUTY, self.BYSTANDER, self.OTHER_BOT)}
            self.new_room()

    def new_room(self):
        """From now on, `room` is this one."""
        self.room = self.add_channel()

    def add_channel(self):
        """One more room, with the bot and both people in it. Where no channel is given, `room` is meant."""
        room = self.call(self.DUTY, "POST", "/v3/createRoom", json={"preset": "public_chat"})["room_id"]
        for user in (self.BOT, self.BYSTANDER):
            self.call(user, "POST", f"/v3/join/{quote(room)}", json={})
        self._rooms.insert(0, room)
        return room

    def settings(self, channel=None):
        """The `chat` section of a config."""
        pace = {} if self.rate_limited else {"per_minute": 60_000}
        return {
            "kind": "matrix",
            "url": self.url,
            "token": self.tokens[self.BOT],
            "channel": channel or self.room,
            **pace,
        }

    def call(self, user, method, path, **options):
        headers = {"Authorization": f"Bearer {self.tokens[user]}"}
        answer = self._session.request(
            method, f"{self.url}/_matrix/client{path}", headers=headers, timeout=60, **options
        )
        assert answer.ok, answer.text
        return answer.json()

    def events(self, channel=None):
        """The bot's messages, replies and edits, oldest first."""
        page = self.call(
            self.DUTY, "GET", f"/v3/rooms/{quote(channel or self.room)}/messages", params={"dir": "f", "limit": 1000}
        )
        events = [event for event in page["chunk"] if event["sender"] == self.BOT]
        return [event for event in events if event["type"] == "m.room.message" and event["content"]]

    def roots(self):
        return [event for event in self.events() if "m.relates_to" not in event["content"]]

    def replies(self, root_id):
        return self._related(root_id, "m.thread")

    def edits(self, event_id):
        return self._related(event_id, "m.replace")

    def highlights(self, user=DUTY, channel=None):
        """The room's events for which Synapse alerts `user`."""
        found = self.call(user, "GET", "/v3/notifications", params={"only": "highlight", "limit": 500})
        return [entry["event"] for entry in found["notifications"] if entry["room_id"] == (channel or self.room)]

    def posts(self, channel=None):
        """The room as its members see it."""
        # In this order, or a post that arrives in between would seem to have alerted nobody.
        events = list(self.events(channel))
        alerts = {
            user: {event["event_id"] for event in self.highlights(user, channel)}
            for user in (self.DUTY, self.BYSTANDER)
        }
        posts = {}
        for event in events:
            content, event_id = event["content"], event["event_id"]
            relation = content.get("m.relates_to", {})
            view = read_html(content.get("m.new_content", content)["formatted_body"])
            alerted = {user for user, ids in alerts.items() if event_id in ids}
            if relation.get("rel_type") != "m.replace":
                posts[event_id] = Post(event_id, relation.get("event_id"), view, alerted, event["room_id"])
            elif edited := posts.get(relation["event_id"]):
                edited.edit(view)
                edited.alerted |= alerted
        return list(posts.values())

    def delete(self, event_id):
        self.call(self.DUTY, "PUT", f"/v3/rooms/{quote(self.room)}/redact/{quote(event_id)}/{uuid4()}", json={})

    def set_in_channel(self, inside, channel=None):
        self.set_member(self.BOT, inside, channel)

    def set_member(self, who, inside, channel=None):
        self.call(who, "POST", f"/v3/rooms/{quote(channel or self.room)}/{'join' if inside else 'leave'}", json={})

    def say(self, to, text, by=DUTY):
        """Replies in the thread of the event `to`. Returns the reply's id."""
        parent = self._event(to)
        root = parent["content"].get("m.relates_to", {}).get("event_id", to)
        relation = {"rel_type": "m.thread", "event_id": root, "m.in_reply_to": {"event_id": to}}
        content = {"msgtype": "m.notice" if by == self.OTHER_BOT else "m.text", "body": text, "m.relates_to": relation}
        return self.send(by, parent["room_id"], content)

    def amend(self, said_id, text):
        said, content = self._event(said_id), {"msgtype": "m.text", "body": text}
        replacement = {"m.new_content": content, "m.relates_to": {"rel_type": "m.replace", "event_id": said_id}}
        self.send(said["sender"], said["room_id"], content | replacement)

    def react(self, to, by=DUTY, emoji=EYES):
        content = {"m.relates_to": {"rel_type": "m.annotation", "event_id": to, "key": emoji}}
        self._reactions.append(self.send(by, self._event(to)["room_id"], content, "m.reaction"))

    def take_back_reaction(self):
        """The last one."""
        self.delete(self._reactions.pop())

    def send(self, by, room, content, kind="m.room.message"):
        if by == self.OTHER_BOT:
            self.set_member(by, True, room)
        return self.call(by, "PUT", f"/v3/rooms/{quote(room)}/send/{kind}/{uuid4()}", json=content)["event_id"]

    def _event(self, event_id):
        headers = {"Authorization": f"Bearer {self.tokens[self.DUTY]}"}
        urls = (f"{self.url}/_matrix/client/v3/rooms/{quote(room)}/event/{quote(event_id)}" for room in self._rooms)
        return next(answer.json() for url in urls if (answer := requests.get(url, headers=headers, timeout=60)).ok)

    def _related(self, event_id, relation):
        path = f"/v1/rooms/{quote(self.room)}/relations/{quote(event_id)}/{relation}"
        return self.call(self.DUTY, "GET", path, params={"dir": "f", "limit": 1000})["chunk"]

    def _register(self, user):
        url, name = f"{self.url}/_synapse/admin/v1/register", user[1:].partition(":")[0]
        nonce = requests.get(url, timeout=60).json()["nonce"]
        mac = hmac.new(_SECRET.encode(), "\0".join([nonce, name, _SECRET, "notadmin"]).encode(), hashlib.sha1)
        account = {"nonce": nonce, "username": name, "password": _SECRET, "admin": False, "mac": mac.hexdigest()}
        return requests.post(url, json=account, timeout=60).json()["access_token"]
