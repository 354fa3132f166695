import gc
import logging
import os
import random
import signal

import pytest

from alerting import isolation
from tests.support.recordings import RELEASES, Recordings
from tests.support.servers import Postgres

pytest_plugins = ["tests.support.scheduling", "tests.support.speed"]

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def pytest_addoption(parser):
    parser.addoption("--shuffle", type=int, metavar="SEED", help="run the files in a random order")


def pytest_collection_modifyitems(config, items):
    if (seed := config.getoption("shuffle")) is not None:
        files = sorted({item.path for item in items})
        random.Random(seed).shuffle(files)
        places = {path: place for place, path in enumerate(files)}
        items.sort(key=lambda item: places[item.path])


@pytest.fixture(scope="session", autouse=True)
def _no_config_from_the_shell():
    """Before any other fixture, or a service that a test starts could use the developer's own chat and state."""
    for name in [name for name in os.environ if name.upper().startswith("AIRFLOW_ONCALL_")]:
        del os.environ[name]


@pytest.fixture(autouse=True)
def _logging_as_it_was():
    """A command sets levels and handlers. Left in place, they would let "no secret is logged" pass on an empty log."""
    root = logging.getLogger()
    levels, handlers = {logger: logger.level for logger in _loggers()}, root.handlers[:]
    yield
    for logger in _loggers():
        if logger.level != levels.get(logger, logging.NOTSET) and (logger in levels or _is_ours(logger)):
            logger.setLevel(levels.get(logger, logging.NOTSET))
    root.handlers[:] = handlers
    isolation.logged.clear()


@pytest.fixture(autouse=True)
def _process_as_it_was():
    """What else a command changes for the whole process."""
    environment, collector = dict(os.environ), gc.get_threshold()
    handlers = {number: signal.getsignal(number) for number in _STOP_SIGNALS}
    os.umask(umask := os.umask(0))
    yield
    os.umask(umask)
    gc.set_threshold(*collector)
    for number, handler in handlers.items():
        signal.signal(number, handler)
    for name in os.environ.keys() - environment.keys() - {"PYTEST_CURRENT_TEST"}:
        del os.environ[name]


def _loggers():
    named = list(logging.root.manager.loggerDict.values())
    return [logging.root, *(logger for logger in named if isinstance(logger, logging.Logger))]


def _is_ours(logger):
    return logger.name.partition(".")[0] in ("airflow_oncall", "alerting", "exporter")


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def _session_recordings(postgres):
    return Recordings(postgres)


@pytest.fixture(scope="module")
def recordings(_session_recordings):
    yield _session_recordings
    _session_recordings.drop_copies()


@pytest.fixture(params=RELEASES)
def recording(request, recordings):
    return recordings.load(request.param)
