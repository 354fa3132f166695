"""The tests share the night of conftest.py. The last one ends it, by stopping the service."""

from urllib.parse import quote, unquote

import pytest

from tests.live.airflow_server import PATIENCE, WAREHOUSE_PASSWORD
from tests.live.conftest import RUN_ID
from tests.support.servers import wait_for

pytestmark = [pytest.mark.live, pytest.mark.timeout(1200)]

ENCODED_RUN_ID = "manual__2026-01-05T03%3A00%3A00%2B00%3A00"
PROMISED_SECONDS = 30


@pytest.fixture(params=["callback", "log folder", "API"])
def source(request, night):
    if request.param not in night.rooms:
        pytest.skip("this Airflow runs without its REST API")
    return request.param


def run_page(airflow, dag_id):
    if airflow.version >= (3, 0):
        return f"{airflow.url}/dags/{dag_id}/runs/{ENCODED_RUN_ID}"
    if airflow.version >= (2, 3):
        return f"{airflow.url}/dags/{dag_id}/grid?dag_run_id={ENCODED_RUN_ID}"
    ((date,),) = airflow.sql("SELECT execution_date AT TIME ZONE 'UTC' FROM dag_run WHERE dag_id = %s", dag_id)
    return f"{airflow.url}/admin/airflow/graph?dag_id={dag_id}&execution_date={quote(f'{date.isoformat()}+00:00')}"


def thread(night, source, dag_id, containing=""):
    """The one root about the DAG's run and its replies, once they hold that text."""
    link = run_page(night.airflow, dag_id)

    def complete():
        posts = night.rooms[source].posts()
        roots = [post for post in posts if not post.root and link in post.links and "Hourly" not in post.text]
        replies = [post for post in posts if post.root in {root.id for root in roots}]
        return any(containing in reply.text for reply in replies) and (roots, replies)

    (root,), replies = wait_for(complete, f"a thread about {dag_id} with {containing!r}", PATIENCE)
    return root, replies


def own_callbacks(airflow):
    """Each call's task, and its log's address according to Airflow."""
    return [line.split() for line in (airflow.home / "own-callbacks").read_text().splitlines()]


def test_victoria_metrics_shows_the_failing_dag_its_cause_and_what_is_blocked(night):
    def values(series, label):
        found = night.store.query(f'airflow_oncall_{series}{{dag_id="etl"}}')
        return {each["metric"][label]: float(each["value"][1]) for each in found}

    # New series become searchable one by one.
    wait_for(lambda: values("dag_failing", "dag_id") == {"etl": 1}, "etl to be failing", PATIENCE)
    wait_for(lambda: values("run_blocked_tasks", "run_id") == {RUN_ID: 2}, "two tasks to be blocked")
    assert wait_for(lambda: values("task_failed", "task_id"), "a failed task") == {"validate": 1}
    assert wait_for(lambda: values("run_failure_info", "cause"), "a cause") == {"validate": 1}


def test_tasks_are_in_dependency_order(night):
    gauges = night.service.wait_for(lambda gauges: gauges.value("dag_failing", dag_id="etl"), "etl to be failing")
    position = gauges.by("task_position", "task_id", dag_id="etl")
    assert sorted(position, key=position.get)[:2] == ["ingest", "validate"]
    # A default 1.10 stores no edges, so the order of the tasks that never ran is unknown.
    if night.airflow.version >= (2, 0):
        assert position["transform"] < position["load"]


def test_a_failure_gets_one_root_and_one_thread_with_a_mention_and_the_traceback(night, source):
    room = night.rooms[source]
    root, replies = thread(night, source, "etl", "ValueError: row 17 has no currency")
    assert "validate" in root.text
    assert [post.alerted for post in (root, *replies) if post.alerted] == [{room.DUTY}]
    # From 2.0 to 2.3 the callback runs in another process, and gets the exception without its frames.
    if (night.airflow.version, source) != ((2, 3), "callback"):
        assert "in check_rows" in replies[-1].in_style("pre")
    # 1.10 has no masker.
    assert (WAREHOUSE_PASSWORD in replies[-1].text) == (night.airflow.version < (2, 1))


def test_the_root_comes_to_name_both_blocked_tasks(night):
    def blocked():
        root, _ = thread(night, "callback", "etl")
        return "transform" in root.text and "load" in root.text

    assert wait_for(blocked, "the root to name the blocked tasks")


@pytest.mark.parametrize("dag_id", ["etl", "killed"])
def test_the_mention_comes_within_30_seconds_of_the_tasks_end(night, source, dag_id):
    _, replies = thread(night, source, dag_id)
    (mention,) = [event for event in night.rooms[source].highlights() if event["event_id"] == replies[0].id]
    delay = mention["origin_server_ts"] / 1000 - night.airflow.failed_at(dag_id)
    print(f"mentioned after {delay:.1f} s")
    assert 0 < delay < PROMISED_SECONDS


def test_a_killed_task_is_announced_too(night, source):
    root, replies = thread(night, source, "killed", "There is no traceback")
    assert "crunch" in root.text
    assert [post.alerted for post in replies if post.alerted] == [{night.rooms[source].DUTY}]


def test_a_mapped_task_brings_the_error_of_the_instance_that_failed(night, source):
    if night.airflow.version < (2, 3):
        pytest.skip("this Airflow has no mapped tasks")
    root, _ = thread(night, source, "mapped", "RuntimeError: b.csv is truncated")
    assert "read" in root.text


def test_a_tasks_own_callback_still_runs_once(night):
    expected = ["read", "validate"] if night.airflow.version >= (2, 3) else ["validate"]
    wait_for(lambda: len(own_callbacks(night.airflow)) >= len(expected), "the tasks' own callbacks")
    assert sorted(task for task, _ in own_callbacks(night.airflow)) == expected


def test_the_link_to_the_log_is_airflows_own(night):
    if night.airflow.version < (3, 0):
        pytest.skip("Airflow 2 adds view options to its own link")
    _, replies = thread(night, "callback", "etl")
    assert unquote(dict(own_callbacks(night.airflow))["validate"]) in map(unquote, replies[0].links)


@pytest.mark.parametrize(("report", "sign"), [("hourly", "Hourly"), ("freshness", "Metric freshness")])
def test_a_check_dag_has_its_report_posted(night, report, sign):
    def posted():
        return any(sign in post.text for post in night.rooms["callback"].posts())

    assert not posted()
    night.airflow.unpause(f"oncall_{report}")
    assert night.airflow.outcome(f"oncall_{report}") == "success"
    wait_for(posted, f"the {report} report")


def test_a_check_dag_fails_when_the_service_does_not_answer(night):
    night.service.process.terminate()
    night.service.process.wait(30)
    night.airflow.unpause("oncall_hourly")
    night.airflow.trigger("oncall_hourly", "unanswered")
    assert night.airflow.outcome("oncall_hourly", "unanswered") == "failed"
    logs = [path.read_text() for path in (night.airflow.home / "logs").glob("*oncall_hourly/**/*.log")]
    assert any("POST /reports/hourly: [Errno" in log for log in logs)
