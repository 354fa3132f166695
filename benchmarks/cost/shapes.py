"""Describes and builds the Airflow databases that the cost benchmark measures."""

import re
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from benchmarks.cost.serialized import Serializer
from exporter.settings import DAY
from tests.support.airflow_rows import AirflowRows
from tests.support.recordings import Recordings
from tests.support.servers import Postgres, execute, psql

FOLDER = Path(__file__).parent
TASKS = [f"step_{number}" for number in range(12)]


class Family(NamedTuple):
    """A group of unusual DAGs, such as very large ones, that is added to the ordinary DAGs. Times are in seconds."""

    name: str
    dags: int
    tasks: int
    lanes: int
    """How many of a DAG's tasks run at once."""
    step: float
    """How long a task takes."""
    cron: str
    gap: int
    days: int
    stagger: int = 0
    """The time between the start of one DAG and the start of the next."""

    def run_script(self, name: str, url: str, now: float) -> None:
        script = f"SET track_counts = off; {(FOLDER / name).read_text()}"
        execute(url, script, self._asdict() | {"now": int(now)})


LARGE = Family("dbt", dags=10, tasks=2000, lanes=16, step=60, cron="0 3 * * *", gap=86400, days=30, stagger=720)
FREQUENT = Family("poll", dags=20, tasks=12, lanes=1, step=3.5, cron="* * * * *", gap=60, days=2)


class Shape(NamedTuple):
    release: str = "3.3.2"
    dags: int = 190
    days: int = 30
    family: Family | None = None
    serialized: bool = True

    @property
    def name(self) -> str:
        name = f"airflow {self.release} {self.dags} {self.days} {self.family and self.family.name}"
        return re.sub(r"\W", "_", name if self.serialized else f"{name} bare").lower()


def template_of(postgres: Postgres, shape: Shape) -> str:
    """Returns the name of a template database of that shape, and builds it first if the server does not have it."""
    name = shape.name
    if not execute(postgres.url(), "SELECT 1 FROM pg_database WHERE datname = %s", [name]):
        url = _add_family(postgres, shape, shape.family) if shape.family else _grow(postgres, shape)
        execute(url, "VACUUM ANALYZE")
        execute(postgres.url(), f"ALTER DATABASE {urlsplit(url).path[1:]} RENAME TO {name}")
    return name


def built_at(url: str) -> float:
    return float(execute(url, "SELECT extract(epoch FROM now) FROM benchmark")[0][0])


def _grow(postgres: Postgres, shape: Shape) -> str:
    url: str = Recordings(postgres).load(shape.release).admin_url
    now = int(time.time() // 60 * 60)
    execute(url, "CREATE TABLE benchmark AS SELECT to_timestamp(%s) AS now, data FROM serialized_dag", [now])
    execute(url, "TRUNCATE dag, dag_run, task_instance, serialized_dag, import_error RESTART IDENTITY CASCADE")
    variables = {"dags": shape.dags, "days": shape.days, "now": now}
    psql(url, (FOLDER / "grow.sql").read_text(), *(f"--set={key}={value}" for key, value in variables.items()))
    if shape.serialized:
        _serialize(url, "dwh", len(TASKS), lanes=1, start=now - shape.days * DAY)
    return url


def _add_family(postgres: Postgres, shape: Shape, family: Family) -> str:
    url: str = postgres.create_database(template_of(postgres, shape._replace(family=None)))
    now = built_at(url)
    family.run_script("family_grow.sql", url, now)
    execute(url, "ANALYZE dag_run, task_instance")
    family.run_script("family_move.sql", url, now)
    _serialize(url, family.name, family.tasks, family.lanes, start=now - family.days * DAY)
    return url


def _serialize(url: str, prefix: str, tasks: int, lanes: int, start: float) -> None:
    with closing(AirflowRows(url)) as rows:
        [(recorded,), *_] = rows.execute("SELECT data FROM benchmark WHERE data::text LIKE '%\"etl_payments\"%'")
        serializer = Serializer(recorded, tasks, lanes, start)
        for (dag,) in rows.execute("SELECT to_json(dag) FROM dag WHERE starts_with(dag_id, %s)", prefix):
            serializer.store(rows, dag)
