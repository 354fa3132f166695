"""What the mock chat services share: a loopback server, a rate limit, and faults on demand."""

import itertools
import json
import math
import threading
import time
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
    """Pairs of a number of writes and the seconds in which they are allowed."""

    def __init__(self, rate_limited=False):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.rate_limited = rate_limited
        self.token = self.TOKEN
        self.in_channel = True
        self.intercept = lambda body: None
        """May return a `Reply` to a write, in place of the service's own."""
        self.requests = 0
        self.limited = 0
        self._posts = {}
        self._numbers = itertools.count(1)
        self._writes = []
        self._lock = threading.Lock()
        self._server = None

    def settings(self):
        """The `chat` section of a config."""
        pace = {} if self.rate_limited else {"per_minute": 60_000}
        return {"kind": self.KIND, "url": self.url, "token": self.TOKEN, "channel": self.CHANNEL, **pace}

    def posts(self):
        with self._lock:
            return list(self._posts.values())

    def delete(self, post_id):
        del self._posts[post_id]

    def set_in_channel(self, inside):
        self.in_channel = inside

    def answer_once(self, reply):
        replies = [reply]
        self.intercept = lambda body: replies.pop() if replies else None

    def receive(self, method, path, bearer, body):
        # No service takes a lone surrogate, and this raises on one.
        json.dumps(body, ensure_ascii=False).encode()
        with self._lock:
            self.requests += 1
            is_write = "text" in body or "message" in body
            fault = (self.intercept(body) or self._over_limit()) if is_write else None
            return fault or self.serve(method, path, bearer, body)

    def serve(self, method, path, bearer, body):
        raise NotImplementedError

    def too_many_requests(self, seconds):
        raise NotImplementedError

    def _over_limit(self):
        now = time.monotonic()
        for count, seconds in self.LIMITS if self.rate_limited else ():
            if len(self._writes) >= count and (wait := self._writes[-count] + seconds - now) > 0:
                self.limited += 1
                return self.too_many_requests(math.ceil(wait))
        self._writes.append(now)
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
