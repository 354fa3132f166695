import socket
import threading
from contextlib import contextmanager, suppress

import pytest
from urllib3 import Retry

from exporter.errors import SourceError
from exporter.sources.http import HttpAccess, HttpClient

HEAD = b"HTTP/1.1 200 OK\r\n"


@contextmanager
def dripping(start, drop, drops):
    """Answers one request with `start`, and then a `drop` every 50 ms."""
    stopped = threading.Event()

    def serve():
        with suppress(OSError), server.accept()[0] as connection:
            connection.recv(4096)
            connection.sendall(start)
            for _ in range(drops):
                if not stopped.wait(0.05):
                    connection.sendall(drop)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{server.getsockname()[1]}"
        stopped.set()


@pytest.mark.parametrize("with_retries", [False, True])
@pytest.mark.parametrize(
    ("start", "drop"),
    [
        (HEAD + b"Server: ", b"x"),
        (HEAD + b"Content-Length: 200\r\n\r\n", b" "),
        (HEAD + b"Transfer-Encoding: chunked\r\n\r\n", b"1\r\n \r\n"),
    ],
    ids=["headers", "body", "chunks"],
)
def test_the_timeout_is_for_the_whole_answer(start, drop, with_retries):
    with dripping(start, drop, drops=200) as url:
        client = HttpClient(url, HttpAccess(timeout=1))
        if with_retries:
            client.retry(Retry(total=2, read=0))
        with pytest.raises(SourceError, match="did not answer within 1 s"):
            client.request("GET", "/")


def test_a_streamed_body_is_timed_by_its_reader():
    with dripping(HEAD + b"Content-Length: 50\r\n\r\n", b"x", drops=50) as url:
        assert HttpClient(url, HttpAccess(timeout=2)).request("GET", "/", stream=True).content == b"x" * 50
