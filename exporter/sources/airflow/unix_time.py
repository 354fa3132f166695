"""Converts Airflow's timestamps to Unix seconds. Airflow stores them in UTC, with a time zone only on PostgreSQL."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, DateTime, Dialect, TypeDecorator, func, select, type_coerce
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC).replace(tzinfo=None)


class UnixTime(TypeDecorator[float]):
    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: float | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        moment = datetime.fromtimestamp(value, UTC)
        return moment if dialect.name == "postgresql" else moment.replace(tzinfo=None)

    def column_expression(self, column: ColumnElement[Any]) -> ColumnElement[Any]:
        return _Selected(column)

    def result_processor(self, dialect: Dialect, coltype: Any) -> Callable[[Any], float | None] | None:
        if dialect.name == "postgresql":
            return None
        parse = self.impl_instance.result_processor(dialect, coltype)

        def to_seconds(stored: Any) -> float | None:
            moment = parse(stored) if parse else stored
            if not isinstance(moment, datetime):
                return None
            # This runs for each timestamp that is read, and subtracting is several times as fast as `replace`.
            return moment.replace(tzinfo=UTC).timestamp() if moment.tzinfo else (moment - _EPOCH).total_seconds()

        return to_seconds


class _Selected(FunctionElement[float]):
    type = UnixTime()
    inherit_cache = True


@compiles(_Selected)
def _as_stored(element: _Selected, compiler: SQLCompiler, **options: Any) -> str:
    return compiler.process(element.clauses, **options)


@compiles(_Selected, "postgresql")
def _as_seconds(element: _Selected, compiler: SQLCompiler, **options: Any) -> str:
    """Compiles a selected timestamp to SQL that makes PostgreSQL return Unix seconds.

    Building a `datetime` for each timestamp in Python would add a tenth to a refresh's CPU time.
    """
    seconds = f"date_part('epoch', CAST({compiler.process(element.clauses, **options)} AS timestamptz))"
    return f"nullif(nullif({seconds}, 'infinity'), '-infinity')"


def as_time(expression: ColumnElement[Any]) -> ColumnElement[Any]:
    return type_coerce(expression, UnixTime())


def database_time(connection: Connection) -> float:
    return float(connection.execute(select(as_time(func.current_timestamp()))).scalar_one())
