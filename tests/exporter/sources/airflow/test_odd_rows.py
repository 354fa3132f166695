"""Shapes and accidents of real databases. None may cost another DAG its series."""

import json
import re
import zlib
from contextlib import closing

import pytest

from exporter.errors import SourceError
from tests.support.airflow_rows import AirflowRows, moment
from tests.support.gauges import read_facts, read_gauges


@pytest.fixture
def rows(recording):
    with closing(AirflowRows(recording.admin_url)) as opened:
        yield opened


def lines_about_the_recorded_dags(gauges):
    return {line for line in gauges.text.splitlines() if re.search(r'dag_id="[^"]', line) and "odd" not in line}


def test_null_and_unknown_values_cost_nothing_else(recording, rows):
    before = read_gauges(recording.url, recording.now)
    name = 'odd "é\\日本\n%s'
    rows.add_dag(name, owners=None, schedule_interval="{broken", timetable_summary="61 * * * *", fileloc=None)
    rows.update("dag", "dag_id = %s", name, is_paused=False, next_dagrun_create_after=None)
    no_state = rows.add_run(name, recording.now - 50, None)
    unknown = rows.add_run(name, recording.now - 40, "levitating")
    undated = rows.add_run(name, recording.now - 30, "failed", "manual")
    running = rows.add_run(name, recording.now - 20, "running", "manual")
    rows.add_run(name, recording.now - 9500, "success", start_date="-infinity", end_date="infinity")
    rows.add_run(name, recording.now - 9000, "success", start_date=recording.now, end_date=recording.now - 99)
    rows.add_task(no_state, "t", None)
    rows.add_task(unknown, "t", "levitating")
    rows.add_task(undated, 'say "no"', "failed")
    rows.add_task(running, "t", "running", queue=None, operator=None)
    rows.add_task(running, "q", "queued")

    after = read_gauges(recording.url, recording.now)

    assert lines_about_the_recorded_dags(after) == lines_about_the_recorded_dags(before)
    assert after.value("dag_failing", dag_id=name) == 1
    assert after.by("task_failed", "task_id", dag_id=name) == {'say "no"': 1}
    assert after.value("dag_overdue_seconds", dag_id=name) is None
    assert "NaN" not in [line.rpartition(" ")[2] for line in after.text.splitlines()]


def test_a_damaged_serialized_dag_only_loses_its_edges(recording):
    recording.execute("""UPDATE serialized_dag SET data = '{"dag": {"tasks": [7]}}' WHERE dag_id = 'etl_orders'""")
    edges = read_gauges(recording.url, recording.now).by("dag_has_edges", "dag_id")
    assert (edges["etl_orders"], edges["etl_payments"]) == (0, 1)


@pytest.mark.parametrize("release", ["2.11.2", "3.3.2"])
def test_compressed_dags_have_their_edges(recordings, release):
    recording = recordings.load(release)
    for dag_id, data in recording.execute("SELECT dag_id, data FROM serialized_dag"):
        packed = zlib.compress(json.dumps(data).encode())
        recording.execute(
            "UPDATE serialized_dag SET data = 'null', data_compressed = %s WHERE dag_id = %s", [packed, dag_id]
        )
    downstream = read_facts(recording.url, recording.now).dags["daily_report"].structure.downstream
    edges = [[before, after] for before, children in downstream.items() for after in children]
    assert sorted(edges) == sorted(recording.expected["dags"]["daily_report"]["edges"])


def test_three_versions_and_two_tags_multiply_nothing(recordings):
    recording = recordings.load("3.3.2")
    before = read_gauges(recording.url, recording.now)
    for number in (11, 12):
        recording.execute(
            """WITH version AS (
                   INSERT INTO dag_version (id, version_number, dag_id, created_at, last_updated)
                   VALUES (gen_random_uuid(), %(number)s, 'etl_orders', now(), now()) RETURNING id)
               INSERT INTO serialized_dag (id, dag_id, data, created_at, last_updated, dag_hash, dag_version_id)
               SELECT gen_random_uuid(), dag_id, jsonb_set(data, '{dag,end_date}', to_jsonb(%(number)s * 1e9)),
                      now(), now(), 'hash', (SELECT id FROM version)
               FROM serialized_dag WHERE dag_id = 'etl_orders' LIMIT 1""",
            {"number": number},
        )
    after = read_gauges(recording.url, recording.now)
    assert len(after.by("dag_tag_info", "tag", dag_id="etl_orders")) == 2
    assert after.text == before.text
    assert read_facts(recording.url, recording.now).dags["etl_orders"].structure.end_date == 12e9


@pytest.mark.parametrize("release", ["1.10.15", "2.11.2"])
def test_a_manual_success_does_not_mask_the_scheduled_run_dated_before_it(recordings, release):
    recording = recordings.load(release)
    midnight = recording.now // 86400 * 86400
    with closing(AirflowRows(recording.admin_url)) as rows:
        rows.add_dag("nightly")
        rows.add_run("nightly", midnight - 9 * 3600, "success", "manual", end_date=midnight - 8 * 3600)
        rows.add_run("nightly", midnight, "failed", end_date=midnight + 600)
    gauges = read_gauges(recording.url, recording.now)
    assert set(gauges.by("run_failure_info", "run_id", dag_id="nightly")) == {"scheduled__2026-12-30T00:00:00+00:00"}
    assert gauges.value("dag_failing", dag_id="nightly") == 1


def test_a_dag_that_has_failed_for_months_still_knows_its_last_success(recording, rows):
    rows.add_dag("old")
    for days in range(1, 70):
        due = recording.now - days * 86400
        rows.add_run("old", due, "success" if days > 60 else "failed", start_date=due, end_date=due + 100)
    gauges = read_gauges(recording.url, recording.now)
    last_success = gauges.value("dag_last_success_timestamp_seconds", dag_id="old")
    assert last_success == pytest.approx(recording.now - 61 * 86400 + 100)


def test_a_broken_file_that_was_then_deleted_takes_its_dag_along(recordings):
    recording = recordings.load("2.11.2")
    recording.execute("DELETE FROM import_error")
    assert "broken_later" not in read_gauges(recording.url, recording.now).text


def test_a_running_task_whose_run_was_deleted_is_a_leftover(recordings):
    recording = recordings.load("1.10.15")
    recording.execute("DELETE FROM dag_run WHERE dag_id = 'left_running'")
    gauges = read_gauges(recording.url, recording.now + 300)
    assert set(gauges.by("task_stuck_seconds", "task_id", "reason", dag_id="left_running")) == {
        ("straggler", "leftover")
    }


def test_a_queue_is_stalled_only_while_nothing_starts_from_it(recording, rows):
    now = recording.now
    rows.add_dag("fan")
    run = rows.add_run("fan", now - 900, "running", start_date=now - 900)
    for queue, last_start in (("moving", now - 30), ("dead", now - 500)):
        rows.add_task(run, f"waits_{queue}", "queued", queue=queue, queued_dttm=now - 400)
        times = {"queued_dttm": now - 800, "start_date": last_start, "end_date": last_start + 1}
        rows.add_task(run, f"ran_{queue}", "success", queue=queue, **times)
    rows.add_task(run, "empty_operator", "success", queue="dead", start_date=now - 5, end_date=now - 5)
    gauges = read_gauges(recording.url, now)
    assert gauges.by("task_stuck_seconds", "task_id", dag_id="fan", reason="queued") == {
        "waits_dead": pytest.approx(400)
    }
    assert gauges.by("queue_stalled", "queue") == {"default": 0, "moving": 0, "dead": 1}
    assert gauges.value("queue_oldest_seconds", queue="moving") == pytest.approx(400)


def test_mapped_instances_are_folded_and_counted(recordings):
    recording = recordings.load("3.3.2")
    with closing(AirflowRows(recording.admin_url)) as rows:
        rows.add_dag("wide")
        run = rows.add_run("wide", recording.now - 99, "failed", end_date=recording.now)
        for index, state in enumerate(["success", "success", "failed", "success", "failed"]):
            rows.add_task(run, "part", state, map_index=index, end_date=recording.now, duration=10 * index)
    gauges = read_gauges(recording.url, recording.now)
    assert gauges.by("task_failed", "task_id", dag_id="wide") == {"part": 2}
    assert gauges.by("task_state", "task_id", dag_id="wide") == {"part": 3}
    assert gauges.value("task_mean_duration_seconds", dag_id="wide") == pytest.approx((0 + 10 + 30) / 3)
    [url] = gauges.by("run_failure_info", "url", dag_id="wide")
    assert url.endswith("/tasks/part/mapped/2?try_number=1")


def test_all_dags_going_inactive_at_no_known_time_is_blindness_not_calm(recording, rows):
    rows.execute("DELETE FROM import_error")
    rows.update("dag", "true", is_active=False, is_stale=True, last_parsed_time=None, last_scheduler_run=None)
    with pytest.raises(SourceError, match="DAG processor"):
        read_facts(recording.url, recording.now)


def test_one_broken_file_that_held_all_dags_is_an_import_error(recording, rows):
    rows.execute("SET session_replication_role = replica; DELETE FROM dag WHERE dag_id <> 'broken_later'")
    rows.update("dag", "true", is_active=False, is_stale=True)
    assert read_gauges(recording.url, recording.now).dags_where("dag_import_error") == {"broken_later"}


def test_an_import_error_does_not_bring_back_a_dag_that_left_the_file_long_ago(recording, rows):
    long_ago = moment(recording.now - 400 * 86400)
    gone = {"is_active": False, "is_stale": True, "last_parsed_time": long_ago, "last_scheduler_run": long_ago}
    rows.add_dag("renamed", like="broken_later", **gone)
    gauges = read_gauges(recording.url, recording.now)
    assert gauges.dags_where("dag_import_error") == {"broken_later"}
    assert "renamed" not in gauges.text


@pytest.mark.parametrize("days", [-30, 30])
def test_a_manual_success_for_another_date_does_not_mask_tonights_failure(recording, rows, days):
    now = recording.now
    rows.add_dag("nightly")
    rows.add_run("nightly", now - 3600, "failed", end_date=now - 3000)
    # The old date was triggered just now; the future one was marked by hand yesterday.
    times = {"run_after": now - 60, "end_date": now} if days < 0 else {"end_date": now - 86400}
    rows.add_run("nightly", now + days * 86400, "success", "manual", **times)
    assert read_gauges(recording.url, now).value("dag_failing", dag_id="nightly") == 1
