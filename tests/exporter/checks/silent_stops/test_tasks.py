"""Tasks that wait for a slot or for a person, and tasks that are skipped."""

import pytest

from exporter.settings import DAY, HOUR, MINUTE
from tests.support.airflow_rows import moment
from tests.support.stage import ALL_GREEN, DAG, UNSTARTED, details, only_3, roots, since_2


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
