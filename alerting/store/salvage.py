"""Copies the undelivered messages out of a damaged state file."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, insert
from sqlalchemy.exc import DBAPIError, StatementError

from alerting.store.tables import OutboxMessage


def salvage(damaged: Path, into: Connection) -> None:
    for row in reversed(_waiting_and_their_roots(damaged)):
        try:
            into.execute(insert(OutboxMessage).prefix_with("OR IGNORE").values(row))
        except StatementError as error:
            # Skip a row with a value of the wrong type. Raise for a full disk, so that the salvage is tried again.
            if isinstance(error, DBAPIError):
                raise


def _waiting_and_their_roots(damaged: Path) -> list[dict[str, Any]]:
    """Returns the undelivered messages and the first messages of their threads, newest first.

    It uses no index, and stops at the first part of the file that cannot be read.
    """
    rows, roots = [], set()
    read_only = f"{damaged.absolute().as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(read_only, uri=True)) as connection:
        connection.text_factory = lambda raw: raw.decode(errors="replace")
        # Without this, SQLite reads nothing of a file that was cut short.
        connection.execute("PRAGMA writable_schema = ON")
        connection.row_factory = sqlite3.Row
        for row in map(dict, connection.execute("SELECT * FROM messages ORDER BY id DESC")):
            del row["id"]
            if isinstance(row["waiting_since"], float) or row["key"] in roots:
                rows.append(row)
                roots.add(row["thread"])
    return rows
