"""What the readers keep about a failure beyond its state: the hash of `conf`, a label, and old failed runs."""

import json
import pickle
import sqlite3
from contextlib import closing

import pytest

from exporter.model.facts import NO_CONF
from exporter.model.schedule import Schedule
from exporter.settings import DAY, MINUTE
from exporter.sources.airflow_api.answers import fold_instances, parse_instance, parse_run
from exporter.sources.airflow_common.runs import hash_conf
from tests.support import derived
from tests.support.airflow_rows import AirflowRows
from tests.support.gauges import read_facts
from tests.support.mariadb import MariaDB
from tests.support.recordings import use_the_released_role

CONFS = [{"customer": "s3cret-1"}, {"customer": "s3cret-2"}, {"customer": "s3cret-1"}, {}, None]
# Index 1 fails first by position, though its label is not the first by name.
LABEL_THE_INSTANCES = """
    UPDATE task_instance
    SET state = CASE WHEN map_index = 0 THEN 'success' ELSE 'failed' END,
        rendered_map_index = CASE map_index WHEN 0 THEN 'amer' WHEN 1 THEN 'emea ü' ELSE 'apac' END
    WHERE dag_id = 'mapped_files' AND map_index >= 0
"""


@pytest.fixture
def rows(recording):
    with closing(AirflowRows(recording.admin_url)) as opened:
        yield opened


def assert_hashes_follow_the_confs(hashes):
    first, second, same_as_first, empty, absent = hashes
    assert first == same_as_first != second
    assert empty == absent == NO_CONF not in (first, second)


def test_the_database_gives_a_hash_of_conf_even_to_the_oldest_role(recording, rows):
    rows.add_dag("by_hand")
    store = json.dumps if recording.release.startswith("3") else pickle.dumps
    for number, conf in enumerate(CONFS):
        stored = None if conf is None else store(conf)
        rows.add_run("by_hand", recording.now - 60 - number, "failed", "manual", conf=stored)
    use_the_released_role(recording)

    dag = read_facts(recording.url, recording.now).dags["by_hand"]

    assert_hashes_follow_the_confs([run.conf_hash for run in dag.runs])
    assert "s3cret" not in repr(dag)


def test_conf_is_unknown_where_the_column_is_hidden(recording):
    recording.execute("ALTER TABLE dag_run DROP COLUMN conf")
    assert {run.conf_hash for run in read_facts(recording.url, recording.now).dags["killed"].runs} == {None}


def test_the_api_gives_a_hash_of_conf():
    row = {"dag_id": "a", "dag_run_id": "b", "run_type": "manual", "logical_date": None, "state": "failed"}
    assert_hashes_follow_the_confs([parse_run(row | {"conf": conf}, Schedule()).conf_hash for conf in CONFS])
    assert parse_run(row, Schedule()).conf_hash is None


@pytest.mark.parametrize("protocol", range(2, 6))
def test_an_empty_pickle_is_no_conf(protocol):
    assert hash_conf(pickle.dumps({}, protocol)) == hash_conf(pickle.dumps(None, protocol)) == NO_CONF


def failed_labels(url, now):
    dag = read_facts(url, now).dags["mapped_files"]
    return {(task.map_index, task.label) for tasks in dag.tasks.values() for task in tasks if task.failed}


def test_the_label_is_that_of_the_instance_whose_log_is_linked(recordings, tmp_path):
    on_postgres = recordings.load("2.11.2")
    assert failed_labels(on_postgres.url, on_postgres.now) == {(1, "")}
    on_postgres.execute(LABEL_THE_INSTANCES)
    assert failed_labels(on_postgres.url, on_postgres.now) == {(1, "emea ü")}

    on_sqlite = derived.on_sqlite("3.3.2/sqlite", tmp_path)
    with closing(sqlite3.connect(tmp_path / "airflow.db")) as database:
        database.executescript(LABEL_THE_INSTANCES)
    assert failed_labels(on_sqlite.url, on_sqlite.now) == {(1, "emea ü")}

    with MariaDB() as server:
        on_mariadb = derived.on_mariadb("3.3.2/mariadb", server)
        server.execute(on_mariadb.url.rpartition("/")[2], LABEL_THE_INSTANCES)
        assert failed_labels(on_mariadb.url, on_mariadb.now) == {(1, "emea ü")}


@pytest.mark.parametrize(("rendered", "label"), [("apac", "apac"), ("1", ""), (None, "")])
def test_the_api_gives_the_label_and_an_index_is_none(rendered, label):
    row = dict.fromkeys(["start_date", "end_date", "duration", "operator", "pool"])
    row |= {"task_id": "load", "state": "failed", "try_number": 1, "map_index": 1, "rendered_map_index": rendered}
    assert fold_instances([parse_instance(row)])[0].label == label


def test_a_failed_run_is_held_for_a_week_with_its_tasks_whatever_its_date(recording, rows):
    rows.add_dag("old_dates")
    for minutes in range(30):
        rows.add_run("old_dates", recording.now - minutes * MINUTE, "success")
    for days in (6, 8):
        due, ended = recording.now - (100 + days) * DAY, recording.now - days * DAY
        rows.add_task(rows.add_run("old_dates", due, "failed", "backfill", end_date=ended), f"day_{days}", "failed")

    dag = read_facts(recording.url, recording.now).dags["old_dates"]

    assert [task.task_id for run in dag.runs if run.state == "failed" for task in dag.tasks[run.id]] == ["day_6"]
