"""Parses a date, with or without a time, as people type it. A date that could mean two things is refused."""

import re
from datetime import date, datetime, time, timedelta, timezone, tzinfo

from dateutil import parser

_YEAR = re.compile(r"(?<![\d:+])(?:19|20)\d\d")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)")
# dateutil reads UTC+2 as POSIX does, two hours behind; and 9.30 as 9:00.
_MISREAD = re.compile(r"(UTC|GMT)\s*[+-]|\s\d\d?\.\d\d(?![.\d])")
# The text is parsed with both defaults. Any part that it leaves out then differs between the two results.
_DEFAULTS = (datetime.combine(date(2000, 1, 1), time(0)), datetime.combine(date(2004, 3, 2), time(1)))


def parse_date_or_time(written: object) -> date | datetime:
    """Returns a datetime, or a date if the text has no time of day. Raises ValueError if it is invalid or ambiguous."""
    text = str(written).strip().upper()
    try:
        one, other = (_parse(text, default) for default in _DEFAULTS)
        numbers = _YEAR_FIRST.search(text)
        swapped = one if numbers or _YEAR.match(text) else _parse(text, _DEFAULTS[0], dayfirst=True)
        if not _YEAR.search(text) or one.date() != other.date():
            raise ValueError
        if numbers:
            # dateutil would make the 13th month a day.
            date(*map(int, numbers.groups()))
    except (ValueError, OverflowError):
        raise ValueError(f"{str(written)[:40]!r} is not a date such as 2026-12-28 or 2026-12-28 09:00") from None
    if swapped != one:
        raise ValueError(f"{written!r} could be {one:%Y-%m-%d} or {swapped:%Y-%m-%d}; write one of those")
    return one if one == other else one.date()


def _parse(text: str, default: datetime, dayfirst: bool = False) -> datetime:
    if len(text) > 60 or _MISREAD.search(text):
        raise ValueError
    return parser.parse(text, default=default, dayfirst=dayfirst, tzinfos=_offset_only)


def _offset_only(name: str | None, offset: int | None) -> tzinfo | None:
    """Accepts a numeric UTC offset and refuses a zone abbreviation, since one such as CST names several zones."""
    if offset is None and name:
        raise ValueError
    return None if offset is None else timezone(timedelta(seconds=offset))
