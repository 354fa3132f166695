"""Keeps an exception in one incident from stopping the others."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.exc import SQLAlchemyError

from exporter.errors import first_line

log = logging.getLogger(__name__)
logged: set[str] = set()
"""The same exception comes back on every step, and is logged once."""


@contextmanager
def isolated(what: str) -> Iterator[None]:
    try:
        yield
    except SQLAlchemyError:
        # The transaction is lost as a whole, and is tried again.
        raise
    except Exception as error:
        text = f"cannot handle {what}: {type(error).__name__}: {first_line(error)}"
        if text not in logged:
            if len(logged) >= 1000:
                logged.clear()
            logged.add(text)
            log.exception("%s", text)
