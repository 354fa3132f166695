"""A real Airflow's database in which `etl_orders` is given the history that a test needs."""

import json

import pytest

from exporter.settings import HOUR
from tests.support.airflow_rows import AirflowRows, moment
from tests.support.facts import judge
from tests.support.gauges import evaluation_of, read_facts

DAG = "etl_orders"
TASKS = ("ingest", "validate", "transform", "load")
KEPT = (DAG, "asset_producer", "asset_consumer")
ALL_GREEN = dict.fromkeys(TASKS, "success")
UNSTARTED = dict.fromkeys(TASKS)
FAILED = ALL_GREEN | {"load": "failed"}

since_2 = pytest.mark.parametrize("stage", ["2.11.2", "3.3.2"], indirect=True)
only_2 = pytest.mark.parametrize("stage", ["2.11.2"], indirect=True)
only_3 = pytest.mark.parametrize("stage", ["3.3.2"], indirect=True)


class Stage:
    """Starts with three idle DAGs and nothing wrong. Times are given as seconds before `now`."""

    def __init__(self, recording):
        self.recording, self.now = recording, recording.now
        self.major = int(recording.release[0])
        self.rows = AirflowRows(recording.admin_url)
        self.sql = self.rows.execute
        self.sql("DELETE FROM task_instance; DELETE FROM dag_run; DELETE FROM import_error")
        self.sql("DELETE FROM dag_tag; DELETE FROM dag WHERE dag_id NOT IN %s", KEPT)
        self.schedule(None)

    def close(self):
        self.rows.close()

    def problems(self, **settings):
        """As one `status` would list them, by id."""
        verdicts = judge(read_facts(self.recording.url, self.now), **settings)
        return {problem.id: problem for problem in evaluation_of(verdicts).problems}

    def raised(self, **settings):
        """Those that somebody is told of."""
        return {key: each for key, each in self.problems(**settings).items() if each.severity != "info"}

    def dag(self, dag_id=DAG, **columns):
        self.rows.update("dag", "dag_id = %s", dag_id, **columns)

    def schedule(self, cron, next_in=None, dag_id=DAG):
        self.dag(
            dag_id,
            schedule_interval=json.dumps(cron),
            timetable_summary=str(cron),
            next_dagrun_create_after=None if next_in is None else self.now + next_in,
        )

    def define(self, task_id, **arguments):
        """Gives a task of the serialized DAG these arguments."""
        [(document,)] = self.sql("SELECT data FROM serialized_dag WHERE dag_id = %s", DAG)
        for task in document["dag"]["tasks"]:
            if (task := task.get("__var", task))["task_id"] == task_id:
                task.update(arguments)
        self.sql("UPDATE serialized_dag SET data = %s WHERE dag_id = %s", json.dumps(document), DAG)

    def redefine(self, written_ago=None, dag_id=DAG, **arguments):
        """Gives the serialized DAG these arguments."""
        [(document,)] = self.sql("SELECT data FROM serialized_dag WHERE dag_id = %s", dag_id)
        document["dag"].update(arguments)
        self.sql("UPDATE serialized_dag SET data = %s WHERE dag_id = %s", json.dumps(document), dag_id)
        if written_ago is not None:
            self.rows.update("serialized_dag", "dag_id = %s", dag_id, last_updated=moment(self.now - written_ago))

    def heartbeat(self, job_type, ago):
        self.sql("DELETE FROM job WHERE job_type = %s", job_type)
        if ago is not None:
            self.rows.insert("job", job_type=job_type, state="running", latest_heartbeat=self.now - ago)

    def run(self, ago, state="success", kind="scheduled", dag_id=DAG, tasks=None, interval=HOUR, **columns):
        """`tasks` are their states; each that ran took ten seconds."""
        due = self.now - ago
        started, ended = None if state == "queued" else due, due + 50 if state in ("success", "failed") else None
        columns = {"queued_at": due, "start_date": started, "end_date": ended} | columns
        pk = self.rows.add_run(dag_id, due, state, kind, interval, **columns)
        for position, (task_id, task_state) in enumerate((tasks or {}).items()):
            start = due + 10 * position
            times = {"start_date": start, "end_date": start + 10, "duration": 10} if task_state else {}
            self.rows.add_task(pk, task_id, task_state, **times)
        return pk

    def task(self, run_pk, task_id, state, ago, **columns):
        """One that has been in that state since then."""
        since = self.now - ago
        times = {"queued_dttm": since, "scheduled_dttm": since, "updated_at": since}
        if state not in ("scheduled", "queued"):
            times["start_date"] = since
        if state == "running":
            job = self.rows.insert("job", job_type="LocalTaskJob", state="running", latest_heartbeat=self.now)
            times |= {"job_id": job[0][0], "last_heartbeat_at": self.now}
        self.rows.add_task(run_pk, task_id, state, **times | columns)

    def run_id(self, run_pk):
        return self.sql("SELECT run_id FROM dag_run WHERE id = %s", run_pk)[0][0]


def roots(problems):
    return {key for key, problem in problems.items() if problem.cause is None}


def details(stage):
    return [problem.detail for problem in stage.problems().values()]
