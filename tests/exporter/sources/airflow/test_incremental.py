"""Whatever happens to the database, the incremental picture equals a fresh read."""

import random
from contextlib import closing
from dataclasses import replace
from functools import partial

import pytest

from exporter.metrics.exposition import Exposition
from exporter.model import packed_tasks, retention
from exporter.settings import DAY, HOUR
from exporter.sources.airflow import reader as reader_module
from exporter.sources.airflow.reader import AirflowReader
from exporter.sources.airflow.schema import Schema
from exporter.sources.airflow_common.settings import AirflowSettings
from exporter.sources.database import Database
from tests.support.airflow_rows import AirflowRows
from tests.support.facts import new_judge
from tests.support.gauges import evaluation_of, gauges_of, read_facts

DAGS = ("busy", "daily", "quiet")
TASKS = ("a", "b", "c")


@pytest.fixture(autouse=True)
def _small_window(monkeypatch):
    """So that a few dozen runs reach every edge of what is held."""
    for name, value in {"HISTORY": 6 * DAY, "MOST_RUNS": 9, "LEAST_RUNS": 3, "RUNS_WITH_TASKS": 2}.items():
        monkeypatch.setattr(retention, name, value)
    monkeypatch.setattr(reader_module, "ID_OVERLAP", 3)
    monkeypatch.setattr(reader_module, "SWEEP_ROWS", 100)


class Warehouse:
    """Each public method is one event."""

    def __init__(self, recording, seed):
        self.rows, self._slow = AirflowRows(recording.admin_url), AirflowRows(recording.admin_url, autocommit=False)
        self.random, self.now = random.Random(seed), recording.now
        for dag_id, gap, age in (("busy", 5 * HOUR, 0), ("daily", DAY, 0), ("quiet", DAY, 20 * DAY)):
            self.rows.add_dag(dag_id)
            for number in range(16, 0, -1):
                due = self.now - age - number * gap
                self._add(self.rows, dag_id, due, self.random.choice(["success", "success", "failed"]), "manual", due)

    def _add(self, rows, dag_id, due, state, kind, started):
        ended = started + 5 if state in ("success", "failed") else None
        pk = rows.add_run(dag_id, due + self.random.random(), state, kind, start_date=started, end_date=ended)
        for task_id in TASKS:
            rows.add_task(pk, task_id, ended and state, start_date=ended and started, end_date=ended, duration=5)

    def _pick(self, *states):
        found = self.rows.execute("SELECT id FROM dag_run WHERE dag_id IN %s AND state IN %s ORDER BY id", DAGS, states)
        return self.random.choice(found)[0] if found else None

    def start(self):
        kind = self.random.choice(["scheduled", "manual"])
        self._add(self.rows, self.random.choice(DAGS), self.now - 1, "running", kind, self.now)

    def start_and_finish_between_refreshes(self):
        self._add(self.rows, self.random.choice(DAGS), self.now - 6, "failed", "manual", self.now - 5)

    def start_a_queued_run(self):
        self.rows.update("dag_run", "id = %s", self._pick("queued"), state="running")

    def move_a_task(self):
        state = self.random.choice(["scheduled", "queued", "running", "success", "failed"])
        times = {"queued_dttm": self.now, "start_date": self.now, "end_date": self.now + 1, "duration": 1}
        self.rows.update_tasks(self._pick("running"), self.random.choice(TASKS), state=state, **times)

    def retry(self):
        self.rows.update_tasks(self._pick("running"), "a", state="up_for_retry", try_number=2, end_date=self.now)

    def finish(self):
        pk, state = self._pick("running", "queued"), self.random.choice(["success", "failed"])
        self.rows.update_tasks(pk, self.random.choice([None, "a"]), state=state, end_date=self.now)
        self.rows.update("dag_run", "id = %s", pk, state=state, end_date=self.now)

    def clear(self):
        pk = self._pick("success", "failed")
        self.rows.update_tasks(pk, state=None)
        self.rows.update("dag_run", "id = %s", pk, state="running", start_date=self.now, end_date=None, clear_number=1)

    def mark_a_run_by_hand(self):
        state = self.random.choice(["success", "failed"])
        self.rows.update("dag_run", "id = %s", self._pick("success", "failed"), state=state, end_date=self.now)

    def mark_a_task_by_hand(self):
        self.rows.update_tasks(self._pick("success", "failed"), "b", state=self.random.choice(["success", "failed"]))

    def delete(self):
        for _ in range(self.random.randint(1, 3)):
            self.rows.delete_run(self._pick("success", "failed", "running"))

    def pause(self):
        self.rows.update("dag", "dag_id = %s", self.random.choice(DAGS), is_paused=self.random.random() < 0.4)

    def backfill(self):
        dag_id = self.random.choice(DAGS)
        for _ in range(4):
            state = self.random.choice(["queued", "running", "success"])
            self._add(self.rows, dag_id, self.now - self.random.uniform(2, 60) * DAY, state, "backfill", self.now - 5)

    def begin_a_late_commit(self):
        self._add(
            self._slow,
            self.random.choice(DAGS),
            self.now - 6,
            self.random.choice(["running", "failed"]),
            "manual",
            self.now - 5,
        )

    def commit_late(self):
        self._slow.connection.commit()

    def close(self):
        self.rows.close()
        self._slow.close()


EVENTS = [name for name in vars(Warehouse) if not name.startswith("_") and name != "close"]


def live_runs(facts):
    return {run.id for dag in facts.dags.values() for run in dag.runs if not run.finished}


def with_tasks(facts, ids):
    return {run: dag.tasks[run.id] for dag in facts.dags.values() for run in dag.runs if run.id in ids}


def without_memory(text):
    """A running service also knows when it saw a DAG unpaused or a task scheduled, which a fresh read cannot."""
    remembered = ("dag_overdue", "dag_stuck", "task_stuck", "run_info", "problem", "dag_held_up")
    lines = text.decode().splitlines()
    return {line for line in lines if not any(f"airflow_oncall_{name}" in line for name in remembered)}


@pytest.fixture
def new_reader(recording, monkeypatch):
    """Makes readers that share a connection and a look at the schema, which are much of a fresh read's cost."""
    settings = AirflowSettings(database_url=recording.url)
    with closing(Database(settings.database_url)) as database:
        with database.reading() as connection:
            schema = Schema.probe(connection)
            gaps = reader_module.find_gaps(connection, schema)
        monkeypatch.setattr(reader_module, "Database", lambda *_: database)
        monkeypatch.setattr(reader_module, "find_gaps", lambda *_: gaps)
        monkeypatch.setattr(Schema, "probe", lambda _: schema)
        yield partial(AirflowReader, settings)


@pytest.mark.parametrize(("seed", "fewest_packed"), [(1, 1), (2, 100)])
def test_incremental_equals_fresh(recording, new_reader, seed, fewest_packed, monkeypatch):
    monkeypatch.setattr(packed_tasks, "FEWEST_PACKED", fewest_packed)
    with closing(Warehouse(recording, seed)) as warehouse:
        reader, judge, exposition = new_reader(lambda: warehouse.now), new_judge(), Exposition()
        were_live = live_runs(reader.read())
        for step in range(1, 43):
            warehouse.now += 15
            events = warehouse.random.choices(EVENTS, k=3)
            for event in events:
                getattr(warehouse, event)()
            held, fresh = reader.read(), new_reader(lambda: warehouse.now).read()
            exposition.render(evaluation_of(judge.judge(held)))
            watched = were_live | live_runs(fresh)
            assert live_runs(held) == live_runs(fresh), (step, events)
            assert with_tasks(held, watched) == with_tasks(fresh, watched), (step, events)
            assert set(held.active_tasks) == set(fresh.active_tasks)
            assert [dag.dag for dag in held.dags.values()] == [dag.dag for dag in fresh.dags.values()]
            were_live = live_runs(fresh)

            if step % 6 == 0:
                warehouse.commit_late()
                # Enough refreshes for the sweep to pass all runs; then one reconciliation, perhaps days later.
                for _ in range(4):
                    reader.read()
                warehouse.now += warehouse.random.choice([300, 300, 7 * HOUR, 2 * DAY])
                held = reader.read()
                fresh = new_reader(lambda: warehouse.now).read()
                assert replace(held, active_tasks=()) == replace(fresh, active_tasks=()), step
                kept = exposition.render(evaluation_of(judge.judge(held)))
                assert without_memory(kept) == without_memory(
                    Exposition().render(evaluation_of(new_judge().judge(fresh)))
                )


def test_an_idle_dag_keeps_its_facts_object_through_reconciliation(recording):
    now = [recording.now]
    with closing(AirflowReader(AirflowSettings(database_url=recording.url), lambda: now[0])) as reader:
        first = reader.read()
        now[0] += 301
        assert reader.read().dags["etl_orders"] is first.dags["etl_orders"]


def test_marking_the_newest_run_by_hand_shows_on_the_next_refresh(recording):
    with closing(AirflowReader(AirflowSettings(database_url=recording.url), lambda: recording.now)) as reader:
        newest = reader.read().dags["etl_orders"].runs[0]
        recording.execute("UPDATE dag_run SET state = 'failed' WHERE id = %s", [newest.id])
        assert "etl_orders" in gauges_of(reader.read()).dags_where("dag_failing")


def test_a_held_id_that_now_belongs_to_another_dag(recording, monkeypatch):
    monkeypatch.setattr(reader_module, "DAGS_PER_TRANSACTION", 1)
    now = [recording.now]
    with (
        closing(AirflowRows(recording.admin_url)) as rows,
        closing(AirflowReader(AirflowSettings(database_url=recording.url), lambda: now[0])) as reader,
    ):
        oldest = reader.read().dags["etl_payments"].runs[-1]
        rows.delete_run(oldest.id)
        rows.add_run("killed", now[0] - 9, "success", "manual", id=oldest.id, end_date=now[0])
        now[0] += 301
        assert reader.read().dags == read_facts(recording.url, now[0]).dags
