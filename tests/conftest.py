import os

import pytest

from tests.support.recordings import RELEASES, Recordings
from tests.support.servers import Postgres


@pytest.fixture(autouse=True)
def _no_config_from_the_shell(monkeypatch):
    for name in [name for name in os.environ if name.upper().startswith("AIRFLOW_ONCALL_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def recordings(postgres):
    return Recordings(postgres)


@pytest.fixture(params=RELEASES)
def recording(request, recordings):
    return recordings.load(request.param)
