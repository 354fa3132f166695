"""A large Airflow database in which runs keep starting, finishing and being cleared."""

import random
from collections import deque
from urllib.parse import urlsplit

from benchmarks.cost.shapes import FOLDER, TASKS, Shape, built_at, template_of
from exporter.settings import DAY
from tests.support.airflow_rows import AirflowRows, moment
from tests.support.recordings import grant_reader
from tests.support.servers import Postgres, execute, psql

REFRESH = 15
TASKS_A_REFRESH = 3
"""How many tasks finish in each refresh. It is over twice what 190 such DAGs really finish in 15 s."""


class Warehouse:
    def __init__(self, postgres: Postgres, shape: Shape) -> None:
        """Makes a copy of the template database of that shape. `close` drops the copy."""
        self.admin_url: str = postgres.create_database(template_of(postgres, shape))
        self.url: str = grant_reader(self.admin_url)
        self.now = built_at(self.admin_url)
        self._family = shape.family
        self._database = urlsplit(self.url).path[1:]
        self._statistics_url = postgres.url()
        self._random = random.Random(1)
        self._pace = TASKS_A_REFRESH * max(shape.dags // 190, 1)
        self._rows = AirflowRows(self.admin_url)
        # Our own writes are not the exporter's cost.
        self._rows.execute("SET track_counts = off")
        ordinary = "starts_with(dag_id, 'dwh')"
        self._dag_ids = [each for (each,) in self._rows.execute(f"SELECT dag_id FROM dag WHERE {ordinary} ORDER BY 1")]
        running = self._rows.execute(f"SELECT id FROM dag_run WHERE state = 'running' AND {ordinary} ORDER BY 1")
        self._running = deque((pk, 6) for (pk,) in running)
        self._finished = 0

    def advance(self) -> None:
        """Moves the clock on by one refresh, in which some tasks end and the next ones start.

        For each run that ends, another is started or cleared.
        """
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
        if self._family:
            self._family.run_script("family_move.sql", self.admin_url, now)
        rows.update("job", "job_type IN ('SchedulerJob', 'TriggererJob', 'DagProcessorJob')", latest_heartbeat=now)
        if now % 60 == 0:
            rows.update("dag", "true", last_parsed_time=moment(now), last_scheduler_run=moment(now))

    def add_mapped_task(self, ways: int) -> None:
        """Adds a task with `ways` mapped instances to a running run. A tenth have succeeded, and the rest wait."""
        for index in range(ways):
            state = "success" if index < ways // 10 else "scheduled"
            self._rows.add_task(self._running[-1][0], "mapped", state, map_index=index, scheduled_dttm=self.now)
        self._rows.execute("ANALYZE task_instance")

    def add_backfill(self, runs: int) -> None:
        for days in range(runs):
            self._add_run(self._dag_ids[0], self.now - (100 + days) * DAY, "queued", "backfill")
        self._rows.execute("ANALYZE dag_run, task_instance")

    def leave_scheduled_tasks(self, runs: int) -> None:
        """Marks the oldest `runs` runs as failed with their tasks still `scheduled`, as marking them by hand can."""
        oldest = "SELECT dag_id, run_id FROM dag_run ORDER BY id LIMIT %s"
        self._rows.update("dag_run", f"(dag_id, run_id) IN ({oldest})", runs, state="failed")
        unstarted = {"start_date": None, "end_date": None, "duration": None}
        self._rows.update("task_instance", f"(dag_id, run_id) IN ({oldest})", runs, state="scheduled", **unstarted)
        self._rows.execute("VACUUM ANALYZE dag_run, task_instance")

    def fill_audit_log(self, rows: int = 10_000_000) -> None:
        script = (FOLDER / "audit_log.sql").read_text()
        psql(self.admin_url, f"SET track_counts = off;\n{script}", f"--set=rows={rows}", f"--set=now={self.now}")

    def fail_dags(self, count: int) -> None:
        for dag_id in self._dag_ids[:count]:
            pk = self._add_run(dag_id, self.now - 90, "running", "manual")
            self._rows.update_tasks(pk, state="upstream_failed", start_date=self.now, end_date=self.now)
            self._rows.update_tasks(pk, TASKS[0], state="failed", try_number=1)
            self._rows.update("dag_run", "id = %s", pk, state="failed", end_date=self.now)

    def rows_read(self) -> int:
        """Returns how many rows and index entries PostgreSQL has read in this database so far, catalogs included."""
        query = "SELECT tup_returned FROM pg_stat_database WHERE datname = %s"
        return int(execute(self._statistics_url, query, [self._database])[0][0])

    def close(self) -> None:
        self._rows.close()
        execute(self._statistics_url, f"DROP DATABASE {self._database} WITH (FORCE)")

    def _add_run(self, dag_id: str, due: float, state: str, kind: str) -> int:
        pk: int = self._rows.add_run(dag_id, due, state, kind, start_date=self.now if state == "running" else None)
        for task_id in TASKS:
            self._rows.add_task(pk, task_id, None)
        return pk

    def _start_a_run(self) -> int:
        return self._add_run(self._random.choice(self._dag_ids), self.now - self._random.random(), "running", "manual")

    def _clear_a_run(self) -> int:
        query = "SELECT id FROM dag_run WHERE state IN ('success', 'failed') AND starts_with(dag_id, 'dwh')"
        query += " ORDER BY id DESC OFFSET %s LIMIT 1"
        pk: int = self._rows.execute(query, self._random.randrange(1000))[0][0]
        self._rows.update_tasks(pk, state=None)
        self._rows.update("dag_run", "id = %s", pk, state="running", start_date=self.now, end_date=None, clear_number=1)
        return pk
