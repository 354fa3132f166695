"""A pytest plugin that makes the suite quicker. It changes nothing that a test can observe."""

import gc
import os
import shutil
import sys
import tempfile
import typing
from contextlib import suppress
from functools import cache, lru_cache
from weakref import WeakSet

import jinja2
import pytest
from prometheus_client import parser
from sqlalchemy import Engine, QueuePool, event
from sqlalchemy.exc import DisconnectionError

from airflow_oncall.grafana import build
from exporter.sources.airflow.queries import Queries

MEMORY_FOLDER = "/dev/shm"
MEMORY_NEEDED = 4 * 2**30
ABOUT_THE_STATE_FILE = ("tests/alerting/store/", "tests/alerting/outbox/", "tests/alerting/test_replicas.py")
"""These tests damage, fill and replace the file, so they open it as the product does."""


def pytest_configure(config):
    # A full collection walks through every module and every collected test, so collect seldom.
    gc.set_threshold(300_000, 20, 20)
    # Without it, each request searches the whole environment for proxies, three times.
    os.environ["no_proxy"] = ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy")]))
    # VictoriaMetrics and Prometheus then take a third less CPU time. The workers keep every core busy anyway.
    os.environ.update(GOGC="400", GOMAXPROCS="1")
    if sys.version_info < (3, 12):
        # `requests` tests several values of each request against protocols, whose members later Pythons cache.
        typing._get_protocol_attrs = cache(typing._get_protocol_attrs)
    if "TMPDIR" not in os.environ and _can_hold_our_files(MEMORY_FOLDER):
        # On a disk, SQLite's commits take a fifth of a test about the chat.
        os.environ["TMPDIR"] = tempfile.tempdir = MEMORY_FOLDER


def pytest_collection_finish():
    gc.freeze()


def pytest_sessionfinish():
    # Collecting all that the tests have left would delay the exit by seconds.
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


def _cached_by_repr(function):
    """Like `functools.cache`, for a function of one argument that cannot be hashed."""
    results = {}

    def cached(argument):
        if (key := repr(argument)) not in results:
            results[key] = function(argument)
        return results[key]

    return cached


@pytest.fixture(scope="session", autouse=True)
def _queries_built_once():
    """Each new reader of Airflow's database builds its queries, which depend only on the schema that it finds."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("exporter.sources.airflow.reader.Queries", _cached_by_repr(Queries))
        yield


@pytest.fixture(scope="session", autouse=True)
def _samples_parsed_once():
    """Prometheus's parser is slow, and most lines are the same from one scrape to the next."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parser, "_parse_sample", lru_cache(20_000)(parser._parse_sample))
        yield


@pytest.fixture(scope="session", autouse=True)
def _grafana_files_written_once():
    """PyYAML takes much of a build's time, and most tests build the same rules."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(build, "_yaml", _cached_by_repr(build._yaml))
        yield


_pools_in_use = WeakSet()


class _KeptWhileUntouched(QueuePool):
    """Keeps a connection to an SQLite file, but opens the file anew if anybody else has touched it meanwhile."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options | {"pool_size": 1, "max_overflow": -1})
        _pools_in_use.add(self)
        event.listen(self, "connect", self._note_path)
        event.listen(self, "checkin", self._note_file)
        event.listen(self, "checkout", self._refuse_if_touched)

    @staticmethod
    def _note_path(connection, record):
        record.info["path"] = connection.execute("PRAGMA database_list").fetchone()[2]

    @staticmethod
    def _note_file(_connection, record):
        record.info["file"] = _last_touch(record.info.get("path", ""))

    @staticmethod
    def _refuse_if_touched(_connection, record, _proxy):
        if "file" in record.info and record.info["file"] != _last_touch(record.info["path"]):
            raise DisconnectionError


def _last_touch(path):
    with suppress(OSError):
        status = os.stat(path)
        return status.st_ino, status.st_size, status.st_ctime_ns
    return None


@pytest.fixture(autouse=True)
def _state_files_kept_open(request, monkeypatch):
    """The state store opens its file for each transaction, which is a tenth of a test about the chat."""
    if not request.node.nodeid.startswith(ABOUT_THE_STATE_FILE):
        monkeypatch.setattr("alerting.store.sqlite.NullPool", _KeptWhileUntouched)
    yield
    while _pools_in_use:
        _pools_in_use.pop().dispose()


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
