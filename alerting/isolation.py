"""Keeps one incident's fault from stopping the others."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from sqlalchemy.exc import SQLAlchemyError

from exporter.errors import first_line

log = logging.getLogger(__name__)


@contextmanager
def isolated(what: str) -> Iterator[None]:
    try:
        yield
    except SQLAlchemyError:
        # The transaction is lost as a whole, and is tried again.
        raise
    except Exception as error:
        _log_once(f"cannot handle {what}: {type(error).__name__}: {first_line(error)}")


@lru_cache(maxsize=1000)
def _log_once(text: str) -> None:
    log.exception("%s", text)
