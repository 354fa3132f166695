"""Keeps the state in PostgreSQL, so that services on several machines can share it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pydantic import SecretStr
from sqlalchemy import Connection, create_engine, text
from sqlalchemy.exc import DBAPIError

from exporter.sources.database import parse_url

GIVE_UP_AFTER = 20
"""Seconds of silence after which the server ends the leader's session, and so frees its lock."""
# Advisory locks apply to a whole database, so the schema's name is part of the key.
_LEADER_LOCK = text("SELECT pg_try_advisory_lock(hashtext('airflow-oncall leader'), hashtext(current_schema()))")
_WRITER_LOCK = text("SELECT pg_advisory_xact_lock(hashtext('airflow-oncall writer'), hashtext(current_schema()))")
_LIMITS = text("""
    SELECT set_config(name, :milliseconds, false) FROM pg_settings WHERE name = ANY(:names)
""")


class PostgresBackend:
    """The state store's PostgreSQL backend.

    The leader writes through the session that holds its advisory lock, so it cannot commit once it has lost the lock.
    """

    def __init__(self, url: SecretStr) -> None:
        parsed = parse_url(url.get_secret_value())
        self.name = f"state database {parsed.host or ''}/{parsed.database}"
        options = {
            "connect_timeout": 5,
            "application_name": "airflow-oncall state",
            "client_encoding": "utf8",
            "keepalives_idle": 5,
            "keepalives_interval": 5,
            "keepalives_count": 3,
            "tcp_user_timeout": GIVE_UP_AFTER * 1000,
        }
        self._engine = create_engine(
            parsed, connect_args=options, pool_size=1, pool_pre_ping=True, hide_parameters=True
        )
        self._leader: Connection | None = None

    @property
    def leading(self) -> bool:
        return self._leader is not None

    def lead(self) -> bool:
        if self._leader:
            # Check the session. After a restart of the server the lock is gone, and we can try for it again at once.
            with suppress(DBAPIError), self.writing():
                return True
        connection = self._engine.connect()
        try:
            if connection.scalar(_LEADER_LOCK):
                self._leader = connection
                # idle_session_timeout needs PostgreSQL 14. It is the setting that frees the lock of a frozen process.
                _limit(connection, "idle_session_timeout", "tcp_user_timeout")
                connection.exec_driver_sql("SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 5")
                connection.commit()
        except DBAPIError:
            self.resign()
            raise
        finally:
            if connection is not self._leader:
                connection.close()
        return self.leading

    def resign(self) -> None:
        if connection := self._leader:
            self._leader = None
            connection.invalidate()
            connection.close()

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        connection = self._leader or self._engine.connect()
        try:
            with connection.begin():
                _limit(connection, "statement_timeout", "idle_in_transaction_session_timeout")
                connection.execute(_WRITER_LOCK)
                yield connection
        finally:
            if connection is not self._leader:
                connection.close()
            elif connection.invalidated:
                self.resign()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._engine.connect() as connection:
            connection.exec_driver_sql("SET TRANSACTION READ ONLY")
            _limit(connection, "statement_timeout")
            yield connection

    def close(self) -> None:
        self.resign()
        self._engine.dispose()


def _limit(connection: Connection, *names: str) -> None:
    connection.execute(_LIMITS, {"milliseconds": str(GIVE_UP_AFTER * 1000), "names": list(names)})
