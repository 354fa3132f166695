"""What a refresh notices, and in how many requests."""

import random
from contextlib import closing

import pytest

from exporter.model.gaps import Fact
from exporter.settings import DAY, HOUR, MINUTE
from exporter.sources.airflow_access import open_archive
from exporter.sources.airflow_api.reader import ApiReader
from exporter.sources.airflow_common.settings import AirflowSettings
from tests.support.mock_airflow_api import INSTANCES, MockAirflowApi, iso
from tests.support.two_readers import api_reader, failing, filled, history, problems, refresh

GOOD = {"ingest": "success", "validate": "success"}
BAD = {"ingest": "success", "validate": "failed"}


def scans(api):
    """A date on all DAGs' task instances is a condition on `dag_run` that no index serves."""
    return [each for each in api.requests if INSTANCES in each and f"{api.date}_gte" in each]


def outcomes(facts):
    """Only a reader that was watching knows that these runs were cleared."""
    return {key: (run._replace(clears=0), tasks) for key, (run, tasks) in history(facts).items()}


def test_the_first_read_shows_failures_and_calls_nothing_else_healthy_or_wrong(api):
    api.add_dag("weekly")
    api.add_run("weekly", api.now - 6 * DAY, "failed", BAD)
    api.add_dag("hidden")
    api.add_run("hidden", api.now - HOUR, "success", BAD | {"load": "success"})
    api.add_dag("old_failure")
    api.add_run("old_failure", api.now - 3 * DAY, "success", GOOD)
    api.add_run("old_failure", api.now - 9 * DAY, "failed", BAD, ended=api.now - HOUR)
    api.advance(HOUR)

    first, whole = api_reader(api, fill_for=0).read(), api_reader(api, fill_for=HOUR).read()
    assert {"weekly", "hidden", "etl"} <= failing(first) == failing(whole)
    assert "old_failure" not in failing(first)
    assert all(dag.doubt == "its history is still being read" for dag in first.dags.values())
    found, true = ({each.id: each for each in problems(facts)} for facts in (first, whole))
    assert {name for name in found if not name.startswith("unknown")} <= true.keys()
    assert found["failing:caller"].cause == "failing:called"


def test_a_run_that_starts_and_fails_between_two_refreshes(api):
    reader = filled(api)
    api.advance(70)
    api.add_run("rates", api.now - 65, "failed", {"fetch": "failed"})
    assert "rates" in failing(refresh(api, reader))


def test_a_monthly_run_that_is_over_before_it_is_seen(api):
    api.add_dag("monthly")
    api.add_run("monthly", api.now - 62 * DAY, "success", GOOD)
    reader = filled(api)
    api.add_run("monthly", api.now - 31 * DAY, "failed", BAD, ended=api.now)
    api.dags[-1] |= {"next_dagrun_run_after" if api.v2 else "next_dagrun_create_after": iso(api.now + 30 * DAY)}
    assert "monthly" in failing(refresh(api, reader))


@pytest.mark.parametrize("age", [HOUR, 6 * DAY])
@pytest.mark.parametrize(("way", "kind"), [("marked", "manual"), ("deleted", "manual"), ("deleted", "scheduled")])
def test_a_failure_that_is_ended_by_hand(api, way, kind, age):
    api.add_dag("by_hand")
    del api.dags[:-1]
    api.add_run("by_hand", api.now - 2 * age, "success", GOOD)
    run = api.add_run("by_hand", api.now - age, "failed", {})
    for each in api.rows(api.runs, "by_hand"):
        each |= {"run_type": kind, "data_interval_end": each["logical_date"]}
    reader = filled(api)
    assert failing(refresh(api, reader)) == {"by_hand"}
    api.change(run, state="success") if way == "marked" else api.delete_run(run)
    api.advance(0 if (way, age) == ("marked", HOUR) else 5 * MINUTE)
    assert failing(refresh(api, reader)) == set()


def test_a_task_that_fails_in_each_of_90_running_runs_shows_at_the_next_refresh(api):
    api.keep_dags("etl")
    runs = [api.add_run("etl", api.now - number, "running", dict.fromkeys(GOOD)) for number in range(90)]
    reader = filled(api)
    api.advance(5)
    for run in runs:
        first, second = api.rows(api.instances, "etl", dag_run_id=run["dag_run_id"])
        api.change(first, state="failed", end_date=iso(api.now))
        api.change(second, state="upstream_failed")
    etl = refresh(api, reader).dags["etl"]
    states = [[task.state for task in etl.tasks[run.id]] for run in etl.unfinished_runs]
    assert states == [["failed", "upstream_failed"]] * 90


def test_a_deleted_run_is_noticed_among_721_dags_of_which_most_are_inactive(api):
    api.keep_dags("etl")
    inactive = {"is_stale": True} if api.v2 else {"is_active": False}
    api.dags += [api.dags[0] | inactive | {"dag_id": f"old_{number}"} for number in range(720)]
    reader = filled(api)
    (failed,) = api.rows(api.runs, "etl")
    api.delete_run(failed)
    assert failing(refresh(api, reader)) == {"etl"}
    api.advance(5 * MINUTE)
    assert failing(refresh(api, reader)) == set()


def test_every_dag_is_checked_within_an_hour_although_no_refresh_is_quiet():
    with MockAirflowApi("2.11") as api:
        names = [f"dwh_{number}" for number in range(12)]
        for name in names:
            api.add_dag(name)
            api.add_run(name, api.now - HOUR, "success", GOOD)
            api.add_run(name, api.now, "running", dict.fromkeys(GOOD))
        api.keep_dags(*names)
        # At this pace every running run is read again on each refresh.
        reader = ApiReader(AirflowSettings(**api.settings, refresh="5m"), fill_for=HOUR)
        reader.read()
        for name in names:
            api.delete_run(api.rows(api.runs, name, state="success")[0])
        left = []
        for _ in range(12):
            api.advance(5 * MINUTE)
            left.append(sum(run.finished for dag in reader.read().dags.values() for run in dag.runs))
        assert (left[0], left[-1]) == (12, 0)


@pytest.mark.parametrize("run_id", ["reload/2026-12-31", "..", ".", "~", "50% of a?b#c", "früh"])
def test_a_run_is_followed_whatever_its_id(api, run_id):
    api.keep_dags("rates")
    reader = filled(api)
    run = api.add_run("rates", api.now, "running", {"fetch": "running"}, run_id=run_id)
    rates = refresh(api, reader).dags["rates"]
    assert [task.state for task in rates.tasks[rates.runs[0].id]] == ["running"]
    api.change(run, state="failed", end_date=iso(api.now))
    api.change(api.instances[-1], state="failed", end_date=iso(api.now))
    facts = refresh(api, reader)
    assert (failing(facts), facts.dags["rates"].doubt) == ({"rates"}, None)
    with closing(open_archive(AirflowSettings(**api.settings))) as archive:
        assert archive.up_to("rates", run_id).runs[0].run_id == run_id
    api.delete_run(run)
    api.advance(5 * MINUTE)
    assert failing(refresh(api, reader)) == set()


def test_on_airflow_2_a_cleared_run_and_a_scheduled_task_wait_from_when_they_were_seen():
    with MockAirflowApi("2.11") as api:
        api.keep_dags("etl")
        old = api.add_run("etl", api.now - DAY, "success", GOOD)
        api.add_run("etl", api.now, "running", {"ingest": None})
        reader = filled(api)
        api.advance(HOUR)
        api.change(old, state="queued", start_date=None, end_date=None)
        api.change(api.instances[-1], state="scheduled", start_date=None)
        seen = refresh(api, reader).now
        facts = refresh(api, reader)
        assert [run.queued for run in facts.dags["etl"].runs if run.state == "queued"] == [seen]
        assert [task.since for task in facts.active_tasks if task.dag_id == "etl"] == [seen]


def test_a_run_with_an_old_date_that_failed_this_week_is_read_at_the_start(api):
    api.keep_dags("rates")
    for day in range(1, 40):
        api.add_run("rates", api.now - day * DAY, "success", {"fetch": "success"})
    old = api.add_run("rates", api.now - 90 * DAY, "failed", {"fetch": "failed"}, ended=api.now - 3 * DAY)
    runs = api_reader(api, fill_for=HOUR).read().dags["rates"].runs
    assert [run.run_id for run in runs if run.state == "failed"] == [old["dag_run_id"]]


def test_a_new_dag_brings_its_assets(api):
    assets = api.answers["/assets" if api.v2 else "/datasets"]["body"]["assets" if api.v2 else "datasets"]
    later_dags, later_assets = api.dags[:], assets[:]
    api.dags[:], assets[:] = api.rows(api.dags, "etl"), []
    reader = filled(api)
    api.dags[:], assets[:] = later_dags, later_assets
    assert refresh(api, reader).asset_producers["s3://lake/orders"] == (("ingest", "load.orders"),)


def test_a_dag_that_has_not_changed_keeps_its_facts(api):
    reader = filled(api)
    before = refresh(api, reader)
    api.advance(10 * MINUTE)
    after = refresh(api, reader, 3)
    assert all(after.dags[dag_id] is facts for dag_id, facts in before.dags.items())


def test_a_silent_task_is_found_by_its_last_write():
    with MockAirflowApi("3.3") as api:
        reader = filled(api)
        api.advance(20 * MINUTE)
        assert not [each for each in problems(reader.read()) if each.subject == "sleeper"]
        api.advance(16 * MINUTE, beating=False)
        for facts in (reader.read(), api_reader(api).read()):
            (task,) = [task for task in facts.active_tasks if task.dag_id == "sleeper"]
            assert facts.now - task.heartbeat == 15 * MINUTE


def test_a_paused_backfill_and_a_question_to_a_person():
    with MockAirflowApi("3.3") as api:
        api.add_run("rates", api.now - 9 * DAY, "queued", {})["run_type"] = "backfill"
        api.backfills = [{"id": 1, "dag_id": "rates", "is_paused": True, "completed_at": None}]
        (asking,) = api.rows(api.instances, "deferring")
        asking["trigger"]["classpath"] = "airflow.providers.standard.triggers.hitl.HITLTrigger"
        reader = api_reader(api, fill_for=HOUR)
        waits = reader.read().waits
        assert waits.paused_backfills == {"rates"}
        assert waits.approvals == {("deferring", asking["dag_run_id"], "until")}
        api.before = lambda path: ({}, 403) if path.endswith("/backfills") else None
        assert reader.read().gaps[Fact.PAUSED_BACKFILLS].grant == "the right to read backfills"


def test_a_long_run_in_another_time_zone_does_not_seem_to_block_the_next():
    with MockAirflowApi("2.11") as api:
        del api.dags[: api.dags.index(api.rows(api.dags, "resting")[0])]
        # Due at 06:30 in Berlin, whose clocks are an hour ahead in winter. At its limit, Airflow 2 has no next date.
        due = api.now // DAY * DAY + 5.5 * HOUR
        api.dags[0] |= {"is_paused": False, "max_active_runs": 1, "next_dagrun_create_after": None}
        api.dags[0]["schedule_interval"]["value"] = "30 6 * * *"
        run = api.add_run("resting", due - DAY, "running", {"nothing": "running"})
        run |= {"run_type": "scheduled", "data_interval_end": iso(due)}
        reader = api_reader(api, fill_for=HOUR)
        for hours, blocked in ((23, False), (25, True)):
            api.advance(due + hours * HOUR - api.now)
            assert ("blocked:resting" in {each.id for each in problems(reader.read())}) == blocked


def test_the_history_of_a_task_that_is_now_skipped(api):
    api.add_dag("skipping")
    for day in range(20):
        api.add_run("skipping", api.now - (day + 1) * DAY, "success", {"load": "skipped" if day < 8 else "success"})
    facts = api_reader(api, fill_for=HOUR).read()
    states = facts.task_history["skipping", "load"]
    assert [states[run.id] for run in facts.dags["skipping"].runs] == ["skipped"] * 8 + ["success"] * 12


def test_a_steady_refresh_of_190_dags_takes_at_most_30_requests(api):
    for number in range(190 - len(api.dags)):
        api.add_dag(f"dwh_{number}")
    for number in range(40):
        api.add_run(f"dwh_{number}", api.now - number, "running", {"ingest": "running", "validate": None})
    reader = filled(api)
    api.advance(5 * MINUTE)
    for number in range(3):
        for each in range(10 * number, 10 * number + 10):
            api.change(api.rows(api.instances, f"dwh_{each}", task_id="ingest")[0], state="success")
            api.change(api.rows(api.instances, f"dwh_{each}", task_id="validate")[0], state="running")
        api.requests.clear()
        facts = refresh(api, reader)
        assert len(api.requests) <= 30
        # `updated_at` has no index, so it needs a filter beside it that has one.
        by_change = [each for each in api.requests if "updated_at_gte" in each]
        assert all(f"{api.date}_gte" in each or "state=failed" in each for each in by_change)
        assert not scans(api)
    ((_, tasks),) = facts.dags["dwh_29"].tasks.items()
    assert [task.state for task in tasks] == ["success", "running"]


@pytest.mark.parametrize(
    ("others", "stalled", "most_scans"), [(None, True, 20), ("success", False, 20), ("running", False, 0)]
)
def test_a_backlog_is_a_stalled_queue_only_if_not_even_short_tasks_start(api, others, stalled, most_scans):
    api.add_dag("backlog")
    api.keep_dags("backlog")
    names = [f"task_{number}" for number in range(80)]
    api.add_run("backlog", api.now, "running", {"last": "queued", **dict.fromkeys(names)})
    (waiting,) = api.rows(api.instances, "backlog", task_id="last")
    api.change(waiting, queue="slow", queued_when=iso(api.now), start_date=None)
    queued = iso(api.now - 1)
    reader = filled(api)
    api.requests.clear()
    for name in names:
        if others:
            (task,) = api.rows(api.instances, "backlog", task_id=name)
            api.change(task, state=others, queue="slow", queued_when=queued, start_date=iso(api.now))
        facts = refresh(api, reader)
    assert ("queue:slow" in {each.id for each in problems(facts)}) == stalled
    assert len(scans(api)) <= most_scans


def test_random_events_leave_the_picture_as_a_fresh_read_has_it(api):
    chance = random.Random(7)
    names = ["a", "b", "c"]
    for name in names:
        api.add_dag(name)
    del api.dags[:-3]
    reader = filled(api)
    for _ in range(10):
        for _ in range(6):
            api.advance(1)
            dag_id = chance.choice(names)
            run = chance.choice([None, *api.rows(api.runs, dag_id)])
            tasks = api.rows(api.instances, dag_id, dag_run_id=run["dag_run_id"]) if run else []
            event = chance.choice(["step", "step", "expand", "end"])
            if run is None:
                api.add_run(dag_id, api.now - chance.choice([0, DAY, 5 * DAY]), "running", dict.fromkeys(GOOD))
            elif run["state"] != "running":
                api.change(run, state="running", start_date=iso(api.now), end_date=None)
                api.change(chance.choice(tasks), state=None)
            elif event == "step":
                api.change(chance.choice(tasks), state=chance.choice(["queued", "running", "success", "failed"]))
            elif event == "expand" and tasks[0]["map_index"] < 0:
                api.change(tasks[0], map_index=0, state="scheduled")
                api.instances.append(tasks[0] | {"map_index": 1, "id": f"g{len(api.instances)}"})
            else:
                api.change(run, state=chance.choice(["success", "failed"]), end_date=iso(api.now))
        turns = 1 + sum(run["state"] == "running" and run["dag_id"] in names for run in api.runs) // 3
        followed, fresh = outcomes(refresh(api, reader, turns)), outcomes(api_reader(api, fill_for=HOUR).read())
        near = [key for key, (run, _) in fresh.items() if run.due > api.now - 2 * DAY]
        assert [followed[key] for key in near] == [fresh[key] for key in near]
    api.advance(5 * MINUTE)
    assert outcomes(refresh(api, reader, 3)) == fresh


def test_a_dag_ends_with_the_last_of_its_tasks(api):
    first, *others = api.answers["/dags/etl/tasks"]["body"]["tasks"]
    for task in others:
        task["end_date"] = iso(2 * DAY)
    assert filled(api).read().dags["etl"].structure.end_date is None
    first["end_date"] = iso(DAY)
    assert filled(api).read().dags["etl"].structure.end_date == 2 * DAY


@pytest.mark.parametrize(("silent_for", "down"), [(5, False), (HOUR, True)])
def test_before_2_6_2_only_its_tasks_show_the_triggerers_heartbeat(silent_for, down):
    with MockAirflowApi("2.11") as api:
        api.answers["/version"]["body"]["version"] = "2.6.1"
        for process in ("triggerer", "dag_processor"):
            del api.answers["/health"]["body"][process]
        api.add_run("rates", api.now, "running", {"fetch": "deferred"})
        for row in api.instances:
            if row["state"] == "deferred":
                row["triggerer_job"] = {"latest_heartbeat": iso(api.now + 2 * HOUR - silent_for)}
        api.advance(2 * HOUR)
        assert ("triggerer:triggerer" in {each.id for each in problems(filled(api).read())}) == down
