"""The database of a real Airflow at the end of tests/live/test_changes.py, read with no hashes of our own."""

import gzip
import json
from contextlib import closing

import pytest

from tests.support import changes, derived
from tests.support.mariadb import MariaDB
from tests.support.recordings import FOLDER, grant_reader
from tests.support.servers import psql


@pytest.mark.parametrize("release", ["2.11", "3.3"])
def test_each_cause_is_named(release, postgres, tmp_path):
    admin_url, recorded = postgres.create_database(), changes.recorded_answers(release)
    psql(admin_url, gzip.decompress((FOLDER / "changes" / release / "metadata.sql.gz").read_bytes()).decode())
    url = grant_reader(admin_url)
    changes.grant_names(admin_url)
    with closing(changes.monitor_of(tmp_path, lambda: recorded["now"], read_only=True, database_url=url)) as monitor:
        problems = changes.status(monitor)
    changes.assert_names_each_cause(
        problems, recorded["commits"], "The DAG's file was written, perhaps with the same code"
    )
    assert changes.VALUE not in json.dumps(problems)
    assert list(tmp_path.iterdir()) == []


def test_the_account_on_mariadb_reads_the_audit_log_and_the_code(tmp_path):
    """That recording lacks the two tables, so they are made here, with the columns of Airflow 2.11."""
    with MariaDB() as server:
        recording = derived.on_mariadb("2.11.2/mariadb", server)
        database = recording.url.rpartition("/")[2]
        server.execute(
            database,
            """
            CREATE TABLE log (id int, dttm timestamp(6) NULL, dag_id text, task_id text, map_index int, event text,
                execution_date timestamp(6) NULL, run_id text, owner text, extra text, try_number int);
            INSERT INTO log (id, dttm, event, dag_id, task_id, map_index, run_id, try_number)
            SELECT 1, end_date, 'heartbeat timeout', dag_id, task_id, map_index, run_id, try_number
            FROM task_instance WHERE task_id = 'kill_task';
            CREATE TABLE dag_code AS SELECT DISTINCT fileloc_hash, now() AS last_updated, '' AS source_code
            FROM serialized_dag;
            """,
        )
        url = server.grant_reader(database)
        with closing(changes.monitor_of(tmp_path, lambda: recording.now, database_url=url)) as monitor:
            assert changes.status(monitor)["killed"]["event"]["text"].startswith("kill_task lost its heartbeat")
            assert ("killed", "code") in monitor.evaluation().last_changes
