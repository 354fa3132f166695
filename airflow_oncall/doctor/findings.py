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
    level: Level
    subject: str
    text: str
    remedy: str = ""


def attempt(subject: str, check: Callable[[], str], remedy: str = "") -> Finding:
    """Runs `check`. The line that it returns becomes an OK finding, and an error becomes a failure with `remedy`."""
    try:
        return Finding(Level.OK, subject, check())
    except OncallError as error:
        return Finding(Level.FAIL, subject, str(error), remedy)
