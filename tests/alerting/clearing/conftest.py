from contextlib import ExitStack, closing

import pytest

from tests.support.clearing import Cascade
from tests.support.mock_clearing_api import MockClearingApi


@pytest.fixture
def api(request):
    with MockClearingApi(getattr(request, "param", "3.3.2")) as api:
        yield api


@pytest.fixture
def night_of(tmp_path, chat, api):
    with ExitStack() as stack:
        yield lambda *dags, **sections: stack.enter_context(closing(Cascade(tmp_path, chat, api, dags, **sections)))


@pytest.fixture
def night(night_of):
    return night_of()
