"""A recording of Airflow 3.4, against what its own ORM and timetables said."""

import pytest

from exporter.model.schedule import ScheduleKind
from exporter.settings import DAY
from tests.support import derived
from tests.support.facts import judge
from tests.support.gauges import evaluation_of, gauges_of, read_facts
from tests.support.mariadb import MariaDB


@pytest.fixture(scope="module")
def recorded(recordings):
    return recordings.load("3.4.1")


@pytest.fixture(scope="module")
def facts(recorded):
    return read_facts(recorded.url, recorded.now)


def instances(recorded, state):
    return {each["dag_id"]: each for each in recorded.expected["task_instances"] if each["state"] == state}


def test_it_is_a_tested_release(facts):
    assert facts.untested == ()


def test_a_try_that_is_retried_is_no_failure(recorded, facts):
    earlier_tries = recorded.execute("SELECT dag_id FROM task_instance WHERE state = 'failed' AND working_set IS NULL")
    assert {"retry_then_ok", "retry_waiting"} <= {dag_id for (dag_id,) in earlier_tries}
    gauges = gauges_of(facts)
    assert gauges.by("task_failed", "dag_id") == dict.fromkeys(instances(recorded, "failed"), 1)
    assert gauges.dags_where("dag_failing") == {"mapped_files", "looped"}
    assert {name: gauges.value("dag_retries", dag_id=name) for name in ("retry_then_ok", "retry_waiting")} == {
        "retry_then_ok": 1,
        "retry_waiting": 0,
    }


def test_a_task_between_tries_has_waited_since_the_first_one_ended(recorded, facts):
    [(ended,)] = recorded.execute(
        "SELECT end_date FROM task_instance WHERE dag_id = 'retry_waiting' AND try_number = 1"
    )
    [waiting] = [task for task in facts.active_tasks if task.dag_id == "retry_waiting"]
    assert (waiting.since, waiting.try_number) == (pytest.approx(ended.timestamp(), abs=1e-3), 1)


@pytest.mark.parametrize("dag_id", ["mapped_files", "looped"])
def test_the_failed_instance_has_airflows_own_index_and_link(recorded, facts, dag_id):
    expected = instances(recorded, "failed")[dag_id]
    [run] = facts.dags[dag_id].runs
    [task] = [task for task in facts.dags[dag_id].tasks[run.id] if task.failed]
    assert task.map_index == expected["map_index"]
    assert set(gauges_of(facts).by("run_failure_info", "url", dag_id=dag_id)) == {expected["log_url"]}


def test_a_running_task_in_a_loop_is_not_taken_for_a_mapped_one(recordings):
    recording = recordings.load("3.4.1")
    recording.execute("UPDATE task_instance SET state = 'running' WHERE state = 'failed'")
    running = [task for task in read_facts(recording.url, recording.now).active_tasks if task.state == "running"]
    assert sorted((task.dag_id, task.map_index) for task in running) == [("looped", -1), ("mapped_files", 1)]


def test_a_draining_dag_is_like_a_paused_one(recorded):
    later = gauges_of(read_facts(recorded.url, recorded.now + 2 * DAY))
    states = {dag_id: dag["scheduling_state"] for dag_id, dag in recorded.expected["dags"].items()}
    assert states["draining"] == "draining"
    assert later.dags_where("dag_paused") == {dag_id for dag_id, state in states.items() if state != "active"}
    assert later.value("dag_overdue_seconds", dag_id="draining") == 0


def test_a_dag_on_a_clock_and_assets_waits_for_its_asset_and_is_not_overdue(recorded, facts):
    assert recorded.now - recorded.expected["dags"]["clock_and_asset"]["next_due"] > 3600
    assert gauges_of(facts).value("dag_overdue_seconds", dag_id="clock_and_asset") == 0
    [problem] = [each for each in evaluation_of(judge(facts)).problems if each.subject == "clock_and_asset"]
    assert (problem.kind.name, "orders" in problem.detail) == ("waiting for asset", True)
    assert [name for name, each in facts.dags.items() if each.dag.schedule.waits_for_assets] == ["clock_and_asset"]


@pytest.mark.parametrize("dag_id", ["in_tokyo", "at_an_offset", "clock_or_asset"])
def test_ticks_go_by_the_timetables_own_zone(recorded, facts, dag_id):
    next_due = recorded.expected["dags"][dag_id]["next_due"]
    assert facts.dags[dag_id].dag.schedule.tick_after(next_due - DAY + 1) == next_due


def test_timetables_that_are_not_on_a_clock_are_not_unknown(recorded, facts):
    for dag_id in ("partitioned_at_runtime", "events_over"):
        assert facts.dags[dag_id].dag.schedule.kind is ScheduleKind.UNTIMED
    assert gauges_of(facts).by("problem", "subject", kind="unknown") == {}
    event = recorded.expected["dags"]["events_to_come"]["next_due"]
    assert (
        gauges_of(read_facts(recorded.url, event + 3600)).value("dag_overdue_seconds", dag_id="events_to_come") == 3600
    )


def test_a_custom_timetable_that_says_that_it_is_not_periodic_is_believed(recordings):
    recording = recordings.load("3.4.1")
    recording.execute("UPDATE dag SET timetable_summary = 'on request' WHERE dag_id = 'partitioned_at_runtime'")
    schedule = read_facts(recording.url, recording.now).dags["partitioned_at_runtime"].dag.schedule
    assert (schedule.kind, schedule.text) == (ScheduleKind.UNTIMED, "on request")


def test_sqlite_and_mariadb_give_the_same_failures_links_and_pauses(recorded, facts, tmp_path):
    def shown(read):
        gauges = gauges_of(read)
        failures = gauges.by("run_failure_info", "dag_id", "url")
        return read.untested, failures, gauges.by("dag_paused", "dag_id"), gauges.by("task_waiting_seconds", "dag_id")

    with MariaDB() as server:
        for copy in (derived.on_sqlite("3.4.1/sqlite", tmp_path), derived.on_mariadb("3.4.1/mariadb", server)):
            *same, waits = shown(read_facts(copy.url, recorded.now))
            assert (*same, pytest.approx(waits, abs=1e-3)) == shown(facts)
