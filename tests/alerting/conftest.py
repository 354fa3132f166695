import pytest

from tests.support.announcements import Channel, dag, good
from tests.support.chat_mocks import MockSlack
from tests.support.chat_outbox import Outbox


@pytest.fixture
def chat():
    with MockSlack() as mock:
        yield mock


@pytest.fixture
def outbox(tmp_path, chat):
    return Outbox(tmp_path, chat)


@pytest.fixture
def new_channel(tmp_path, chat):
    """Its service has read nothing yet."""
    channel = Channel(tmp_path, chat)
    yield channel
    channel.close()


@pytest.fixture
def channel(new_channel):
    """Its service has seen an Airflow in which all is well."""
    new_channel.show(dag(good()))
    return new_channel
