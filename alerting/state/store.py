"""The state file: what has been announced, and the outbox, in one SQLite database so that they change together."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, NullPool, create_engine, inspect
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from alerting.state.salvage import salvage
from alerting.state.state import GarbledRecord, State
from alerting.state.tables import SCHEMA_VERSION
from exporter.errors import OncallError, first_line

log = logging.getLogger(__name__)

FILE_NAME = "state.sqlite"
LOCK_TIMEOUT = 10
_PROBE_BYTES = 100_000
_DAMAGE_NOTICE = (
    "⚠️ <b>The state file of airflow-oncall was damaged.</b> It is kept as <code>{}</code>."
    " Waiting messages that could be read from it are still sent. Open threads are not continued."
)


class StateError(OncallError):
    """The state file cannot be used, and the transaction had no effect."""


class StateStore:
    """Opens the file for each transaction, so one that was fixed, replaced or removed is picked up by the next."""

    def __init__(self, state_dir: Path, clock: Callable[[], float] = time.time) -> None:
        self.path = state_dir / FILE_NAME
        self.error: str | None = None
        """The last fault, until `check` passes: that a read works says nothing about a full disk."""
        self._clock = clock
        self._lock = threading.RLock()
        self._kept_aside: Path | None = None
        url = URL.create("sqlite", database=str(self.path))
        self._engine = create_engine(
            url, poolclass=NullPool, connect_args={"timeout": LOCK_TIMEOUT}, hide_parameters=True
        )

    @contextmanager
    def transaction(self) -> Iterator[State]:
        with self._lock:
            try:
                self._create_file()
                with self._engine.begin() as connection:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                    self._upgrade(connection)
                    with Session(connection) as session:
                        state = State(session, self._clock())
                        if aside := self._kept_aside:
                            salvage(aside, connection)
                            state.post(aside.name, _DAMAGE_NOTICE.format(aside.name))
                        yield state
                        session.flush()
                self._kept_aside = None
            except (DBAPIError, GarbledRecord) as error:
                cause = error.orig if isinstance(error, DBAPIError) else error
                raise self._fault(first_line(cause) + (self._keep_aside() if _is_damage(cause) else "")) from error

    @contextmanager
    def turn_to_deliver(self, timeout: float) -> Iterator[bool]:
        """False while another process delivers. The system frees the lock when its holder is killed."""
        lock = FileLock(self.path.with_name("outbox.lock"))
        try:
            lock.acquire(timeout)
        except Timeout:
            pass
        except OSError as error:
            raise self._fault(f"outbox.lock beside it: {error.strerror}") from error
        try:
            yield lock.is_locked
        finally:
            lock.release()

    def check(self) -> str:
        """Proves that there is room for a long message."""
        with self.transaction() as state:
            state.put("probe", "", "x" * _PROBE_BYTES)
            state.delete("probe", "")
        if self.error:
            log.info("%s can be used again", self.path)
        self.error = None
        return f"{self.path} can be written"

    def close(self) -> None:
        if self._kept_aside:
            # No other process knows that a file is waiting to be salvaged.
            with suppress(StateError):
                self.check()
        self._engine.dispose()

    def _fault(self, cause: str) -> StateError:
        reason = f"state file {self.path}: {cause}"
        if reason != self.error:
            log.error("%s", reason)
        self.error = reason
        return StateError(reason)

    def _create_file(self) -> None:
        try:
            if not self.path.exists():
                self.path.parent.mkdir(parents=True, exist_ok=True)
                # It holds tracebacks.
                self.path.touch(mode=0o600)
        except OSError as error:
            raise self._fault(f"{error.strerror}; check state_dir") from error

    def _upgrade(self, connection: Connection) -> None:
        versioned = inspect(connection).has_table("alembic_version")
        version = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() if versioned else None
        if version == SCHEMA_VERSION:
            return
        # Imported here because it is slow to load and seldom needed.
        from alembic import command, config, util

        alembic = config.Config(attributes={"connection": connection})
        alembic.set_main_option("script_location", "alerting.state:migrations")
        try:
            command.upgrade(alembic, SCHEMA_VERSION)
        except util.CommandError as error:
            raise self._fault(
                f"a newer release wrote it (schema {version}); run that release, or move the file away"
            ) from error

    def _keep_aside(self) -> str:
        aside = self.path.with_name(f"{FILE_NAME}.damaged-{time.time_ns()}")
        try:
            self.path.rename(aside)
        except OSError as error:
            return f"; it cannot be moved aside: {error.strerror}"
        self._kept_aside = aside
        return f"; it is kept as {aside.name}, and a new one begins"


def _is_damage(cause: BaseException | None) -> bool:
    code = getattr(cause, "sqlite_errorcode", 0) & 0xFF
    garbled = isinstance(cause, GarbledRecord) or str(cause).startswith("Could not decode to UTF-8")
    return garbled or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
