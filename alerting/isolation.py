"""Keeps an exception in one incident from stopping the others."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.exc import SQLAlchemyError

from exporter.errors import first_line

log = logging.getLogger(__name__)
logged: set[str] = set()
"""The errors that have been logged. The same error comes back on every step, and is logged only once."""


@contextmanager
def isolated(what: str) -> Iterator[None]:
    """Logs an exception in the block and carries on. `what` names the work in the log. Database errors are raised."""
    try:
        yield
    except SQLAlchemyError:
        # A database error spoils the whole transaction, so the step must fail and be tried again.
        raise
    except Exception as error:
        text = f"cannot handle {what}: {type(error).__name__}: {first_line(error)}"
        if text not in logged:
            if len(logged) >= 1000:
                logged.clear()
            logged.add(text)
            log.exception("%s", text)
