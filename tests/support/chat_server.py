"""What the mock chat services share: a loopback server, a rate limit, and faults on demand."""

import itertools
import json
import math
import threading
import time
from collections import defaultdict
from typing import NamedTuple
from urllib.parse import parse_qsl

from tests.support.chat_posts import EYES, Reaction, Said
from tests.support.loopback import Handler, LoopbackServer
from tests.support.servers import free_port


class Reply(NamedTuple):
    status: int
    body: dict | list | str
    headers: tuple = ()


class _Handler(Handler):
    def answer(self):
        raw = self.read_body().decode()
        body = json.loads(raw) if self.headers.get_content_type() == "application/json" else dict(parse_qsl(raw))
        bearer = self.headers.get("Authorization", "").removeprefix("Bearer ")
        path, _, query = self.path.partition("?")
        reply = self.server.chat.receive(self.command, path, bearer, body or dict(parse_qsl(query)))
        content = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        self.reply(reply.status, content, reply.headers)

    do_GET = do_POST = do_PUT = answer


class MockChat:
    """A context manager. The service's rate limit applies only if `rate_limited`."""

    KIND = CHANNEL = DUTY = BYSTANDER = BOT = OTHER_BOT = None
    MEMBERS = ()
    """Further people who are in each channel at first."""
    TOKEN = "123456:s3cret-chat-token"
    LIMITS = ()
    """Pairs of a number of writes and the seconds in which they are allowed, in one channel."""
    TOKEN_LIMITS = ()
    """The same, in all channels together."""

    def __init__(self, rate_limited=False):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.rate_limited = rate_limited
        self.token = self.TOKEN
        self.joined = {self.CHANNEL: True}
        """The channels that exist, and whether the bot is in each."""
        self.intercept = lambda body: None
        """May return a `Reply` to a write, in place of the service's own."""
        self.read_fault = None
        """A `Reply` to every request that is no write."""
        self.requests = 0
        self.limited = 0
        self.clock = time.time
        self._members = defaultdict(lambda: {self.BOT, self.OTHER_BOT, self.DUTY, self.BYSTANDER, *self.MEMBERS})
        self._absent = defaultdict(set)
        self._posts = {}
        self._said = {}
        self._reactions = []
        self._numbers = itertools.count(1)
        self._calls = defaultdict(list)
        self._lock = threading.Lock()
        self._server = None

    def settings(self, channel=None):
        """The `chat` section of a config."""
        pace = {} if self.rate_limited else {"per_minute": 60_000}
        return {"kind": self.KIND, "url": self.url, "token": self.TOKEN, "channel": channel or self.CHANNEL, **pace}

    def add_channel(self):
        """Returns the id of one more channel, with the bot in it. Where no channel is given, `CHANNEL` is meant."""
        channel = f"{self.CHANNEL[:-2]}{50 + len(self.joined)}"
        self.joined[channel] = True
        return channel

    def posts(self, channel=None):
        with self._lock:
            return [post for post in self._posts.values() if post.channel == (channel or self.CHANNEL)]

    def restore(self, post):
        """One that was made before this mock began."""
        self._posts[post.id] = post

    def delete(self, post_id):
        del self._posts[post_id]

    def set_in_channel(self, inside, channel=None):
        self.joined[channel or self.CHANNEL] = inside

    def set_member(self, who, inside, channel=None):
        members, absent = self._members[channel or self.CHANNEL], self._absent[channel or self.CHANNEL]
        (members if inside else absent).add(who)
        (absent if inside else members).discard(who)

    def say(self, to, text, by=None):
        """Replies to the message with the id `to`, as `DUTY` unless `by` is given. Returns the reply's id."""
        with self._lock:
            parent = self._message(to)
            said = Said(self._new_id(), parent.root or parent.id, parent.channel, by or self.DUTY, text, self.clock())
            self._said[said.id] = said
            self._on_said(said, parent)
        return said.id

    def amend(self, said_id, text):
        with self._lock:
            said = self._said[said_id]
            said.text, said.edited = text, True
            self._on_said(said, self._message(said.root))

    def react(self, to, by=None, emoji=EYES):
        with self._lock:
            self._reactions.append(Reaction(to, by or self.DUTY, emoji, self.clock()))
            self._on_reaction(self._reactions[-1], added=True)

    def take_back_reaction(self):
        """The last one."""
        with self._lock:
            self._on_reaction(self._reactions.pop(), added=False)

    def answer_once(self, reply):
        replies = [reply]
        self.intercept = lambda body: replies.pop() if replies else None

    def receive(self, method, path, bearer, body):
        # No service takes a lone surrogate, and this raises on one.
        json.dumps(body, ensure_ascii=False).encode()
        with self._lock:
            self.requests += 1
            if "text" in body or "message" in body:
                fault = self.intercept(body) or self._too_many_writes(body)
            else:
                fault = self.read_fault or self._too_many_reads(path)
            return fault or self.serve(method, path, bearer, body)

    def serve(self, method, path, bearer, body):
        raise NotImplementedError

    def too_many_requests(self, seconds):
        raise NotImplementedError

    def _new_id(self):
        raise NotImplementedError

    def _on_said(self, said, parent):
        pass

    def _on_reaction(self, reaction, added):
        pass

    def _too_many_reads(self, path):
        return None

    def _message(self, message_id):
        return self._posts.get(message_id) or self._said.get(message_id)

    def _thread(self, root_id):
        """The root and the replies, ours and others', oldest first."""
        messages = [*self._posts.values(), *self._said.values()]
        return sorted((found for found in messages if root_id in (found.id, found.root)), key=lambda found: found.id)

    def _reactions_to(self, message_id):
        return [reaction for reaction in self._reactions if reaction.message_id == message_id]

    def _post_in(self, channel, post_id):
        post = self._posts.get(post_id)
        return post if post and post.channel == channel else None

    def _too_many_writes(self, body):
        channel = body.get("channel") or body.get("chat_id")
        return self._over_limit({channel: self.LIMITS, "token": self.TOKEN_LIMITS})

    def _over_limit(self, limits_by_bucket):
        now = self.clock()
        for bucket, limits in limits_by_bucket.items() if self.rate_limited else ():
            calls = self._calls[bucket]
            for count, seconds in limits:
                if len(calls) >= count and (wait := calls[-count] + seconds - now) > 0:
                    self.limited += 1
                    return self.too_many_requests(math.ceil(wait))
        for bucket in limits_by_bucket:
            self._calls[bucket].append(now)
        return None

    def start(self):
        self._server = LoopbackServer(_Handler, self.port)
        self._server.chat = self
        self._server.start()

    def stop(self):
        if self._server:
            self._server.stop()
            self._server = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
