"""Real replicas that stall. Their scheduler looks silent, and their DAGs look fine."""

import subprocess
import time
from contextlib import closing

import pytest
from sqlalchemy import make_url

from airflow_oncall.doctor.database import check_database
from airflow_oncall.doctor.findings import Level
from exporter.errors import SourceError
from exporter.settings import DAY
from exporter.sources.airflow.reader import ID_OVERLAP, AirflowReader
from exporter.sources.airflow_common.settings import AirflowSettings
from tests.support import derived
from tests.support.airflow_rows import moment
from tests.support.gauges import gauges_of
from tests.support.mariadb import MariaDB
from tests.support.recordings import Recordings
from tests.support.servers import Postgres, execute, program, wait_for
from tests.support.stage import DAG, Stage

LIMIT = 0.5
FAIL_A_DAG = "UPDATE dag_run SET state = 'failed' WHERE dag_id = 'etl_orders'"
LONG_AGO = "UPDATE job SET latest_heartbeat = '2020-01-01'"


class Primary(Postgres):
    def prepare(self):
        super().prepare()
        with (self.folder / "data/pg_hba.conf").open("a") as rules:
            rules.write("host replication postgres all trust\n")


class Standby(Postgres):
    def __init__(self, primary):
        super().__init__()
        self._primary = primary

    def prepare(self):
        command = [program("pg_basebackup", "postgresql"), "-d", self._primary.url(), "-D", "data", "-RN", "-c", "fast"]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, capture_output=True)


def settings(url):
    return AirflowSettings(database_url=url, max_replica_lag=LIMIT)


def failing(reader):
    """None while it is blind."""
    try:
        return gauges_of(reader.read()).dags_where("dag_failing")
    except SourceError:
        return None


def on(server, url):
    return make_url(url).set(port=server.port).render_as_string(hide_password=False)


def test_a_postgres_standby():
    with Primary() as primary:
        airflow = Recordings(primary).load("3.3.2")
        with Standby(primary) as standby, closing(AirflowReader(settings(on(standby, airflow.url)))) as reader:

            def arrived(function):
                [(position,)] = airflow.execute("SELECT pg_current_wal_flush_lsn()")
                wait_for(lambda: execute(standby.url(), f"SELECT {function}() >= %s", [position])[0][0], function)
                time.sleep(LIMIT)

            # An idle primary is not lag: there the scheduler really is silent.
            airflow.execute(LONG_AGO)
            arrived("pg_last_wal_replay_lsn")
            assert gauges_of(reader.read()).value("scheduler_silent") == 1

            execute(standby.url(), "SELECT pg_wal_replay_pause()")
            airflow.execute(FAIL_A_DAG)
            arrived("pg_last_wal_receive_lsn")
            with pytest.raises(SourceError, match=r"replica that is [\d.]+ s behind its primary"):
                reader.read()

            execute(standby.url(), "SELECT pg_wal_replay_resume()")
            assert "etl_orders" in wait_for(lambda: failing(reader), "the replica to catch up")

            primary.stop()
            wait_for(lambda: failing(reader) is None, "the replica to lose its primary")
            with pytest.raises(SourceError, match="cut off from its primary"):
                reader.read()


def test_a_mariadb_replica():
    with MariaDB("--log-bin=log", "--server-id=1") as primary, MariaDB("--server-id=2", "--read-only") as replica:
        source = f"MASTER_HOST = '127.0.0.1', MASTER_PORT = {primary.port}, MASTER_USER = 'root'"
        replica.execute("mysql", f"CHANGE MASTER TO {source}; START SLAVE")
        url = on(replica, derived.on_mariadb("3.3.2/mariadb", primary).url)
        database = make_url(url).database
        primary.execute(database, LONG_AGO)
        with closing(AirflowReader(settings(url))) as reader:
            assert "etl_orders" not in wait_for(lambda: failing(reader), "the first copy")
            wait_for(lambda: reader.read().scheduler_heartbeat < 1.6e9, "the old heartbeat")

            replica.execute("mysql", "STOP SLAVE SQL_THREAD")
            primary.execute(database, FAIL_A_DAG)
            with pytest.raises(SourceError, match="replica that has stopped replicating"):
                reader.read()

            replica.execute("mysql", "START SLAVE")
            assert wait_for(lambda: "etl_orders" in (failing(reader) or ()), "the replica to catch up")

            # The account of an earlier release cannot ask, and still works.
            replica.execute("mysql", "REVOKE SLAVE MONITOR ON *.* FROM airflow_oncall")
            reader.close()
            assert "etl_orders" in failing(reader)
            findings = check_database(settings(url))
            assert [each.level for each in findings if "SLAVE MONITOR" in each.remedy] == [Level.WARN]


def test_a_mark_of_success_that_a_failover_loses_is_undone_at_the_next_reconciliation():
    with Primary() as primary, closing(Stage(Recordings(primary).load("3.3.2"))) as stage:
        old_run = stage.run(2 * DAY, "failed")
        stage.sql(f"SELECT setval('dag_run_id_seq', {old_run + 2 * ID_OVERLAP})")
        stage.run(DAY / 2)
        reader = AirflowReader(AirflowSettings(database_url=stage.recording.url), lambda: stage.now)

        def state_after(seconds):
            stage.now += seconds
            return reader.read().dags[DAG].runs_by_id[old_run].state

        with Standby(primary) as standby, closing(reader):
            # From here on, the standby misses all changes.
            execute(standby.url(), "SELECT pg_promote()")
            assert [state_after(300) for _ in range(3)] == ["failed"] * 3
            stage.rows.update("dag_run", "id = %s", old_run, state="success", end_date=moment(stage.now))
            assert state_after(1) == "success"

            primary.stop()
            standby.stop()
            standby.port = primary.port
            standby.start()
            assert state_after(300) == "failed"
