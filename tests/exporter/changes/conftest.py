from contextlib import ExitStack, closing

import pytest

from exporter.settings import HOUR
from tests.support.airflow_rows import AirflowRows, moment
from tests.support.changes import monitor_of, status


class Scene:
    """A recording without its runs, to which a test adds hourly ones. Hour 0 is ten hours before the recording."""

    def __init__(self, recording, state_dir, stack):
        self.recording, self.state_dir, self._stack = recording, state_dir, stack
        self.rows = stack.enter_context(closing(AirflowRows(recording.admin_url)))
        self.rows.execute("TRUNCATE dag_run, task_instance, log CASCADE")
        for table in ("dag_code", "serialized_dag"):
            self.rows.execute(f"UPDATE {table} SET last_updated = %s", moment(self.at(-1000)))
        self.now = self.at(0)
        self.restart()

    def at(self, hour):
        return self.recording.now + (hour - 10) * HOUR

    def restart(self, **settings):
        monitor = monitor_of(self.state_dir, lambda: self.now, database_url=self.recording.url, **settings)
        self.monitor = self._stack.enter_context(closing(monitor))

    def status(self, hour):
        self.now = self.at(hour)
        return status(self.monitor)

    def run(self, hour, state, dag_id="etl_payments", seconds=60, commit=None, others=(), **task):
        """Its task `ingest` ends in `state`, and so do the `others`. The run's id is the hour."""
        times = {"start_date": self.at(hour), "end_date": self.at(hour) + seconds}
        pk = self.rows.add_run(dag_id, self.at(hour), state, run_id=str(hour), bundle_version=commit, **times)
        for task_id in ("ingest", *others):
            self.rows.add_task(pk, task_id, state, **{"hostname": "worker-1"} | times | task)
        return pk

    def runs(self, hours, state, **options):
        for hour in hours:
            self.run(hour, state, **options)

    def log(self, hour, event, after=0, **columns):
        self.rows.insert("log", dttm=moment(self.at(hour) + after), event=event, **columns)

    def lose(self, hour, dag_id, host="worker-7", **options):
        pk = self.run(hour, "failed", dag_id, hostname=host, **options)
        self.scheduler_log(hour, "heartbeat timeout", dag_id)
        return pk

    def scheduler_log(self, hour, event, dag_id="etl_payments", try_number=1):
        task = {"dag_id": dag_id, "run_id": str(hour), "task_id": "ingest", "map_index": -1}
        self.log(hour, event, after=58, try_number=try_number, **task)

    def write_code(self, hour, source):
        """Of all DAGs, as a deploy does."""
        self.rows.update("dag_code", "true", last_updated=moment(self.at(hour)), source_code=source)
        if self.recording.release.startswith("3"):
            self.rows.execute("UPDATE dag_code SET source_code_hash = md5(source_code)")


@pytest.fixture
def scene_on(recordings, tmp_path):
    with ExitStack() as stack:
        yield lambda release: Scene(recordings.load(release), tmp_path, stack)


@pytest.fixture
def scene(scene_on):
    return scene_on("3.3.2")
