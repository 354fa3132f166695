"""What the store asks of the database that holds the state."""

from contextlib import AbstractContextManager
from typing import Protocol

from sqlalchemy import Connection

from exporter.errors import OncallError


class StateError(OncallError):
    """The state cannot be used, and the transaction had no effect."""


class Unusable(Exception):
    """A backend's own reason for that."""


class Backend(Protocol):
    name: str
    """Safe to print."""

    @property
    def leading(self) -> bool:
        """Whether this process holds the leader's lock, as far as it knows."""

    def lead(self) -> bool:
        """Takes the lock if it is free. The system frees it when its holder dies."""

    def resign(self) -> None: ...

    def writing(self) -> AbstractContextManager[Connection]:
        """A transaction that no other overlaps, committed at the end."""

    def reading(self) -> AbstractContextManager[Connection | None]:
        """One that creates and changes nothing. None if nothing has been stored yet."""

    def close(self) -> None: ...
