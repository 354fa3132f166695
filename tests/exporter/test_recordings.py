"""The gauges against what Airflow's own ORM read from the same database, and what each scenario was built to show."""

import subprocess
from collections import Counter
from datetime import datetime

import pytest

from tests.support.gauges import read_gauges
from tests.support.recordings import RELEASES
from tests.support.servers import program

FAILING = {"etl_payments", "killed", "run_timeout", "green_with_failure", "marked_failed", "left_running"}


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.fixture(scope="module", params=[*RELEASES, "1.10.15 unserialized"])
def recorded(request, recordings):
    release, _, unserialized = request.param.partition(" ")
    recording = recordings.load(release)
    if unserialized:
        recording.execute("DELETE FROM serialized_dag")
    recording.has_edges = not unserialized
    return recording


@pytest.fixture(scope="module")
def gauges(recorded):
    return read_gauges(recorded.url, recorded.now)


@pytest.fixture(scope="module")
def dags(recorded):
    """`broken_later` is inactive on 2 and 3 only because its file no longer imports."""
    return {name: dag for name, dag in recorded.expected["dags"].items() if dag["active"] or name == "broken_later"}


def test_every_dag_with_a_file_is_there_with_its_pause_owners_and_tags(gauges, dags):
    assert "file_removed" not in gauges.text
    assert gauges.by("dag_paused", "dag_id") == {name: dag["paused"] for name, dag in dags.items()}
    assert set(gauges.by("dag_owner_info", "dag_id", "owner")) == {
        (name, owner) for name, dag in dags.items() for owner in dag["owners"].split(", ")
    }
    assert set(gauges.by("dag_tag_info", "dag_id", "tag")) == {
        (name, tag) for name, dag in dags.items() for tag in dag["tags"] or ["(none)"]
    }


def test_runs_are_counted_by_state(gauges, dags):
    counts = Counter((name, run["state"]) for name, dag in dags.items() for run in dag["runs"])
    for metric, states in (("dag_active_runs", ("queued", "running")), ("dag_finished_runs", ("success", "failed"))):
        assert gauges.by(metric, "dag_id", "state") == {
            (name, state): counts[name, state] for name in dags for state in states
        }


def test_the_newest_run_is_the_latest_due_not_the_highest_id(gauges, dags):
    newest = {
        name: max(dag["runs"], key=lambda run: run.get("run_after") or run["logical_date"])
        for name, dag in dags.items()
        if dag["runs"]
    }
    assert set(gauges.by("dag_last_run_state", "dag_id", "state")) == {(n, run["state"]) for n, run in newest.items()}
    backfilled = newest["backfilled"]
    assert backfilled["run_id"].startswith("scheduled")
    assert gauges.value("dag_run_duration_seconds", dag_id="backfilled", runs_ago="0") == pytest.approx(
        seconds(backfilled["end_date"]) - seconds(backfilled["start_date"]), abs=1e-3
    )


def test_times_and_means_come_from_the_runs(gauges, dags, recorded):
    last_success, means, elapsed = {}, {}, {}
    for name, dag in dags.items():
        if good := [run for run in dag["runs"] if run["state"] == "success"]:
            last_success[name] = max(seconds(run["end_date"]) for run in good)
            means[name] = sum(seconds(run["end_date"]) - seconds(run["start_date"]) for run in good) / len(good)
        if starts := [seconds(run["start_date"]) for run in dag["runs"] if run["state"] == "running"]:
            elapsed[name] = recorded.now - min(starts)
    assert gauges.by("dag_last_success_timestamp_seconds", "dag_id") == pytest.approx(last_success, abs=1e-3)
    assert gauges.by("dag_mean_duration_seconds", "dag_id", source="database") == pytest.approx(means, abs=1e-3)
    assert gauges.by("dag_run_elapsed_seconds", "dag_id") == pytest.approx(elapsed, abs=1e-3)


def test_failing_dags(gauges, dags):
    assert gauges.dags_where("dag_failing") == FAILING | ({"mapped_files"} & set(dags))
    bad_runs = sum(run["state"] == "failed" for run in dags["etl_payments"]["runs"])
    assert gauges.value("dag_failure_streak", dag_id="etl_payments") == bad_runs > 1
    assert gauges.value("dag_failure_streak", dag_id="killed") == 1


def test_failed_tasks_are_told_from_those_they_blocked(gauges, recorded):
    # marked_success was fixed by hand, and file_removed is gone.
    tasks = [
        t for t in recorded.expected["failed_task_instances"] if t["dag_id"] not in ("marked_success", "file_removed")
    ]
    assert gauges.by("task_failed", "dag_id", "run_id", "task_id") == Counter(
        (task["dag_id"], task["run_id"], task["task_id"]) for task in tasks if task["state"] == "failed"
    )
    blocked = {run: count for run, count in gauges.by("run_blocked_tasks", "dag_id", "run_id").items() if count}
    assert blocked == Counter((task["dag_id"], task["run_id"]) for task in tasks if task["state"] == "upstream_failed")
    causes = dict(list(gauges.by("run_failure_info", "dag_id", "cause", status="failing")))
    assert causes["etl_payments"] == "validate"
    assert causes["green_with_failure"] == "publish"
    assert causes["run_timeout"] == "no failed task"


def test_unfinished_tasks(gauges, recorded):
    expected = Counter(
        task["state"] or "none"
        for task in recorded.expected["unfinished_task_instances"]
        if task["state"] == "running" or task["run_state"] in ("queued", "running")
    )
    assert {state: count for state, count in gauges.by("tasks", "state").items() if count} == expected
    assert gauges.value("task_waiting_seconds", dag_id="sensor_waiting", kind="sensor") > 100
    assert gauges.value("task_waiting_seconds", dag_id="retry_waiting", kind="retry") > 0


def test_pools_import_errors_and_scheduler(gauges, recorded):
    expected = recorded.expected
    assert gauges.by("pool_slots", "pool") == {pool["pool"]: pool["slots"] for pool in expected["pools"]}
    assert gauges.by("pool_used_slots", "pool") == {pool["pool"]: pool["occupied_slots"] for pool in expected["pools"]}
    assert gauges.by("pool_full", "pool") == {pool["pool"]: pool["open_slots"] == 0 for pool in expected["pools"]}
    assert gauges.value("import_errors") == len(expected["import_errors"])
    assert set(gauges.by("import_error_info", "file")) == {error["filename"] for error in expected["import_errors"]}
    assert gauges.dags_where("dag_import_error") == {"broken_later"}
    heartbeat = max(job["latest_heartbeat"] for job in expected["running_jobs"] if job["job_type"] == "SchedulerJob")
    assert gauges.value("scheduler_heartbeat_timestamp_seconds") == pytest.approx(seconds(heartbeat), abs=1e-3)
    assert gauges.value("scheduler_silent") == 0


def test_edges_put_tasks_in_dependency_order(gauges, dags, recorded):
    # With no edges only tasks that started can be put in order.
    for name in ("etl_orders", "daily_report", *["etl_payments"] * recorded.has_edges):
        assert gauges.value("dag_has_edges", dag_id=name) == recorded.has_edges
        position = gauges.by("task_position", "task_id", dag_id=name)
        assert set(position) == set(dags[name]["tasks"])
        assert all(position[before] < position[after] for before, after in dags[name]["edges"])


def test_nothing_is_stuck_or_overdue_yet(gauges, dags):
    assert gauges.by("dag_stuck_tasks", "dag_id") == dict.fromkeys(dags, 0)
    assert gauges.by("dag_overdue_seconds", "dag_id") == dict.fromkeys(dags, 0)


def test_two_hours_later_each_stuck_task_has_its_reason(recorded):
    later = read_gauges(recorded.url, recorded.now + 7200)
    stuck = dict(list(later.by("task_stuck_seconds", "dag_id", "reason")))
    assert stuck.pop("deferred_waiting", None) == (None if recorded.release == "1.10.15" else "no_triggerer")
    assert stuck == {
        "left_running": "leftover",
        "old_date_running": "leftover",
        "slower_than_usual": "no_heartbeat",
        "sensor_waiting": "not_scheduled",
        "pool_blocked": stuck["pool_blocked"],
    } | ({"run_timeout": "leftover"} if recorded.release == "1.10.15" else {})
    assert set(later.by("task_stuck_seconds", "reason", dag_id="pool_blocked")) == {"no_heartbeat", "pool_full"}
    assert later.value("scheduler_silent") == 1
    assert "daily_report" in later.dags_where("dag_overdue_seconds")
    assert "etl_orders" not in later.dags_where("dag_overdue_seconds")


def test_next_day_daily_dags_are_overdue_since_midnight(recorded):
    later = read_gauges(recorded.url, seconds("2027-01-01T00:20:00+00:00"))
    assert later.value("dag_overdue_seconds", dag_id="etl_payments") == 1200
    assert later.value("dag_overdue_seconds", dag_id="killed") == 0


def test_promtool_accepts_the_exposition(gauges):
    command = [program("promtool", "prometheus"), "check", "metrics"]
    done = subprocess.run(command, input=gauges.text, text=True, capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
