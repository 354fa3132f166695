"""One bad night for each release: a real Airflow fails some DAGs while the real `serve` command watches."""

import copy
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.live.airflow_server import API_LOGIN, Airflow
from tests.support.recordings import grant_reader
from tests.support.servers import VictoriaMetrics
from tests.support.serving import serving
from tests.support.synapse import Synapse

HOOK_TOKEN = "hook-t0ken"
RUN_ID = "manual__2026-01-05T03:00:00+00:00"


@pytest.fixture(scope="session")
def synapse():
    with Synapse() as server:
        yield server


@pytest.fixture(scope="session", params=["3.4", "3.3", "2.11", "2.3", "1.10"])
def night(request, postgres, synapse, tmp_path_factory):
    """There is a service and a room for each source of tracebacks. Only that of `callback` is told by Airflow."""
    airflow = Airflow(request.param, tmp_path_factory.mktemp("airflow"), postgres.create_database())
    airflow.install()
    reader_url = grant_reader(airflow.database_url)
    rota = airflow.home / "rota.yaml"
    rota.write_text(f"fallback: '{synapse.DUTY}'")
    late_metric = "SELECT 'shop' AS project, 'orders' AS metric, current_date - 5 AS latest"
    sources = {
        "callback": {
            "hook_token": HOOK_TOKEN,
            "freshness": {"database_url": reader_url, "query": late_metric},
        },
        "log folder": {"tracebacks": {"log_dir": str(airflow.home / "logs")}},
    }
    if airflow.has_api:
        sources["API"] = {"tracebacks": {"api_url": airflow.url, "username": API_LOGIN[0], "password": API_LOGIN[1]}}

    with ExitStack() as stack:
        services, rooms = {}, {}
        for source, sections in sources.items():
            synapse.new_room()
            rooms[source] = copy.copy(synapse)
            config = {
                "airflow": {"database_url": reader_url, "ui_url": airflow.url},
                "chat": {key: value for key, value in synapse.settings().items() if key != "per_minute"},
                "rota": {"file": str(rota)},
                "reports": {"triggered_only": True, "freshness_from": "00:00", "freshness_until": "00:00"},
            }
            services[source] = stack.enter_context(
                serving(tmp_path_factory.mktemp("serve"), config | sections, new_interpreter=True)
            )
            services[source].wait_until_sighted()
        service = services["callback"]
        store = stack.enter_context(VictoriaMetrics({"airflow-oncall": [f"127.0.0.1:{service.port}"]}))
        stack.enter_context(airflow.running(AIRFLOW_ONCALL_URL=service.url, AIRFLOW_ONCALL_HOOK_TOKEN=HOOK_TOKEN))

        dags = ["etl", "killed", *(["mapped"] if airflow.version >= (2, 3) else [])]
        for dag_id in dags:
            airflow.trigger(dag_id, RUN_ID)
        assert [airflow.outcome(dag_id) for dag_id in dags] == ["failed"] * len(dags)
        yield SimpleNamespace(airflow=airflow, service=service, store=store, rooms=rooms)
