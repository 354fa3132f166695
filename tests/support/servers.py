"""Real servers on free loopback ports, each in a folder of its own. Use them as context managers."""

import glob
import itertools
import os
import random
import select
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

import psutil
import psycopg2
import pytest
import requests
import yaml

PORTS = range(20_000, 32_768)
"""The ports below those that Linux picks for a client's connection or for port 0."""


def missing(what, how):
    """In CI a missing service fails; elsewhere its tests are skipped."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed: {how}")


def program(name, package):
    folders = [*sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True), os.environ["PATH"], "/usr/sbin"]
    return shutil.which(name, path=os.pathsep.join(folders)) or missing(name, f"apt install {package}")


def free_port():
    """Returns a free port that neither the OS nor another pytest-xdist worker of this run will hand out."""
    for port in itertools.islice(_own_ports(), len(PORTS)):
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise OSError(f"no port in {PORTS} is free")


@cache
def _own_ports():
    """Yields this pytest-xdist worker's share of `PORTS`, in a random order, so that two test runs seldom meet."""
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    ports = PORTS[worker % workers :: workers]
    return itertools.cycle(random.SystemRandom().sample(ports, len(ports)))


def wait_for(condition, what, timeout=60):
    """Polls until `condition` returns something true, and returns that. Connection errors count as "not yet"."""
    deadline, last_error = time.monotonic() + timeout, None
    pause = 0.02
    while time.monotonic() < deadline:
        try:
            if result := condition():
                return result
        except (OSError, psycopg2.OperationalError) as error:
            last_error = error
        time.sleep(pause)
        # A short wait ends soon after its condition is met, and a long one costs little CPU.
        pause = min(pause * 1.25, 0.4)
    raise TimeoutError(f"waited {timeout} s for {what}" + (f": {last_error}" if last_error else ""))


class Server:
    stop_signal = signal.SIGTERM
    user = None

    def __init__(self):
        self.port = free_port()
        self.folder = None
        self.process = None

    def command(self):
        raise NotImplementedError

    def prepare(self):
        """Runs once, before the first start."""

    def ready(self):
        with socket.create_connection(("127.0.0.1", self.port), timeout=1):
            return True

    def start(self):
        log = self.folder / "server.log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                self.command(), stdout=output, stderr=subprocess.STDOUT, cwd=self.folder, user=self.user
            )
        wait_for(lambda: self.process.poll() is not None or self.ready(), type(self).__name__, timeout=120)
        assert self.process.poll() is None, log.read_text()

    def stop(self):
        if self.process and self.process.poll() is None:
            self.thaw()
            self.process.send_signal(self.stop_signal)
            self.process.wait(60)

    def freeze(self):
        self._signal_all(signal.SIGSTOP)

    def thaw(self):
        self._signal_all(signal.SIGCONT)

    def _signal_all(self, number):
        parent = psutil.Process(self.process.pid)
        for process in (parent, *parent.children(recursive=True)):
            try:
                process.send_signal(number)
            except psutil.NoSuchProcess:
                continue

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="oncall-test-"))
        if self.user:
            shutil.chown(self.folder, self.user)
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)


class Session:
    """A connection to PostgreSQL that is opened when it is needed, and again if the server has ended it."""

    def __init__(self, url):
        self._url, self._connection = url, None

    def execute(self, sql, parameters=None):
        """Runs SQL and commits it; returns the rows, if it has any."""
        if not self._is_open():
            self._connection = psycopg2.connect(self._url)
            self._connection.autocommit = True
        with self._connection.cursor() as cursor:
            cursor.execute(sql, parameters)
            return cursor.fetchall() if cursor.description else None

    def close(self):
        if self._connection:
            self._connection.close()

    def _is_open(self):
        if self._connection is None or self._connection.closed:
            return False
        # An idle connection becomes readable only when the server ends it.
        poll = select.poll()
        poll.register(self._connection, select.POLLIN)
        return not poll.poll(0)


def execute(url, sql, parameters=None):
    """As `Session.execute`, in a session of its own."""
    with closing(Session(url)) as session:
        return session.execute(sql, parameters)


class Postgres(Server):
    """The superuser `postgres` needs no password; all other roles do."""

    stop_signal = signal.SIGINT
    user = "nobody" if os.geteuid() == 0 else None

    def __init__(self, **settings):
        super().__init__()
        self.settings = {"listen_addresses": "127.0.0.1", "unix_socket_directories": "", "fsync": "off"}
        # Autovacuum would visit each of hundreds of databases every minute.
        self.settings["autovacuum"] = "off"
        # Tests connect thousands of times, and SCRAM is slow by design. The other two save copying pages.
        self.settings |= {"password_encryption": "md5", "full_page_writes": "off", "shared_buffers": "32MB"} | settings
        self._numbers = itertools.count()
        self.session = Session(self.url())

    def prepare(self):
        initdb = [program("initdb", "postgresql"), "-D", "data", "-U", "postgres", "-E", "UTF8", "--no-locale", "-N"]
        subprocess.run(initdb, cwd=self.folder, user=self.user, check=True, capture_output=True)
        (self.folder / "data/pg_hba.conf").write_text("host all postgres all trust\nhost all all all md5\n")

    def command(self):
        settings = [f"--{key}={value}" for key, value in self.settings.items()]
        return [program("postgres", "postgresql"), "-D", "data", "-p", str(self.port), *settings]

    def ready(self):
        return execute(self.url(), "SELECT 1")

    def url(self, database="postgres", login="postgres"):
        return f"postgresql://{login}@127.0.0.1:{self.port}/{database}"

    def create_database(self, template="template0"):
        """Returns the superuser's URL of a new database."""
        name = f"db{next(self._numbers)}"
        # From PostgreSQL 15 on, the default is to copy through the WAL, which takes twice as long.
        copies_files = int((self.folder / "data/PG_VERSION").read_text()) < 15
        strategy = "" if copies_files else "STRATEGY FILE_COPY"
        self.session.execute(f"CREATE DATABASE {name} TEMPLATE {template} {strategy}")
        return self.url(name)


class PostgresWithWrongClock(Postgres):
    def __init__(self, minutes):
        super().__init__()
        self._offset = f"{minutes:+}m"

    def command(self):
        # Not run by `faketime` itself, which would not pass our signals on.
        probe = [program("faketime", "faketime"), "-f", "+0", "printenv", "LD_PRELOAD"]
        library = subprocess.check_output(probe, text=True).strip()
        return ["env", f"LD_PRELOAD={library}", f"FAKETIME={self._offset}", *super().command()]


def psql(url, script, *options):
    command = [program("psql", "postgresql"), "-qX", "-v", "ON_ERROR_STOP=1", *options, url]
    done = subprocess.run(command, input=script, text=True, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr


queries = requests.Session()
"""For the thousands of queries to VictoriaMetrics and Prometheus, so that they share connections."""
queries.trust_env = False


def instant_query(url, expression, **parameters):
    """Its result list."""
    answer = queries.post(f"{url}/api/v1/query", data={"query": expression, "nocache": 1, **parameters}, timeout=60)
    assert answer.ok, f"{expression}: {answer.text}"
    return answer.json()["data"]["result"]


class _MetricsStore(Server):
    """`targets` maps job names to lists of host:port."""

    def __init__(self, targets=None, interval="1s", flags=()):
        super().__init__()
        self.url = f"http://127.0.0.1:{self.port}"
        self.flags = list(flags)
        jobs = [{"job_name": job, "static_configs": [{"targets": hosts}]} for job, hosts in (targets or {}).items()]
        self.scrape_config = {"global": {"scrape_interval": interval}, "scrape_configs": jobs}

    def prepare(self):
        (self.folder / "scrape.yml").write_text(yaml.safe_dump(self.scrape_config))

    def query(self, expression, **parameters):
        return instant_query(self.url, expression, **parameters)


class VictoriaMetrics(_MetricsStore):
    def command(self):
        return [
            program("victoria-metrics", "victoria-metrics"),
            f"-httpListenAddr=127.0.0.1:{self.port}",
            "-storageDataPath=data",
            "-promscrape.config=scrape.yml",
            "-search.latencyOffset=1s",
            *self.flags,
        ]

    def ready(self):
        return requests.get(f"{self.url}/health", timeout=5).ok

    def flush(self):
        """Makes what was just written searchable."""
        for path in ("force_flush", "resetRollupResultCache"):
            requests.get(f"{self.url}/internal/{path}", timeout=60).raise_for_status()


class Prometheus(_MetricsStore):
    def command(self):
        return [
            program("prometheus", "prometheus"),
            f"--web.listen-address=127.0.0.1:{self.port}",
            "--storage.tsdb.path=data",
            "--config.file=scrape.yml",
            *self.flags,
        ]

    def ready(self):
        return requests.get(f"{self.url}/-/ready", timeout=5).ok


class Redis(Server):
    def command(self):
        return [program("redis-server", "redis-server"), "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
