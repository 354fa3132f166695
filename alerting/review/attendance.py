"""Records when the service was running, so that its downtime is not mistaken for a time without incidents."""

from typing import NamedTuple

from alerting.store.state import State
from exporter.settings import MINUTE

NOTED_EVERY = MINUTE
ABSENT_AFTER = 5 * MINUTE
KEPT_ABSENCES = 200
_RECORD = "service", "attendance"


class Attendance(NamedTuple):
    first: float
    last: float
    absences: list[list[float]]
    """The start and end of each period in which no service was running."""


def read_attendance(state: State) -> Attendance | None:
    """Returns when the service has been running, or None if no service has used this state yet."""
    stored = state.get(*_RECORD)
    return Attendance(*stored) if stored else None


def save_attendance(state: State, attendance: Attendance) -> None:
    state.put(*_RECORD, attendance)


def note_attendance(state: State) -> None:
    now, known = state.now, read_attendance(state)
    if known is None:
        save_attendance(state, Attendance(now, now, []))
    elif abs(now - known.last) >= NOTED_EVERY:
        absence = [[known.last, now]] if now - known.last > ABSENT_AFTER else []
        save_attendance(state, Attendance(known.first, now, (known.absences + absence)[-KEPT_ABSENCES:]))
