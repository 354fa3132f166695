"""A rota kept as iCalendar, as paging services and calendar programs export it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, date, datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import icalendar
import recurring_ical_events

from exporter.errors import ConfigError, first_line
from exporter.settings import DAY, HOUR

MAX_REPEATS = 100_000
_PERIODS = {"HOURLY": HOUR, "DAILY": DAY, "WEEKLY": 7 * DAY, "MONTHLY": 28 * DAY, "YEARLY": 365 * DAY}
_FINER_THAN_HOURS = re.compile(r"FREQ=(SECOND|MINUTE)LY|BY(SECOND|MINUTE)=\d+,", re.IGNORECASE)
_TIMES = ("DTSTART", "DTEND", "RECURRENCE-ID", "EXDATE", "RDATE")
_ON_CALL = r"(?:on[ -]?call|on[ -]duty|duty)"
_TITLES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        # Opsgenie's, then PagerDuty's, whose last part is the schedule.
        r"(.+?)(?: \(\w+\))? is on[ -]call\b.*",
        rf"{_ON_CALL} [–—-] (.+?)(?: [–—-] .*)?",
        rf"\[?{_ON_CALL}(?:\]| ?:| ) *\(?(.+?)\)?",
        rf"(.+?) (?:[:–—-] )?[(\[]?{_ON_CALL}[)\]]?",
        rf"{_ON_CALL}()",
    )
]


class Occurrence(NamedTuple):
    """Of an event. An all-day event has dates, of which `end` is the day after its last."""

    start: date | datetime
    end: date | datetime
    names: list[str]
    """What it calls its person, the most readable first."""
    says_on_call: bool


class Calendar:
    def __init__(self, text: str, origin: str, horizon: float) -> None:
        """Refuses what would be misread, or would repeat too often before `horizon`."""
        unfolded = re.sub(r"[\r\n][ \t]", "", text.strip().replace("\r\n", "\n"))
        try:
            if _FINER_THAN_HOURS.search(unfolded):
                raise ValueError("an event repeats more often than hourly")
            calendar = _parse(unfolded)
            events = calendar.walk("VEVENT")
            for event in events:
                _check(event)
            if sum(_repeats(event, horizon) for event in events) > MAX_REPEATS:
                raise ValueError(f"its events repeat over {MAX_REPEATS:,} times; end the old series")
            _tell_apart(events)
            self.is_empty = not events
            zone = calendar.get("X-WR-TIMEZONE")
            self.timezone = ZoneInfo(str(zone)) if zone else None
            self._occurrences = recurring_ical_events.of(calendar)
        except (ValueError, LookupError, TypeError, OverflowError) as error:
            raise ConfigError(f"{origin}: {first_line(error)}") from None

    def events(self, since: float, until: float) -> Iterator[Occurrence]:
        for event in self._occurrences.between(datetime.fromtimestamp(since, UTC), datetime.fromtimestamp(until, UTC)):
            if str(event.get("STATUS", "")).upper() != "CANCELLED":
                title = " ".join(str(event.get("SUMMARY", "")).split())
                named = next(filter(None, (pattern.fullmatch(title[:200]) for pattern in _TITLES)), None)
                if names := list(filter(None, [named[1] if named else title, *_lone_attendee(event)])):
                    yield Occurrence(event["DTSTART"].dt, event["DTEND"].dt, names, bool(named))


def _parse(text: str) -> Any:
    if not text.upper().endswith("END:VCALENDAR"):
        raise ValueError("it is cut short or is no calendar: it does not end with END:VCALENDAR")
    lines = (line.rstrip() for line in re.split(r"[\r\n]+", text))
    # As bytes, which the library cannot take for the name of a file.
    return icalendar.Calendar.from_ical("\r\n".join(lines).encode())


def _listed(event: Any, name: str) -> list[Any]:
    found = event.get(name, [])
    return found if isinstance(found, list) else [found]


def _check(event: Any) -> None:
    """The library passes over a line that it cannot read, and takes a time in an unknown zone as local."""
    which = f"the event {str(event.get('SUMMARY', ''))[:60]!r}"
    for name, cause in event.errors:
        if name in (*_TIMES, "RRULE", "DURATION", None):
            raise ValueError(f"{which} has a line that cannot be read: {name or ''} {cause}")
    if "DTSTART" not in event:
        raise ValueError(f"{which} has no DTSTART")
    for line in (line for name in _TIMES for line in _listed(event, name)):
        for moment in (each.dt for each in getattr(line, "dts", [line])):
            if isinstance(moment, datetime) and moment.tzinfo is None and (zone := line.params.get("TZID")):
                raise ValueError(f"{which} is in the time zone {zone!r}, which the calendar does not define")
    for rule in _listed(event, "RRULE"):
        frequency = str(rule.get("FREQ", [""])[0]).upper()
        # A rule that no day meets, such as every 30 February, is tried day by day until the year 9999.
        by_date = frequency in ("HOURLY", "DAILY") and {"BYMONTHDAY", "BYYEARDAY", "BYWEEKNO", "BYSETPOS"} & set(rule)
        if frequency not in _PERIODS or by_date or rule.get("INTERVAL", [1])[0] < 1:
            raise ValueError(f"{which} repeats by a rule that is not supported: {rule.to_ical().decode()}")


def _repeats(event: Any, horizon: float) -> float:
    """About how many occurrences must be stepped through. A series is always counted from its start."""

    def day(moment: date) -> float:
        return (moment.toordinal() - date(1970, 1, 1).toordinal()) * DAY

    total = 0.0
    for rule in _listed(event, "RRULE"):
        end = min([horizon, *map(day, rule.get("UNTIL", []))])
        period = _PERIODS[str(rule["FREQ"][0]).upper()]
        if {"BYDAY", "BYMONTHDAY", "BYYEARDAY"} & set(rule):
            period = min(period, DAY)
        periods = max(end - day(event["DTSTART"].dt), 0) / period / rule.get("INTERVAL", [1])[0]
        total += min([periods * len(rule.get("BYHOUR", [0])), *(n for n in rule.get("COUNT", []) if n > 0)])
    return total


def _tell_apart(events: list[Any]) -> None:
    """Some exports give all of a person's shifts one UID, and only one would be kept."""
    by_uid = defaultdict(list)
    for event in events:
        by_uid[str(event.get("UID"))].append(event)
    for uid, alike in by_uid.items():
        if not any("RECURRENCE-ID" in each for each in alike) and len({each.get("SEQUENCE") for each in alike}) == 1:
            for number, event in enumerate(alike):
                event["UID"] = f"{uid}/{number}"


def _lone_attendee(event: Any) -> list[str]:
    """The name and address of its only guest. Google lists the organizer among the guests."""
    guests = [each for each in _listed(event, "ATTENDEE") if each.params.get("PARTSTAT") != "DECLINED"]
    guests = [each for each in guests if each.lower() != event.get("ORGANIZER", "").lower()] or guests
    if len(guests) != 1:
        return []
    return [guests[0].params.get("CN", ""), re.sub(r"(?i)^mailto:", "", guests[0].strip())]
