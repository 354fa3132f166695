"""The HTTP server of the mocks. It keeps connections alive, as real servers do, and uses no CPU while idle."""

import io
import socket
import ssl
import sys
import threading
import time
from contextlib import suppress
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def read_body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def reply(self, status, content, headers=()):
        self.send_response(status)
        for header in (*headers, ("Content-Length", len(content))):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        """Silent."""


class LoopbackServer(ThreadingHTTPServer):
    """A context manager. It listens from the start, and answers once it is started.

    `certificate` is a pair of files: the certificate and its key.
    """

    def __init__(self, handler, port=0, certificate=None):
        super().__init__(("127.0.0.1", port), handler)
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(*certificate)
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.scheme = "https" if certificate else "http"
        self.url = f"{self.scheme}://127.0.0.1:{self.server_port}"
        self._connections = set()
        self._stopping = False
        self._acceptor = threading.Thread(target=self._accept_until_stopped, daemon=True)

    def start(self):
        self._acceptor.start()

    def stop(self):
        """Also ends the open connections, so that every client finds the server gone."""
        if self._stopping:
            return
        self._stopping = True
        # This wakes the thread that waits for a connection.
        socket.create_connection(self.server_address).close()
        self._acceptor.join()
        self.server_close()
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept_until_stopped(self):
        while not self._stopping:
            self.handle_request()

    def process_request(self, request, client_address):
        self._connections.add(request)
        super().process_request(request, client_address)

    def shutdown_request(self, request):
        self._connections.discard(request)
        super().shutdown_request(request)

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


class _WsgiHandler(Handler):
    def answer(self):
        body = self.server.app(self._environ(), self._start_response)
        try:
            for chunk in body:
                self.wfile.write(chunk)
        finally:
            getattr(body, "close", lambda: None)()

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def date_time_string(self, timestamp=None):
        return formatdate(self.server.clock(), usegmt=True)

    def _environ(self):
        path, _, query = self.path.partition("?")
        headers = {name.upper().replace("-", "_"): value for name, value in self.headers.items()}
        return {name if name.startswith("CONTENT_") else f"HTTP_{name}": value for name, value in headers.items()} | {
            "REQUEST_METHOD": self.command,
            "PATH_INFO": unquote(path, "latin-1"),
            "QUERY_STRING": query,
            "SERVER_NAME": "127.0.0.1",
            "SERVER_PORT": str(self.server.server_port),
            "wsgi.url_scheme": self.server.scheme,
            "wsgi.input": io.BytesIO(self.read_body()),
            "wsgi.errors": sys.stderr,
        }

    def _start_response(self, status, headers):
        code, _, reason = status.partition(" ")
        self.send_response(int(code), reason)
        for header in headers:
            self.send_header(*header)
        if not any(name.lower() == "content-length" for name, _ in headers):
            self.send_header("Connection", "close")
        self.end_headers()


class WsgiServer(LoopbackServer):
    """Serves a Flask app. `clock` gives the time for the `Date` header."""

    def __init__(self, app, certificate=None, clock=time.time):
        super().__init__(_WsgiHandler, certificate=certificate)
        self.app, self.clock = app, clock
