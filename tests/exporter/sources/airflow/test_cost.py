"""Rows read, which do not depend on the machine. Times are the benchmark's business."""

from contextlib import closing

import pytest

from benchmarks.cost.shapes import Shape
from benchmarks.cost.warehouse import Warehouse
from exporter.sources.airflow.reader import AirflowReader
from exporter.sources.airflow_common.settings import AirflowSettings
from tests.support.recordings import RELEASES
from tests.support.servers import Postgres, execute, wait_for

SCANS = "SELECT relname, seq_scan FROM pg_stat_user_tables WHERE relname IN ('dag_run', 'task_instance') ORDER BY 1"
SESSIONS = "SELECT 1 FROM pg_stat_activity WHERE application_name = 'airflow-oncall'"


@pytest.fixture(scope="module")
def server():
    with Postgres() as started:
        yield started


def counters(server, warehouse, reader):
    # A session publishes its counters as it ends; the reader then opens another.
    reader.close()
    wait_for(lambda: not execute(server.url(), SESSIONS), "the session to end")
    return execute(warehouse.admin_url, SCANS), warehouse.rows_read()


@pytest.mark.parametrize("release", RELEASES)
def test_a_round_of_reconciliation_scans_no_big_table(server, release):
    with (
        closing(Warehouse(server, Shape(release, dags=30, days=150))) as warehouse,
        closing(AirflowReader(AirflowSettings(database_url=warehouse.url), lambda: warehouse.now)) as reader,
    ):
        reader.read()
        scans_before, rows_before = counters(server, warehouse, reader)
        for _ in range(20):
            warehouse.advance()
            reader.read()
        scans_after, rows_after = counters(server, warehouse, reader)

    assert scans_after == scans_before
    # 27 daily and 3 hourly DAGs of 12 tasks.
    task_instances = (27 + 3 * 24) * 150 * 12
    assert 0 < (rows_after - rows_before) / 20 < task_instances / 50


def test_tasks_left_scheduled_in_finished_runs_are_not_read(server):
    with (
        closing(Warehouse(server, Shape(dags=30, days=150))) as warehouse,
        closing(AirflowReader(AirflowSettings(database_url=warehouse.url), lambda: warehouse.now)) as reader,
    ):
        warehouse.leave_scheduled_tasks(runs=1000)
        warehouse.add_mapped_task(ways=10)
        reader.read()
        before = counters(server, warehouse, reader)[1]
        waiting = [task.task_id for task in reader.read().active_tasks if task.state == "scheduled"]
        rows = counters(server, warehouse, reader)[1] - before

    assert waiting == ["mapped"] * 9
    assert rows < 1000 * 12 / 2
