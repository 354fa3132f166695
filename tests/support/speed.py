"""A pytest plugin that makes the suite quicker. It changes nothing that a test can observe."""

import gc
import os
import shutil
import tempfile

import jinja2
import pytest
from sqlalchemy import Engine, event

MEMORY_FOLDER = "/dev/shm"
MEMORY_NEEDED = 4 * 2**30


def pytest_configure(config):
    # A full collection walks through every module and every collected test, so collect seldom.
    gc.set_threshold(50_000, 20, 20)
    # Without it, each request searches the whole environment for proxies, three times.
    os.environ["no_proxy"] = ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy")]))
    if "TMPDIR" not in os.environ and _can_hold_our_files(MEMORY_FOLDER):
        # On a disk, SQLite's commits take a fifth of a test about the chat.
        os.environ["TMPDIR"] = tempfile.tempdir = MEMORY_FOLDER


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
