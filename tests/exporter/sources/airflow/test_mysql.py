"""Every test of the recordings again on MariaDB, as the account of deploy/reader-role-mysql.sql; and what differs."""

import time
from contextlib import closing

import pymysql
import pytest
from sqlalchemy import create_engine, make_url
from sqlalchemy.exc import OperationalError

from alerting.rota.keeper import RotaKeeper
from alerting.rota.settings import RotaSettings
from exporter.errors import SourceError
from exporter.settings import UTC
from exporter.sources.airflow.archive import DatabaseArchive
from exporter.sources.airflow.reader import AirflowReader
from exporter.sources.airflow_common.settings import AirflowSettings
from tests.exporter.test_recordings import *  # noqa: F403
from tests.support import derived
from tests.support.gauges import gauges_of, read_facts
from tests.support.mariadb import GRANTS, MariaDB
from tests.support.recordings import READER_PASSWORD, RELEASES


@pytest.fixture(scope="module")
def mariadb():
    with MariaDB() as server:
        yield server


@pytest.fixture(scope="module", params=RELEASES)
def recorded(request, mariadb):
    return derived.on_mariadb(f"{request.param}/mariadb", mariadb)


@pytest.fixture
def airflow(mariadb):
    """A copy that the test may change."""
    copy = derived.on_mariadb("3.3.2/mariadb", mariadb)
    copy.database = make_url(copy.url).database
    copy.execute = lambda sql: mariadb.execute(copy.database, sql)
    return copy


@pytest.fixture
def reader(airflow):
    with closing(AirflowReader(AirflowSettings(database_url=airflow.url), lambda: airflow.now)) as reader:
        yield reader


def test_the_clock_is_right_on_a_server_that_is_not_in_utc(recorded):
    url = recorded.url.replace("+pymysql", "+mysqldb")
    with closing(AirflowReader(AirflowSettings(database_url=url))) as reader:
        before = time.time()
        assert int(before) <= reader.read().now <= time.time()


def test_the_archive_finds_a_run_and_its_history(recorded):
    runs = sorted(recorded.expected["dags"]["etl_orders"]["runs"], key=lambda run: run["logical_date"])
    with closing(DatabaseArchive(AirflowSettings(database_url=recorded.url))) as archive:
        found = archive.up_to("etl_orders", runs[1]["run_id"])
    assert [run.run_id for run in found.runs] == [runs[1]["run_id"], runs[0]["run_id"]]


@pytest.mark.parametrize("sql", ["DELETE FROM dag_run", "SELECT val FROM variable", "CREATE TABLE ours (id int)"])
def test_the_account_can_do_nothing_else(recorded, sql):
    with closing(create_engine(recorded.url).connect()) as connection, pytest.raises(OperationalError, match="denied"):
        connection.exec_driver_sql(sql)


def test_the_grants_refuse_an_empty_password(airflow):
    with pytest.raises(AssertionError, match="Set @password first"):
        airflow.execute(f"SET @password = '';\n{GRANTS.read_text()}")


def test_the_next_refresh_sees_a_change(airflow, reader):
    assert "slower_than_usual" not in gauges_of(reader.read()).dags_where("dag_failing")
    airflow.execute(
        "UPDATE dag_run SET state = 'failed', end_date = start_date + INTERVAL 1 MINUTE"
        " WHERE dag_id = 'slower_than_usual' AND state = 'running'"
    )
    assert "slower_than_usual" in gauges_of(reader.read()).dags_where("dag_failing")


def test_a_locked_table_is_a_fault_until_it_is_free(airflow, reader, mariadb):
    reader.read()
    with pymysql.connect(host="127.0.0.1", port=mariadb.port, user="root", database=airflow.database) as migration:
        migration.query("LOCK TABLES task_instance WRITE")
        with pytest.raises(SourceError, match="Lock wait timeout"):
            reader.read()
    assert "etl_payments" in gauges_of(reader.read()).dags_where("dag_failing")


def test_a_restart_of_the_server_is_survived(reader, mariadb):
    reader.read()
    mariadb.stop()
    with pytest.raises(SourceError, match="refused"):
        reader.read()
    mariadb.start()
    assert "etl_payments" in gauges_of(reader.read()).dags_where("dag_failing")


@pytest.mark.parametrize("table", ["task_instance", "dag_tag", "serialized_dag", "dag_version"])
def test_a_missing_grant_is_named(airflow, table):
    airflow.execute(f"REVOKE SELECT ON {table} FROM airflow_oncall")
    with pytest.raises(SourceError, match=table):
        read_facts(airflow.url, airflow.now)


def test_a_wrong_password_is_not_repeated(recorded):
    with pytest.raises(SourceError, match="Access denied") as raised:
        read_facts(recorded.url.replace(READER_PASSWORD, "wr0ng"), recorded.now)
    assert "wr0ng" not in str(raised.value)


def test_the_optional_grant_is_enough_for_a_rota_in_a_variable(airflow, tmp_path):
    airflow.execute(GRANTS.read_text().splitlines()[-1].removeprefix("-- "))
    settings = RotaSettings(variable="oncall_schedule", fernet_key=airflow.expected["fernet_key"])
    with closing(RotaKeeper(settings, AirflowSettings(database_url=airflow.url), UTC, tmp_path)) as keeper:
        keeper.refresh()
        assert keeper.error is None
        assert keeper.on_duty(airflow.now).name == airflow.expected["variables"]["oncall_schedule"]["shifts"][1]["who"]
