import pytest

from tests.support.announcements import Channel, dag, good
from tests.support.chat_mocks import MockSlack


@pytest.fixture
def new_channel(tmp_path):
    """Its service has read nothing yet."""
    with MockSlack() as chat:
        channel = Channel(tmp_path, chat)
        yield channel
        channel.close()


@pytest.fixture
def channel(new_channel):
    """Its service has seen an Airflow in which all is well."""
    new_channel.show(dag(good()))
    return new_channel
