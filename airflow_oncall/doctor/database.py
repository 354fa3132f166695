"""Checks our access to Airflow's database: the connection, the version and what our role may do."""

import re
import time
from collections.abc import Iterator
from contextlib import closing

from sqlalchemy import Connection, text

from airflow_oncall.doctor.changes import check_changes_in_database
from airflow_oncall.doctor.findings import Finding, Level, attempt
from exporter.errors import SourceError
from exporter.model.facts import Release
from exporter.settings import MINUTE
from exporter.sources.airflow.grants import find_gaps
from exporter.sources.airflow.queries import Queries
from exporter.sources.airflow.schema import OPTIONAL_TABLES, REQUIRED_TABLES, Schema, table_exists
from exporter.sources.airflow.unix_time import database_time
from exporter.sources.airflow_common.settings import AirflowSettings
from exporter.sources.database import Database
from exporter.sources.replica import mysql_delays
from exporter.words import duration

_ROLE_SCRIPTS = "deploy/reader-role.sql (on MySQL, deploy/reader-role-mysql.sql)"
_WRITABLE_TABLE = text("""
    SELECT min(relname) FROM pg_class
    WHERE relkind = 'r' AND relnamespace = quote_ident(current_schema())::regnamespace
      AND has_table_privilege(oid, 'INSERT, UPDATE, DELETE, TRUNCATE')
""")
_MYSQL_WRITE_GRANT = re.compile(r"GRANT .*?\b(ALL PRIVILEGES|INSERT|UPDATE|DELETE|DROP|ALTER)\b.*? ON ")


def check_database(settings: AirflowSettings) -> Iterator[Finding]:
    """Checks our access to Airflow's metadata database, and yields the result of each check.

    Stops at the first failure, since later checks would only repeat it.
    """
    with closing(Database(settings.require_database(), settings.timeout)) as database:
        for check in (_connection, _grants, _version, _further_grants, _write_access, _replica, _clock):
            yield (finding := check(database))
            if finding.level is Level.FAIL:
                return
        yield from check_changes_in_database(database, settings, _ROLE_SCRIPTS)


def _connection(database: Database) -> Finding:
    def connect() -> str:
        with database.reading():
            return f"connected to {database.name}"

    remedy = (
        "check the host, database, user and password in airflow.database_url; write @ : / in a password as %40 %3A %2F"
    )
    return attempt("connection", connect, remedy)


def _grants(database: Database) -> Finding:
    refused = []
    for name in REQUIRED_TABLES + OPTIONAL_TABLES:
        try:
            with database.reading() as connection:
                if table_exists(connection, name):
                    connection.execute(text(f"SELECT * FROM {name} LIMIT 0"))
        except SourceError:
            refused.append(name)
    if refused:
        return Finding(
            Level.FAIL, "grants", f"cannot read {', '.join(refused)}", f"grant SELECT, as in {_ROLE_SCRIPTS}"
        )
    return Finding(Level.OK, "grants", "the role may read every required table")


def _version(database: Database) -> Finding:
    def detect() -> str:
        with database.reading() as connection:
            schema = Queries(Schema.probe(connection)).schema
        if schema.revision or schema.release is not Release.V3:
            return f"Airflow {schema.release}"
        return f"Airflow {schema.release}; with SELECT on alembic_version, untested releases are detected more reliably"

    remedy = "use the database and search_path of Airflow's own sql_alchemy_conn; versions 1.10, 2 and 3 are supported"
    return attempt("version", detect, remedy)


def _further_grants(database: Database) -> Finding:
    with database.reading() as connection:
        gaps = {fact: gap.grant for fact, gap in find_gaps(connection, Schema.probe(connection)).items() if gap.grant}
    if gaps:
        unknown = "; ".join(f"{fact} (needs {grant})" for fact, grant in gaps.items())
        return Finding(Level.WARN, "grants", f"cannot tell {unknown}", f"run {_ROLE_SCRIPTS} again")
    return Finding(Level.OK, "grants", "the role has the grants to show why runs and tasks wait")


def _what_is_writable(connection: Connection) -> str | None:
    if connection.dialect.name == "postgresql":
        return (name := connection.scalar(_WRITABLE_TABLE)) and f"can write to {name}"
    if connection.dialect.name == "mysql":
        grants = map(_MYSQL_WRITE_GRANT.match, connection.scalars(text("SHOW GRANTS")))
        return next((f"has {grant[1]}" for grant in grants if grant), None)
    return None


def _write_access(database: Database) -> Finding:
    with database.reading() as connection:
        if connection.dialect.name == "sqlite":
            return Finding(Level.OK, "role", "SQLite has no roles, so there is none to check")
        if writable := _what_is_writable(connection):
            return Finding(Level.WARN, "role", f"the role {writable}", f"use a read-only role: {_ROLE_SCRIPTS}")
    return Finding(Level.OK, "role", "the role cannot write to Airflow's tables")


def _replica(database: Database) -> Finding:
    with database.reading() as connection:
        if connection.dialect.name != "mysql" or mysql_delays(connection) is not None:
            return Finding(Level.OK, "replica", "if the database is a replica, its lag is watched")
        if not connection.scalar(text("SELECT @@read_only")):
            return Finding(Level.OK, "replica", "the database accepts writes, so it does not seem to be a replica")
    remedy = "grant SLAVE MONITOR (MariaDB) or REPLICATION CLIENT (MySQL), as in deploy/reader-role-mysql.sql"
    return Finding(
        Level.WARN, "replica", "the database seems to be a replica, but the role may not read its lag", remedy
    )


def _clock(database: Database) -> Finding:
    with database.reading() as connection:
        gap = abs(time.time() - database_time(connection))
    if gap > MINUTE:
        remedy = "run NTP on both hosts: the rota and the freshness checks go by this host's clock"
        return Finding(Level.WARN, "clock", f"this host's clock is {duration(gap)} off the database's", remedy)
    return Finding(Level.OK, "clock", "this host's clock agrees with the database's")
