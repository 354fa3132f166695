"""Detects a read replica that lags behind its primary, so that old data is not taken for the present."""

import time

from sqlalchemy import Connection, text
from sqlalchemy.exc import DBAPIError

from exporter.errors import SourceError
from exporter.words import duration

CATCH_UP_SECONDS = 1

# Leave out Aurora: its replicas share the primary's storage, and refuse the functions in `_STANDBY`.
_IS_STANDBY = text("SELECT pg_is_in_recovery() AND to_regproc('aurora_version') IS NULL")
_STANDBY = text("""
    SELECT date_part('epoch', clock_timestamp() - pg_last_xact_replay_timestamp()),
           EXISTS (SELECT FROM pg_stat_wal_receiver),
           CAST(pg_last_wal_receive_lsn() AS text)
""")
_HAS_REPLAYED = text("SELECT pg_last_wal_replay_lsn() >= CAST(:position AS pg_lsn)")
_MYSQL_ACCESS_DENIED = 1227
_MYSQL_SYNTAX_ERROR = 1064


def refuse_stale_replica(connection: Connection, limit: float, silence: float) -> None:
    """Raises `SourceError` if the database is a replica that is more than `limit` seconds behind.

    `silence` is the age of a row that is written all the time, such as a heartbeat. The lag cannot exceed that age.
    """
    if silence <= limit:
        return
    lag = None
    if connection.dialect.name == "postgresql":
        lag = _postgres_lag(connection, limit, silence)
    elif connection.dialect.name == "mysql":
        lag = _mysql_lag(connection, limit, silence)
    if lag:
        raise SourceError(f"the database is a replica that {lag}")


def _postgres_lag(connection: Connection, limit: float, silence: float) -> str | None:
    if not connection.scalar(_IS_STANDBY):
        return None
    since_last_commit, receiving, received = connection.execute(_STANDBY).one()
    behind = silence if since_last_commit is None else since_last_commit
    if behind <= limit:
        return None
    if not receiving:
        return f"is cut off from its primary, and up to {duration(behind)} behind"
    # The last commit is also old when the primary is idle. In that case the replica has replayed all that it received.
    for pause in (0, CATCH_UP_SECONDS):
        time.sleep(pause)
        if connection.scalar(_HAS_REPLAYED, {"position": received}):
            return None
    return f"is {duration(behind)} behind its primary: its replay is paused or slow"


def _mysql_lag(connection: Connection, limit: float, silence: float) -> str | None:
    for behind in mysql_delays(connection) or ():
        if behind is None:
            return f"has stopped replicating, and is up to {duration(silence)} behind"
        if behind > limit:
            return f"is {duration(behind)} behind its primary"
    return None


def mysql_delays(connection: Connection) -> list[int | None] | None:
    """Returns how many seconds a MySQL replica is behind each of its primaries, or None if we may not ask.

    An entry is None if that replication has stopped. The list is empty if the server is not a replica.
    """
    for statement in ("SHOW REPLICA STATUS", "SHOW SLAVE STATUS"):
        try:
            rows = connection.exec_driver_sql(statement).mappings().all()
        except DBAPIError as error:
            if not error.orig or error.orig.args[0] not in (_MYSQL_ACCESS_DENIED, _MYSQL_SYNTAX_ERROR):
                raise
        else:
            return [row.get("Seconds_Behind_Source", row.get("Seconds_Behind_Master")) for row in rows]
    return None
