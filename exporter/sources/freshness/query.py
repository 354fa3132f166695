"""Runs the user's query as it is written: one statement, read-only, limited in time and rows."""

import sqlite3
import time
from typing import Any, NamedTuple, cast

from psycopg2.errors import InvalidCursorDefinition
from psycopg2.extensions import new_type, register_type
from sqlalchemy import Connection, CursorResult
from sqlalchemy.exc import DBAPIError

from exporter.errors import SourceError
from exporter.sources.database import Database

MAX_ROWS = 10_000
# date, timestamp and timestamptz. psycopg2 would fail the whole fetch over one year that Python cannot hold.
_TIMES_AS_TEXT = new_type((1082, 1114, 1184), "TIMES_AS_TEXT", lambda text, _cursor: text)
# The server itself refuses to open several statements as a cursor. Sent plainly, a COMMIT among them would end
# the read-only transaction. The cursor also keeps the rows past the limit from being sent.
_OPEN_CURSOR = """
DO $$ DECLARE result refcursor := 'freshness';
BEGIN OPEN result NO SCROLL FOR EXECUTE current_setting('airflow_oncall.query'); END $$
"""


class Row(NamedTuple):
    project: object
    metric: object
    latest: object


def fetch_rows(database: Database, query: str, timeout: float) -> list[Row]:
    with database.reading() as connection:
        run = _run_on_postgresql if connection.dialect.name == "postgresql" else _run_on_sqlite
        with run(connection, query, timeout) as result:
            columns = [name.lower() for name in result.keys()] if result.returns_rows else []  # noqa: SIM118
            if any(columns.count(name) != 1 for name in Row._fields):
                raise SourceError(
                    "freshness.query must return the columns project, metric and latest, once each;"
                    f" it returns {', '.join(columns) or 'none'}"
                )
            rows = result.fetchmany(MAX_ROWS + 1)
    if len(rows) > MAX_ROWS:
        raise SourceError(f"freshness.query returns over {MAX_ROWS:,} rows; use max() and GROUP BY for one a metric")
    return [Row(*(row[columns.index(name)] for name in Row._fields)) for row in rows]


def _run_on_postgresql(connection: Connection, query: str, _timeout: float) -> CursorResult[Any]:
    register_type(_TIMES_AS_TEXT, connection.connection.dbapi_connection)  # type: ignore[arg-type]
    # Cursors are otherwise planned for a quick first row, and we want them all.
    connection.exec_driver_sql("SET LOCAL cursor_tuple_fraction = 1; SET LOCAL airflow_oncall.query = %s", (query,))
    try:
        connection.exec_driver_sql(_OPEN_CURSOR)
    except DBAPIError as error:
        if isinstance(error.orig, InvalidCursorDefinition):
            raise SourceError("freshness.query must be one statement, and a SELECT") from error
        raise
    return connection.exec_driver_sql(f"FETCH {MAX_ROWS + 1} FROM freshness")


def _run_on_sqlite(connection: Connection, query: str, timeout: float) -> CursorResult[Any]:
    deadline = time.monotonic() + timeout
    driver = cast(sqlite3.Connection, connection.connection.dbapi_connection)
    driver.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)
    return connection.exec_driver_sql(query)
