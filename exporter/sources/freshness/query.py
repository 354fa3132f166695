"""Runs the user's freshness query as it is written: one statement, read-only, and limited in time and rows."""

import sqlite3
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple, cast

from psycopg2.errors import InvalidCursorDefinition
from psycopg2.extensions import new_type, register_type
from sqlalchemy import Connection, CursorResult
from sqlalchemy.exc import DBAPIError

from exporter.errors import SourceError
from exporter.sources.database import CONNECT_TIMEOUT, Database
from exporter.sources.freshness.settings import QueryTarget
from exporter.sources.freshness.warehouse import MAX_ROWS, open_warehouse

_ONE_SELECT = "the query must be one statement, and a SELECT"
_TIMESTAMP = 7
"""The code of the TIMESTAMP type in MySQL's protocol."""
# Fetch date, timestamp and timestamptz as text. Otherwise one year that Python cannot hold fails the whole fetch.
_TIMES_AS_TEXT = new_type((1082, 1114, 1184), "TIMES_AS_TEXT", lambda text, _cursor: text)
# Run the query as a cursor, because PostgreSQL refuses a cursor over several statements. If they were sent plainly, a
# COMMIT among them would end the read-only transaction. The cursor also keeps extra rows from being sent.
_OPEN_CURSOR = """
DO $$ DECLARE result refcursor := 'freshness';
BEGIN OPEN result NO SCROLL FOR EXECUTE current_setting('airflow_oncall.query'); END $$
"""


class Row(NamedTuple):
    project: object
    metric: object
    latest: object


class MetricQuery:
    def __init__(self, target: QueryTarget) -> None:
        self._text, self._timeout = target.query, target.timeout
        self._database = open_warehouse(target.database_url, target.timeout)
        self._running: threading.Thread | None = None
        self._driver: object = None

    def rows(self) -> list[Row]:
        """Runs the query and returns its rows. A thread enforces the timeout, since not every engine or driver can."""
        if self._running and self._running.is_alive():
            raise SourceError(f"database {self._database.name}: the query of an earlier refresh is still running")
        answer: Future[list[Row]] = Future()
        # Use a daemon thread, so that a query that cannot be cancelled does not hold up the exit.
        self._running = threading.Thread(target=self._answer, args=(answer,), name="freshness query", daemon=True)
        self._running.start()
        # The drivers that we ship enforce the timeout too. Give them extra time, because their error says more.
        self._running.join(self._timeout + (2 * CONNECT_TIMEOUT if isinstance(self._database, Database) else 0))
        if answer.done():
            return answer.result()
        self._cancel()
        self._running.join(1)
        raise SourceError(f"database {self._database.name}: no answer within the timeout of {self._timeout:g} s")

    def close(self) -> None:
        self._cancel()
        self._database.close()

    def _cancel(self) -> None:
        # The DBAPI has no standard way to cancel a query. Drivers usually have one of these two methods.
        for method in ("interrupt", "cancel"):
            with suppress(Exception):
                getattr(self._driver, method)()

    def _answer(self, answer: Future[list[Row]]) -> None:
        try:
            answer.set_result(self._fetch())
        except Exception as error:
            answer.set_exception(error)
        finally:
            self._driver = None

    def _fetch(self) -> list[Row]:
        with self._database.reading() as connection:
            # The dialect's name is not enough: a third-party dialect may use the name of the one that it extends.
            ours = isinstance(self._database, Database)
            self._driver = None if ours else connection.connection.dbapi_connection
            run = _RUNNERS[connection.dialect.name] if ours else _run_elsewhere
            with run(connection, self._text, self._timeout) as result:
                names = [name.lower() for name in result.keys()] if result.returns_rows else []  # noqa: SIM118
                if any(names.count(name) != 1 for name in Row._fields):
                    raise SourceError(
                        "the query must return the columns project, metric and latest, once each;"
                        f" it returns {', '.join(names) or 'none'}"
                    )
                in_utc = _comes_in_utc(connection.dialect.name, result, names.index("latest"))
                fetched = result.fetchmany(MAX_ROWS + 1)
        if len(fetched) > MAX_ROWS:
            raise SourceError(f"the query returns over {MAX_ROWS:,} rows; use GROUP BY to get one row per metric")
        rows = [Row(*(row[names.index(name)] for name in Row._fields)) for row in fetched]
        return [row._replace(latest=f"{row.latest} UTC") if in_utc and row.latest else row for row in rows]


def _comes_in_utc(dialect: str, result: CursorResult[Any], column: int) -> bool:
    """Returns whether the driver gives a column's timestamps in UTC without marking them as UTC."""
    if dialect == "mysql":
        # A TIMESTAMP, unlike a DATETIME, comes in the session's time zone, which we have set to UTC.
        return bool(result.cursor.description[column][1] == _TIMESTAMP)
    return dialect == "clickhousedb" and "DateTime" in str(result.cursor.description[column][1])


def _run_on_postgresql(connection: Connection, query: str, _timeout: float) -> CursorResult[Any]:
    register_type(_TIMES_AS_TEXT, connection.connection.dbapi_connection)  # type: ignore[arg-type]
    # By default PostgreSQL plans a cursor for a quick first row, but we fetch all rows.
    connection.exec_driver_sql("SET LOCAL cursor_tuple_fraction = 1; SET LOCAL airflow_oncall.query = %s", (query,))
    try:
        connection.exec_driver_sql(_OPEN_CURSOR)
    except DBAPIError as error:
        if isinstance(error.orig, InvalidCursorDefinition):
            raise SourceError(_ONE_SELECT) from error
        raise
    return connection.exec_driver_sql(f"FETCH {MAX_ROWS + 1} FROM freshness")


def _run_on_sqlite(connection: Connection, query: str, timeout: float) -> CursorResult[Any]:
    deadline = time.monotonic() + timeout
    driver = cast(sqlite3.Connection, connection.connection.dbapi_connection)
    driver.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)
    return connection.exec_driver_sql(query)


def _run_on_mysql(connection: Connection, query: str, timeout: float) -> CursorResult[Any]:
    # The driver cannot leave rows unread, so the server must not send them.
    connection.exec_driver_sql(f"SET sql_select_limit = {MAX_ROWS + 1}")
    return _run_elsewhere(connection, query, timeout)


def _run_elsewhere(connection: Connection, query: str, _timeout: float) -> CursorResult[Any]:
    # Without parameters, no driver takes a % for a placeholder.
    options = {"no_parameters": True, "stream_results": True}
    return connection.exec_driver_sql(_one_select(query), execution_options=options)


def _one_select(query: str) -> str:
    """Returns the query without its final semicolon, which some engines refuse. Raises unless it is a single SELECT.

    This check catches mistakes on engines that have no read-only transactions.
    """
    # Imported here, so that a service with no freshness query does not load sqlparse.
    from sqlparse.lexer import tokenize
    from sqlparse.tokens import Comment, Whitespace

    tokens: list[tuple[Any, str]] = list(tokenize(query))
    code = [index for index, (kind, _) in enumerate(tokens) if kind not in Comment and kind not in Whitespace]
    while code and tokens[code[-1]][1] == ";":
        code.pop()
    words = [tokens[index][1].upper() for index in code if tokens[index][1] != "("]
    if not words or words[0] not in ("SELECT", "WITH", "FROM") or {";", "INTO", "UPDATE", "DELETE"} & set(words):
        raise SourceError(_ONE_SELECT)
    return "".join(text for _, text in tokens[: code[-1] + 1])


_RUNNERS = {"postgresql": _run_on_postgresql, "mysql": _run_on_mysql, "sqlite": _run_on_sqlite}
