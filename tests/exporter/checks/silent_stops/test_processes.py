"""Airflow's own processes, when they die or fall behind."""

import pytest

from exporter.settings import HOUR, MINUTE
from tests.support.airflow_rows import moment
from tests.support.stage import DAG, details, only_2, only_3, roots, since_2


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
