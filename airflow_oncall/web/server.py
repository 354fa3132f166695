"""Runs the Flask app on the waitress HTTP server, with separate threads for probes, scrapes, hooks and web pages."""

import socket
import threading
from typing import Any, cast
from urllib.parse import urlsplit

from flask import Flask
from waitress import wasyncore
from waitress.server import create_server
from waitress.task import ThreadedTaskDispatcher

from airflow_oncall.web.app import MAX_BODY_BYTES
from exporter.errors import ConfigError

MAX_CONNECTIONS = 900
"""The most open connections, which stays under the usual limit of 1,024 open files."""
IDLE_SECONDS = 10
SEND_BUFFER = 128 * 1024
"""The size in bytes of the pieces in which waitress sends a response. Each thread keeps that much memory."""
_THREADS = {"probes": 1, "scrapes": 2, "hooks": 1, "pages": 6}
_QUEUES = {"/-/healthy": "probes", "/-/ready": "probes", "/metrics": "scrapes", "/hooks/airflow": "hooks"}


class _Queues:
    """Replaces waitress's single request queue with one each for probes, scrapes, hooks and web pages.

    Visitors of the web UI then cannot delay a Prometheus scrape or a health probe.
    """

    def __init__(self, prefix: str) -> None:
        self._by_path = _QUEUES | {prefix + path: name for path, name in _QUEUES.items()}
        self._queues = {name: ThreadedTaskDispatcher() for name in _THREADS}
        for name, queue in self._queues.items():
            queue.set_thread_count(_THREADS[name])

    def add_task(self, channel: Any) -> None:
        # A malformed request has no path.
        path = getattr(channel.requests[0], "path", "")
        self._queues[self._by_path.get(path, "pages")].add_task(channel)

    def shutdown(self, cancel_pending: bool = True, timeout: int = 2) -> None:
        for queue in self._queues.values():
            queue.shutdown(cancel_pending, timeout)


def bind(listen: str) -> socket.socket:
    try:
        address = urlsplit(f"//{listen}")
        if address.port is None:
            raise ValueError(listen)
        host = address.hostname or "0.0.0.0"
        return socket.create_server((host, address.port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except ValueError:
        raise ConfigError(f"cannot listen on {listen!r}: write HOST:PORT, as in 127.0.0.1:9112") from None
    except OSError as error:
        raise ConfigError(f"cannot listen on {listen}: {str(error.strerror).partition(' (')[0]}") from None


def address_of(bound: socket.socket) -> str:
    """Returns the socket's address as HOST:PORT. For a socket bound to port 0, PORT is the one that the OS chose."""
    host, port = bound.getsockname()[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class WebServer:
    """Serves a Flask app from a background thread.

    The port is bound in the constructor, so that a busy port stops start-up before anything is read or posted.
    """

    def __init__(self, app: Flask, listen: str) -> None:
        bound = bind(listen)
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER)
        self.url = f"http://{address_of(bound)}"
        self._channels: dict[int, Any] = {}
        self._server: Any = create_server(
            app,
            map=self._channels,
            sockets=[bound],
            _dispatcher=cast(ThreadedTaskDispatcher, _Queues(app.config.get("PUBLIC_PREFIX", ""))),
            ident="airflow-oncall",
            max_request_body_size=MAX_BODY_BYTES + 1,
            connection_limit=MAX_CONNECTIONS,
            channel_timeout=IDLE_SECONDS,
            cleanup_interval=2,
            asyncore_use_poll=True,
        )
        self._thread = threading.Thread(target=self._server.run, name="http", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._server.task_dispatcher.shutdown()
        pulled = threading.Event()

        def close_channels() -> None:
            # Waitress's trigger is a channel too. Wait, or a loop that is already awake could close it before it is
            # pulled.
            pulled.wait()
            wasyncore.close_all(self._channels)

        # The loop ends when it has no channels, which only its own thread may close.
        self._server.trigger.pull_trigger(close_channels)
        pulled.set()
        self._thread.join(2)
