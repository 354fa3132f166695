"""Parses the `--from`, `--for` and `--until` options of a silence."""

import re
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from pydantic import TypeAdapter, ValidationError

from alerting.rota.dates import parse_date_or_time
from exporter.errors import ConfigError
from exporter.settings import DAY, Interval, parse_time_of_day

LONGEST_DAYS = 90
_TIME_ALONE = re.compile(r"\d\d?(:\d\d|(:\d\d)? ?[ap]m)", re.IGNORECASE)


def silence_span(
    start: str | None, length: str | None, end: str | None, now: float, timezone: ZoneInfo
) -> tuple[float, float]:
    """Returns the timestamps at which a silence starts and ends, from the typed options.

    An end date with no time includes that whole day. A time with no date means the next time that the clock shows it.
    """
    if (length is None) == (end is None):
        raise ConfigError("every silence ends: give either --for, as in --for 2h, or --until")
    starts = now if start is None else _moment(start, "--from", now, timezone, time_of_a_date=timedelta(0))
    if end is None:
        ends = starts + _seconds(length)
    else:
        ends = _moment(end, "--until", max(starts, now), timezone, time_of_a_date=timedelta(days=1))
    if ends - starts > LONGEST_DAYS * DAY or starts - now > 366 * DAY:
        raise ConfigError(f"a silence lasts {LONGEST_DAYS} days at most, and begins within a year")
    if ends <= max(starts, now):
        fault = "which is past" if ends <= now else "before it begins"
        raise ConfigError(f"the silence would end at {datetime.fromtimestamp(ends, timezone):%F %H:%M %Z}, {fault}")
    return max(starts, now), ends


def _seconds(length: str | None) -> float:
    try:
        seconds: float = TypeAdapter(Interval).validate_python(length)
    except ValidationError:
        raise ConfigError(f"--for: {str(length)[:40]!r} is not a length of time such as 30m, 2h or 3d") from None
    return seconds


def _moment(typed: str, option: str, after: float, timezone: ZoneInfo, time_of_a_date: timedelta) -> float:
    try:
        if typed.strip().lower() == "now":
            return after
        if _TIME_ALONE.fullmatch(typed.strip()):
            today = datetime.combine(datetime.fromtimestamp(after, timezone), parse_time_of_day(typed), timezone)
            # A start in the current minute means today, not tomorrow.
            has_passed = today.timestamp() + (0 if time_of_a_date else 60) <= after
            return (today + timedelta(days=has_passed)).timestamp()
        moment = parse_date_or_time(typed)
    except ValueError as error:
        raise ConfigError(f"{option}: {error}") from None
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time(0)) + time_of_a_date
    return (moment if moment.tzinfo else moment.replace(tzinfo=timezone)).timestamp()
