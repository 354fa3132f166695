"""What the mock chat services share: a loopback server, a rate limit, and faults on demand."""

import itertools
import json
import math
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl

from tests.support.servers import free_port


class Reply(NamedTuple):
    status: int
    body: dict | str
    headers: tuple = ()


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        body = json.loads(raw) if self.headers.get_content_type() == "application/json" else dict(parse_qsl(raw))
        bearer = self.headers.get("Authorization", "").removeprefix("Bearer ")
        reply = self.server.chat.receive(self.command, self.path, bearer, body)
        content = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        self.send_response(reply.status)
        for header in (*reply.headers, ("Content-Length", len(content))):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


class MockChat:
    """A context manager. The service's rate limit applies only if `rate_limited`."""

    KIND = CHANNEL = DUTY = None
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
        self.requests = 0
        self.limited = 0
        self._posts = {}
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

    def delete(self, post_id):
        del self._posts[post_id]

    def set_in_channel(self, inside, channel=None):
        self.joined[channel or self.CHANNEL] = inside

    def answer_once(self, reply):
        replies = [reply]
        self.intercept = lambda body: replies.pop() if replies else None

    def receive(self, method, path, bearer, body):
        # No service takes a lone surrogate, and this raises on one.
        json.dumps(body, ensure_ascii=False).encode()
        with self._lock:
            self.requests += 1
            is_write = "text" in body or "message" in body
            fault = (self.intercept(body) or self._too_many_writes(body)) if is_write else None
            return fault or self.serve(method, path, bearer, body)

    def serve(self, method, path, bearer, body):
        raise NotImplementedError

    def too_many_requests(self, seconds):
        raise NotImplementedError

    def _post_in(self, channel, post_id):
        post = self._posts.get(post_id)
        return post if post and post.channel == channel else None

    def _too_many_writes(self, body):
        channel = body.get("channel") or body.get("chat_id")
        return self._over_limit({channel: self.LIMITS, "token": self.TOKEN_LIMITS})

    def _over_limit(self, limits_by_bucket):
        now = time.monotonic()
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
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), _Handler)
        self._server.chat = self
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
