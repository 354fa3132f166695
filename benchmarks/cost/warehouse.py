"""A large Airflow database in which runs keep starting, finishing and being cleared."""

import random
import time
from collections import deque
from pathlib import Path
from urllib.parse import urlsplit

from exporter.settings import DAY
from tests.support.airflow_rows import AirflowRows
from tests.support.recordings import Recordings
from tests.support.servers import Postgres, execute, psql

GROW = Path(__file__).with_name("grow.sql")
REFRESH = 15
TASKS = [f"step_{number}" for number in range(12)]
TASKS_A_REFRESH = 3
"""Over twice what 190 such DAGs finish in 15 s."""


class Warehouse:
    def __init__(self, postgres: Postgres, release: str, dags: int, days: int) -> None:
        recording = Recordings(postgres).load(release)
        self.url: str = recording.url
        self.admin_url: str = recording.admin_url
        recording.execute("TRUNCATE dag, dag_run, task_instance, serialized_dag, import_error RESTART IDENTITY CASCADE")
        psql(self.admin_url, GROW.read_text(), "-v", f"dags={dags}", "-v", f"days={days}")
        self.now = time.time()
        self._statistics_url = postgres.url()
        self._random = random.Random(1)
        self._pace = TASKS_A_REFRESH * max(dags // 190, 1)
        self._rows = AirflowRows(self.admin_url)
        # Our own writes are not the exporter's cost.
        self._rows.execute("SET track_counts = off")
        self._dag_ids = [dag_id for (dag_id,) in self._rows.execute("SELECT dag_id FROM dag ORDER BY 1")]
        self._running = deque((pk, 6) for (pk,) in self._rows.execute("SELECT id FROM dag_run WHERE state = 'running'"))
        self._finished = 0

    def advance(self) -> None:
        """By one refresh: some tasks end and the next start. For each run that ends, one starts or is cleared."""
        self.now += REFRESH
        rows, now = self._rows, self.now
        for _ in range(self._pace):
            pk, step = self._running.popleft()
            rows.update_tasks(pk, TASKS[step], state="success", end_date=now, duration=70)
            if step + 1 == len(TASKS):
                rows.update("dag_run", "id = %s", pk, state="success", end_date=now)
                self._finished += 1
                pk, step = self._clear_a_run() if self._finished % 5 == 0 else self._start_a_run(), -1
            rows.update_tasks(pk, TASKS[step + 1], state="running", queued_dttm=now, start_date=now, try_number=1)
            self._running.append((pk, step + 1))
        rows.update("job", "job_type = 'SchedulerJob'", latest_heartbeat=now)

    def add_mapped_task(self, ways: int) -> None:
        """A tenth of its instances have finished, and the rest wait."""
        for index in range(ways):
            state = "success" if index < ways // 10 else "scheduled"
            self._rows.add_task(self._running[-1][0], "mapped", state, map_index=index, scheduled_dttm=self.now)
        self._rows.execute("ANALYZE task_instance")

    def add_backfill(self, runs: int) -> None:
        for days in range(runs):
            self._add_run(self._dag_ids[0], self.now - (100 + days) * DAY, "queued", "backfill")
        self._rows.execute("ANALYZE dag_run, task_instance")

    def rows_read(self) -> int:
        """So far: rows of sequential scans and entries of index scans, the catalogs' too."""
        query = "SELECT tup_returned FROM pg_stat_database WHERE datname = %s"
        return int(execute(self._statistics_url, query, [urlsplit(self.url).path[1:]])[0][0])

    def close(self) -> None:
        self._rows.close()

    def _add_run(self, dag_id: str, due: float, state: str, kind: str) -> int:
        pk: int = self._rows.add_run(dag_id, due, state, kind, start_date=self.now if state == "running" else None)
        for task_id in TASKS:
            self._rows.add_task(pk, task_id, None)
        return pk

    def _start_a_run(self) -> int:
        return self._add_run(self._random.choice(self._dag_ids), self.now - self._random.random(), "running", "manual")

    def _clear_a_run(self) -> int:
        query = "SELECT id FROM dag_run WHERE state IN ('success', 'failed') ORDER BY id DESC OFFSET %s LIMIT 1"
        pk: int = self._rows.execute(query, self._random.randrange(1000))[0][0]
        self._rows.update_tasks(pk, state=None)
        self._rows.update("dag_run", "id = %s", pk, state="running", start_date=self.now, end_date=None, clear_number=1)
        return pk
