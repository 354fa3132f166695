"""Runs short, read-only transactions on a database that is not ours, such as Airflow's."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, SecretStr
from sqlalchemy import URL, Connection, Engine, create_engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from exporter.errors import ConfigError, SourceError, first_line
from exporter.settings import Secret
from exporter.sources import mysql_options

CONNECT_TIMEOUT = 5
LOCK_TIMEOUT = 2
_DRIVERS = {
    "postgres": "postgresql+psycopg2",
    "postgresql": "postgresql+psycopg2",
    "mysql": "mysql+pymysql",
    "mariadb": "mysql+pymysql",
    "sqlite": "sqlite",
}


def parse_url(text: str) -> URL:
    """Parses a database URL as it is written for Airflow, and replaces its driver with the one that we ship."""
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise ValueError("is not a URL such as postgresql://user:password@host/airflow") from None
    if url.get_backend_name() not in _DRIVERS:
        raise ValueError("must start with postgresql://, mysql:// or sqlite://")
    # With an unescaped @, the rest of the password would be taken for the host, and printed in messages.
    _scheme, _user, *after_user = text.split(":", 2)
    if url.get_backend_name() != "sqlite" and "".join(after_user).count("@") > 1:
        raise ValueError("has an @ in its password; write it as %40")
    url = url.set(drivername=_DRIVERS[url.get_backend_name()])
    if url.get_backend_name() == "mysql":
        mysql_options.checked_options(url)
    return url


def _checked(url: SecretStr) -> SecretStr:
    parse_url(url.get_secret_value())
    return url


DatabaseUrl = Annotated[Secret, AfterValidator(_checked)]


def _create_engine(url: URL, timeout: float) -> Engine:
    options: dict[str, Any]
    if url.get_backend_name() == "sqlite":
        # Read-only mode also keeps SQLite from creating a file whose name was mistyped.
        url = url.set(database=Path(url.database or "").absolute().as_uri(), query={"mode": "ro", "uri": "true"})
        options = {"timeout": LOCK_TIMEOUT}
    elif url.get_backend_name() == "mysql":
        url, options = mysql_options.for_pymysql(url)
        options |= {"connect_timeout": CONNECT_TIMEOUT, "read_timeout": timeout + CONNECT_TIMEOUT}
    else:
        options = {
            "connect_timeout": CONNECT_TIMEOUT,
            "application_name": "airflow-oncall",
            "client_encoding": "utf8",
            "keepalives_idle": 15,
            "keepalives_interval": 5,
            "keepalives_count": 3,
            "tcp_user_timeout": 30_000,
        }
    try:
        return create_engine(
            url, connect_args=options, pool_size=1, max_overflow=0, pool_pre_ping=True, hide_parameters=True
        )
    except ModuleNotFoundError:
        raise ConfigError("MySQL needs the `mysql` extra: pip install '.[mysql]' in the checkout") from None


class Database:
    """A read-only database. It holds one connection at most, and no transaction between reads."""

    def __init__(self, url: SecretStr, timeout: float = 20) -> None:
        self._url = parse_url(url.get_secret_value())
        self._timeout = timeout
        self.engine = _create_engine(self._url, timeout)

    @property
    def name(self) -> str:
        """The database's host, port and name, for messages. It holds no credentials."""
        port = f":{self._url.port}" if self._url.port else ""
        return f"{self._url.host}{port}/{self._url.database}" if self._url.host else str(self._url.database)

    @contextmanager
    def reading(self, timeout: float = math.inf) -> Iterator[Connection]:
        """Yields a connection in a read-only transaction, which is rolled back at the end.

        Any database error is raised as a `SourceError`. `timeout` can shorten the configured time limit of a statement.
        """
        try:
            with self.engine.connect() as connection:
                self._set_limits(connection, min(timeout, self._timeout))
                yield connection
        except SQLAlchemyError as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            raise SourceError(f"database {self.name}: {first_line(cause)}") from error

    def close(self) -> None:
        self.engine.dispose()

    def _set_limits(self, connection: Connection, seconds: float) -> None:
        limit = round(seconds * 1000)
        if connection.dialect.name == "postgresql":
            # Use SET LOCAL, because behind PgBouncer a session's settings would pass to Airflow's own connections.
            # Before PostgreSQL 12, floats come rounded unless asked otherwise.
            connection.exec_driver_sql(
                f"SET TRANSACTION READ ONLY; SET LOCAL extra_float_digits = 3; SET LOCAL statement_timeout = {limit};"
                f" SET LOCAL lock_timeout = '{LOCK_TIMEOUT}s'; SET LOCAL idle_in_transaction_session_timeout = {limit}"
            )
        elif connection.dialect.name == "mysql":
            mariadb = getattr(connection.dialect, "is_mariadb", False)
            timeout = f"max_statement_time = {seconds}" if mariadb else f"max_execution_time = {limit}"
            connection.exec_driver_sql(f"SET time_zone = '+00:00', lock_wait_timeout = {LOCK_TIMEOUT}, {timeout}")
            connection.exec_driver_sql("START TRANSACTION READ ONLY")
        else:
            connection.exec_driver_sql("BEGIN")
