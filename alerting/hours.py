"""Parses the `mention` setting: the days and hours in which pages are sent, both to the chat and to the receivers."""

import re
from datetime import datetime, time
from typing import Annotated, NamedTuple

from pydantic import PlainValidator, TypeAdapter, ValidationError

from exporter.settings import TimeOfDay

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_TO = r"\s*(?:[-–—]|\bto\b)\s*"
_CLOCK = r"\d[\d:.h]* ?(?:[ap]m)?"
_SPAN = re.compile(rf"(?P<days>[a-z][a-z ,–—-]*?)?[\s,:]*(?:(?P<start>{_CLOCK}){_TO}(?P<end>{_CLOCK}))?")
_TIME = TypeAdapter(TimeOfDay)


class Hours(NamedTuple):
    text: str
    days: frozenset[int] = frozenset(range(7))
    start: time = time(0)
    end: time = time(0)
    """The time of day at which the hours end, exclusive. If it is not after `start`, it is on the next day."""

    def include(self, local: datetime) -> bool:
        clock, today = local.time(), local.weekday()
        if self.start < self.end:
            return today in self.days and self.start <= clock < self.end
        return today in self.days if clock >= self.start else clock < self.end and (today - 1) % 7 in self.days


ALWAYS = Hours("always")
NEVER = Hours("never", frozenset())
NIGHT = Hours("22:00-07:00", start=time(22), end=time(7))


def _parse(written: object) -> Hours:
    text = " ".join(str(written).lower().split())
    if named := {"always": ALWAYS, "never": NEVER}.get(text):
        return named
    span = _SPAN.fullmatch(text) if len(text) <= 100 else None
    try:
        if not span or not text:
            raise ValueError
        days = _days(span["days"]) if span["days"] else ALWAYS.days
        start, end = (_TIME.validate_python(span[part] or "00:00") for part in ("start", "end"))
    except (ValueError, ValidationError):
        raise ValueError(
            f"{str(written)[:40]!r} is not always, never, or hours such as 09:00-18:00 or Mon-Fri 09:00-18:00"
        ) from None
    if span["start"] and _may_be_afternoon(span["start"], span["end"], start, end):
        raise ValueError(f"{text!r} may mean the afternoon; use the 24-hour clock, as in 09:00-17:00")
    return Hours(text, days, start, end)


def _may_be_afternoon(start_text: str, end_text: str, start: time, end: time) -> bool:
    """Whether an hour that was read as morning may mean the afternoon, like the 5 in 9-5 or the 1 in 1-5pm."""

    def is_bare(text: str) -> bool:
        return not text.startswith("0") and not text.endswith("m")

    if end_text.endswith("pm"):
        return is_bare(start_text) and start.hour + 12 < end.hour
    return is_bare(end_text) and 0 < end.hour <= start.hour <= 12 and end <= start


def _days(text: str) -> frozenset[int]:
    days: set[int] = set()
    for part in text.strip(" ,").split(","):
        ends = [_day(name.strip()) for name in re.split(_TO, part, maxsplit=1)]
        days.update((ends[0] + offset) % 7 for offset in range((ends[-1] - ends[0]) % 7 + 1))
    return frozenset(days)


def _day(name: str) -> int:
    (number,) = (number for number, day in enumerate(_DAYS) if day.startswith(name))
    return number


MentionHours = Annotated[Hours, PlainValidator(_parse)]
