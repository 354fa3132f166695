"""A real Airflow stops doing things in four ways, and is fixed, while the real `serve` command watches."""

import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import requests

from exporter.model.facts import TaskRules
from tests.live.airflow_server import PATIENCE, AirflowInParts
from tests.support.chat_mocks import MockSlack
from tests.support.gauges import read_facts
from tests.support.recordings import grant_reader
from tests.support.servers import wait_for
from tests.support.serving import serving

pytestmark = [pytest.mark.live, pytest.mark.timeout(1200)]

VERDICTS = {
    "scheduler_silent_after": "45s",
    "dags": [
        {"match": "consumer", "overdue_after": "15s", "baseline_min_runs": 3},
        {"match": "producer", "skipped_runs": 1000},
    ],
}


@pytest.fixture(scope="module", params=["2.11", "3.3"])
def scene(request, postgres, tmp_path_factory):
    airflow = AirflowInParts(request.param, tmp_path_factory.mktemp("airflow"), postgres.create_database())
    airflow.install("silent_dags")
    (airflow.home / "broken").touch()
    with ExitStack() as stack:
        stack.callback(airflow.kill)
        if airflow.version >= (3, 0):
            airflow.start("api-server")
            wait_for(lambda: requests.get(f"{airflow.url}/execution/health", timeout=30).ok, "the API", PATIENCE)
        airflow.start("triggerer", "dag-processor", "scheduler")
        airflow.wait_for("SELECT 1 FROM job WHERE state = 'running' HAVING count(DISTINCT job_type) >= 3")
        # Until its run is made, a service that has just started finds it three days overdue.
        airflow.wait_for("SELECT 1 FROM dag_run WHERE dag_id = 'deferring'")
        chat = stack.enter_context(MockSlack())
        rota = airflow.home / "rota.yaml"
        rota.write_text(f"fallback: '{chat.DUTY}'")
        reader_url = grant_reader(airflow.database_url)
        config = {
            "airflow": {"database_url": reader_url, "refresh": "3s"},
            "verdicts": VERDICTS,
            "chat": chat.settings(),
            "rota": {"file": str(rota)},
            "reports": {"triggered_only": True},
        }
        service = stack.enter_context(serving(tmp_path_factory.mktemp("serve"), config, new_interpreter=True))
        service.wait_until_sighted()
        yield SimpleNamespace(airflow=airflow, chat=chat, service=service, reader_url=reader_url)
        print("\n\n".join(f"[{post.root or 'root'}] {post.alerted or ''} {post.text}" for post in chat.posts()))


def told(scene, words):
    """Waits for a post with these words, and returns its thread."""
    post = wait_for(lambda: next((each for each in scene.chat.posts() if words in each.text), None), words, PATIENCE)
    return [each for each in scene.chat.posts() if (post.root or post.id) in (each.id, each.root)]


def threads_about(scene, words):
    return [post for post in scene.chat.posts() if not post.root and words in post.text]


def mentions(thread):
    return [post for post in thread if post.alerted]


def test_a_dag_that_airflow_pauses(scene):
    scene.airflow.wait_for("SELECT 1 FROM dag WHERE dag_id = 'fragile'")
    scene.airflow.unpause("fragile")
    told(scene, "Airflow has paused fragile")
    assert scene.service.gauges().value("dag_failing", dag_id="fragile") == 1

    (scene.airflow.home / "broken").unlink()
    scene.airflow.unpause("fragile")
    thread = told(scene, "fragile has recovered")
    assert len(threads_about(scene, "fragile")) == 1
    assert len([post for post in mentions(thread) if "paused" in post.text]) == 1


def test_a_consumer_whose_asset_stops_coming(scene):
    scene.airflow.wait_for(
        "SELECT 1 FROM dag_run WHERE dag_id = 'consumer' HAVING max(queued_at) - min(queued_at) > interval '70 s'"
    )
    assert threads_about(scene, "waits for an asset") == []
    (scene.airflow.home / "dry").touch()
    told(scene, "waits for file:///orders.csv")

    (scene.airflow.home / "dry").unlink()
    thread = told(scene, "consumer no longer waits for an asset")
    assert len(threads_about(scene, "waits for an asset")) == 1
    assert mentions(thread) == []


def test_a_killed_triggerer_and_a_killed_dag_processor(scene):
    scene.airflow.wait_for("SELECT 1 FROM task_instance WHERE state = 'deferred'")
    assert scene.service.gauges().by("process_up", "process") == {"scheduler": 1, "triggerer": 1, "dag_processor": 1}
    scene.airflow.kill("triggerer", "dag-processor")
    told(scene, "The triggerer is silent")
    told(scene, "The DAG processor is silent")
    assert scene.service.gauges().by("process_up", "process") == {"scheduler": 1, "triggerer": 0, "dag_processor": 0}

    scene.airflow.start("triggerer", "dag-processor")
    for process, recovery in [("triggerer", "silent triggerer any more"), ("DAG processor", "DAG processor is back")]:
        assert len(mentions(told(scene, recovery))) == 1
        assert len(threads_about(scene, process)) == 1
    assert [post for post in threads_about(scene, "deferring") if "triggerer" not in post.text] == []


def test_the_rules_are_read_as_they_were_written(scene):
    facts = read_facts(scene.reader_url, time.time())
    ruled = facts.dags["ruled"]
    expected = "file:///orders.csv and (file:///rates.csv or file:///old_rates.csv)"
    assert ruled.dag.assets.text == ruled.rules.assets.text == expected
    assert ruled.dag.max_active_tasks == 3
    assert ruled.rules.tasks == {
        "plain": TaskRules(depends_on_past=True, wait_for_downstream=True, max_active=2, retry_delay=420),
        "mapped": TaskRules(depends_on_past=True, max_active_in_run=1, retry_delay=420),
    }
    assert facts.asset_producers["file:///parts.csv"] == (("ruled", "mapped"),)
