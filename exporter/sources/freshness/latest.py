"""Parses the `latest` column of a freshness query, in the many ways that warehouses write a date or time."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from zoneinfo import ZoneInfo

from exporter.model.freshness import EARLIEST, FARTHEST, Latest

# The formats of partition keys such as 20260131, by their length.
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
# Units per second of a Unix time, by its number of digits (in the years 2001 to 2286).
_PER_SECOND = {10: 1, 13: 10**3, 16: 10**6, 19: 10**9}
_NUMBER = re.compile(r"(\d+)(\.\d+)?", re.ASCII)
_SPELLED = re.compile(
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)(?P<clock>.*?)"
    r"(?: ?(?P<zone>(?i:UTC|GMT)|[A-Z][a-z]+/[\w/+-]+))?"
)


def parse_latest(text: str, zone: ZoneInfo, now: float) -> Latest | None:
    """Parses a date or time. Returns None if `text` is neither, or is ambiguous like 04/11/2026."""
    if number := _NUMBER.fullmatch(text):
        # Take the reading that is nearest to now: 2026123106 is both an hour of 2026 and a Unix time in 2034.
        return min(_from_number(text, number[1], zone), key=lambda each: abs(each.time - now), default=None)
    try:
        if spelled := _SPELLED.fullmatch(text):
            clock = re.sub(r" (?=[+-])", "", spelled["clock"])
            text = f"{spelled['year']}-{spelled['month']:0>2}-{spelled['day']:0>2}{clock}"
            if name := spelled["zone"]:
                zone = ZoneInfo(name if "/" in name else "UTC")
        return _latest(datetime.fromisoformat(text), zone, whole_day=len(text) <= len("2026-01-31"))
    except (ValueError, LookupError, OSError):
        return None


def _from_number(text: str, digits: str, zone: ZoneInfo) -> Iterator[Latest]:
    if len(digits) in _PER_SECOND:
        yield Latest(float(text) / _PER_SECOND[len(digits)], whole_day=False)
    if len(text) in _COMPACT and text.startswith(("19", "20", "9999")):
        with suppress(ValueError):
            moment = datetime.strptime(text, _COMPACT[len(text)]).replace(tzinfo=zone)
            yield _latest(moment, zone, whole_day=len(text) == len("20260131"))


def _latest(moment: datetime, zone: ZoneInfo, whole_day: bool) -> Latest:
    seconds = moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    return Latest(min(max(seconds, EARLIEST), FARTHEST), whole_day)
