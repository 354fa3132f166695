"""Exporters that publish fixed samples, to put a dashboard in a state that a test chooses."""

from contextlib import contextmanager

from tests.support.loopback import Handler, LoopbackServer


def _line(sample):
    labels = ",".join(f'{name}="{value}"' for name, value in zip(sample.metric.labels, sample.labels, strict=True))
    return f"{sample.metric}{{{labels}}} {sample.value}\n"


@contextmanager
def staged_exporter(samples):
    """Yields its host:port."""
    body = "".join(map(_line, samples)).encode()

    class Metrics(Handler):
        def do_GET(self):
            self.reply(200, body, [("Content-Type", "text/plain; version=0.0.4")])

    with LoopbackServer(Metrics) as server:
        yield f"127.0.0.1:{server.server_port}"
