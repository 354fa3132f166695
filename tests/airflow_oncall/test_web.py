import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import requests

from tests.support.recordings import READER_PASSWORD
from tests.support.serving import serving

OWNER = "<img src=x onerror=\"document.title='owned'\"><b>ops</b>"
TOKEN = {"Authorization": "Bearer hook-s3cret"}
CALLBACK = {"dag_id": "etl_payments", "run_id": "r", "task_id": "validate", "traceback": "ValueError"}


@pytest.fixture(scope="module")
def service(recordings, tmp_path_factory):
    recording = recordings.load("3.3.2")
    recording.execute("UPDATE dag SET owners = %s WHERE dag_id = 'etl_payments'", [OWNER])
    config = {
        "airflow": {"database_url": recording.url, "ui_url": "https://airflow.example.org"},
        "hook_token": "hook-s3cret",
        "chat": {"kind": "terminal"},
    }
    with serving(tmp_path_factory.mktemp("web"), config) as running:
        running.wait_until_sighted()
        yield running


def test_the_page_shows_markup_in_an_owners_name_as_text(service):
    page = requests.get(service.url, timeout=20).text
    assert "&lt;b&gt;ops&lt;/b&gt;" in page
    assert "<img" not in page
    assert "validate failed, blocking 2 tasks" in page
    assert 'href="https://airflow.example.org/dags/etl_payments/runs/' in page
    assert READER_PASSWORD not in page


def test_every_dag_of_a_real_airflow_has_a_page(service):
    dag_ids = service.gauges().by("dag_failing", "dag_id")
    assert "etl_payments" in dag_ids
    for dag_id in dag_ids:
        answer = requests.get(f"{service.url}/dags/{dag_id}", timeout=20)
        assert f"<h1>{dag_id}</h1>" in answer.text
        assert READER_PASSWORD not in answer.text


def test_it_is_ready_once_airflow_is_read(service):
    assert requests.get(f"{service.url}/-/ready", timeout=20).status_code == 200


@pytest.mark.parametrize("path", ["/hooks/airflow", "/reports/hourly"])
@pytest.mark.parametrize("header", [None, "Bearer wrong", "Bearer ", "Basic hook-s3cret", "Bearer hé"])
def test_posting_needs_the_token(service, path, header):
    answer = requests.post(service.url + path, json=CALLBACK, headers={"Authorization": header}, timeout=20)
    assert answer.status_code == 401


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/hooks/airflow", {"json": CALLBACK}, 202),
        ("/hooks/airflow", {"data": "{not json"}, 400),
        ("/hooks/airflow", {"data": "[" * 100_000}, 400),
        ("/hooks/airflow", {"json": ["a list"]}, 400),
        ("/reports/hourly", {}, 202),
        ("/reports/yearly", {}, 400),
    ],
    ids=["callback", "not json", "nested", "list", "report", "unknown report"],
)
def test_posts_with_the_token(service, path, body, status):
    assert requests.post(service.url + path, headers=TOKEN, timeout=20, **body).status_code == status


def test_a_body_over_one_megabyte_is_refused_before_it_is_sent(service):
    with socket.create_connection(("127.0.0.1", service.port), timeout=20) as client:
        client.sendall(b"POST /hooks/airflow HTTP/1.1\r\nHost: x\r\nContent-Length: 1000001\r\n\r\n")
        assert client.recv(100).split()[1] == b"413"


def test_without_a_token_the_post_endpoints_are_off(tmp_path):
    with serving(tmp_path, {"airflow": {"database_url": "sqlite:///absent.db"}}) as service:
        answer = requests.post(f"{service.url}/hooks/airflow", headers={"Authorization": "Bearer "}, timeout=20)
        assert answer.status_code == 404
        ready = requests.get(f"{service.url}/-/ready", timeout=20)
        assert (ready.status_code, ready.text) == (
            503,
            "not ready: Airflow cannot be read; the service's log says why\n",
        )
        assert "BLIND" in requests.get(service.url, timeout=20).text
    assert service.process.returncode == 0


def test_fifty_scrapers_are_answered_beside_clients_that_never_finish(service):
    unfinished = [
        b"GET /metr",
        b"POST /hooks/airflow HTTP/1.1\r\nContent-Length: 900\r\n\r\n{",
        b"GET /metrics HTTP/1.1\r\n\r\n",
    ]
    with ExitStack() as stack:
        stalled = [stack.enter_context(socket.create_connection(("127.0.0.1", service.port), 60)) for _ in range(150)]
        for number, client in enumerate(stalled):
            client.sendall(unfinished[number % 3])
        with ThreadPoolExecutor(50) as scrapers:
            scrapes = list(scrapers.map(lambda _: service.gauges(), range(50)))
        assert [scrape.value("dag_failing", dag_id="etl_payments") for scrape in scrapes] == [1] * 50
        # The server hangs up on them, so they do not pile up.
        assert [client.recv(1) for client in stalled[:2]] == [b"", b""]
