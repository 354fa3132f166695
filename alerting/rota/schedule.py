"""Works out who is on duty at a given time: by an override, else a shift, else the rotation, else the fallback."""

import math
import time
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple
from zoneinfo import ZoneInfo

from alerting.rota.document import Person as Person
from alerting.rota.document import RotaDocument, RotaOptions, Shift, fold_name, read_document
from alerting.rota.shift_events import Event, LeftOut, ShiftFinder
from alerting.rota.spreadsheet import has_headings, read_spreadsheet
from exporter.errors import ConfigError
from exporter.settings import DAY

if TYPE_CHECKING:
    from alerting.rota.calendar import Calendar

NEXT_IN_TURN = "next"
_LOOK_AHEAD = 366 * DAY
_LOOK_BACK = 90 * DAY
"""How far back a calendar is read. Past events show who its people are, and how its shifts are titled."""
_STRETCH = 30 * DAY
"""How long a calendar's expanded events are cached before they are expanded again."""


class Duty(NamedTuple):
    """A period in which one person is on duty, from `start` up to, but not including, `end`."""

    start: float
    end: float
    person: Person | None
    source: str


class _CalendarShifts(NamedTuple):
    duties: list[Duty]
    """The calendar's shifts, in order of precedence."""
    left_out: list[LeftOut]
    faults: list[str]
    """What is wrong with each event that could be an upcoming shift but cannot be read."""


def _read_any_format(text: str, origin: str, horizon: float) -> tuple[RotaDocument, "Calendar | None"]:
    """Parses a rota in iCalendar, CSV, YAML or JSON. Returns the rota, and the calendar if it is in iCalendar format.

    `origin` names the file, URL or Variable. The format is recognised by its extension or by the content. `horizon` is
    the time up to which a calendar's repeating events must be readable.
    """
    opening = text.lstrip()[:20].upper()
    if opening.startswith(("<!DOCTYPE", "<HTML")):
        raise ConfigError(f"{origin} is a web page; use the link that exports iCalendar or CSV and needs no login")
    if opening.startswith("BEGIN:VCALENDAR") or origin.lower().endswith(".ics"):
        # Imported here, because its libraries take memory and few installations need them.
        from alerting.rota.calendar import Calendar

        return RotaDocument(), Calendar(text, origin, horizon)
    if origin.lower().endswith((".csv", ".tsv")) or has_headings(text):
        shifts, handles = read_spreadsheet(text, origin)
        return RotaDocument().model_copy(update={"shifts": shifts, "people": handles}), None
    return read_document(text, origin), None


class Rota:
    def __init__(self, text: str, origin: str, timezone: ZoneInfo, options: RotaOptions | None = None) -> None:
        document, self._calendar = _read_any_format(text, origin, time.time() + _LOOK_AHEAD)
        if document.is_empty and (self._calendar is None or self._calendar.is_empty):
            raise ConfigError(f"{origin}: names nobody; give shifts, a rotation or a fallback")
        self._document = document.completed_by(options or RotaOptions())
        self._origin = origin
        self.timezone = self._document.timezone or (self._calendar and self._calendar.timezone) or timezone
        self.handles = self._document.people
        self._people = {fold_name(name): Person(name, handle) for name, handle in self._document.people.items()}
        # In both lists, the first entry that covers a moment wins.
        self._overrides = [self._duty(override, "override") for override in self._document.overrides][::-1]
        self._listed = self._shifts()[::-1]
        self._events_from = lru_cache(maxsize=2)(self._read_events)
        self._check_calendar(time.time())

    def on_duty(self, now: float) -> Person | None:
        return self._duty_at(now, self._overrides + self._regular_shifts(now)).person

    def backup(self, now: float) -> Person | None:
        """Returns who is paged if the person on duty does not acknowledge, or None if there is no backup.

        It is never the person on duty: while the named backup is on duty, the person with the next turn is the backup.
        """
        if not self._document.backup:
            return None
        on_duty = self.on_duty(now)
        candidates = chain(map(self._person, self._named_backup()), self._next_in_turn(now))
        return next((each for each in candidates if on_duty is None or each.handle != on_duty.handle), None)

    def duties(self, since: float, until: float) -> list[Duty]:
        """Returns the duties in a period, without gaps or overlaps.

        The first starts at `since`, and the last runs to its own end, even past `until`.
        """
        found: list[Duty] = []
        dated = self._overrides + self._regular_shifts(since)
        while since < until:
            duty = self._duty_at(since, dated)
            if found and (found[-1].person, found[-1].source) == (duty.person, duty.source):
                duty = duty._replace(start=found.pop().start)
            found.append(duty)
            since = duty.end
        return found

    def people(self) -> set[Person]:
        rotation, fallback = self._document.rotation, self._document.fallback
        names = [*(rotation.who if rotation else ()), *([fallback] if fallback else ()), *self._named_backup()]
        now = time.time()
        # The past events of a calendar may name people who have left.
        dated = [duty for duty in self._overrides + self._regular_shifts(now) if not self._calendar or duty.end > now]
        return {*map(self._person, names), *(duty.person for duty in dated if duty.person)}

    def left_out(self, since: float, until: float) -> list[LeftOut]:
        """Returns the calendar's events in this period that were not taken as shifts, each with the reason."""
        return [each for each in self._calendar_at(since).left_out if each.end > since and each.start < until]

    def unreadable_events(self, now: float) -> list[str]:
        """Returns an error text for each current or upcoming calendar event whose times cannot be read.

        None of these events looks like a shift, because the calendar would have been refused if one did.
        """
        return [each.fault for each in self._calendar.unreadable if each.ended_before > now] if self._calendar else []

    def _regular_shifts(self, now: float) -> list[Duty]:
        """Returns the shifts from the rota's calendar or list, without overrides, for at least the year after `now`.

        They are in order of priority: where two overlap, the earlier in the result applies.
        """
        return self._calendar_at(now).duties if self._calendar else self._listed

    def _calendar_at(self, now: float) -> _CalendarShifts:
        return self._events_from(now - now % _STRETCH)

    def _check_calendar(self, now: float) -> None:
        """Raises for a faulty calendar when it is loaded, so that the fault does not first show during a page."""
        duties, left_out, faults = self._calendar_at(now)
        if faults:
            raise ConfigError(f"{self._origin}: {faults[0]}")
        if left_out and not (duties or self._document.fallback):
            example = left_out[-1]
            raise ConfigError(
                f"{self._origin}: no event reads as a shift. {example.title[:60]!r} was left out: {example.reason}."
                " Write a shift as `On call: NAME`, and list NAME under rota.people"
            )

    def _read_events(self, since: float) -> _CalendarShifts:
        if self._calendar is None:
            return _CalendarShifts([], [], [])
        events = [
            Event(start, end, each.title, each.guest, each.out_of_office)
            for each in self._calendar.events(since - _LOOK_BACK, since + _STRETCH + _LOOK_AHEAD)
            if (start := self._local(each.start).timestamp()) < (end := self._local(each.end).timestamp())
        ]
        other_names = filter(None, [self._document.fallback, *self._named_backup()])
        finder = ShiftFinder(events, self._people.values(), other_names, self._calendar.name)
        shifts, left_out = finder.classify()
        # At equal priority the shorter shift wins, because that is how a stand-in is entered.
        shifts.sort(key=lambda each: (each.priority, each.start - each.end, each.start, each.person), reverse=True)
        coming = (each for each in self._calendar.unreadable if each.ended_before > time.time())
        faults = [each.fault for each in coming if finder.could_be_a_shift(each.title, each.guest)]
        return _CalendarShifts(
            [Duty(each.start, each.end, each.person, "calendar") for each in shifts], left_out, faults
        )

    def _named_backup(self) -> list[str]:
        backup = self._document.backup
        return [] if fold_name(backup) in ("", NEXT_IN_TURN) else [backup]

    def _next_in_turn(self, now: float) -> Iterator[Person]:
        """Yields the people whose turns follow the current one, in order. An override does not count as a turn."""
        regular = self._regular_shifts(now)
        duty = self._duty_at(now, regular)
        while duty.end < now + _LOOK_AHEAD:
            duty = self._duty_at(duty.end, regular)
            if duty.person:
                yield duty.person

    def _duty_at(self, now: float, dated: list[Duty]) -> Duty:
        interrupted_at = math.inf
        for duty in (*dated, *self._turns_around(now)):
            if duty.start <= now < duty.end:
                return duty._replace(start=now, end=min(duty.end, interrupted_at))
            if duty.start > now:
                interrupted_at = min(interrupted_at, duty.start)
        fallback = self._document.fallback
        return Duty(now, interrupted_at, self._person(fallback) if fallback else None, "fallback" if fallback else "")

    def _turns_around(self, now: float) -> Iterator[Duty]:
        """Yields the rotation's turns near `now`.

        Turns are counted in local time, so that a handover keeps its hour across daylight saving.
        """
        if (rotation := self._document.rotation) is None:
            return
        first, every = self._local(rotation.start), timedelta(seconds=rotation.every)
        # Python adds and subtracts times of one zone as the wall clock shows them.
        about = max(0, (datetime.fromtimestamp(now, self.timezone) - first) // every)
        for turn in reversed(range(max(0, about - 2), about + 3)):
            start, end = ((first + number * every).timestamp() for number in (turn, turn + 1))
            yield Duty(start, end, self._person(rotation.who[turn % len(rotation.who)]), "rotation")

    def _shifts(self) -> list[Duty]:
        """Returns the rota's listed shifts, sorted by start.

        A shift with no end lasts until the next shift, or the rotation, begins.
        """
        shifts = sorted((self._duty(shift, "shift") for shift in self._document.shifts), key=lambda duty: duty.start)
        rotation = self._document.rotation
        rotation_start = self._local(rotation.start).timestamp() if rotation else math.inf
        closed = []
        for shift, following in zip(shifts, [*(later.start for later in shifts[1:]), math.inf], strict=False):
            if following == shift.start:
                raise self._fault(shift, "two shifts begin then; make one of them an override")
            if shift.end == math.inf:
                if shift.start >= rotation_start:
                    raise self._fault(shift, "it interrupts the rotation, so it needs a `to`")
                shift = shift._replace(end=min(following, rotation_start))
            closed.append(shift)
        return closed

    def _duty(self, shift: Shift, source: str) -> Duty:
        end = math.inf
        if shift.to:
            # A last day counts in full: up to the handover on the day after.
            end = self._local(shift.to if isinstance(shift.to, datetime) else shift.to + timedelta(days=1)).timestamp()
        duty = Duty(self._local(shift.start).timestamp(), end, self._person(shift.who), source)
        if duty.end <= duty.start:
            raise self._fault(duty, "`to` must be after `from`")
        return duty

    def _local(self, moment: date | datetime) -> datetime:
        if not isinstance(moment, datetime):
            return datetime.combine(moment, self._document.handover, self.timezone)
        return moment.astimezone(self.timezone) if moment.tzinfo else moment.replace(tzinfo=self.timezone)

    def _person(self, who: str) -> Person:
        return self._people.get(fold_name(who), Person(who, who))

    def _fault(self, duty: Duty, cause: str) -> ConfigError:
        start = datetime.fromtimestamp(duty.start, self.timezone)
        return ConfigError(f"{self._origin}: the {duty.source} from {start:%Y-%m-%d %H:%M}: {cause}")
