"""Writes runs and tasks into a recording's schema as that release of Airflow would."""

import uuid
from datetime import UTC, datetime

import psycopg2

_TIMES = ("_start", "_date", "_at", "_dttm", "_after", "_end", "_heartbeat")
_COLUMNS = """
    SELECT relname, attname FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
    WHERE relkind IN ('r', 'p', 'v') AND relnamespace = current_schema()::regnamespace AND attnum > 0
"""


def moment(seconds):
    return datetime.fromtimestamp(seconds, UTC)


class AirflowRows:
    """Give times as Unix seconds. Columns that the release lacks are left out."""

    def __init__(self, url, autocommit=True):
        self.connection = psycopg2.connect(url)
        self.connection.autocommit = autocommit
        self._columns = set(self.execute(_COLUMNS))

    def close(self):
        self.connection.close()

    def execute(self, sql, *parameters):
        with self.connection.cursor() as cursor:
            cursor.execute(sql, parameters or None)
            return cursor.fetchall() if cursor.description else None

    def _known(self, table, values):
        return {
            name: moment(value) if name.endswith(_TIMES) and isinstance(value, int | float) else value
            for name, value in values.items()
            if (table, name) in self._columns
        }

    def insert(self, table, **values):
        values = self._known(table, values)
        marks = ", ".join(["%s"] * len(values))
        return self.execute(f"INSERT INTO {table} ({', '.join(values)}) VALUES ({marks}) RETURNING *", *values.values())

    def update(self, table, where, *parameters, **values):
        values = self._known(table, values)
        changes = ", ".join(f"{name} = %s" for name in values)
        self.execute(f"UPDATE {table} SET {changes} WHERE {where}", *values.values(), *parameters)

    def add_dag(self, dag_id, like="etl_payments", **values):
        self.execute(
            "INSERT INTO dag SELECT (jsonb_populate_record(dag, jsonb_build_object('dag_id', %s))).*"
            " FROM dag WHERE dag_id = %s",
            dag_id,
            like,
        )
        if values:
            self.update("dag", "dag_id = %s", dag_id, **values)

    def add_run(self, dag_id, due, state, kind="scheduled", interval=86400, **values):
        """Returns its id. Before Airflow 3 a scheduled run is dated one interval before it is due."""
        date = due if kind == "manual" or ("dag_run", "run_after") in self._columns else due - interval
        row = {
            "dag_id": dag_id,
            "run_id": f"{kind}__{moment(date).isoformat()}",
            "run_type": kind,
            "external_trigger": kind == "manual",
            "state": state,
            "execution_date": date,
            "logical_date": date,
            "run_after": due,
            "data_interval_start": date,
            "data_interval_end": due,
        }
        return self.insert("dag_run", **row | values)[0][0]

    def add_task(self, run_pk, task_id, state, **values):
        dag_id, run_id, *date = self.execute(
            f"SELECT dag_id, run_id, {self._run_key} FROM dag_run WHERE id = %s", run_pk
        )[0]
        row = {
            "id": str(uuid.uuid4()),
            "dag_id": dag_id,
            "run_id": run_id,
            "execution_date": date[0],
            "task_id": task_id,
            "state": state,
            "pool": "default_pool",
            "pool_slots": 1,
            "queue": "default",
            "try_number": int(state is not None),
        }
        self.insert("task_instance", **row | values)

    def update_tasks(self, run_pk, task_id=None, **values):
        """All of the run's tasks, or one."""
        self.update("task_instance", f"{self._of_run} AND task_id = coalesce(%s, task_id)", run_pk, task_id, **values)

    def delete_run(self, run_pk):
        self.execute(f"DELETE FROM task_instance WHERE {self._of_run}", run_pk)
        self.execute("DELETE FROM dag_run WHERE id = %s", run_pk)

    @property
    def _run_key(self):
        return "run_id" if ("task_instance", "run_id") in self._columns else "execution_date"

    @property
    def _of_run(self):
        return f"(dag_id, {self._run_key}) = (SELECT dag_id, {self._run_key} FROM dag_run WHERE id = %s)"
