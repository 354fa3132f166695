"""Who is on duty when: an override, else a shift, else the rotation, else the fallback."""

import math
import time
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from functools import lru_cache
from itertools import chain
from typing import NamedTuple
from zoneinfo import ZoneInfo

from alerting.rota.document import RotaOptions, Shift, fold_name
from alerting.rota.formats import read_rota
from exporter.errors import ConfigError
from exporter.settings import DAY

NEXT_IN_TURN = "next"
_LOOK_AHEAD = 366 * DAY
_STRETCH = 30 * DAY
"""How long a calendar's occurrences are used before they are worked out anew."""


class Person(NamedTuple):
    name: str
    handle: str


class Duty(NamedTuple):
    """From `start` up to, but not including, `end`."""

    start: float
    end: float
    person: Person | None
    source: str


class Rota:
    def __init__(self, text: str, origin: str, timezone: ZoneInfo, options: RotaOptions | None = None) -> None:
        document, self._calendar = read_rota(text, origin, time.time() + _LOOK_AHEAD)
        if document.is_empty and (self._calendar is None or self._calendar.is_empty):
            raise ConfigError(f"{origin}: names nobody; give shifts, a rotation or a fallback")
        self._document = document.completed_by(options or RotaOptions())
        self._origin = origin
        self.timezone = self._document.timezone or (self._calendar and self._calendar.timezone) or timezone
        self.handles = self._document.people
        self._people = {fold_name(name): Person(name, handle) for name, handle in self._document.people.items()}
        # Both in order of precedence.
        self._overrides = [self._duty(override, "override") for override in self._document.overrides][::-1]
        self._listed = self._shifts()[::-1]
        self._events_from = lru_cache(maxsize=2)(self._read_events)
        # So that a fault of the calendar shows now, and not when somebody is to be mentioned.
        self._regular(time.time())

    def on_duty(self, now: float) -> Person | None:
        return self._duty_at(now, self._overrides + self._regular(now)).person

    def backup(self, now: float) -> Person | None:
        """Never the person on duty: while the named backup is, the next in turn stands in."""
        if not self._document.backup:
            return None
        on_duty = self.on_duty(now)
        candidates = chain(map(self._person, self._named_backup()), self._next_in_turn(now))
        return next((each for each in candidates if on_duty is None or each.handle != on_duty.handle), None)

    def duties(self, since: float, until: float) -> list[Duty]:
        """Without gaps or overlaps. The first starts at `since`, and the last runs to its own end."""
        found: list[Duty] = []
        dated = self._overrides + self._regular(since)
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
        # A calendar keeps those who have left.
        dated = [duty for duty in self._overrides + self._regular(now) if not self._calendar or duty.end > now]
        return {*map(self._person, names), *(duty.person for duty in dated if duty.person)}

    def _regular(self, now: float) -> list[Duty]:
        """The shifts that matter for a year from `now`, in order of precedence."""
        return self._events_from(now - now % _STRETCH) if self._calendar else self._listed

    def _read_events(self, since: float) -> list[Duty]:
        """Where events overlap, one that surely is a shift wins, and then the shorter, as a stand-in's is."""
        ranked = []
        # All-day events end at the handover, in any time zone.
        for event in self._calendar.events(since - 2 * DAY, since + _STRETCH + _LOOK_AHEAD) if self._calendar else ():
            known = next(filter(None, (self._people.get(fold_name(name)) for name in event.names)), None)
            person = known or Person(event.names[0], event.names[0])
            if known and "@" in known.name and event.says_on_call:
                person = known._replace(name=event.names[0])
            start, end = self._local(event.start).timestamp(), self._local(event.end).timestamp()
            doubtful = not (known or event.says_on_call)
            if start < end:
                ranked.append((doubtful, end - start, -start, Duty(start, end, person, "calendar")))
        return [duty for *_, duty in sorted(ranked)]

    def _named_backup(self) -> list[str]:
        backup = self._document.backup
        return [] if fold_name(backup) in ("", NEXT_IN_TURN) else [backup]

    def _next_in_turn(self, now: float) -> Iterator[Person]:
        """Those whose turns follow the present one. An override is a favour, and no turn."""
        regular = self._regular(now)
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
        """Turns are counted on the wall clock, so a handover keeps its hour across daylight saving."""
        if (rotation := self._document.rotation) is None:
            return
        first, every = self._local(rotation.start), timedelta(seconds=rotation.every)
        # Python adds and subtracts times of one zone as the wall clock shows them.
        about = max(0, (datetime.fromtimestamp(now, self.timezone) - first) // every)
        for turn in reversed(range(max(0, about - 2), about + 3)):
            start, end = ((first + number * every).timestamp() for number in (turn, turn + 1))
            yield Duty(start, end, self._person(rotation.who[turn % len(rotation.who)]), "rotation")

    def _shifts(self) -> list[Duty]:
        """By start. One with no end lasts until the next shift, or the rotation, begins."""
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
