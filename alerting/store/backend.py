"""The interface that the state store needs from its database, which is SQLite or PostgreSQL."""

from contextlib import AbstractContextManager
from typing import Protocol

from sqlalchemy import Connection

from exporter.errors import OncallError


class StateError(OncallError):
    """The state database cannot be used. The transaction that raised this had no effect."""


class Unusable(Exception):
    """A backend cannot use its database. The store turns this into a `StateError`."""


class Backend(Protocol):
    name: str
    """The database's name for messages. It contains no credentials."""

    @property
    def leading(self) -> bool:
        """Whether this process holds the leader's lock, as far as it knows."""

    def lead(self) -> bool:
        """Takes the leader's lock if it is free, and returns whether we hold it.

        The lock is freed if its holder dies.
        """

    def resign(self) -> None: ...

    def writing(self) -> AbstractContextManager[Connection]:
        """Opens a transaction that excludes all other writers, and commits it at the end."""

    def reading(self) -> AbstractContextManager[Connection | None]:
        """Opens a read-only connection, without creating the database. Yields None if the database does not exist."""

    def close(self) -> None: ...
