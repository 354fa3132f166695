"""The recordings as real Airflow stores them in other releases and databases; see tests/recordings/README.md."""

import gzip
import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass

from tests.support.recordings import FOLDER, grant_reader
from tests.support.servers import psql


@dataclass
class Derived:
    """`name` is like `1.10.15/as-2.0.0`: the recording, and what was made of it."""

    name: str
    url: str

    def __post_init__(self):
        self.release, _, kind = self.name.partition("/")
        self.expected = json.loads((FOLDER / self.release / "expected.json").read_text())
        self.now = self.expected["now_epoch"]
        self.has_edges = kind != "as-1.10.6"
        if kind in ("as-1.10.6", "as-1.10.7"):
            for dag in self.expected["dags"].values():
                dag["tags"] = []


def _script(name):
    return gzip.decompress((FOLDER / f"{name}.sql.gz").read_bytes()).decode()


def on_postgres(name, server):
    url = server.create_database()
    psql(url, _script(name))
    return Derived(name, grant_reader(url))


def on_sqlite(name, folder):
    with closing(sqlite3.connect(folder / "airflow.db")) as database:
        database.executescript(_script(name))
    return Derived(name, f"sqlite:///{folder}/airflow.db")


def on_mariadb(name, server):
    database = server.create_database()
    server.execute(database, _script(name))
    return Derived(name, server.grant_reader(database))
