"""Stores incidents and the outbox in one database, so that a decision and its messages are committed together."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import SecretStr
from sqlalchemy import Connection, inspect
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from alerting.store.backend import Backend, StateError, Unusable
from alerting.store.postgres import PostgresBackend
from alerting.store.salvage import salvage
from alerting.store.sqlite import SqliteBackend, is_damage
from alerting.store.state import State
from alerting.store.tables import SCHEMA_VERSION, Table
from exporter.errors import first_line

log = logging.getLogger(__name__)

_PROBE_BYTES = 100_000
_DAMAGE_NOTICE = (
    "⚠️ <b>The state file of airflow-oncall was damaged.</b> It is kept as <code>{}</code>."
    " Waiting messages that could be read from it are still sent. Open threads and silences are not continued."
)


class StateStore:
    def __init__(self, state_dir: Path, clock: Callable[[], float] = time.time, url: SecretStr | None = None) -> None:
        self.error: str | None = None
        """The last error, or None. Only a successful `check` clears it, since reads still work on a full disk."""
        self._backend: Backend = PostgresBackend(url) if url else SqliteBackend(state_dir)
        self.now = clock
        self._lock = threading.RLock()
        self._kept_aside: Path | None = None

    @property
    def leading(self) -> bool:
        return self._backend.leading

    def lead(self) -> bool:
        """Tries to become the leader, which alone decides and sends. Returns False if another process is the leader."""
        with self._lock, self._errors_recorded():
            return self._backend.lead()

    def resign(self) -> None:
        with self._lock:
            self._backend.resign()

    @contextmanager
    def transaction(self) -> Iterator[State]:
        with self._lock, self._errors_recorded():
            with self._backend.writing() as connection:
                _upgrade(connection)
                with Session(connection) as session:
                    state = State(session, self.now())
                    if aside := self._kept_aside:
                        salvage(aside, connection)
                        state.post(aside.name, _DAMAGE_NOTICE.format(aside.name))
                    yield state
                    session.flush()
            self._kept_aside = None

    @contextmanager
    def reading(self) -> Iterator[State | None]:
        """Yields the state, read-only. Yields None if nothing is stored yet, or if the schema is another release's."""
        try:
            with self._backend.reading() as connection:
                if connection is None or _version(connection) != SCHEMA_VERSION:
                    yield None
                else:
                    with Session(connection, autoflush=False) as session:
                        yield State(session, self.now())
        except (DBAPIError, Unusable) as error:
            raise StateError(f"{self._backend.name}: {first_line(_cause(error))}") from error

    def check(self) -> str:
        """Writes and deletes a large record, to prove that the state has room for a long message."""
        with self.transaction() as state:
            state.put("probe", "", "x" * _PROBE_BYTES)
            state.delete("probe", "")
        if self.error:
            log.info("the %s can be used again", self._backend.name)
        self.error = None
        return f"the {self._backend.name} can be written"

    def close(self) -> None:
        if self._kept_aside:
            # Salvage the damaged file now, since no other process knows about it.
            with suppress(StateError):
                self.check()
        # A transaction that hangs must not hold up the exit, which frees the leader's lock anyway.
        if self._lock.acquire(timeout=1):
            self._backend.close()
            self._lock.release()

    @contextmanager
    def _errors_recorded(self) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, Unusable) as error:
            reason = f"{self._backend.name}: {first_line(_cause(error))}{self._keep_aside_if_damaged(_cause(error))}"
            if reason != self.error:
                log.error("%s", reason)
            self.error = reason
            raise StateError(reason) from error

    def _keep_aside_if_damaged(self, cause: BaseException | None) -> str:
        if not (isinstance(self._backend, SqliteBackend) and is_damage(cause)):
            return ""
        try:
            self._kept_aside = self._backend.keep_aside()
        except OSError as error:
            return f"; it cannot be moved aside: {error.strerror}"
        return f"; it is kept as {self._kept_aside.name}, and a new state file is started"


def _cause(error: Exception) -> BaseException | None:
    return error.orig if isinstance(error, DBAPIError) else error


def _version(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _upgrade(connection: Connection) -> None:
    if (version := _version(connection)) == SCHEMA_VERSION:
        return
    if not inspect(connection).get_table_names():
        # A new state is made from the tables themselves, which spares most services the memory that Alembic takes.
        Table.metadata.create_all(connection, checkfirst=False)
        connection.exec_driver_sql("CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY)")
        connection.exec_driver_sql(f"INSERT INTO alembic_version VALUES ('{SCHEMA_VERSION}')")
        return
    from alembic import command, config, util

    alembic = config.Config(attributes={"connection": connection})
    alembic.set_main_option("script_location", "alerting.store:migrations")
    try:
        command.upgrade(alembic, SCHEMA_VERSION)
    except util.CommandError as error:
        raise Unusable(
            f"a newer release wrote it, or another program (schema {version});"
            " run that release, or set state_dir or state_url to a place that nothing else uses"
        ) from error
