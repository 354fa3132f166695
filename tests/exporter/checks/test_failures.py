import pytest

from exporter.checks.model import FailureStatus
from exporter.model.facts import Release, RunKind
from exporter.settings import DAY, HOUR
from exporter.sources.airflow.structure import parse_structure
from tests.support.facts import NOW, airflow_facts, dag_facts, judge, new_judge, run, structure, task

CHAIN = structure({"load": ["cleanup"]})


def verdict(*runs, tasks=None, schedule="@daily", **fields):
    return judge(airflow_facts(dag_facts(runs, tasks, schedule=schedule, **fields))).dags["etl"]


def test_a_failure_lasts_while_the_next_run_is_running_and_ends_with_its_success():
    failed = run("failed", NOW - 3 * DAY)
    assert verdict(failed, run("running")).failing
    assert not verdict(failed, run("success")).failing


def test_a_streak_counts_back_to_the_last_good_run():
    runs = [run(state, NOW - days * DAY) for days, state in enumerate(["failed", "failed", "success", "failed"], 1)]
    assert verdict(*runs).streak == (2, runs[1])


@pytest.mark.parametrize(("today", "old_date", "failing"), [("failed", "success", True), ("success", "failed", False)])
def test_a_backfill_of_an_old_date_does_not_mask_today(today, old_date, failing):
    backfill = run(old_date, NOW - 9 * DAY, kind=RunKind.BACKFILL, ended=NOW - 1)
    assert verdict(run(today), backfill).failing is failing


def test_an_earlier_failure_is_listed_for_a_day():
    found = verdict(run("success"), run("failed", NOW - 5 * HOUR), run("failed", NOW - 25 * HOUR))
    assert [(each.run.due, each.status) for each in found.failures] == [(NOW - 5 * HOUR, FailureStatus.EARLIER)]


@pytest.mark.parametrize("edges", [CHAIN, None])
def test_a_green_run_with_a_failed_task_before_its_all_done_leaf_is_failing(edges):
    green = run("success")
    tasks = {green: [task("load", "failed", NOW - 90, NOW - 80), task("cleanup", "success", NOW - 70, NOW - 60)]}
    found = verdict(green, tasks=tasks, structure=edges)
    assert found.failing
    assert found.failures[0].cause == "load"


@pytest.mark.parametrize("edges", [CHAIN, None])
def test_a_green_run_with_a_blocked_leaf_was_fixed_by_hand(edges):
    green = run("success")
    tasks = {green: [task("load", "failed", NOW - 90, NOW - 80), task("cleanup", "upstream_failed", None, NOW - 79)]}
    found = verdict(green, tasks=tasks, structure=edges)
    assert (found.failing, found.failures) == (False, ())


def test_a_failed_teardown_is_not_taken_for_a_fix():
    edges = parse_structure(
        {
            "dag": {
                "tasks": [
                    {"task_id": "load", "downstream_task_ids": ["drop"]},
                    {"task_id": "drop", "is_teardown": True},
                ]
            }
        }
    )
    green = run("success")
    assert verdict(green, tasks={green: [task("load"), task("drop", "failed")]}, structure=edges).failing


def test_a_failed_task_shows_before_its_run_ends_and_the_first_to_fail_is_named():
    live = run("running")
    found = verdict(live, tasks={live: [task("a", "failed", 1, NOW - 5), task("b", "failed", 1, NOW - 9)]})
    assert not found.failing
    assert (found.failures[0].status, found.failures[0].cause) == (FailureStatus.UNFINISHED, "b +1")


@pytest.mark.parametrize(
    ("schedule", "failing"), [("None", False), ("@once", False), ("@monthly", True), ("Asset", True)]
)
def test_only_a_dag_with_no_schedule_stops_failing_after_a_week(schedule, failing):
    assert verdict(run("failed", NOW - 8 * DAY), schedule=schedule).failing is failing


def test_a_paused_dag_raises_no_verdict():
    found = verdict(run("failed"), paused=True)
    assert (found.failing, found.failures) == (False, ())


def test_verdicts_age_though_the_facts_stay_the_same():
    facts, judge_in_service = dag_facts([run("failed", NOW - 600, seconds=600)]), new_judge()

    def after(seconds):
        found = judge_in_service.judge(airflow_facts(facts, now=NOW + seconds)).dags["etl"]
        return found.activity.runs_last_hour["failed"], found.activity.runs["failed"], found.failing

    moments = (0, HOUR + 1, DAY + 1, 7 * DAY + 1)
    assert [after(each) for each in moments] == [(1, 1, True), (0, 1, True), (0, 0, True), (0, 0, False)]


def by_hand(state, date, made):
    return run(state, date, kind=RunKind.TRIGGERED, queued=made, started=made, ended=made + 60)


TODAY = run("success", NOW - 3 * HOUR, logical_date=NOW - 27 * HOUR)
AROUND_TODAY = [by_hand("failed", NOW - hours * HOUR, NOW - hours * HOUR) for hours in (1, 9)]
FOR_OLD_DATES = [by_hand("failed", NOW - 30 * hours * DAY, NOW - hours * HOUR) for hours in (1, 2)]


@pytest.mark.parametrize(
    ("release", "failed", "paused"),
    [
        (Release.V2_7, AROUND_TODAY, True),
        (Release.V2_7, FOR_OLD_DATES, False),
        (Release.V3, AROUND_TODAY, False),
        (Release.V3, FOR_OLD_DATES, True),
    ],
)
def test_airflow_2_pauses_by_logical_dates_and_3_by_when_runs_were_asked_for(release, failed, paused):
    dag = dag_facts([TODAY, *failed], schedule="@daily", paused=True, pauses_after=2)
    assert judge(airflow_facts(dag, release=release)).dags["etl"].paused_by_airflow is paused
