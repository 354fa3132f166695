"""The real service while Airflow's database misbehaves. Each test ends with it sighted again, never restarted."""

import gzip
import re
import time
from contextlib import ExitStack, closing, contextmanager

import psycopg2
import pytest

from tests.support.chat_mocks import MockSlack
from tests.support.recordings import FOLDER, READER_PASSWORD, Recordings, grant_reader
from tests.support.servers import Postgres, PostgresWithWrongClock, execute, psql, wait_for
from tests.support.serving import serving

OUR_SESSIONS = "SELECT state FROM pg_stat_activity WHERE application_name = 'airflow-oncall'"


@pytest.fixture(scope="module")
def server():
    with Postgres(max_connections=15) as started:
        yield started


@pytest.fixture(scope="module")
def own_recordings(server):
    return Recordings(server)


@pytest.fixture
def airflow(own_recordings):
    return own_recordings.load("2.11.2")


@pytest.fixture
def config(airflow, postgres):
    metrics_table = {"query": "SELECT 'shop' AS project, 'orders' AS metric, current_date AS latest", "refresh": "1s"}
    return {
        "airflow": {"database_url": airflow.url, "refresh": "1s", "reconcile": "3s"},
        "freshness": {"database_url": postgres.url(), **metrics_table},
    }


@pytest.fixture
def fault(airflow, config, tmp_path):
    """Wraps a fault: checks what must hold while it lasts, and after it has passed."""
    with MockSlack() as chat, serving(tmp_path, config | {"chat": chat.settings()}) as service:
        failing = service.wait_until_sighted().dags_where("dag_failing")
        wait_for(lambda: "etl_payments" in said(chat), "the first summary")

        @contextmanager
        def lasting(cause):
            with cause:
                blind = service.wait_until_blind()
                assert blind.value("source_up", source="airflow") == 0
                # The counters of past incidents come from our own state, and stay.
                gauges = [line for line in blind.text.splitlines() if "_total{" not in line]
                assert not [line for line in gauges if re.search(r'dag_id="[^"]', line)]
                service.wait_for(lambda gauges: gauges.value("product_metric_stale") == 0, "freshness to carry on")
                yield service
            assert service.wait_until_sighted().dags_where("dag_failing") == failing
            wait_for(lambda: execute(airflow.admin_url, OUR_SESSIONS) == [("idle",)], "one idle connection")
            service.wait_for(lambda gauges: gauges.value("outbox_backlog") == 0, "the outbox to empty")
            assert "etl_payments" not in "".join(line for line in said(chat).splitlines() if "recover" in line.lower())
            assert READER_PASSWORD not in service.log + said(chat)
            assert "Traceback" not in service.log

        yield lasting


def said(chat):
    return "\n".join(post.text for post in chat.posts())


@contextmanager
def between(begin, end):
    begin()
    try:
        yield
    finally:
        end()


def test_restarted(fault, server):
    with fault(between(server.stop, server.start)) as service:
        wait_for(lambda: "cannot read airflow" in service.log, "the cause to be logged")


def test_frozen(fault, server):
    with fault(between(server.freeze, server.thaw)) as service:
        assert service.gauges().value("source_up", source="airflow") == 0


def test_out_of_connections(fault, airflow):
    @contextmanager
    def crowded():
        with ExitStack() as stack:
            admin = stack.enter_context(closing(psycopg2.connect(airflow.admin_url)))
            admin.autocommit = True
            # The slots that remain are the superuser's.
            for _ in range(11):
                stack.enter_context(closing(psycopg2.connect(airflow.admin_url)))
            admin.cursor().execute(OUR_SESSIONS.replace("state", "pg_terminate_backend(pid)"))
            yield

    with fault(crowded()) as service:
        wait_for(lambda: "connection slots" in service.log, "the cause to be logged")


def test_a_lock_on_task_instance_holds_up_no_migration(fault, airflow):
    with closing(psycopg2.connect(airflow.admin_url)) as migration:
        cursor = migration.cursor()
        with fault(between(lambda: cursor.execute("LOCK task_instance"), migration.rollback)) as service:
            wait_for(lambda: "lock timeout" in service.log, "the cause to be logged")
            assert len(execute(airflow.admin_url, OUR_SESSIONS)) <= 1
        # Between our reads, a migration gets every table that we read.
        cursor.execute("SET LOCAL lock_timeout = '10s'")
        for table in ("dag", "dag_run", "task_instance"):
            cursor.execute(f"ALTER TABLE {table} ADD COLUMN added_by_a_migration int")
            migration.commit()


def test_the_schema_is_upgraded_from_2_to_3(airflow, config, tmp_path):
    with serving(tmp_path, config) as service:
        before = service.wait_until_sighted()
        # Dropping every table at once can deadlock with a read. The longer wait lets the read be the one that fails.
        drop = "SET deadlock_timeout = '30s'; DROP SCHEMA public CASCADE; CREATE SCHEMA public"
        psql(airflow.admin_url, drop, "--single-transaction")
        assert service.wait_until_blind().value("source_up", source="airflow") == 0
        psql(airflow.admin_url, gzip.decompress((FOLDER / "3.3.2/metadata.sql.gz").read_bytes()).decode())
        grant_reader(airflow.admin_url)
        after = service.wait_until_sighted()
    streaks = [gauges.value("dag_failure_streak", dag_id="etl_payments") for gauges in (before, after)]
    assert streaks == [2, 3]


def test_down_at_start_up(server, config, tmp_path):
    with ExitStack() as stack:
        with between(server.stop, server.start):
            service = stack.enter_context(serving(tmp_path, config))
            wait_for(lambda: "Connection refused" in service.log, "the cause to be logged")
            assert service.gauges().value("source_up", source="airflow") == 0
        assert "etl_payments" in service.wait_until_sighted().dags_where("dag_failing")


@pytest.mark.parametrize("minutes", [20, -20])
def test_our_clock_is_minutes_off(tmp_path, minutes):
    with PostgresWithWrongClock(minutes) as server:
        airflow = Recordings(server).load("3.3.2")
        [(its_time,)] = airflow.execute("SELECT extract(epoch FROM now())::float")
        assert its_time - time.time() == pytest.approx(minutes * 60, abs=60)
        airflow.execute("UPDATE job SET latest_heartbeat = now()")
        for dag_id, ago in (("etl_orders", "5 min"), ("etl_payments", "25 min")):
            airflow.execute(
                "UPDATE dag SET next_dagrun_create_after = now() - %s::interval WHERE dag_id = %s", [ago, dag_id]
            )
        with serving(tmp_path, {"airflow": {"database_url": airflow.url}}) as service:
            gauges = service.wait_until_sighted()
    assert gauges.value("scheduler_silent") == 0
    assert gauges.dags_where("dag_overdue_seconds") & {"etl_orders", "etl_payments"} == {"etl_payments"}
