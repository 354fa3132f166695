"""Keeps the state in an SQLite file, which processes on one machine can share."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, Engine, NullPool, create_engine

from alerting.store.backend import Unusable

FILE_NAME = "state.sqlite"
LOCK_TIMEOUT = 10


class SqliteBackend:
    """The state store's SQLite backend.

    It opens the file anew for each transaction, so a file that was repaired, replaced or removed is noticed at once.
    """

    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / FILE_NAME
        self.name = f"state file {self.path}"
        self._lock = FileLock(state_dir / "leader.lock", thread_local=False)
        self._locked_file: int | None = None
        self._writer = _engine(URL.create("sqlite", database=str(self.path)))
        read_only = {"mode": "ro", "uri": "true"}
        self._reader = _engine(URL.create("sqlite", database=self.path.absolute().as_uri(), query=read_only))

    @property
    def leading(self) -> bool:
        return self._lock.is_locked

    def lead(self) -> bool:
        # If the lock file was removed or replaced, our lock excludes nobody, so take it again.
        if self.leading and self._locked_file != self._lock_file():
            self.resign()
        if not self.leading:
            self._create_file()
            try:
                self._lock.acquire(blocking=False)
                self._locked_file = self._lock_file()
            except Timeout:
                pass
            except OSError as error:
                raise Unusable(f"cannot lock leader.lock in the same folder: {error.strerror}") from error
        return self.leading

    def resign(self) -> None:
        self._lock.release(force=True)

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        self._create_file()
        with self._writer.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def reading(self) -> Iterator[Connection | None]:
        try:
            stored = self.path.exists()
        except OSError as error:
            raise Unusable(f"{error.strerror}; check state_dir") from error
        if not stored:
            yield None
            return
        with self._reader.connect() as connection:
            yield connection

    def close(self) -> None:
        self.resign()

    def keep_aside(self) -> Path:
        """Renames a damaged state file, so that a new one can be started, and returns its new path."""
        aside = self.path.with_name(f"{FILE_NAME}.damaged-{time.time_ns()}")
        self.path.rename(aside)
        return aside

    def _lock_file(self) -> int | None:
        with suppress(OSError):
            return Path(self._lock.lock_file).stat().st_ino
        return None

    def _create_file(self) -> None:
        try:
            if not self.path.exists():
                self.path.parent.mkdir(parents=True, exist_ok=True)
                # Only the owner may read the file, because it holds tracebacks.
                self.path.touch(mode=0o600)
        except OSError as error:
            raise Unusable(f"{error.strerror}; check state_dir") from error


def is_damage(cause: BaseException | None) -> bool:
    code = getattr(cause, "sqlite_errorcode", 0) & 0xFF
    return str(cause).startswith("Could not decode to UTF-8") or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _engine(url: URL) -> Engine:
    return create_engine(url, poolclass=NullPool, connect_args={"timeout": LOCK_TIMEOUT}, hide_parameters=True)
