"""Runs that are not created or do not start, and runs that wait for earlier runs."""

import pytest

from exporter.settings import DAY, HOUR, MINUTE
from tests.support.recordings import use_the_released_role
from tests.support.stage import ALL_GREEN, DAG, FAILED, TASKS, UNSTARTED, details, only_2, only_3, roots, since_2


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
