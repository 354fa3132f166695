"""Runs a real Airflow web server, with no scheduler, on the cost benchmark's generated database."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.cost.shapes import Shape
from benchmarks.cost.warehouse import Warehouse
from tests.live.airflow_server import Airflow
from tests.support.servers import Postgres, execute

DAGS = 190
_DAG_FILE = f"""
import pendulum
from airflow import DAG
from airflow.operators.python import PythonOperator

for number in range(1, {DAGS} + 1):
    cron = "0 * * * *" if number % 10 == 0 else "0 3 * * *"
    with DAG(f"dwh_{{number:04}}", schedule=cron, start_date=pendulum.datetime(2020, 1, 1), catchup=False):
        steps = [PythonOperator(task_id=f"step_{{step}}", python_callable=print) for step in range(12)]
        for earlier, later in zip(steps, steps[1:]):
            earlier >> later
"""
# Sets `updated_at` on each write, as Airflow's models do, but by the simulated clock.
_DATE_EACH_WRITE = """
    CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        NEW.updated_at = to_timestamp(current_setting('bench.now')::float);
        RETURN NEW;
    END $$;
    CREATE TRIGGER touch BEFORE INSERT OR UPDATE ON dag_run FOR EACH ROW EXECUTE FUNCTION touch();
    CREATE TRIGGER touch BEFORE INSERT OR UPDATE ON task_instance FOR EACH ROW EXECUTE FUNCTION touch();
"""


class DatedWarehouse(Warehouse):
    def start_dating(self) -> None:
        recent = "SELECT dag_id, run_id FROM dag_run WHERE start_date > now() - interval '3 days'"
        for table in ("dag_run", "task_instance"):
            self._rows.execute(
                f"UPDATE {table} SET updated_at = coalesce(end_date, start_date)"
                f" WHERE updated_at IS NULL AND (dag_id, run_id) IN ({recent})"
            )
        self._rows.execute("ANALYZE")
        self._rows.execute(_DATE_EACH_WRITE)
        self.now = time.time()
        self._beat(self.now)

    def advance(self) -> None:
        self._beat(self.now + 15)
        super().advance()

    def failing(self) -> set[str]:
        """Returns the DAGs whose newest finished run failed. It uses plain SQL, to check the reader against."""
        newest = """
            SELECT DISTINCT ON (dag_id) dag_id, state FROM dag_run
            WHERE state IN ('success', 'failed') ORDER BY dag_id, start_date DESC
        """
        return {dag_id for dag_id, state in self._rows.execute(newest) if state == "failed"}

    def history_rows_read(self) -> int:
        """Returns how many rows and index entries PostgreSQL has read so far from `dag_run` and `task_instance`."""
        query = """
            SELECT sum(pg_stat_get_tuples_returned(oid)) FROM pg_class
            WHERE oid = ANY(%(tables)s::regclass[])
               OR oid IN (SELECT indexrelid FROM pg_index WHERE indrelid = ANY(%(tables)s::regclass[]))
        """
        return int(execute(self.admin_url, query, {"tables": ["dag_run", "task_instance"]})[0][0])

    def _beat(self, now: float) -> None:
        self._rows.execute("SELECT set_config('bench.now', %s, false)", str(now))
        for table in ("dag_run", "task_instance"):
            self._rows.execute(f"UPDATE {table} SET state = state WHERE state = 'running'")


@contextmanager
def served_warehouse(postgres: Postgres, recording: str, days: int) -> Iterator[tuple[DatedWarehouse, str]]:
    shape = Shape(recording, DAGS, days, serialized=False)
    with closing(DatedWarehouse(postgres, shape)) as warehouse, TemporaryDirectory() as home:
        airflow = Airflow(recording.rpartition(".")[0], Path(home), warehouse.admin_url)
        airflow.install()
        for file in (airflow.home / "dags").iterdir():
            file.unlink()
        (airflow.home / "dags/warehouse.py").write_text(_DAG_FILE)
        airflow.python("-m", "airflow", "dags", "reserialize")
        with airflow.web_server():
            warehouse.start_dating()
            yield warehouse, airflow.url
