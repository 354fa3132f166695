"""The other end of each kind of receiver, on loopback: PagerDuty, any webhook, and a real SMTP server."""

import email
import email.policy
import json
import ssl
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl

from aiosmtpd.controller import Controller
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.mock_pagerduty import API_TOKEN, ROUTING_KEY, PagerDutyAccount
from tests.support.servers import free_port


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    headers: object
    content: bytes


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        path, _, query = self.path.partition("?")
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request, server = Request(self.command, path, dict(parse_qsl(query)), self.headers, content), self.server
        status, body = (server.fault, {"echo": self.path}) if server.fault else server.answer(request)
        content = b"" if self.command == "HEAD" else json.dumps(body).encode()
        self.send_response(status)
        for header in (*server.headers, ("Content-Length", len(content))):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_POST = answer

    def log_message(self, *_):
        """Silent."""


class Recorder(ThreadingHTTPServer):
    """A context manager that takes every request. With `tls_folder` it has a certificate that nobody has signed."""

    def __init__(self, tls_folder=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.headers = [], ()
        self.fault = None
        """A status with which to answer everything, without acting on it."""
        if tls_folder:
            self.socket = _self_signed(tls_folder).wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def bodies(self):
        return [json.loads(request.content) for request in self.requests if request.method == "POST"]

    def answer(self, request):
        self.requests.append(request)
        return 202, {}


class MockPagerDuty(Recorder):
    def __init__(self):
        self.account = PagerDutyAccount()
        super().__init__()

    def settings(self, polled=False, **more):
        token = {"api_token": API_TOKEN} if polled else {}
        return {"kind": "pagerduty", "url": self.url, "routing_key": ROUTING_KEY, **token, **more}

    def answer(self, request):
        self.requests.append(request)
        return self.account.answer(*request)


class SmtpServer:
    def __init__(self):
        self.mails, self.port = [], free_port()
        self._controller = None

    def settings(self):
        return {"kind": "apprise", "url": f"mailto://127.0.0.1:{self.port}?from=oncall@example.org&to=team@example.org"}

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def __enter__(self):
        self._controller = Controller(self, hostname="127.0.0.1", port=self.port, server_hostname="localhost")
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()


def _self_signed(folder):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=127.0.0.1")
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    pem, path = serialization.Encoding.PEM, folder / "server.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(private + builder.sign(key, hashes.SHA256()).public_bytes(pem))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context
