import pytest

from tests.support.chat_mocks import MOCKS
from tests.support.synapse import Synapse


@pytest.fixture(scope="session")
def synapse():
    with Synapse() as server:
        yield server


@pytest.fixture(params=["matrix", *MOCKS])
def chat(request):
    if request.param == "matrix":
        server = request.getfixturevalue("synapse")
        server.new_room()
        yield server
    else:
        with MOCKS[request.param]() as mock:
            yield mock
