from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from exporter.errors import OncallError


class Level(StrEnum):
    OK = "ok"
    OFF = "off"
    WARN = "warn"
    FAIL = "FAIL"


class Finding(NamedTuple):
    """One line of `doctor`'s output: the result of a check and, for a fault, how to fix it."""

    level: Level
    subject: str
    text: str
    remedy: str = ""


def attempt(subject: str, check: Callable[[], str], remedy: str = "") -> Finding:
    """Runs `check`, and returns an OK finding with the text that it returned.

    If `check` raises an OncallError, returns a FAIL finding with the error's message and `remedy`.
    """
    try:
        return Finding(Level.OK, subject, check())
    except OncallError as error:
        return Finding(Level.FAIL, subject, str(error), remedy)
