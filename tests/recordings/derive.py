"""Has real Airflow turn the three recordings into other schemas: `python -m tests.recordings.derive [NAME...]`."""

import gzip
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.environments import environment
from tests.support.mariadb import MariaDB
from tests.support.recordings import FOLDER, RELEASES, Recordings
from tests.support.servers import Postgres, execute, program

TABLES = (
    *("alembic_version", "dag", "dag_run", "dag_tag", "dag_version", "import_error", "job", "serialized_dag"),
    *("slot_pool", "task_instance", "task_reschedule", "variable"),
)
# The Airflow that migrates, the direction, and Alembic's revisions for the release in the name.
MIGRATIONS = {
    "1.10.15/as-1.10.6": ("1.10", "downgrade", "74effc47d867", "d38e04c12aa2@6e96a59344a4"),
    "1.10.15/as-1.10.7": ("1.10", "downgrade", "fe461863935f"),
    "1.10.15/as-1.10.9": ("1.10", "downgrade", "7939bcff74ba"),
    "1.10.15/as-2.0.0": ("2.11", "upgrade", "e959f08ac86c"),
    "1.10.15/as-2.1.0": ("2.11", "upgrade", "a13f7613ad25"),
    "1.10.15/as-2.1.4": ("2.11", "upgrade", "ccde3e26fe78"),
    "1.10.15/as-2.2.0": ("2.11", "upgrade", "7b2661a43ba3"),
    "2.11.2/as-2.3.0": ("2.11", "downgrade", "b1b348e02d07"),
    "2.11.2/as-2.5.0": ("2.11", "downgrade", "290244fb8b83"),
    "2.11.2/as-2.7.0": ("2.11", "downgrade", "405de8318b3a"),
    "2.11.2/as-2.8.0": ("2.11", "downgrade", "10b52ebd31f7"),
    "3.3.2/as-3.0.0": ("3.3", "downgrade", "29ce7909c52b"),
    "3.3.2/as-3.1.0": ("3.3", "downgrade", "cc92b33c6709"),
    "3.3.2/as-3.4.0": ("3.4", "upgrade", "b4f1a7d2c903"),
}
INSIDE_AIRFLOW = Path(__file__).with_name("inside_airflow.py")


def run_airflow(version, recording, url, name, *arguments):
    with tempfile.TemporaryDirectory() as home:
        section = "CORE" if version == "1.10" else "DATABASE"
        settings = {
            "AIRFLOW_HOME": home,
            f"AIRFLOW__{section}__SQL_ALCHEMY_CONN": url,
            "AIRFLOW__CORE__FERNET_KEY": recording.expected.get("fernet_key", ""),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        }
        command = [environment(f"airflow-{version}") / name, *arguments]
        subprocess.run(command, env=os.environ | settings, check=True)


def with_driver(url):
    return url.replace("postgresql:", "postgresql+psycopg2:")


def migrated(recording, version, *migration):
    url = recording.admin_url
    run_airflow(version, recording, with_driver(url), "python", INSIDE_AIRFLOW, "migrate", *migration)
    for (table,) in execute(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"):
        if table not in TABLES:
            execute(url, f'DROP TABLE "{table}" CASCADE')
    dump = subprocess.check_output([program("pg_dump", "postgresql"), "--no-owner", "--no-privileges", url], text=True)
    return re.sub(r"^(--|\\restrict|\\unrestrict).*\n", "", dump, flags=re.MULTILINE)


def create_and_fill(recording, url):
    version = recording.release.rpartition(".")[0]
    run_airflow(version, recording, url, "airflow", *(["upgradedb"] if version == "1.10" else ["db", "migrate"]))
    run_airflow(version, recording, url, "python", INSIDE_AIRFLOW, "copy", with_driver(recording.admin_url), *TABLES)


def on_sqlite(recording):
    with tempfile.NamedTemporaryFile() as file:
        create_and_fill(recording, f"sqlite:///{file.name}")
        with closing(sqlite3.connect(file.name)) as database:
            for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
                if table not in (*TABLES, "sqlite_sequence"):
                    database.execute(f'DROP TABLE "{table}"')
            return "\n".join(line for line in database.iterdump() if "sqlite_sequence" not in line)


def on_mariadb(recording):
    with MariaDB() as server:
        database = server.create_database()
        create_and_fill(recording, f"{server.url(database)}?charset=utf8mb4")
        tables = [table for table in server.execute(database, "SHOW TABLES") if table in TABLES]
        return server.output("mariadb-dump", "--skip-comments", "--hex-blob", database, *tables)


def derive(name, recordings):
    release, kind = name.split("/")
    recording = recordings.load(release)
    if name in MIGRATIONS:
        dump = migrated(recording, *MIGRATIONS[name])
    else:
        dump = {"sqlite": on_sqlite, "mariadb": on_mariadb}[kind](recording)
    (FOLDER / f"{name}.sql.gz").write_bytes(gzip.compress(dump.encode(), mtime=0))


if __name__ == "__main__":
    names = [
        *MIGRATIONS,
        *(f"{release}/{engine}" for release in (*RELEASES, "3.4.1") for engine in ("sqlite", "mariadb")),
    ]
    with Postgres() as postgres:
        originals = Recordings(postgres)
        for wanted in sys.argv[1:] or names:
            derive(wanted, originals)
