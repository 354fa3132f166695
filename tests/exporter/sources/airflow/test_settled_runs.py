from contextlib import closing

import pytest

from exporter.metrics.catalog import RUNS_DEEP
from exporter.model.retention import RUNS_SHOWN
from exporter.settings import DAY
from exporter.sources.airflow.reader import ID_OVERLAP, AirflowReader
from exporter.sources.airflow_common.settings import AirflowSettings
from tests.support.stage import DAG, Stage

COLUMN_GRANTS = """
    REVOKE SELECT ON task_instance FROM airflow_oncall;
    DO $$ BEGIN EXECUTE (
        SELECT format('GRANT SELECT (%s) ON task_instance TO airflow_oncall', string_agg(column_name, ', '))
        FROM information_schema.columns WHERE table_name = 'task_instance'
    ); END $$
"""
VIEW = """
    ALTER TABLE task_instance RENAME TO hidden;
    CREATE VIEW task_instance AS SELECT * FROM hidden;
    GRANT SELECT ON task_instance TO airflow_oncall
"""


@pytest.mark.parametrize("access", ["SELECT", COLUMN_GRANTS, VIEW], ids=["row versions", "column grants", "view"])
def test_a_task_marked_by_hand_shows_in_5_minutes_or_in_a_settled_run_within_an_hour(recordings, access):
    assert RUNS_DEEP <= RUNS_SHOWN
    with closing(Stage(recordings.load("3.3.2"))) as stage:
        runs = [stage.run(days * DAY, tasks={"load": "success"}) for days in range(1, 13)]
        shown, settled = runs[RUNS_SHOWN - 1], runs[-1]
        stage.recording.execute(access)
        with closing(AirflowReader(AirflowSettings(database_url=stage.recording.url), lambda: stage.now)) as reader:
            reader.read()
            stage.sql("UPDATE task_instance SET state = 'failed'")
            states = []
            for _ in range(12):
                stage.now += 300
                tasks = reader.read().dags[DAG].tasks
                states.append((tasks[shown][0].state, tasks[settled][0].state))
    assert states[0][0] == "failed"
    assert states[-1] == ("failed", "failed")


@pytest.mark.parametrize("access", ["SELECT", COLUMN_GRANTS, VIEW], ids=["row versions", "column grants", "view"])
def test_an_old_run_that_is_marked_or_deleted_by_hand_shows_in_5_minutes(recordings, access):
    with closing(Stage(recordings.load("3.3.2"))) as stage:
        _, marked, deleted = (stage.run(days * DAY) for days in (2, 3, 4))
        # These ids are beyond the reach of the search for new runs.
        stage.sql(f"SELECT setval('dag_run_id_seq', {deleted + 2 * ID_OVERLAP})")
        stage.run(DAY)
        stage.recording.execute(access.replace("task_instance", "dag_run"))
        with closing(AirflowReader(AirflowSettings(database_url=stage.recording.url), lambda: stage.now)) as reader:

            def states_after_5_minutes():
                stage.now += 300
                return {run.id: run.state for run in reader.read().dags[DAG].runs if run.id in (marked, deleted)}

            for _ in range(3):
                assert states_after_5_minutes() == {marked: "success", deleted: "success"}
            stage.sql(f"UPDATE dag_run SET state = 'failed' WHERE id = {marked}")
            assert states_after_5_minutes() == {marked: "failed", deleted: "success"}
            stage.sql(f"DELETE FROM dag_run WHERE id = {deleted}")
            assert states_after_5_minutes() == {marked: "failed"}
