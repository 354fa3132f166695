"""The interface that the state store needs from its database, which is SQLite or PostgreSQL."""

from contextlib import AbstractContextManager
from typing import Protocol

from sqlalchemy import Connection

from exporter.errors import OncallError


class StateError(OncallError):
    """The state cannot be used, and the transaction had no effect."""


class Unusable(Exception):
    """A backend cannot use its database. The store turns this into a `StateError`."""


class Backend(Protocol):
    name: str
    """Names the database in messages. It holds no credentials."""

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
        """Opens a connection that creates and changes nothing. It gives None if nothing has been stored yet."""

    def close(self) -> None: ...
