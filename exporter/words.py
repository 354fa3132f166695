"""Formats durations, counts and lists for the terminal, the web UI and the chat."""

from collections.abc import Sequence
from datetime import datetime, tzinfo


def duration(seconds: float) -> str:
    """Formats a duration in its two largest units: 0.4 s, 45 s, 12 min, 1 h 05 min, 3 d 4 h."""
    if seconds < 59.5:
        return f"{seconds:.1f} s".replace(".0 ", " ") if seconds < 10 else f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days} d {hours} h" if hours else f"{days} d"
    if hours:
        return f"{hours} h {minutes:02} min" if minutes else f"{hours} h"
    return f"{minutes} min"


def day_and_time(time: float, zone: tzinfo) -> str:
    """Formats a Unix time as in "5 Jan 03:20 UTC"."""
    local = datetime.fromtimestamp(time, zone)
    return f"{local.day} {local:%b %H:%M %Z}"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def some_of(names: Sequence[str], most: int, separator: str = ", ") -> str:
    """Lists up to `most` names and counts the rest, as in `a, b and 3 more`."""
    left_out = len(names) - most
    return separator.join(names[:most]) + (f" and {left_out} more" if left_out > 0 else "")


def did_you_mean(near: Sequence[str]) -> str:
    """Returns "; did you mean a or b?" for the end of an error message, or "" if there are no suggestions."""
    return f"; did you mean {' or '.join(near)}?" if near else ""


def to_the_minute(time: float) -> float:
    """Rounds a Unix time down to the minute.

    It rounds to milliseconds first, so that a float error cannot move the time into the previous minute.
    """
    return round(time, 3) // 60 * 60
