"""A pytest plugin that makes the suite quicker. It changes nothing that a test can observe."""

import gc
import os
import shutil
import tempfile

import jinja2
import pytest
from sqlalchemy import Engine, event
from xdist.scheduler import LoadFileScheduling

from exporter.sources.airflow.queries import Queries

MEMORY_FOLDER = "/dev/shm"
MEMORY_NEEDED = 4 * 2**30
SHARING_SYNAPSE = "tests/alerting/chat/"
LONGEST_FIRST = (
    "tests/oncall_demo/test_bad_night.py",
    "tests/deploy/test_stack.py",
    "tests/simulation/test_nights.py",
    SHARING_SYNAPSE,
    "tests/faults/test_leader_killed.py",
    "tests/exporter/sources/airflow/test_incremental.py",
    "tests/alerting/test_random_nights.py",
    "tests/faults/",
    "tests/simulation/",
    "tests/alerting/rules/",
    "tests/oncall_demo/",
    "tests/exporter/sources/",
    "tests/deploy/",
    "tests/dashboards/",
    "tests/benchmarks/",
    "tests/airflow_oncall/",
    "tests/alerting/",
)
"""The workers start with these, so that none is left running a long file alone at the end."""


def pytest_configure(config):
    # A full collection walks through every module and every collected test, so collect seldom.
    gc.set_threshold(50_000, 20, 20)
    # Without it, each request searches the whole environment for proxies, three times.
    os.environ["no_proxy"] = ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy")]))
    # VictoriaMetrics and Prometheus then take a third less CPU time. The workers keep every core busy anyway.
    os.environ.update(GOGC="400", GOMAXPROCS="1")
    if "TMPDIR" not in os.environ and _can_hold_our_files(MEMORY_FOLDER):
        # On a disk, SQLite's commits take a fifth of a test about the chat.
        os.environ["TMPDIR"] = tempfile.tempdir = MEMORY_FOLDER


def pytest_collection_modifyitems(config, items):
    def place(item):
        places = (place for place, start in enumerate(LONGEST_FIRST) if item.nodeid.startswith(start))
        return next(places, len(LONGEST_FIRST))

    if config.getoption("shuffle") is None and hasattr(config, "workerinput"):
        items.sort(key=place)


class _OneSynapse(LoadFileScheduling):
    """Gives each worker whole files, and one worker all the tests that would each start a Synapse."""

    def _split_scope(self, nodeid):
        return SHARING_SYNAPSE if nodeid.startswith(SHARING_SYNAPSE) else super()._split_scope(nodeid)


def pytest_xdist_make_scheduler(config, log):
    in_order = config.getoption("dist") == "loadfile" and config.getoption("shuffle") is None
    return _OneSynapse(config, log) if in_order else None


def pytest_collection_finish():
    gc.freeze()


def _can_hold_our_files(folder):
    if not os.access(folder, os.W_OK) or os.statvfs(folder).f_flag & os.ST_NOEXEC:
        return False
    return shutil.disk_usage(folder).free >= MEMORY_NEEDED


@pytest.fixture(scope="session", autouse=True)
def _templates_compiled_once():
    """Each service compiles its templates anew, which would be half the time of a test about the chat."""
    compile_template, compiled = jinja2.Environment.compile, {}

    def compile_once(environment, source, *arguments, **options):
        if not isinstance(source, str):
            return compile_template(environment, source, *arguments, **options)
        key = type(environment), frozenset(environment.filters), source, arguments, tuple(options.items())
        if key not in compiled:
            compiled[key] = compile_template(environment, source, *arguments, **options)
        return compiled[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jinja2.Environment, "compile", compile_once)
        yield


@pytest.fixture(scope="session", autouse=True)
def _queries_built_once():
    """Each new reader of Airflow's database builds its queries, which depend only on the schema that it finds."""
    built = {}

    def build_once(schema):
        if (key := repr(schema)) not in built:
            built[key] = Queries(schema)
        return built[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("exporter.sources.airflow.reader.Queries", build_once)
        yield


class _SharedStatements(dict):
    """SQLAlchemy's cache of compiled statements. Its keys start with the engine's own dialect, which is left out."""

    def get(self, key):
        return super().get(key[1:])

    def __setitem__(self, key, compiled):
        super().__setitem__(key[1:], compiled)


@pytest.fixture(scope="session", autouse=True)
def _statements_compiled_once():
    """Each reader and each state store has a new engine, which would compile all its SQL anew."""
    caches = {}

    def share_cache(connection):
        kind = type(connection.dialect), connection.dialect.server_version_info
        connection.execution_options(compiled_cache=caches.setdefault(kind, _SharedStatements()))

    event.listen(Engine, "engine_connect", share_cache)
    yield
    event.remove(Engine, "engine_connect", share_cache)
