"""A loopback proxy in front of a real query API, which spoils its answers on demand."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests

_REWRITES = {
    "two documents": lambda body: body + b'{"status":"error","errorType":"422","error":"timeout exceeded"}',
    "partial": lambda body: b'{"isPartial":true,' + body[1:],
    "warnings": lambda body: b'{"warnings":["remote read failed"],' + body[1:],
    "login page": lambda body: b"<html>Sign in</html>",
}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        proxy = self.server
        form = self.rfile.read(int(self.headers["Content-Length"]))
        proxy.forms.append(form.decode())
        fault = proxy.fault if len(proxy.forms) > proxy.spare else None
        if fault == "down":
            return
        headers = {"Content-Type": self.headers["Content-Type"]}
        answer = requests.post(proxy.upstream + self.path, data=form, headers=headers, timeout=60)
        body = _REWRITES.get(fault, bytes)(answer.content)
        if fault == "slow":
            proxy.closing.wait()
        with suppress(ConnectionError):
            self.send_response(502 if fault == "bad gateway" else answer.status_code)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write({"cut off": body[: len(body) // 2], "bad gateway": b" " * len(body)}.get(fault, body))

    def log_message(self, *_):
        pass


class FaultyProxy(ThreadingHTTPServer):
    """`fault` strikes every request after the first `spare`. `forms` has what was asked."""

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.upstream, self.fault, self.spare, self.forms = upstream, None, 0, []
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
