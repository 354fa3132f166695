"""Where a wait or a failure really comes from."""

from enum import IntEnum
from typing import NamedTuple

from exporter.model.facts import Run


class Trouble(IntEnum):
    """Of several, the first is the one to name."""

    FAILED = 1
    """In a task of its own, or with no failed task."""
    STOPPED = 2
    """Stuck, overdue, paused, gone or the like."""
    SLOW = 3
    """Past its limit."""
    FIXED = 4
    """It has been cleared or tried again."""
    LATE = 5
    """Later than usual, which is no problem in itself."""


class Origin(NamedTuple):
    trouble: Trouble
    dag_id: str
    run: Run | None = None
    problem: str = ""
    """The id of the problem that tells of it, for `STOPPED` and `SLOW`."""
    moved: float = 0
    """When it last got further, for `FIXED` and `LATE`."""


Origins = dict[Origin, str]
"""Each with the nearest DAG through which it comes."""
