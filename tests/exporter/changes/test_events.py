"""Failures that Airflow's own events explain, and a lost worker as one cause."""

import pytest

from tests.support.airflow_rows import moment

DAGS = ["etl_orders", "etl_payments", "killed"]


def roots(problems):
    return {subject for subject, each in problems.items() if each["severity"] == "page" and each["cause"] is None} - {
        "scheduler",
        "DAG processor",
    }


@pytest.mark.parametrize("release", ["2.11.2", "3.3.2"])
def test_tasks_lost_together_on_one_host_are_one_cause_from_the_first_evaluation(scene_on, release):
    scene = scene_on(release)
    scene.status(0)
    for dag_id in DAGS:
        scene.lose(1, dag_id)
    scene.now = scene.at(1.02)
    scene.monitor.airflow.refresh()
    problems = scene.monitor.evaluation().problems
    assert {each.cause for each in problems if each.kind.name == "failing"} == {"lost_worker:worker-7"}
    (worker,) = (each for each in problems if each.kind.name == "lost worker")
    assert (worker.holds_up, worker.detail) == (tuple(DAGS), "tasks of 3 DAGs lost their heartbeat together")


@pytest.mark.parametrize(("hour", "host"), [(1, "worker-8"), (2, "worker-7"), (1, "")])
def test_another_host_or_time_is_another_fault(scene, hour, host):
    scene.lose(1, "etl_orders", host="worker-7" if host else "")
    scene.lose(hour, "etl_payments", host)
    problems = scene.status(3)
    assert roots(problems) == {"etl_orders", "etl_payments"}
    assert (problems["etl_payments"]["event"]["kind"], problems["etl_payments"]["event"]["host"]) == (
        "lost_heartbeat",
        host,
    )


@pytest.mark.parametrize(("silent_for", "expected"), [(290, {"worker-7"}), (3, {"etl_orders"})])
def test_the_first_task_to_fail_does_not_page_alone_while_its_neighbours_are_silent(scene, silent_for, expected):
    scene.lose(1, "etl_orders")
    heartbeat = scene.at(1.02) - silent_for
    scene.run(0.9, "running", hostname="worker-7", end_date=None, last_heartbeat_at=heartbeat)
    assert roots(scene.status(1.02)) == expected


def test_the_cause_stays_until_the_last_task_is_cleared(scene):
    runs = [scene.lose(1, dag_id) for dag_id in DAGS[:2]]
    for pk in runs:
        assert roots(scene.status(1.1)) == {"worker-7"}
        scene.rows.update_tasks(pk, state="success", try_number=2, hostname="worker-1")
        scene.rows.update("dag_run", "id = %s", pk, state="success")
    assert roots(scene.status(1.2)) == set()


def test_a_failure_with_a_reason_of_its_own_is_not_covered(scene):
    scene.lose(1, "etl_orders")
    scene.lose(1, "etl_payments", others=["validate"])
    scene.lose(1, "killed")
    later = scene.run(1.1, "running", "killed", others=["validate"], end_date=None)
    scene.rows.update_tasks(later, "validate", state="failed", end_date=scene.at(1.15))
    scene.status(1.2)
    causes = {each.id: each.cause for each in scene.monitor.evaluation().problems if each.kind.name.startswith("fail")}
    assert causes == {
        "failing:etl_orders": "lost_worker:worker-7",
        "failing:killed": "lost_worker:worker-7",
        "failing:etl_payments": None,
        "failed_task:killed:1.1": None,
    }


def test_an_earlier_tries_lost_heartbeat_does_not_explain_the_last(scene):
    for dag_id in DAGS:
        scene.lose(1, dag_id, try_number=2)
    problems = scene.status(2)
    assert (roots(problems), problems["killed"]["event"]) == (set(DAGS), None)


@pytest.mark.parametrize(
    ("event", "kind"),
    [("stuck in queued tries exceeded", "stuck_in_queue"), ("state mismatch", "killed"), ("running", None)],
)
def test_the_schedulers_events_give_a_reason(scene, event, kind):
    scene.run(1, "failed")
    scene.scheduler_log(1, event)
    assert (scene.status(2)["etl_payments"]["event"] or {}).get("kind") == kind


@pytest.mark.parametrize(
    ("event", "after", "columns", "text"),
    [
        ("failed", 59, {"task_id": "ingest"}, "ingest was marked as failed by duty-a"),
        ("dagrun_failed", 59, {}, "The run was marked as failed by duty-a"),
        ("ui.patch_task_instance", 59, {"task_id": "ingest"}, "ingest was marked as failed by duty-a"),
        # The task's own row, whose owner is the task's.
        ("failed", 60, {"task_id": "ingest", "try_number": 1, "execution_date": moment(0)}, None),
        ("api.patch_task_instance", 59, {"task_id": "validate"}, None),
        ("api.patch_task_instance", 5, {"task_id": "ingest"}, None),
        ("api.patch_task_instance", 70, {"task_id": "ingest"}, None),
    ],
)
def test_a_mark_by_a_person_is_told_from_other_rows(scene_on, event, after, columns, text):
    scene = scene_on("2.11.2")
    scene.run(1, "failed")
    scene.log(1, event, after, owner="duty-a", dag_id="etl_payments", run_id="1", **columns)
    assert (scene.status(2)["etl_payments"]["event"] or {}).get("text") == text
