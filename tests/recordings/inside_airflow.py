"""Run by derive.py with Airflow's own Python, on the database that Airflow is configured with."""

import sys
from pathlib import Path

import airflow.models
from airflow import settings
from airflow.models.base import Base
from alembic import command
from alembic.config import Config
from sqlalchemy import create_engine, text


def migrate(direction, *revisions):
    """`airflow db` cannot stop at every revision, and 1.10 has no command that goes down."""
    package = Path(airflow.__file__).parent
    config = Config(str(package / "alembic.ini"))
    config.set_main_option("script_location", str(package / "migrations"))
    config.set_main_option("sqlalchemy.url", settings.SQL_ALCHEMY_CONN)
    for revision in revisions:
        getattr(command, direction)(config, revision)


def copy(source_url, *tables):
    """Through Airflow's own column types, so that dates, ids and JSON are stored as Airflow stores them."""
    if airflow.__version__.startswith("1."):
        from airflow import jobs  # noqa: F401
        from airflow.models import serialized_dag  # noqa: F401
    else:
        airflow.models.import_all_models()
        from airflow.jobs import job  # noqa: F401

    with create_engine(source_url).connect() as source, settings.engine.begin() as target:
        target.execute(
            text("PRAGMA foreign_keys = 0" if target.dialect.name == "sqlite" else "SET foreign_key_checks = 0")
        )
        for table in (table for table in Base.metadata.tables.values() if table.name in tables):
            target.execute(table.delete())
            for row in source.execute(table.select()):
                target.execute(table.insert(), dict(zip(table.columns.keys(), row)))  # noqa: B905 (Python 3.9)


if __name__ == "__main__":
    {"migrate": migrate, "copy": copy}[sys.argv[1]](*sys.argv[2:])
