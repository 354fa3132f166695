"""Work that has never been seen on a weekend may well take weekends off."""

from collections.abc import Sequence
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

from exporter.settings import DAY, HOUR

WEEK = 7 * DAY
_LENGTH = 2 * DAY
_FIRST_SATURDAY = 2 * DAY
_DELAYS = (0, 12 * HOUR, DAY)
"""Friday's work can end on Saturday: further west, or because it loads the day before."""


class Weekend(NamedTuple):
    """The same two days of every week, and a clock that stands still during them."""

    begins: float
    length: float = _LENGTH

    def has(self, moment: float) -> bool:
        return (moment - self.begins) % WEEK < self.length

    def to_clock(self, moment: float) -> float:
        weeks, into = divmod(moment - self.begins, WEEK)
        return weeks * (WEEK - self.length) + max(into - self.length, 0)

    def from_clock(self, reading: float) -> float:
        weeks, into = divmod(reading, WEEK - self.length)
        return self.begins + weeks * WEEK + self.length + into


NO_WEEKEND = Weekend(0, 0)


def free_weekend(times: Sequence[float], zone: tzinfo) -> Weekend:
    """The one on which none of `times` falls, else `NO_WEEKEND`."""
    ahead = datetime.fromtimestamp(max(times), zone).utcoffset() or timedelta()
    weekends = (Weekend(_FIRST_SATURDAY + delay - ahead.total_seconds()) for delay in _DELAYS)
    return next((weekend for weekend in weekends if not any(map(weekend.has, times))), NO_WEEKEND)
