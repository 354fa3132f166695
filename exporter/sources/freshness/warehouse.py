"""Connects to a warehouse of any kind that SQLAlchemy has a dialect for.

The connection is made read-only on the engines that this file names. Any other needs a read-only account.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil
from typing import Annotated, Any

from pydantic import AfterValidator, SecretStr
from sqlalchemy import URL, Connection, NullPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, NoSuchModuleError

from exporter.errors import SourceError, first_line
from exporter.settings import Secret
from exporter.sources.database import Database, parse_url

MAX_ROWS = 10_000
_LIKE_AIRFLOWS = ("postgres", "postgresql", "mysql", "mariadb", "sqlite")
_PACKAGES = {
    "awsathena": "PyAthena",
    "bigquery": "sqlalchemy-bigquery",
    "clickhouse": "clickhouse-connect (with a URL that starts with clickhousedb://)",
    "clickhousedb": "clickhouse-connect",
    "cockroachdb": "sqlalchemy-cockroachdb",
    "databricks": "databricks-sqlalchemy",
    "duckdb": "duckdb-engine",
    "redshift": "sqlalchemy-redshift",
    "snowflake": "snowflake-sqlalchemy",
    "trino": "trino",
}
_AS_POSTGRESQL = ("SET TRANSACTION READ ONLY", "SET statement_timeout = {seconds}000")
_LIMIT_STATEMENTS = {
    "cockroachdb": _AS_POSTGRESQL,
    "oracle": ("SET TRANSACTION READ ONLY",),
    "redshift": _AS_POSTGRESQL,
    "snowflake": ("ALTER SESSION SET STATEMENT_TIMEOUT_IN_SECONDS = {seconds}",),
}


def _checked(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value()
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise ValueError("is not a URL such as postgresql://user:password@host/database") from None
    backend = url.get_backend_name()
    if backend in _LIKE_AIRFLOWS:
        parse_url(text)
        return secret
    # With an unescaped @, the rest of the password would be taken for the host, and printed in messages.
    if url.password and text.split(":", 2)[2].count("@") > 1:
        raise ValueError("has an @ in its password; write it as %40")
    try:
        url.get_dialect().import_dbapi()
    except NoSuchModuleError:
        package = _PACKAGES.get(backend, "the package with its SQLAlchemy dialect")
        raise ValueError(f"{url.drivername}:// is not installed; pip install {package}") from None
    except ImportError as error:
        raise ValueError(f"{url.drivername}:// lacks a module; pip install the package of {error.name}") from None
    except AttributeError:
        # A dialect from before SQLAlchemy 2 imports its driver under another name, when it first connects.
        pass
    return secret


WarehouseUrl = Annotated[Secret, AfterValidator(_checked)]


class Warehouse:
    """A connection to a warehouse such as Snowflake or DuckDB, through a SQLAlchemy dialect that the user installed.

    Unlike `Database`, it disconnects after each read, so that it locks no file and keeps no cluster awake.
    """

    def __init__(self, url: URL, timeout: float) -> None:
        self._url = url
        self._seconds = ceil(timeout)
        self.name = "/".join(filter(None, [url.host, url.database])) or url.drivername

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Yields a connection, and never commits.

        Every error becomes a `SourceError`, whatever type the driver raises.
        """
        try:
            engine = create_engine(self._url, poolclass=NullPool, connect_args=self._options(), hide_parameters=True)
            with engine.connect() as connection:
                self._set_limits(connection)
                yield connection
        except SourceError:
            raise
        except Exception as error:
            cause = str(error.orig if isinstance(error, DBAPIError) else error) or type(error).__name__
            if self._url.password:
                cause = cause.replace(self._url.password, "***")
            raise SourceError(f"database {self.name}: {first_line(cause)}") from error

    def close(self) -> None:
        return None

    def _options(self) -> dict[str, Any]:
        # DuckDB in memory, for a query on Parquet files, cannot be opened read-only.
        is_file = self._url.get_backend_name() == "duckdb" and self._url.database not in (None, "", ":memory:")
        return {"read_only": True} if is_file else {}

    def _set_limits(self, connection: Connection) -> None:
        backend = self._url.get_backend_name()
        for statement in _LIMIT_STATEMENTS.get(backend, ()):
            connection.exec_driver_sql(statement.format(seconds=self._seconds))
        if backend == "clickhousedb":
            # With readonly = 1, an account may change no setting. With 2, it may change any setting except `readonly`.
            level = connection.exec_driver_sql("SELECT value FROM system.settings WHERE name = 'readonly'").scalar()
            if level != "1":
                read_only = ", readonly = 2" if level == "0" else ""
                limits = f"max_execution_time = {self._seconds}, limit = {MAX_ROWS + 1}"
                connection.exec_driver_sql(f"SET {limits}{read_only}")


def open_warehouse(secret: SecretStr, timeout: float) -> Database | Warehouse:
    url = make_url(secret.get_secret_value())
    return Database(secret, timeout) if url.get_backend_name() in _LIKE_AIRFLOWS else Warehouse(url, timeout)
