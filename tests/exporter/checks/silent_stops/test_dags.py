"""DAGs that are paused, or that disappear."""

import pytest

from exporter.settings import DAY, HOUR, MINUTE
from tests.support.airflow_rows import moment
from tests.support.stage import DAG, FAILED, roots, since_2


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
