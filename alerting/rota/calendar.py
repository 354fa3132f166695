"""Reads a rota in iCalendar format, as paging services and calendar programs export it."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, date, datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import icalendar
import recurring_ical_events

from alerting.rota.shift_events import Guest
from exporter.errors import ConfigError, first_line
from exporter.settings import DAY, HOUR

MAX_REPEATS = 100_000
_LONGEST_TITLE = 200
_PERIODS = {"HOURLY": HOUR, "DAILY": DAY, "WEEKLY": 7 * DAY, "MONTHLY": 28 * DAY, "YEARLY": 365 * DAY}
_FINER_THAN_HOURS = re.compile(r"FREQ=(SECOND|MINUTE)LY|BY(SECOND|MINUTE)=\d+,", re.IGNORECASE)
_ZONE_DEFINITION = re.compile(r"BEGIN:VTIMEZONE.*?(?:END:VTIMEZONE|\Z)", re.IGNORECASE | re.DOTALL)
_TIMES = ("DTSTART", "DTEND", "RECURRENCE-ID", "EXDATE", "RDATE")


class Occurrence(NamedTuple):
    """One occurrence of an event. An all-day event has dates, and its `end` is the day after its last day."""

    start: date | datetime
    end: date | datetime
    title: str
    guest: Guest | None
    out_of_office: bool


class UnreadableEvent(NamedTuple):
    """An event whose times cannot be worked out."""

    title: str
    guest: Guest | None
    fault: str
    ended_before: float
    """A time by which the event has surely ended. It may be infinite."""


class Calendar:
    def __init__(self, text: str, origin: str, horizon: float) -> None:
        """Parses the calendar in `text`.

        Raises `ConfigError` if it is invalid, if none of its events can be read, or if they repeat too often before the
        time `horizon`.
        """
        unfolded = re.sub(r"[\r\n][ \t]", "", text.strip().replace("\r\n", "\n"))
        try:
            if any(map(_FINER_THAN_HOURS.search, _ZONE_DEFINITION.findall(unfolded))):
                raise ValueError("a time zone changes more often than hourly")
            calendar = _parse(unfolded)
            self.unreadable = _take_out_unreadable(calendar)
            events = calendar.walk("VEVENT")
            if self.unreadable and not events:
                raise ValueError(self.unreadable[0].fault)
            if sum(_repeats(event, horizon) for event in events) > MAX_REPEATS:
                raise ValueError(f"its events repeat over {MAX_REPEATS:,} times; end the old series")
            _give_own_uids(events)
            self.is_empty = not events
            self.name = str(calendar.get("X-WR-CALNAME", ""))
            zone = calendar.get("X-WR-TIMEZONE")
            self.timezone = ZoneInfo(str(zone)) if zone else None
            self._occurrences = recurring_ical_events.of(calendar)
        except (ValueError, LookupError, TypeError, OverflowError) as error:
            raise ConfigError(f"{origin}: {first_line(error)}") from None

    def events(self, since: float, until: float) -> Iterator[Occurrence]:
        for event in self._occurrences.between(datetime.fromtimestamp(since, UTC), datetime.fromtimestamp(until, UTC)):
            if str(event.get("STATUS", "")).upper() != "CANCELLED":
                is_away = str(event.get("X-MICROSOFT-CDO-BUSYSTATUS", "")).upper() == "OOF"
                yield Occurrence(event["DTSTART"].dt, event["DTEND"].dt, _title(event), _only_guest(event), is_away)


def _parse(text: str) -> Any:
    if not text.upper().endswith("END:VCALENDAR"):
        raise ValueError("it is cut short or is no calendar: it does not end with END:VCALENDAR")
    lines = (line.rstrip() for line in re.split(r"[\r\n]+", text))
    # As bytes, which the library cannot take for the name of a file.
    return icalendar.Calendar.from_ical("\r\n".join(lines).encode())


def _listed(event: Any, name: str) -> list[Any]:
    found = event.get(name, [])
    return found if isinstance(found, list) else [found]


def _title(event: Any) -> str:
    """Returns the event's title without invisible characters, which come with pasted text and would count as words."""
    title = " ".join(str(event.get("SUMMARY", "")).split())[:_LONGEST_TITLE]
    return "".join(filter(str.isprintable, title))


def _take_out_unreadable(calendar: Any) -> list[UnreadableEvent]:
    unreadable, kept = [], []
    for part in calendar.subcomponents:
        if part.name == "VEVENT" and (fault := _fault_in_times(part) or _fault_in_rules(part)):
            title = _title(part)
            text = f"the event {title[:60]!r} {fault}"
            unreadable.append(UnreadableEvent(title, _only_guest(part), text, _ended_before(part)))
        else:
            kept.append(part)
    calendar.subcomponents = kept
    return unreadable


def _fault_in_times(event: Any) -> str | None:
    """Returns what is wrong with the event's times, or None.

    The iCalendar library would silently skip a line that it cannot read, and take a time in an unknown zone as local.
    """
    for name, cause in event.errors:
        if name in (*_TIMES, "RRULE", "DURATION", None):
            return f"has a line that cannot be read: {name or ''} {first_line(cause)}"
    if "DTSTART" not in event:
        return "has no DTSTART"
    for line in (line for name in _TIMES for line in _listed(event, name)):
        for moment in (each.dt for each in getattr(line, "dts", [line])):
            if isinstance(moment, datetime) and moment.tzinfo is None and (zone := line.params.get("TZID")):
                return f"is in the time zone {zone!r}, which the calendar does not define"
    return None


def _fault_in_rules(event: Any) -> str | None:
    for rule in _listed(event, "RRULE"):
        written, frequency = rule.to_ical().decode(), str(rule.get("FREQ", [""])[0]).upper()
        if _FINER_THAN_HOURS.search(written):
            return "repeats more often than hourly"
        # A rule that no day meets, such as every 30 February, is tried day by day until the year 9999.
        by_date = frequency in ("HOURLY", "DAILY") and {"BYMONTHDAY", "BYYEARDAY", "BYWEEKNO", "BYSETPOS"} & set(rule)
        if frequency not in _PERIODS or by_date or rule.get("INTERVAL", [1])[0] < 1:
            return f"repeats by a rule that is not supported: {written}"
    return None


def _ended_before(event: Any) -> float:
    """Returns a time by which the event has surely ended, judged by its dates plus two days for the time zone."""
    broken = {name for name, _ in event.errors}
    if broken & {"DTSTART", "RECURRENCE-ID", "RRULE", None} or "DTSTART" not in event or "RDATE" in event:
        return math.inf
    start = _midnight(event["DTSTART"].dt)
    length = 366 * DAY if broken & {"DTEND", "DURATION"} else _midnight(event.end) - start
    starts = [start, *(_midnight(each.dt) for each in _listed(event, "RECURRENCE-ID"))]
    for rule in _listed(event, "RRULE"):
        starts.append(max(map(_midnight, rule.get("UNTIL", [])), default=math.inf))
    return max(starts) + length + 2 * DAY


def _midnight(moment: date) -> float:
    return (moment.toordinal() - date(1970, 1, 1).toordinal()) * DAY


def _repeats(event: Any, horizon: float) -> float:
    """Estimates how many occurrences the event has from its first one until `horizon`.

    The iCalendar library steps through all of them, so this is the cost of reading the event.
    """
    total = 0.0
    for rule in _listed(event, "RRULE"):
        frequency = str(rule["FREQ"][0]).upper()
        end = min([horizon, *map(_midnight, rule.get("UNTIL", []))])
        periods = max(end - _midnight(event["DTSTART"].dt), 0) / _PERIODS[frequency] / rule.get("INTERVAL", [1])[0]
        occurrences = periods * _days_per_period(rule, frequency) * len(rule.get("BYHOUR", [0]))
        total += min([occurrences, *(count for count in rule.get("COUNT", []) if count > 0)])
    return total


def _days_per_period(rule: Any, frequency: str) -> int:
    """Returns the most days that a recurrence rule can select in one of its periods, such as a week."""
    weekdays = len(rule.get("BYDAY", []))
    if frequency == "WEEKLY":
        return weekdays or 1
    if frequency not in ("MONTHLY", "YEARLY"):
        return 1
    if "BYYEARDAY" in rule:
        return len(rule["BYYEARDAY"])
    in_a_month = len(rule.get("BYMONTHDAY", [])) or 5 * weekdays or 7 * len(rule.get("BYWEEKNO", []))
    months = 1 if frequency == "MONTHLY" else len(rule.get("BYMONTH", [])) or (12 if in_a_month else 1)
    return months * (in_a_month or 1)


def _give_own_uids(events: list[Any]) -> None:
    """Gives separate events separate UIDs.

    Some exports give all of a person's shifts one UID, and the library would keep only one of those shifts.
    """
    by_uid = defaultdict(list)
    for event in events:
        by_uid[str(event.get("UID"))].append(event)
    for uid, alike in by_uid.items():
        if not any("RECURRENCE-ID" in each for each in alike) and len({each.get("SEQUENCE") for each in alike}) == 1:
            for number, event in enumerate(alike):
                event["UID"] = f"{uid}/{number}"


def _only_guest(event: Any) -> Guest | None:
    """Returns the event's only guest, or None.

    Google lists the organizer among the guests, so the organizer counts only if nobody else is invited.
    """
    guests = [each for each in _listed(event, "ATTENDEE") if each.params.get("PARTSTAT") != "DECLINED"]
    guests = [each for each in guests if each.lower() != event.get("ORGANIZER", "").lower()] or guests
    if len(guests) != 1:
        return None
    return Guest(str(guests[0].params.get("CN", "")), re.sub(r"(?i)^mailto:", "", guests[0].strip()))
