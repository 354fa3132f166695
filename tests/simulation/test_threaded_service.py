"""The real service with all its threads, on PostgreSQL. `ONCALL_TRIALS=30` runs more trials than the usual two."""

import json
import os
import time
import uuid
from contextlib import closing

import pytest
import requests

from airflow_oncall.config import Config
from airflow_oncall.service import Service
from exporter.settings import validate
from tests.support.airflow_rows import AirflowRows
from tests.support.chat_mocks import MockSlack
from tests.support.gauges import Gauges
from tests.support.servers import wait_for

TRIALS = int(os.environ.get("ONCALL_TRIALS", "2"))
MARTS = [f"mart{number:03}" for number in range(100)]
WATCHED_FOR = 12
"""Seconds after the first mention. That outlasts a sensor's grace, and the wait for a traceback."""


def add_running_dag(rows, dag_id, due, **task):
    """It has one task, which the keywords describe as Airflow 3 serializes it. Returns the id of its run."""
    rows.add_dag(dag_id)
    version, ids = str(uuid.uuid4()), {"dag_id": dag_id, "created_at": due, "last_updated": "now"}
    (bundle,) = rows.execute("SELECT bundle_name FROM dag WHERE dag_id = %s", dag_id)[0]
    rows.insert("dag_version", id=version, version_number=1, bundle_name=bundle, **ids)
    data = {"dag": {"timezone": "UTC", "tasks": [{"__var": task | {"downstream_task_ids": []}, "__type": "operator"}]}}
    rows.insert("serialized_dag", id=version, dag_version_id=version, data=json.dumps(data), dag_hash=dag_id, **ids)
    run = rows.add_run(dag_id, due, "running", start_date=due)
    rows.add_task(run, task["task_id"], "running", start_date=due, operator=task["task_type"])
    return run


@pytest.fixture
def airflow(recordings):
    """`ingest` is running, and a hundred DAGs wait for it."""
    recording, due = recordings.load("3.3.2"), time.time() - 120
    with closing(AirflowRows(recording.admin_url, autocommit=False)) as rows:
        add_running_dag(rows, "ingest", due, task_id="load", task_type="PythonOperator")
        for dag_id in MARTS:
            add_running_dag(rows, dag_id, due, task_id="wait", task_type="ExternalTaskSensor", external_dag_id="ingest")
        recorded = "dag_id <> ALL(%s)", ["ingest", *MARTS]
        rows.update("task_instance", *recorded, state="success")
        rows.update("dag_run", *recorded, state="success")
        rows.update("dag", *recorded, is_paused=True)
        rows.execute("DELETE FROM import_error")
        rows.update("job", "true", latest_heartbeat=time.time())
        rows.update("dag", "true", last_parsed_time="now", has_import_errors=False, next_dagrun_create_after=None)
        rows.connection.commit()
        yield recording.url, rows


@pytest.mark.parametrize("trial", range(TRIALS))
def test_one_dag_and_a_hundred_sensors_that_fail_in_one_refresh_mention_once(airflow, postgres, tmp_path, trial):
    url, rows = airflow
    with MockSlack() as chat:
        (tmp_path / "rota.yaml").write_text(f"fallback: {chat.DUTY}")
        sections = {
            "airflow": {"database_url": url, "refresh": "2s"},
            "state_dir": tmp_path,
            "state_url": postgres.create_database() if trial % 2 else None,
            "chat": chat.settings(),
            "rota": {"file": tmp_path / "rota.yaml"},
            "reports": {"triggered_only": True, "handover": False, "weekly": False},
        }
        with Service(validate(Config, sections, "the test"), "127.0.0.1:0") as service:

            def scrape():
                return Gauges(requests.get(f"{service.url}/metrics", timeout=60).content)

            wait_for(lambda: "dag_failing" in scrape().samples and service.alerting.history, "the first read")
            time.sleep(2)
            assert [post.text for post in chat.posts() if post.alerted] == []

            now = time.time()
            for table in ("task_instance", "dag_run"):
                rows.update(table, "state = 'running'", state="failed", end_date=now, updated_at=now)
            rows.connection.commit()
            # Scrapes go on meanwhile, as they read the same evaluation from further threads.
            wait_for(lambda: scrape() and any(post.alerted for post in chat.posts()), "the mention")
            time.sleep(WATCHED_FOR)
            gauges = scrape()

    assert gauges.dags_where("dag_failing") == {"ingest", *MARTS}
    assert ("failing", "ingest") in gauges.by("problem", "kind", "subject")
    assert not set(MARTS) & set(gauges.by("problem", "subject"))
    (page,) = (post for post in chat.posts() if post.alerted)
    assert "ingest failed at load" in page.text
    assert "100 DAGs" in page.text
