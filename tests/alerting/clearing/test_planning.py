"""What a plan holds, and what it leaves out."""

import pytest

from alerting.clearing.plan import Plan
from exporter.errors import OncallError
from exporter.model.edges import Sensor, Trigger
from exporter.model.facts import Release, RunKind
from tests.support.clearing import BOARD, INGEST, MART, OLD_INGEST, board, cascade, failed_extract, run_id
from tests.support.dependencies import at, dag, loaded, mart, ran, sensed, source, timed_out
from tests.support.facts import structure, task


def plan_for(night, subject="ingest", *choices):
    return night.service.clearing.make(Plan("duty-a", night.now, (subject,), choices))


def runs_of(plan):
    return [(step.dag_id, step.run_id) for step in plan.steps]


def test_the_thread_shows_the_tasks_the_order_the_commit_and_the_old_run(night, api):
    lines = night.say("clear").splitlines()
    commit = "on commit b2b2b2b2b2 (it failed on a1a1a1a1a1)"
    assert lines[0].startswith("🧹 Plan for ingest: clear 3 runs of 3 DAGs. To carry it out, reply confirm ")
    assert lines[1:4] == [
        f"1. ingest {INGEST[1]}: extract ×2, load; {commit}",
        f"2. mart {MART[1]}: wait, build; after ingest; {commit}",
        f"3. board {BOARD[1]}: wait, build; after mart; {commit}",
    ]
    assert lines[5:] == [f"1. Clear ingest {OLD_INGEST[1]}: a later run has succeeded, so it may overwrite newer data."]
    assert api.changes == []


def test_a_symptom_a_problems_id_and_any_letter_case_lead_to_the_same_plan(night):
    for subject in "board", "failing:mart", "INGEST":
        assert runs_of(plan_for(night, subject)) == [INGEST, MART, BOARD]


def test_an_old_run_is_selected_by_its_number_its_name_or_all(night):
    for choice in "1", "/".join(OLD_INGEST), "all":
        assert runs_of(plan_for(night, "ingest", choice)) == [OLD_INGEST, INGEST, MART, BOARD]
    assert "Nothing was cleared: '2' is not on offer" in night.say("clear with 2")


def test_a_run_that_needs_an_old_run_is_left_out_until_that_is_selected(night_of):
    later = loaded(at(3), kind=RunKind.SCHEDULED)
    night = night_of(source(failed_extract(at(1)), later), mart(timed_out(at(2))))
    plan = plan_for(night, "mart")
    assert (plan.steps, f"wait needs ingest {INGEST[1]}" in plan.left_out[0]) == ((), True)
    assert runs_of(plan_for(night, "mart", "all")) == [INGEST, MART]


def test_after_a_fix_by_hand_only_what_was_held_up_is_cleared(night_of, api):
    fixed = ran(
        at(1),
        task("extract", "success", at(3, 50), at(3, 55), try_number=2),
        task("load", "success", at(3, 55), at(3, 56)),
        clears=1,
        started=at(3, 50),
    )
    night = night_of(source(fixed), mart(timed_out(at(2))), board(timed_out(at(3))))
    night.confirm()
    assert api.changes == [MART]


def test_another_dags_own_failure_is_no_part_of_the_plan(night_of):
    own = ran(at(3), task("wait", "success", at(3), at(3, 1)), task("build", "failed", at(3, 1), at(3, 2)))
    other = source(failed_extract(at(1)), dag_id="other")
    night = night_of(source(failed_extract(at(1))), mart(timed_out(at(2))), board(own), other)
    assert runs_of(plan_for(night)) == [INGEST, MART]


def test_a_wait_for_a_second_cause_is_left_out_with_all_that_needs_it(night_of, api):
    def waits(due, state, until):
        build = task("build", "success", until, until + 600) if state == "success" else task("build", "upstream_failed")
        return ran(due, task("wait", state, due, until), task("wait_too", state, due, until), build)

    sensors = Sensor("wait", "ingest", ("load",)), Sensor("wait_too", "other", ("load",))
    runs = [waits(at(2), "failed", at(2, 45)), *(waits(at(2, day=-n), "success", at(2, 1, -n)) for n in range(1, 8))]
    both = dag("mart", "0 2 * * *", runs, structure({"wait": ["build"], "wait_too": ["build"]}, sensors=sensors))
    ingest, other = (source(failed_extract(at(1)), dag_id=name) for name in ("ingest", "other"))
    plan = plan_for(night_of(ingest, other, both, board(timed_out(at(3)))))
    assert [(step.dag_id, list(step.tasks)) for step in plan.steps] == [
        ("ingest", ["extract", "load"]),
        ("mart", ["wait", "build"]),
    ]
    assert "wait_too also waits for other, which is another cause" in plan.left_out[0]
    assert plan.left_out[1].startswith("board")


def with_a_trigger(*tasks):
    edges = structure({"extract": ["start"], "start": ["load"], "check": []}, triggers=(Trigger("start", "export"),))
    return source(ran(at(1), *tasks), edges=edges), dag("export", "None", [], structure({"send": []}))


def test_a_trigger_that_was_only_blocked_is_cleared_and_named(night_of):
    blocked = (task(name, "upstream_failed") for name in ("start", "load"))
    [step] = plan_for(night_of(*with_a_trigger(task("extract", "failed", at(1), at(1, 5)), *blocked))).steps
    assert (list(step.tasks), step.particulars[-1]) == (["extract", "start", "load"], "triggers export")


@pytest.mark.parametrize(
    ("extract", "start"),
    [
        ("success", task("start", "failed", at(1, 5), at(1, 6))),
        ("failed", task("start", "upstream_failed", try_number=1)),
    ],
)
def test_a_trigger_that_has_run_is_never_cleared(night_of, api, extract, start):
    others = task("extract", extract, at(1), at(1, 5)), task("check", "failed", at(1), at(1, 5))
    night = night_of(*with_a_trigger(*others, start, task("load", "upstream_failed")))
    assert "start could trigger export a second time. Once its run of export has succeeded, mark" in night.say("clear")
    night.confirm()
    assert (api.states(*INGEST)["check", -1], api.states(*INGEST)["start", -1]) == (None, start.state)
    [end] = night.finish(INGEST)
    assert "Finished: 0 of 1 run succeeded" in end
    assert "still failed, in tasks that were left out: start" in night.progress


def test_a_running_task_and_a_successful_one_are_left_as_they_are(night_of, api):
    tasks = (
        task("extract", "failed", at(1), at(1, 5)),
        task("load", "running", at(1, 5)),
        task("tidy", "success", at(1), at(1, 6)),
    )
    night = night_of(source(ran(at(1), *tasks), edges=structure({"extract": ["load", "tidy"]})))
    night.confirm()
    assert api.states(*INGEST) == {("extract", -1): None, ("load", -1): "running", ("tidy", -1): "success"}


def test_a_dag_that_airflow_paused_is_unpaused_only_if_that_is_selected(night_of, api):
    night = night_of(source(failed_extract(at(1)), paused=True, pauses_after=1), mart(timed_out(at(2))))
    answer = night.say("clear")
    assert ("nothing to confirm" in answer, "1. Unpause ingest, which Airflow has paused" in answer) == (True, True)
    night.confirm("clear with 1")
    night.finish(INGEST)
    assert api.changes == [INGEST, ("ingest", "unpause"), MART]


def test_a_dag_that_a_person_paused_is_never_unpaused(night_of):
    night = night_of(source(failed_extract(at(1)), paused=True), mart(timed_out(at(2))))
    plan = plan_for(night, "mart", "all")
    assert (plan.steps, plan.offers) == ((), ())


def test_a_run_that_timed_out_gets_a_command_since_successful_tasks_would_be_repeated(night_of):
    cut_off = ran(at(1), task("extract", "success", at(1), at(1, 5)), task("load", "skipped", at(1, 5), at(2)))
    plan = plan_for(night_of(source(cut_off)))
    assert (plan.steps, plan.left_out[0].endswith("+00:00 ingest")) == ((), True)


@pytest.mark.parametrize("api", ["2.11.2", "3.3.2"], indirect=True)
def test_a_backfill_is_cleared_only_if_selected_and_only_where_the_scheduler_runs_it(night_of, api):
    backfill = failed_extract(at(1, 30), kind=RunKind.BACKFILL)
    night = night_of(source(failed_extract(at(1)), backfill))
    assert runs_of(plan_for(night)) == [INGEST]
    assert (("ingest", backfill[0].run_id) in runs_of(plan_for(night, "ingest", "all"))) == api.v2


def test_a_run_with_a_slash_in_its_id_is_cleared(night_of, api):
    night_of(source(failed_extract(at(1), run_id="reload/<b>1"))).confirm()
    assert api.changes == [("ingest", "reload/<b>1")]


def test_before_2_4_the_commands_are_printed(night, api):
    night.load(*night.dags, release=Release.V2_3)
    answer = night.say("clear")
    date = INGEST[1].removeprefix("scheduled__")
    assert f"airflow tasks clear -s {date} -e {date} --only-failed --yes ingest" in answer
    assert ("confirm " not in answer.replace("to confirm for", ""), api.requests) == (True, 0)


def test_a_thread_about_several_causes_asks_which(night, api):
    names = [f"etl_{number}" for number in range(12)]
    dags = [source(failed_extract(at(3, 40)), dag_id=name) for name in names]
    api.load(*dags)
    night.show(*night.dags, *dags)
    assert "a plan covers one cause, and here are several" in night.say("clear", thread=-1)
    assert "Plan for etl_11: clear 1 run of 1 DAG" in night.say("clear dag etl_11", thread=-1)


def test_a_long_plan_keeps_its_code_and_says_what_it_does_not_show(night_of):
    failed = [failed_extract(at(1) + minute * 60) for minute in range(55)]
    night = night_of(source(*failed))
    answer = night.say("clear")
    assert ("clear 50 runs" in answer, "and 42 more runs" in answer, "For the other 5" in answer) == (True,) * 3
    assert plan_for(night).steps[0].run_id == run_id(1)


def test_no_plan_without_a_failed_run_a_sighted_airflow_or_the_same_airflow(night_of, api):
    night = night_of(*cascade(), mart(sensed(at(2)), dag_id="well", after=("nothing", ())))
    with pytest.raises(OncallError, match="no failed run is listed for well"):
        plan_for(night, "well")
    api.runs[INGEST]["start_date"] = "2026-11-04T01:00:07+00:00"
    with pytest.raises(OncallError, match="`actions` names another Airflow"):
        plan_for(night)
    night.lose("airflow")
    assert "Nothing was cleared: Airflow cannot be read" in night.say("clear")
