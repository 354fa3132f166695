"""What changed before a failure or a step up, from rows in the schemas of real Airflows."""

import json

import pytest

from airflow_oncall.doctor.database import check_database
from exporter.metrics.exposition import Exposition
from exporter.sources.airflow.records import DatabaseRecords
from exporter.sources.airflow_common.settings import AirflowSettings
from tests.support.airflow_rows import moment
from tests.support.changes import VALUE, grant_names, needs, texts
from tests.support.gauges import Gauges
from tests.support.recordings import RELEASES, use_the_released_role

EDITED, WRITTEN = "The DAG's code changed", "The DAG's file was written, perhaps with the same code"


def changes_at(scene, hour, dag_id="etl_payments"):
    return scene.status(hour)[dag_id]["changes"]


def texts_at(scene, hour):
    return texts(scene.status(hour)["etl_payments"])


def set_variable(scene, hour, key, owner="duty-a"):
    scene.log(hour, "patch_variable", owner=owner, extra=json.dumps({"key": key, "value": VALUE}))


@pytest.mark.parametrize("release", RELEASES)
def test_only_what_lies_between_the_last_success_and_the_first_failure_counts(scene_on, release):
    scene = scene_on(release)
    grant_names(scene.recording.admin_url)
    scene.status(0)
    scene.runs([1, 2], "success")
    scene.runs([3, 4], "failed")
    for hour, key in ((1.5, "before"), (2.5, "between"), (3.5, "after")):
        set_variable(scene, hour, key)
    problem = scene.status(5)["etl_payments"]
    assert texts(problem) == ["Variable between was changed by duty-a"]
    assert (problem["changes"]["last_good_run"], needs(problem)) == ("2", [])
    assert problem["changes"]["items"][0]["time"] == pytest.approx(scene.at(2.5))


def test_a_dag_that_never_succeeded_has_nothing_to_compare_with(scene):
    scene.run(1, "failed")
    assert changes_at(scene, 2)["last_good_run"] is None


def test_a_task_is_compared_with_its_own_last_success_even_in_a_failed_run(scene):
    scene.run(1, "success")
    scene.rows.update_tasks(scene.run(2, "failed", others=["validate"]), "ingest", state="success")
    scene.run(3, "failed")
    assert changes_at(scene, 4)["last_good_run"] == "2"


def test_hashes_outlast_a_restart_and_a_later_edit(scene):
    scene.run(1, "success")
    scene.status(1.2)
    scene.write_code(1.5, "bad")
    scene.status(1.6)
    scene.run(2, "failed")
    scene.write_code(3, "an attempt at a fix")
    scene.restart()
    (change,) = changes_at(scene, 4)["items"]
    assert (change["text"], change["time"], change["sure"]) == (EDITED, pytest.approx(scene.at(1.5)), True)
    gauges = Gauges(Exposition().render(scene.monitor.evaluation()))
    assert gauges.by("dag_last_change_timestamp_seconds", "change", dag_id="etl_payments") == {
        "code": pytest.approx(scene.at(3))
    }


@pytest.mark.parametrize("damage", ["", "{", '{"version": 9}'])
def test_without_our_hashes_an_overwritten_edit_is_unknown(scene, damage):
    scene.run(1, "success")
    scene.run(2, "failed")
    scene.write_code(3, "an attempt at a fix")
    (scene.state_dir / "changes.json").write_text(damage)
    scene.restart()
    changes = changes_at(scene, 4)
    assert (changes["items"], [each["what"] for each in changes["unknown"]]) == ([], ["whether the DAG's code changed"])


def test_an_edit_that_was_undone_before_the_failure_is_no_change(scene):
    scene.write_code(-5, "good")
    scene.run(1, "success")
    for hour, source in ((-5, "good"), (1.3, "bad"), (1.6, "good")):
        scene.write_code(hour, source)
        scene.status(max(hour, 1.1) + 0.01)
    scene.run(2, "failed")
    assert texts_at(scene, 3) == []


@pytest.mark.parametrize(
    ("read_source", "source", "expected"), [(False, "old", [WRITTEN]), (True, "old", []), (True, "new", [EDITED])]
)
def test_on_airflow_2_only_the_source_tells_an_edit_from_a_deploy(scene_on, read_source, source, expected):
    scene = scene_on("2.11.2")
    scene.rows.execute("GRANT SELECT (source_code) ON dag_code TO airflow_oncall")
    scene.write_code(-5, "old")
    scene.restart(read_source=read_source)
    scene.run(1, "success")
    scene.status(1.2)
    scene.write_code(1.5, source)
    scene.run(2, "failed")
    assert texts_at(scene, 3) == expected


def test_a_file_that_is_deployed_with_an_old_date_counts_from_when_it_was_seen(scene_on):
    scene = scene_on("2.11.2")
    scene.run(1, "success")
    scene.status(1.2)
    scene.write_code(-3, "built before the last success")
    scene.status(1.5)
    scene.run(2, "failed")
    (change,) = changes_at(scene, 3)["items"]
    assert (change["earliest"], change["time"]) == (scene.at(1.2), scene.at(1.5))


def test_an_edit_that_airflow_parses_only_after_the_failure_is_added(scene):
    scene.run(1, "success")
    scene.run(2, "failed", seconds=0)
    assert texts_at(scene, 2.001) == []
    scene.write_code(2.005, "bad")
    assert texts_at(scene, 2.02) == [EDITED]


@pytest.mark.parametrize(("changed_at", "left_out"), [([3.5], False), ([0.5, 3.5], False), (None, True)])
def test_a_hash_that_changes_between_green_runs_too_is_left_out(scene, changed_at, left_out):
    for hour in (step / 2 for step in range(8)):
        if changed_at is None or hour in changed_at:
            scene.rows.update("serialized_dag", "true", dag_hash=str(hour), last_updated=moment(scene.at(hour) - 1))
        if hour % 1 == 0:
            scene.run(hour, "success")
        scene.status(hour + 0.1)
    scene.run(4, "failed")
    problem = scene.status(5)["etl_payments"]
    assert texts(problem) == ([] if left_out else ["The DAG's structure changed"])
    assert problem["changes"]["routine"] == (["the DAG's structure"] if left_out else [])


def test_a_variable_that_is_set_before_each_run_is_left_out_and_so_is_another_tasks_pool(scene):
    grant_names(scene.recording.admin_url)
    scene.runs([1, 2, 3, 4], "success")
    scene.run(5, "failed")
    for hour in (1.5, 2.5, 3.5, 4.5):
        set_variable(scene, hour, "watermark")
    set_variable(scene, 4.6, "limit")
    for pool in ("default_pool", "erp"):
        scene.log(4.7, "patch_pool", owner="admin", extra=json.dumps({"pool_name": pool}))
    scene.log(4.2, "delete_connection", owner="admin", extra='{"connection_id": "shop"}')
    scene.log(4.8, "variable.edit", owner="only opened the form", extra='{"pk": "3"}')
    problem = scene.status(6)["etl_payments"]
    assert texts(problem) == [
        "Connection shop was deleted by admin",
        "Variable limit was changed by duty-a",
        "Pool default_pool was changed by admin",
    ]
    assert problem["changes"]["routine"] == ["Variable watermark"]


def test_without_the_optional_function_a_variable_has_no_name(scene):
    scene.run(1, "success")
    set_variable(scene, 1.5, "limit")
    scene.run(2, "failed")
    assert texts_at(scene, 3) == ["A Variable was changed by duty-a"]


@pytest.mark.parametrize(
    ("hosts", "expected"),
    [("aab", ["It ran on host b, not on a as before"]), ("aaa", []), ("abc", []), ("ab", [])],
)
def test_another_host_counts_only_if_the_green_runs_shared_one(scene, hosts, expected):
    for hour, host in enumerate(hosts, 1):
        scene.run(hour, "failed" if hour == len(hosts) else "success", hostname=host)
    assert texts_at(scene, 5) == expected


def test_another_queue_is_named(scene):
    scene.run(1, "success")
    scene.run(2, "failed", queue="gpu")
    assert texts_at(scene, 3) == ["It ran on queue gpu, not on default as before"]


@pytest.mark.parametrize(
    ("commits", "edited", "expected"),
    [("aaab", False, ["Commit b, after a"]), ("abcd", False, []), ("abcd", True, ["Commit d, after c", EDITED])],
)
def test_in_a_busy_repository_a_commit_counts_only_with_an_edit_of_the_dag(scene, commits, edited, expected):
    scene.status(0)
    for hour, commit in enumerate(commits, 1):
        scene.run(hour, "failed" if hour == len(commits) else "success", commit=commit)
    if edited:
        scene.write_code(3.5, "bad")
    assert texts_at(scene, 5) == expected


def test_dags_that_break_after_one_deploy_name_each_other(scene):
    scene.status(0)
    for dag_id in ("etl_payments", "etl_orders"):
        scene.run(1, "success", dag_id)
        scene.run(2, "failed", dag_id)
    scene.run(0.5, "success", "killed")
    scene.run(1, "failed", "killed")
    scene.write_code(1.5, "bad")
    assert changes_at(scene, 3)["same_deploy"] == ["etl_orders"]
    assert changes_at(scene, 3, "killed")["same_deploy"] == []


def test_a_step_up_in_duration_gets_its_changes(scene):
    for hour in range(-20, 8):
        scene.run(hour, "success", seconds=1800 if hour >= 2 else 300, commit="new" if hour >= 2 else "old")
    scene.status(8)
    (slower,) = (each for each in scene.monitor.evaluation().problems if each.kind.name == "getting slower")
    assert slower.details.changes.last_good_run == "1"
    assert [change.text for change in slower.details.changes.items] == ["Commit new, after old"]


def test_a_steady_refresh_asks_nothing_and_a_further_failure_keeps_the_answer(scene, monkeypatch):
    scene.run(1, "success")
    set_variable(scene, 1.5, "limit")
    scene.run(2, "failed")
    first = texts_at(scene, 3)
    scene.rows.execute("DELETE FROM log")
    scene.run(3, "failed")
    scene.now = scene.at(3.1)
    scene.monitor.airflow.refresh()
    (failing,) = (each for each in scene.monitor.evaluation().problems if each.id == "failing:etl_payments")
    assert (failing.details.run_id, [each.text for each in failing.details.changes.items]) == ("3", first)

    scene.status(3.2)
    asked = []
    monkeypatch.setattr(DatabaseRecords, "_reading", lambda _: asked.append("a query"))
    assert (texts_at(scene, 3.21), asked) == (first, [])


def test_a_query_that_fails_makes_its_part_unknown_and_is_tried_again(scene):
    scene.restart(reconcile="1000d")
    scene.run(1, "success", commit="a")
    set_variable(scene, 1.5, "limit")
    scene.status(1.6)
    scene.rows.execute("ALTER TABLE log RENAME owner TO away")
    scene.run(2, "failed", commit="b")
    problem = scene.status(3)["etl_payments"]
    assert (problem["kind"], texts(problem)) == ("failing", ["Commit b, after a"])
    assert [each["what"] for each in problem["changes"]["unknown"]] == [
        "whether a Variable, connection or pool changed"
    ]
    scene.rows.execute("ALTER TABLE log RENAME away TO owner")
    assert texts_at(scene, 3.05) == ["Commit b, after a", "A Variable was changed by duty-a"]


@pytest.mark.parametrize("release", RELEASES)
def test_the_released_role_is_told_each_grant_that_it_lacks(scene_on, release):
    scene = scene_on(release)
    use_the_released_role(scene.recording)
    scene.run(1, "success")
    scene.run(2, "failed")
    lacking = needs(scene.status(3)["etl_payments"])
    assert [each.rpartition(" on ")[2] for each in lacking if each] == ["dag_code", "log"]
    (finding,) = (
        each for each in check_database(AirflowSettings(database_url=scene.recording.url)) if each.subject == "changes"
    )
    assert finding.level == "warn"
    assert all(grant in finding.text for grant in lacking)
    assert ("on dag_bundle" in finding.text) == (release == "3.3.2")
