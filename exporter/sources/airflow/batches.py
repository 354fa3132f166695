from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from sqlalchemy import BindParameter, Connection, Executable, bindparam

T = TypeVar("T")

KEYS: BindParameter[Any] = bindparam("keys", expanding=True)
"""The parameter of a query's `IN (...)` list. `rows_for` fills it with one batch of keys at a time."""


def batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def batches_by_size(sizes: Mapping[T, int], limit: int) -> Iterator[list[T]]:
    """Splits items into batches. A batch ends with the item that brings its total size up to `limit`, or over it."""
    batch, total = [], 0
    for item, size in sizes.items():
        batch.append(item)
        if (total := total + size) >= limit:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


@contextmanager
def by_index_only(connection: Connection) -> Iterator[None]:
    """Makes PostgreSQL prefer indexes to scanning whole tables, inside the `with` block."""
    if on_postgresql := connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL enable_seqscan = off")
    yield
    if on_postgresql:
        connection.exec_driver_sql("SET LOCAL enable_seqscan = DEFAULT")


def rows_for(
    connection: Connection, query: Executable, keys: Iterable[int] | Iterable[str], **parameters: object
) -> Iterator[Any]:
    """Runs `query` for `keys` in batches, because a long `IN` list tempts the planner to scan the whole table."""
    for batch in batches(sorted(keys), 250):
        yield from connection.execute(query, {"keys": batch, **parameters}).all()
