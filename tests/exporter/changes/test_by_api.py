"""The records through the REST API. The audit log's rows are those that a real Airflow sent."""

import time
from contextlib import ExitStack, closing

import pytest

from airflow_oncall.doctor.rest_api import check_rest_api
from exporter.sources.airflow_common.settings import AirflowSettings
from tests.support.changes import VALUE, monitor_of, needs, recorded_answers, status, texts
from tests.support.mock_airflow_api import API_RELEASES, MockAirflowApi, iso


@pytest.fixture(params=API_RELEASES)
def api(request):
    with MockAirflowApi(request.param) as mock:
        mock.keep_dags("etl", "ingest")
        mock.runs.clear()
        mock.instances.clear()
        mock.add_run("etl", mock.now - 600, "success", {"validate": "success"}, run_id="good")
        yield mock


@pytest.fixture
def watch(api, tmp_path):
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(closing(monitor_of(tmp_path, **api.settings, **settings)))


def fail(api, dag_id="etl"):
    api.advance(400)
    return api.add_run(dag_id, api.now - 100, "failed", {"validate": "failed"}, ended=api.now - 10, run_id="bad")


def real_event(api, event, **fields):
    (row, *_) = (each for each in recorded_answers(api.release)["event_logs"] if each["event"] in event)
    return row | {"when": iso(api.now - 15), "event_log_id": len(api.event_logs)} | fields


def test_a_viewer_is_told_what_would_show_more_and_is_refused_only_once(api, watch):
    monitor = watch()
    status(monitor)
    fail(api)
    problem = status(monitor)["etl"]
    assert texts(problem) == []
    assert [each for each in needs(problem) if each] == ["airflow.read_source: true", "the right to read audit logs"]
    assert not any("dagSources" in each for each in api.requests)
    # On Airflow 3 a refusal is tried once more, with a new token.
    assert sum("eventLogs" in each for each in api.requests) == (2 if api.v2 else 1)
    findings = [each.text for each in check_rest_api(AirflowSettings(**api.settings)) if each.subject == "changes"]
    assert [text.rpartition("(needs ")[2] for text in findings] == [f"{each})" for each in needs(problem) if each]


def test_an_edit_and_a_variable_are_named_and_no_value_is_kept(api, watch, tmp_path):
    api.event_logs = []
    monitor = watch(read_source=True)
    api.advance(-700)
    status(monitor)
    api.advance(700)
    status(monitor)
    api.advance(300)
    status(monitor)
    api.sources["etl"] = f"password = '{VALUE}'"
    api.event_logs.append(real_event(api, ("api.variable.edit", "patch_variable")))
    fail(api)
    problem = status(monitor)["etl"]
    assert texts(problem) == ["The DAG's code changed", "Variable row_limit was changed by admin"]
    assert VALUE not in f"{problem} {(tmp_path / 'changes.json').read_text()}"


def test_a_lost_worker_is_one_cause(api, watch):
    api.event_logs = []
    for dag_id in ("etl", "ingest"):
        fail(api, dag_id)
        api.instances[-1] |= {"hostname": "worker-7", "try_number": 1}
        api.event_logs.append(real_event(api, ("heartbeat timeout",), dag_id=dag_id, task_id="validate"))
        api.advance(-400)
    api.advance(400)
    assert status(watch())["worker-7"]["holds_up"] == ["etl", "ingest"]


def test_an_audit_log_that_hangs_does_not_hold_up_a_failure(api, watch):
    api.event_logs = []
    monitor = watch()
    status(monitor)
    answered = []
    api.before = lambda path: answered.append(time.sleep(8)) if path.endswith("eventLogs") else None
    fail(api)
    monitor.airflow.refresh()
    assert "failing:etl" in {each.id for each in monitor.evaluation().problems}
    assert answered == []


def test_questions_that_hang_never_take_longer_than_a_refresh(api, watch):
    api.event_logs = []
    monitor = watch(refresh=2)
    answered = []
    api.before = lambda path: answered.append(time.sleep(15)) if path.endswith("eventLogs") else None
    fail(api)
    monitor.refresh_all()
    assert (monitor.evaluation().airflow.up, answered) == (True, [])
