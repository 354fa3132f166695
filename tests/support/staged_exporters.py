"""Exporters that publish fixed samples, to put a dashboard in a state that a test chooses."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def _line(sample):
    labels = ",".join(f'{name}="{value}"' for name, value in zip(sample.metric.labels, sample.labels, strict=True))
    return f"{sample.metric}{{{labels}}} {sample.value}\n"


@contextmanager
def staged_exporter(samples):
    """Yields its host:port."""
    body = "".join(map(_line, samples)).encode()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            """Silent."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
