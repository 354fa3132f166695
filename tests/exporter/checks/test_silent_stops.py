"""Each way in which Airflow quietly does nothing, in a real database, beside a look-alike that must stay quiet."""

import json
from contextlib import closing

import pytest

from exporter.settings import DAY, HOUR, MINUTE
from tests.support.airflow_rows import moment
from tests.support.recordings import use_the_released_role
from tests.support.stage import DAG, TASKS, Stage

ORDERS = "file:///data/orders.csv"
ALL_GREEN = dict.fromkeys(TASKS, "success")
UNSTARTED = dict.fromkeys(TASKS)
FAILED = ALL_GREEN | {"load": "failed"}

since_2 = pytest.mark.parametrize("stage", ["2.11.2", "3.3.2"], indirect=True)
only_2 = pytest.mark.parametrize("stage", ["2.11.2"], indirect=True)
only_3 = pytest.mark.parametrize("stage", ["3.3.2"], indirect=True)


@pytest.fixture(params=["1.10.15", "2.11.2", "3.3.2"])
def stage(request, recordings):
    with closing(Stage(recordings.load(request.param))) as staged:
        yield staged


def roots(problems):
    return {key for key, problem in problems.items() if problem.cause is None}


def details(stage):
    return [problem.detail for problem in stage.problems().values()]


class TestPauses:
    @since_2
    def test_a_dag_that_airflow_pauses_is_still_failing_and_a_page(self, stage):
        stage.dag(is_paused=True, max_consecutive_failed_dag_runs=3)
        for hours in (3, 2):
            stage.run(hours * HOUR, "failed", tasks=FAILED)
        assert stage.raised() == {}

        stage.run(HOUR, "failed", tasks=FAILED)
        found = stage.problems()
        assert {key: each.severity for key, each in found.items()} == {
            f"failing:{DAG}": "page",
            f"paused_by_Airflow:{DAG}": "page",
        }
        assert "after 3 failed runs" in found[f"paused_by_Airflow:{DAG}"].detail

    @since_2
    def test_a_week_later_it_is_paused_like_any_other(self, stage):
        stage.dag(is_paused=True, max_consecutive_failed_dag_runs=1)
        stage.run(8 * DAY, "failed", tasks=FAILED)
        assert list(stage.problems()) == [f"paused:{DAG}"]

    def test_a_pause_just_after_a_failure_does_not_hide_it(self, stage):
        stage.run(52, "failed", tasks=FAILED)
        stage.dag(is_paused=True)
        assert stage.problems()[f"paused:{DAG}"].detail == "paused; its last run failed 2 s ago"

    def test_a_forgotten_pause_is_listed_and_a_retired_dag_is_not(self, stage):
        stage.dag(is_paused=True)
        stage.run(90 * DAY)
        assert stage.problems() == {}
        stage.run(7 * DAY)
        assert {key: each.severity for key, each in stage.problems().items()} == {f"paused:{DAG}": "info"}


class TestDepartures:
    def remove(self, stage, dag_ids, ago, **columns):
        for dag_id in dag_ids:
            stage.rows.add_dag(dag_id, like=DAG)
            stage.schedule("0 0 * * *", HOUR, dag_id)
            parsed = {"last_parsed_time": stage.rows.execute("SELECT to_timestamp(%s)", stage.now - ago)[0][0]}
            parsed["last_scheduler_run"] = parsed["last_parsed_time"]
            stage.dag(dag_id, is_active=False, is_stale=True, **parsed, **columns)

    def test_most_dags_go_inactive(self, stage):
        gone = [f"mart_{number:02}" for number in range(12)]
        self.remove(stage, gone, ago=20 * MINUTE)
        found = stage.problems()
        assert roots(found) == {"DAGs_gone:DAGs"}
        root = found["DAGs_gone:DAGs"]
        assert (root.severity, root.holds_up) == ("page", tuple(gone))
        assert root.detail.endswith("DAGs went inactive: mart_00, mart_01, mart_02, mart_03, mart_04 and 7 more")

    @pytest.mark.parametrize("ago", [20 * MINUTE, 3 * HOUR, 10 * DAY])
    def test_all_dags_go_inactive_with_a_dead_dag_processor_or_an_empty_folder(self, stage, ago):
        parsed = dict.fromkeys(("last_parsed_time", "last_scheduler_run"), moment(stage.now - ago))
        stage.rows.update("dag", "true", is_active=False, is_stale=True, is_paused=False, **parsed)
        stage.heartbeat("DagProcessorJob", ago)
        assert roots(stage.problems()) == {"DAG_processor:DAG processor"}
        for heartbeat in (5, None):
            stage.heartbeat("DagProcessorJob", heartbeat)
            assert roots(stage.problems()) == {"DAGs_gone:DAGs"}

    def test_one_deleted_dag_is_one_notice_unless_it_is_long_gone_or_was_paused_first(self, stage):
        self.remove(stage, ["long_gone"], ago=3 * DAY)
        self.remove(stage, [f"retired_{number}" for number in range(6)], ago=HOUR, is_paused=True)
        assert stage.problems() == {}
        self.remove(stage, ["mart"], ago=HOUR)
        assert {key: each.severity for key, each in stage.problems().items()} == {"deleted:mart": "notice"}


class TestProcesses:
    @since_2
    @pytest.mark.parametrize("heartbeat", [20 * MINUTE, None])
    def test_a_dead_triggerer_matters_only_while_tasks_are_deferred(self, stage, heartbeat):
        stage.heartbeat("TriggererJob", heartbeat)
        assert stage.problems() == {}

        stage.task(stage.run(HOUR, "running"), "ingest", "deferred", HOUR)
        found = stage.problems()
        assert roots(found) == {"triggerer:triggerer"}
        assert (found["triggerer:triggerer"].severity, found["triggerer:triggerer"].holds_up) == ("page", (DAG,))

        stage.heartbeat("TriggererJob", 5)
        assert stage.problems() == {}

    @since_2
    def test_a_trigger_that_no_living_triggerer_takes(self, stage):
        stage.rows.update("trigger", "id = 1", created_date=stage.now - HOUR)
        stage.task(stage.run(HOUR, "running"), "ingest", "deferred", HOUR, trigger_id=1)
        assert stage.problems() == {}
        stage.sql("UPDATE trigger SET triggerer_id = NULL")
        [problem] = stage.problems().values()
        assert problem.detail == "ingest: deferred, with no triggerer running its trigger, for 1 h"

    @since_2
    def test_a_trigger_that_stays_with_a_dead_triggerer_while_another_lives(self, stage):
        stage.task(stage.run(HOUR, "running"), "ingest", "deferred", HOUR, trigger_id=1)
        [(job, *_)] = stage.rows.insert("job", job_type="TriggererJob", latest_heartbeat=stage.now - MINUTE)
        stage.sql("UPDATE trigger SET triggerer_id = %s", job)
        assert stage.problems() == {}
        stage.rows.update("job", "id = %s", job, latest_heartbeat=stage.now - 40 * MINUTE)
        assert details(stage) == ["ingest: deferred, with no triggerer running its trigger, for 40 min"]

    @only_3
    def test_one_bundle_is_no_longer_parsed(self, stage):
        stage.rows.insert("dag_bundle", name="finance")
        stage.dag(bundle_name="finance", last_parsed_time=moment(stage.now - 10 * MINUTE))
        assert stage.problems() == {}
        stage.dag(last_parsed_time=moment(stage.now - 2 * HOUR), is_paused=False)
        assert details(stage) == ["no DAG of the bundle finance parsed for 2 h"]
        stage.dag(is_paused=True)
        assert stage.problems() == {}

    @only_3
    def test_a_dead_dag_processor(self, stage):
        stage.heartbeat("DagProcessorJob", 100)
        assert stage.problems() == {}
        stage.heartbeat("DagProcessorJob", 12 * MINUTE)
        [problem] = stage.problems().values()
        assert (problem.kind.name, problem.severity, problem.detail) == ("DAG processor", "page", "silent for 12 min")

    @only_3
    def test_processes_that_die_together_are_one_fault(self, stage):
        stage.task(stage.run(HOUR, "running"), "ingest", "deferred", HOUR)
        for job_type, ago in [("SchedulerJob", 600), ("TriggererJob", 603), ("DagProcessorJob", 605)]:
            stage.heartbeat(job_type, ago)
        assert roots(stage.problems()) == {"scheduler:scheduler"}
        stage.heartbeat("TriggererJob", 3000)
        assert roots(stage.problems()) == {"scheduler:scheduler", "triggerer:triggerer"}

    @only_2
    def test_airflow_2_may_have_gone_back_to_parsing_in_the_scheduler(self, stage):
        stage.heartbeat("DagProcessorJob", 8 * MINUTE)
        assert stage.problems() == {}
        stage.sql("UPDATE dag SET last_parsed_time = to_timestamp(%s)", stage.now - 8 * MINUTE)
        assert list(stage.problems()) == ["DAG_processor:DAG processor"]

    def test_nothing_is_parsed_any_more(self, stage):
        column = "last_scheduler_run" if stage.major == 1 else "last_parsed_time"
        stage.sql(f"UPDATE dag SET {column} = to_timestamp(%s)", stage.now - 10 * MINUTE)
        assert stage.problems() == {}
        stage.sql(f"UPDATE dag SET {column} = to_timestamp(%s)", stage.now - 2 * HOUR)
        assert [each.detail for each in stage.problems().values()] == ["no DAG parsed for 2 h"]


class TestRuns:
    def every_five_minutes(self, stage, last_ago, dag_id=DAG):
        """Returns the seconds since the newest tick."""
        past_the_tick = stage.now % 300
        stage.schedule("*/5 * * * *", 300 - past_the_tick, dag_id)
        stage.run(past_the_tick + last_ago, dag_id=dag_id, interval=300)
        return past_the_tick

    def test_a_frequent_dag_whose_next_date_moves_on_without_runs(self, stage):
        past_the_tick = self.every_five_minutes(stage, last_ago=3 * HOUR + 300)
        [problem] = stage.problems().values()
        assert problem.id == f"overdue:{DAG}"
        assert problem.details.due == round(stage.now - past_the_tick - 3 * HOUR)

        stage.run(past_the_tick, interval=300)
        assert stage.problems() == {}

    @since_2
    def test_a_frequent_dag_that_has_never_run_unless_it_is_new_or_not_frequent(self, stage):
        stage.schedule("*/5 * * * *", 300 - stage.now % 300)
        stage.redefine(written_ago=8 * MINUTE)
        assert stage.problems() == {}
        stage.redefine(written_ago=3 * HOUR)
        assert list(stage.problems()) == [f"unknown:{DAG}"], "it may have been unpaused a moment ago"
        stage.schedule("*/5 * * * *", -(stage.now % 300))
        assert list(stage.problems()) == [f"overdue:{DAG}"]
        stage.schedule("0 0 * * *", DAY - stage.now % DAY)
        stage.redefine(written_ago=3 * DAY)
        assert stage.problems() == {}

    @since_2
    def test_a_custom_timetable_whose_next_date_moves_on_without_runs(self, stage):
        stage.redefine(timetable={"__type": "plugins.Shifts", "__var": {}})
        stage.schedule("Shifts", 2 * MINUTE)
        for number in range(12):
            stage.run(3 * HOUR + number * 10 * MINUTE, interval=10 * MINUTE)
        assert details(stage) == ["it got no run 2 h 50 min ago, and we cannot tell whether it was paused then"]
        stage.schedule("Shifts", 9 * HOUR)
        assert stage.problems() == {}, "it has stopped for the night"

    @since_2
    @pytest.mark.parametrize("in_default_args", [False, True])
    def test_a_start_date_of_now(self, stage, in_default_args):
        def start(date):
            encoded = {"__type": "dict", "__var": {"start_date": {"__type": "datetime", "__var": date}}}
            stage.redefine(
                20, **{"start_date": None, "default_args": encoded} if in_default_args else {"start_date": date}
            )
            for task_id in TASKS:
                stage.define(task_id, start_date=date)

        stage.schedule("0 0 * * *", 2 * DAY - stage.now % DAY)
        start(int(stage.now) - 22 + 0.123456)
        assert details(stage) == ["its start_date moves on with each parse, so no run is ever due: give it a fixed one"]
        start(int(stage.now) - 22)
        assert stage.problems() == {}

    @since_2
    def test_a_dag_whose_tasks_have_all_ended_as_through_default_args(self, stage):
        stage.schedule("0 * * * *")
        stage.run(stage.now % HOUR + 3 * DAY)
        for task_id in TASKS:
            assert list(stage.problems()) == [f"overdue:{DAG}"]
            stage.define(task_id, end_date=stage.now - 3 * DAY)
        assert stage.problems() == {}

    @since_2
    def test_a_run_dated_in_the_future_takes_the_only_place(self, stage):
        stage.schedule("0 * * * *", -2 * HOUR)
        stage.dag(max_active_runs=1)
        future = stage.run(-30 * DAY, "queued", "manual", queued_at=stage.now - 3 * HOUR, tasks=UNSTARTED)
        [problem] = stage.problems().values()
        assert (problem.kind.name, problem.severity) == ("not starting", "notice")
        assert f"for {stage.run_id(future)}, which is dated in the future" in problem.detail
        stage.schedule("0 * * * *", MINUTE)
        assert stage.problems() == {}

    @since_2
    @pytest.mark.parametrize("limit", [0, -1])
    def test_a_max_active_runs_that_lets_no_run_start(self, stage, limit):
        """Airflow takes -1, which in a pool means unlimited, as it stands."""
        stage.schedule("0 * * * *", -2 * HOUR)
        stage.dag(max_active_runs=limit)
        assert details(stage) == ["due 2 h ago, and max_active_runs is below 1"]

    @only_3
    def test_a_scheduler_that_beats_and_starts_nothing_is_one_page(self, stage):
        dag_ids = [f"mart_{number}" for number in range(5)]
        for dag_id in dag_ids:
            stage.rows.add_dag(dag_id, like=DAG)
            self.every_five_minutes(stage, HOUR, dag_id)
        found = stage.problems()
        assert roots(found) == {"scheduler_idle:scheduler"}
        assert found["scheduler_idle:scheduler"].holds_up == tuple(dag_ids)

        stage.run(60, kind="manual")
        assert roots(stage.problems()) == {f"overdue:{dag_id}" for dag_id in dag_ids}

    @since_2
    def test_queued_runs_with_room_to_start_or_without(self, stage):
        for minutes in (120, 119):
            stage.run(minutes * MINUTE, "queued", "manual", tasks=UNSTARTED)
        stage.run(-DAY, "queued", "manual", queued_at=stage.now - DAY)
        [problem] = stage.problems().values()
        assert (problem.kind.name, problem.detail) == (
            "not starting",
            "2 runs queued for up to 2 h, with room to start",
        )

        stage.dag(max_active_runs=1)
        ahead = stage.run(3 * HOUR, "running", "manual")
        stage.task(ahead, "ingest", "running", MINUTE)
        assert stage.raised() == {}
        assert stage.problems()[f"blocked:{DAG}"].detail.endswith(f"max_active_runs for {stage.run_id(ahead)}")

        stage.rows.update_tasks(ahead, state="success")
        stage.rows.update("dag_run", "id = %s", ahead, state="success", end_date=stage.now - 2)
        assert stage.problems() == {}

    @only_2
    def test_a_cleared_backfill_run_that_no_scheduler_will_start(self, stage):
        stage.run(9 * DAY, "queued", "backfill", queued_at=stage.now - HOUR)
        assert "run the backfill command again" in stage.problems()[f"not_starting:{DAG}"].detail
        stage.task(stage.run(10 * DAY, "running", "backfill", start_date=stage.now - 60), "ingest", "running", 60)
        assert stage.problems() == {}

    @only_3
    def test_a_backfill_that_stands_still_unless_it_is_paused_or_we_cannot_tell(self, stage):
        stage.sql("UPDATE backfill SET dag_id = %s, completed_at = NULL, is_paused = true", DAG)
        stage.run(9 * DAY, "queued", "backfill", queued_at=stage.now - HOUR)
        assert stage.problems() == {}
        stage.sql("UPDATE backfill SET is_paused = false")
        assert list(stage.problems()) == [f"not_starting:{DAG}"]
        use_the_released_role(stage.recording)
        assert stage.problems() == {}

    def test_a_dag_that_something_used_to_trigger(self, stage):
        for hours in range(5, 17):
            stage.run(hours * HOUR, kind="manual")
        [problem] = stage.problems().values()
        assert problem.detail == "last triggered 5 h ago, usually every 1 h"
        stage.run(HOUR, kind="manual")
        assert stage.problems() == {}


@since_2
class TestAssets:
    def arrive(self, stage, ago):
        word = "asset" if stage.major == 3 else "dataset"
        row = {f"{word}_id": 1, "target_dag_id": "asset_consumer", "created_at": stage.now - ago}
        stage.rows.insert(f"{word}_dag_run_queue", **row)

    def need_rates(self, stage, operator):
        expression = json.dumps({operator: [ORDERS, "rates"]})
        stage.dag("asset_consumer", asset_expression=expression, dataset_expression=expression)

    def history(self, stage, *hours):
        for each in hours:
            stage.run(each * HOUR, kind="manual", dag_id="asset_consumer")

    def test_they_have_arrived_and_there_is_no_run(self, stage):
        self.arrive(stage, 2 * HOUR)
        self.need_rates(stage, "any")
        [problem] = stage.problems().values()
        assert problem.id == "overdue:asset_consumer"
        assert problem.detail == "due 2 h ago, not started, though its assets have arrived"

        self.need_rates(stage, "all")
        assert stage.problems() == {}

    def test_they_have_just_arrived_or_an_earlier_run_holds_the_place(self, stage):
        self.arrive(stage, MINUTE)
        assert stage.problems() == {}
        stage.sql(
            f"UPDATE {'asset' if stage.major == 3 else 'dataset'}_dag_run_queue SET created_at = '2026-12-31 01:00Z'"
        )
        stage.dag("asset_consumer", max_active_runs=1)
        stage.task(stage.run(3 * HOUR, "running", "manual", "asset_consumer"), "read", "running", 3 * HOUR)
        assert list(stage.problems()) == ["blocked:asset_consumer"]

    def test_one_never_arrives_long_after_it_usually_does(self, stage):
        self.history(stage, *range(6, 14))
        self.need_rates(stage, "all")
        self.arrive(stage, 5 * HOUR)
        [problem] = stage.problems().values()
        assert (problem.id, problem.severity) == ("waiting_for_asset:asset_consumer", "notice")
        assert problem.detail == "waits for rates; a run was expected 5 h ago"

    def test_a_daily_consumer_between_two_arrivals(self, stage):
        self.history(stage, *range(23, 200, 24))
        assert stage.problems() == {}

    def test_with_the_released_role_the_producers_tasks_stand_in_for_arrivals(self, stage):
        use_the_released_role(stage.recording)
        self.arrive(stage, 5 * HOUR)
        stage.run(5 * HOUR, kind="manual", dag_id="asset_producer", tasks={"write": "success"})
        assert stage.problems() == {}, "the consumer is newer than that"

        self.history(stage, *range(6, 14))
        assert details(stage) == ["due 5 h ago, not started, though the tasks that produce its assets have succeeded"]
        self.need_rates(stage, "all")
        assert details(stage) == ["probably waits for rates; a run was expected 5 h ago"]

    def test_with_the_released_role_a_consumer_that_has_had_its_run_or_a_skipped_producer_is_quiet(self, stage):
        use_the_released_role(stage.recording)
        stage.run(5 * HOUR, kind="manual", dag_id="asset_producer", tasks={"write": "success"})
        self.history(stage, 5)
        stage.run(2 * HOUR, kind="manual", dag_id="asset_producer", tasks={"write": "skipped"})
        assert stage.problems() == {}


class TestSlots:
    def serial_run(self, stage, running_for, **columns):
        """Fifty tasks of two minutes, of which twenty have run."""
        pk = stage.run(running_for + 40 * MINUTE, "running")
        for number in range(20):
            ago = running_for + (20 - number) * 2 * MINUTE
            times = {"end_date": stage.now - ago + 2 * MINUTE, "duration": 2 * MINUTE}
            stage.task(pk, f"part_{number:02}", "success", ago, **times, **columns)
        stage.task(pk, "part_20", "running", running_for, **columns)
        for number in range(21, 50):
            stage.task(pk, f"part_{number}", "scheduled", running_for + 40 * MINUTE, **columns)
        return pk

    def starve(self, stage, dag_id="mart", **columns):
        stage.rows.add_dag(dag_id, like=DAG, is_paused=False, max_active_tasks=16)
        stage.task(stage.run(HOUR, "running", dag_id=dag_id), "build", "scheduled", HOUR, **columns)

    @since_2
    def test_max_active_tasks_of_1_at_the_usual_pace(self, stage):
        stage.dag(max_active_tasks=1)
        self.serial_run(stage, MINUTE)
        self.starve(stage)
        assert [(each.kind.name, each.subject) for each in stage.problems().values()] == [("stuck", "mart")]

    def test_a_serial_dag_at_its_pace_is_quiet_and_the_task_that_it_starves_is_not(self, stage):
        self.serial_run(stage, MINUTE, pool="warehouse")
        assert stage.problems() == {}

        self.starve(stage, pool="warehouse")
        found = stage.problems()
        [stuck] = [each for each in found.values() if each.kind.name == "stuck"]
        assert (stuck.subject, stuck.detail) == ("mart", "build: waiting for a full pool (warehouse) for 1 h")
        assert roots(found) == {"pool:warehouse"}
        assert f"1 slot, held by {DAG}.part_20" in found["pool:warehouse"].detail

    @since_2
    def test_between_two_of_its_tasks_it_is_quiet_too(self, stage):
        stage.dag(max_active_tasks=1)
        stage.rows.update_tasks(self.serial_run(stage, MINUTE), "part_20", state="success", end_date=stage.now - 1)
        assert stage.problems() == {}

    @since_2
    def test_when_its_task_hangs_the_limit_is_named(self, stage):
        stage.dag(max_active_tasks=1)
        self.serial_run(stage, 2 * HOUR)
        [problem] = stage.problems().values()
        assert problem.detail.startswith("part_21: waiting at max_active_tasks=1 for 2 h 40 min")

    @since_2
    def test_a_moving_dag_does_not_hide_its_one_task_in_a_pool_that_does_not_exist(self, stage):
        stage.dag(max_active_tasks=1)
        stage.task(self.serial_run(stage, MINUTE), "export", "scheduled", HOUR, pool="warehous")
        found = stage.problems()
        assert [each.detail for each in found.values()] == [
            "1 task waiting; it does not exist",
            "export: waiting for a pool that does not exist (warehous) for 1 h",
        ]

    @since_2
    def test_a_tasks_own_limit(self, stage):
        stage.define("ingest", max_active_tis_per_dag=1)
        holder = stage.run(3 * HOUR, "running")
        stage.task(holder, "ingest", "running", 5 * MINUTE)
        stage.task(stage.run(2 * HOUR, "running"), "ingest", "scheduled", 2 * HOUR)
        assert stage.problems() == {}
        stage.rows.update_tasks(holder, start_date=stage.now - 3 * HOUR)
        assert [each.detail for each in stage.problems().values()] == [
            "ingest: waiting at max_active_tis_per_dag=1 for 2 h"
        ]

    @only_3
    @pytest.mark.parametrize("limit", ["max_active_tis_per_dag", "max_active_tis_per_dagrun"])
    def test_a_deferred_task_counts_towards_its_own_limit(self, stage, limit):
        stage.define("ingest", **{limit: 1})
        pk = stage.run(2 * HOUR, "running")
        stage.task(pk, "ingest", "deferred", 5 * MINUTE, map_index=0)
        stage.task(pk, "ingest", "scheduled", 2 * HOUR, map_index=1)
        assert stage.problems() == {}
        stage.rows.update("task_instance", "map_index = 0", start_date=stage.now - 2 * HOUR)
        assert details(stage) == [f"ingest: waiting at {limit}=1 for 2 h"]

    @since_2
    def test_a_deferred_task_has_its_turn_in_a_pool_that_counts_it(self, stage):
        stage.sql("UPDATE slot_pool SET include_deferred = true")
        pk = stage.run(2 * HOUR, "running")
        stage.task(pk, "ingest", "deferred", 5 * MINUTE, pool="warehouse")
        stage.task(pk, "load", "scheduled", 2 * HOUR, pool="warehouse")
        assert stage.problems() == {}
        stage.rows.update_tasks(pk, "ingest", start_date=stage.now - 2 * HOUR)
        assert roots(stage.problems()) == {"pool:warehouse"}

    @only_3
    def test_dags_that_nothing_of_their_own_holds_back_are_one_problem(self, stage):
        self.starve(stage, "mart_a")
        assert [each.kind.name for each in stage.problems().values()] == ["stuck"]
        self.starve(stage, "mart_b")
        assert roots(stage.problems()) == {"parallelism:scheduler"}

    @since_2
    def test_a_retry_that_never_comes(self, stage):
        stage.define("ingest", retry_delay=3 * HOUR)
        stage.task(stage.run(2 * HOUR, "running"), "ingest", "up_for_retry", 2 * HOUR, end_date=stage.now - 2 * HOUR)
        assert stage.problems() == {}
        stage.define("ingest", retry_delay=HOUR)
        assert [each.detail for each in stage.problems().values()] == ["ingest: not picked up by the scheduler for 1 h"]

    def test_a_rescheduled_sensor_that_is_never_poked_again(self, stage):
        stage.task(stage.run(3 * HOUR, "running"), "ingest", "up_for_reschedule", 3 * HOUR)
        own = {1: "dag_id, task_id, execution_date, try_number", 2: "dag_id, task_id, run_id, try_number"}.get(
            stage.major
        )
        stage.sql(
            f"INSERT INTO task_reschedule ({own or 'ti_id'}, start_date, end_date, duration, reschedule_date)"
            f" SELECT {own or 'id'}, start_date, start_date, 0, start_date + interval '4 hours' FROM task_instance"
        )
        assert stage.problems() == {}
        stage.sql("UPDATE task_reschedule SET reschedule_date = start_date + interval '1 hour'")
        assert details(stage) == ["ingest: not picked up by the scheduler for 2 h"]

    @since_2
    def test_a_deferred_task_that_outlives_its_timeout(self, stage):
        pk = stage.run(3 * HOUR, "running")
        stage.task(pk, "ingest", "deferred", 3 * HOUR, trigger_timeout=moment(stage.now + HOUR))
        assert stage.problems() == {}
        stage.rows.update_tasks(pk, trigger_timeout=moment(stage.now - HOUR))
        assert details(stage) == ["ingest: not picked up by the scheduler for 1 h"]

    def test_a_queued_task_that_is_lost_in_a_moving_queue_or_only_has_a_long_line_ahead(self, stage):
        pk = stage.run(2 * HOUR, "running")
        stage.task(pk, "ingest", "queued", HOUR)
        stage.task(pk, "load", "running", MINUTE, queued_dttm=stage.now - HOUR)
        assert stage.problems() == {}
        stage.rows.update_tasks(pk, "load", queued_dttm=stage.now - 2 * MINUTE)
        assert details(stage) == ["ingest: queued, while later tasks have started, for 1 h"]


class TestEarlierRuns:
    @since_2
    def test_a_cleared_run_and_the_next_wait_for_each_other(self, stage):
        stage.define("ingest", depends_on_past=True)
        stage.dag(max_active_runs=1)
        cleared = stage.run(2 * HOUR, "queued", tasks=UNSTARTED, queued_at=stage.now - 20 * MINUTE, clear_number=1)
        holder = stage.run(HOUR, "running", tasks=UNSTARTED)
        [problem] = stage.problems().values()
        assert problem.id == f"deadlock:{DAG}"
        assert f"in ingest (depends_on_past). Clear {stage.run_id(holder)}," in problem.detail
        assert problem.details.earlier == stage.run_id(cleared)

        stage.rows.update_tasks(holder, "ingest", state="deferred", start_date=stage.now - 60)
        assert list(stage.problems()) == [f"blocked:{DAG}"]

    def test_runs_behind_a_failed_one_are_its_symptom_and_behind_a_working_one_nothing(self, stage):
        stage.define("load", depends_on_past=True)
        first = stage.run(3 * HOUR, "failed", tasks=FAILED)
        for hours in (2, 1):
            stage.run(hours * HOUR, "running", tasks=ALL_GREEN | {"load": None})
        failing, stuck = stage.problems().values()
        assert stuck.cause == failing.id == f"failing:{DAG}"
        assert stuck.detail.startswith(f"load: waiting for the run {stage.run_id(first)} (depends_on_past)")

        stage.rows.update("dag_run", "id = %s", first, state="running", end_date=None)
        stage.rows.update_tasks(first, "load", state="up_for_reschedule", end_date=None)
        assert stage.problems() == {}

    def test_a_run_in_which_the_scheduler_starts_nothing(self, stage):
        pk = stage.run(HOUR, "running", tasks=UNSTARTED | {"ingest": "success"})
        assert [each.detail for each in stage.problems().values()] == [
            "validate: not picked up by the scheduler for 1 h"
        ]
        stage.rows.update_tasks(pk, "ingest", end_date=stage.now - 5)
        assert stage.problems() == {}


class TestSkips:
    def history(self, stage, loads):
        """Oldest first, an hour apart: `s` is skipped."""
        stage.schedule("0 * * * *", HOUR - stage.now % HOUR)
        for hours, letter in enumerate(reversed(loads)):
            states = {"transform": "skipped" if letter == "s" else "success"}
            stage.run(stage.now % HOUR + hours * HOUR, tasks=states | {"load": states["transform"]})

    def test_a_task_that_used_to_run(self, stage):
        self.history(stage, "." * 10 + "sss")
        [problem] = stage.problems().values()
        assert (problem.id, problem.severity) == (f"skipped:{DAG}", "notice")
        assert problem.detail == "transform was skipped in the last 3 runs, and ran in the 10 before"

    @since_2
    def test_a_green_run_with_no_tasks_as_it_is_dated_before_the_start_date(self, stage):
        pk = stage.run(HOUR, kind="manual")
        stage.redefine(start_date=int(stage.now + DAY))
        assert details(stage) == [
            f"{stage.run_id(pk)} is green, but none of its tasks ran: it is dated before start_date"
        ]
        stage.run(MINUTE, kind="manual", tasks=ALL_GREEN)
        assert stage.problems() == {}

    def test_a_green_run_whose_tasks_have_no_state(self, stage):
        pk = stage.run(HOUR, tasks=UNSTARTED)
        assert details(stage) == [f"{stage.run_id(pk)} is green, but none of its tasks ran"]
        stage.rows.update_tasks(pk, state="success")
        assert stage.problems() == {}

    @only_3
    def test_a_green_run_with_a_blocked_task_and_no_failed_one_unless_it_was_marked(self, stage):
        pk = stage.run(HOUR, tasks=ALL_GREEN | dict.fromkeys(("validate", "transform"), "upstream_failed"))
        [detail] = details(stage)
        assert detail.endswith("is green, but validate did not run: it is upstream_failed, though no task failed")
        stage.rows.update_tasks(pk, "load", state="upstream_failed")
        assert stage.problems() == {}

    @only_3
    def test_it_is_still_told_when_those_runs_are_long_past(self, stage):
        self.history(stage, "." * 10 + "s" * 30)
        assert list(stage.problems()) == [f"skipped:{DAG}"]

    @only_3
    @pytest.mark.parametrize(
        "loads", ["." * 12 + "s", ".s..ss.s...s.sss", "s" * 12, "." * 9 + "sss", ".." + "s" * 8 + "." * 30 + "sss"]
    )
    def test_once_or_often_or_always_or_by_an_older_habit_is_nothing(self, stage, loads):
        self.history(stage, loads)
        assert stage.problems() == {}


@only_3
class TestApprovals:
    @pytest.mark.parametrize(("state", "operator"), [("awaiting_input", "SignOff"), ("deferred", "ApprovalOperator")])
    def test_it_waits_for_a_person(self, stage, state, operator):
        pk = stage.run(HOUR, "running")
        stage.task(pk, "sign_off", state, 46 * MINUTE, operator=operator)
        [problem] = stage.problems().values()
        assert (problem.severity, problem.detail) == ("notice", "sign_off has waited 46 min for a person")
        stage.rows.update_tasks(pk, start_date=stage.now - 5 * MINUTE)
        assert stage.problems() == {}

    def test_a_deferred_task_of_any_class_that_has_asked(self, stage):
        stage.task(stage.run(HOUR, "running"), "sign_off", "deferred", 46 * MINUTE, operator="SignOff")
        assert stage.problems() == {}
        stage.sql(
            "INSERT INTO hitl_detail (ti_id, options, subject, params, params_input, created_at)"
            " SELECT id, '[]', 'Publish?', '{}', '{}', start_date FROM task_instance"
        )
        assert [each.kind.name for each in stage.problems().values()] == ["approval"]
