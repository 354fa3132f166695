import pytest

from tests.support.mock_airflow_api import API_RELEASES, MockAirflowApi


@pytest.fixture(params=API_RELEASES)
def api(request):
    with MockAirflowApi(request.param) as server:
        yield server


@pytest.fixture(autouse=True)
def _no_pauses_between_tries(monkeypatch):
    monkeypatch.setattr("urllib3.Retry._sleep_backoff", lambda _: None)
