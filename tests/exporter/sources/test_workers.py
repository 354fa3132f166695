import signal
import socket
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import requests

from exporter.checks.workers import WorkersVerdict
from exporter.errors import ConfigError, SourceError
from exporter.metrics import catalog
from exporter.metrics.optional_sources import workers_samples
from exporter.settings import validate
from exporter.sources import workers as workers_module
from exporter.sources.statsd.settings import StatsdSettings
from exporter.sources.workers import WorkersSettings, WorkersSource
from tests.support.servers import Prometheus, Redis, Server, VictoriaMetrics, wait_for

LOGIN = {"username": "oncall", "password": "fl0wer-s3cret"}


class Celery(Server):
    stop_signal = signal.SIGKILL

    def __init__(self, broker, scheme="redis"):
        super().__init__()
        self.celery = [sys.executable, "-m", "celery", f"--broker={scheme}://127.0.0.1:{broker.port}/0"]


class Worker(Celery):
    def __init__(self, broker, *options):
        super().__init__(broker)
        self.options = ["--pool=solo", f"--hostname=worker-{self.port}", "--without-mingle", "--events", *options]

    def command(self):
        return [*self.celery, "worker", *self.options]

    def ready(self):
        return True


class Flower(Celery):
    def __init__(self, broker, scheme="redis", *options):
        super().__init__(broker, scheme)
        self.options = options

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/flower"

    def command(self):
        options = ["--address=127.0.0.1", f"--port={self.port}", "--url-prefix=flower", *self.options]
        return [*self.celery, "flower", *options, "--basic-auth={username}:{password}".format(**LOGIN)]

    def get(self, path):
        return requests.get(self.url + path, auth=tuple(LOGIN.values()), timeout=60).json()


def answer(source):
    try:
        return source.read()
    except SourceError as error:
        return str(error)


def test_real_celery_from_flowers_start_to_the_death_of_every_worker_and_of_the_broker():
    with ExitStack() as stack:
        broker = stack.enter_context(Redis())
        flower = stack.enter_context(Flower(broker))
        source = WorkersSource(WorkersSettings(flower_url=flower.url, refresh="1s", **LOGIN), None)
        assert "has not heard from any worker" in answer(source)

        workers = [stack.enter_context(Worker(broker)) for _ in range(5)]
        wait_for(lambda: answer(source) == 5, "five workers", timeout=180)
        flower.get("/api/workers?refresh=1")
        for worker in workers[:3]:
            worker.stop()
        wait_for(lambda: answer(source) == 2, "the killed workers to be missed")
        assert len(flower.get("/api/workers?status=1")) == 5

        refused = answer(WorkersSource(WorkersSettings(flower_url=flower.url, username="a", password="s3cret"), None))
        assert "answered 401" in refused
        assert "s3cret" not in refused

        # The last two live on, but Flower cannot hear them.
        broker.stop()
        wait_for(lambda: not any(flower.get("/api/workers?status=1").values()), "the heartbeats to expire")
        assert "lost its broker" in answer(source)

        for worker in workers[3:]:
            worker.stop()
        broker.start()
        wait_for(lambda: answer(source) == 0, "a true zero")

        stack.enter_context(Worker(broker, "--without-heartbeat"))
        wait_for(lambda: "gets no heartbeats" in str(answer(source)), "a worker that answers but is not heard")

        flower.stop()
        assert "Connection refused" in answer(source)


@pytest.mark.parametrize(("active", "short"), [(2, 1), (3, 0), (0, 1)])
def test_fewer_than_the_minimum_is_a_shortage(active, short):
    assert list(workers_samples(WorkersVerdict(active, WorkersSettings().minimum))) == [
        catalog.WORKERS_ACTIVE.sample(active),
        catalog.WORKERS_MINIMUM.sample(3),
        catalog.WORKERS_SHORT.sample(short),
    ]


@pytest.mark.parametrize(
    ("readings", "reported", "pauses"),
    [
        ([5, 3], [5, 3], 0),
        ([2, 4], [4], 1),
        ([2, 2, 2, 3], [2, 2, 3], 1),
        ([2, 2, 1, 2], [2, 2], 2),
        ([2, "down"], ["down"], 1),
        ([1, 1, "down", 1, 3], [1, "down", 3], 2),
    ],
)
def test_a_new_shortage_is_read_twice_and_the_second_reading_counts(monkeypatch, readings, reported, pauses):
    remaining, slept = iter(readings), []

    def count(_flower):
        if isinstance(reading := next(remaining), str):
            raise SourceError(reading)
        return reading

    monkeypatch.setattr(workers_module, "_count_in_flower", count)
    monkeypatch.setattr(workers_module, "time", SimpleNamespace(sleep=slept.append))
    source = WorkersSource(WorkersSettings(flower_url="http://127.0.0.1"), None)
    assert [answer(source) for _ in reported] == reported
    assert slept == [5] * pauses


@pytest.fixture(scope="module", params=[VictoriaMetrics, Prometheus])
def engine(request):
    with request.param() as server:
        yield server


@pytest.mark.parametrize(("query", "active"), [("vector(4)", 4), ("2 + 3", 5), ("vector(0)", 0), ("vector(2.9)", 2)])
def test_a_query_gives_the_number_from_its_own_server_or_else_statsds(engine, query, active):
    own = WorkersSettings(query=query, query_url=engine.url, refresh="0.01s")
    assert WorkersSource(own, StatsdSettings(query_url=f"{engine.url}/wrong")).read() == active
    shared = WorkersSettings(query=query, refresh="0.01s")
    assert WorkersSource(shared, StatsdSettings(query_url=engine.url)).read() == active


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ('sum(up{job="no-such-job"})', "has no result"),
        ('vector(1) or label_replace(vector(1), "pod", "b", "", "")', r"2 values instead of one; put it in sum\(\)"),
        ("vector(0) / 0", "has no result|gives nan"),
        ("vector(1) / 0", "gives inf"),
        ("vector(-1)", "gives -1"),
        ("sum(up", "refused the query"),
    ],
)
def test_a_query_that_gives_no_single_number_is_unknown_and_not_zero(engine, query, message):
    with pytest.raises(SourceError, match=message):
        WorkersSource(WorkersSettings(query=query, query_url=engine.url), None).read()


def test_another_server_is_not_taken_for_flower(engine):
    with pytest.raises(SourceError, match=r"answered 40[04]|did not answer as Flower does"):
        WorkersSource(WorkersSettings(flower_url=engine.url), None).read()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"flower_url": "http://127.0.0.1", "query": "up"}, "either flower_url or query"),
        ({"query_url": "http://127.0.0.1"}, "query_url needs a query"),
        ({"query": "up"}, "workers.query_url or statsd.query_url"),
    ],
)
def test_mistakes_in_the_config_are_named(given, message):
    with pytest.raises(ConfigError, match=message):
        WorkersSource(validate(WorkersSettings, given, "config"), None)


@pytest.mark.parametrize("scheme", ["amqp", "memory"], ids=["a lost RabbitMQ", "a broker that it cannot inspect"])
def test_without_proof_that_flower_has_its_broker_silent_workers_are_unknown(monkeypatch, scheme):
    """Flower is real, except for its memory of a worker: it never had a broker through which to hear one."""
    ask = workers_module._ask

    def with_a_silent_worker(flower, path, **options):
        return {"worker-1": False} if "status" in path else ask(flower, path, **options)

    monkeypatch.setattr(workers_module, "_ask", with_a_silent_worker)
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        port = refusing.getsockname()[1]
        with Flower(SimpleNamespace(port=port), scheme, f"--broker-api=http://127.0.0.1:{port}/api/") as flower:
            source = WorkersSource(WorkersSettings(flower_url=flower.url, refresh="0.01s", **LOGIN), None)
            assert "either every worker is down, or Flower has lost its broker" in str(answer(source))
