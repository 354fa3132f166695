"""Decides which events of a calendar are on-call shifts, and whose.

Teams keep meetings and absences in the same calendar, and no list of words could name them all. So an event is a shift
only in one of three cases:

1. It names a known person, in its title or as its only guest, and says nothing else but "on call".
2. It names a known person, and its other words are those that this calendar usually puts in a shift's title.
3. Its title is an unknown name, and some event with that name lasts hours and lies in no other shift. Without
   "on call" the name could be any word, so it then counts only if this calendar's shifts are mostly just names.

A known person's shift always wins over that of an unknown name.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from alerting.rota.document import Person, fold_name
from exporter.settings import DAY, HOUR

SHORTEST_TURN = 4 * HOUR
LONGEST_TURN = 31 * DAY
USUAL_SHARE = 0.25
"""The threshold for a title's wording to count as a usual way of writing a shift.

Its events must last at least this share of the time that the commonest wording's events last.
"""

_ADDRESS = r"[\w.+'-]+@[\w-]+(?:\.[\w-]+)+"
# An emoji counts as a word, because it can mark a holiday.
_WORD = re.compile(rf"{_ADDRESS}|\w+|[^\w\s.,:;()\[\]<>|/'’\"@–—-]")
_ON_CALL = r"on[ -]?call|on[ -]duty"
_ON_CALL_WORDS = re.compile(rf"(?<!\S)({_ON_CALL}|duty)(?!\S)")
_LEVEL = re.compile(r"\[L(\d{1,3})\] *", re.IGNORECASE)
"""Matches the layer that Grafana OnCall puts in a title, such as `[L1]`."""
_OPSGENIE = re.compile(r"(.+?)(?: \(\w+\))? is on[ -]call for .*", re.IGNORECASE)
_PAGERDUTY = re.compile(r"on call [–—-] (.+?) [–—-] .*", re.IGNORECASE)
_LABELLED = re.compile(rf"\[?(?:{_ON_CALL}|duty)(?:\]| ?:| [–—-]| (?=\()) *\(?(.+?)\)?", re.IGNORECASE)
_NAME_FIRST = re.compile(rf"(.+?) (?:is |[:–—-] )?[(\[]?(?:{_ON_CALL})[)\]]?", re.IGNORECASE)
_NAME_LAST = re.compile(rf"(?:{_ON_CALL}) (.+)", re.IGNORECASE)
_COULD_BE_A_NAME = re.compile(r"@[\w.=/+-]+:[\w.:-]+|@?[\w.,'’-]+( [\w.,'’-]+){0,3}")

Words = tuple[str, ...]


class Guest(NamedTuple):
    name: str
    address: str


class Event(NamedTuple):
    start: float
    end: float
    title: str
    guest: Guest | None
    """The only guest, if there is just one."""
    out_of_office: bool = False


class ShiftEvent(NamedTuple):
    start: float
    end: float
    person: Person
    priority: tuple[bool, int]
    """Whether the person is known, and the layer. Of two overlapping shifts, the higher priority wins."""


class LeftOut(NamedTuple):
    start: float
    end: float
    title: str
    reason: str


class _Title(NamedTuple):
    subject: str
    """The title without its layer and without the words that say "on call"."""
    level: int = 0
    says_on_call: bool = False
    is_labelled: bool = False
    """True if the title has the form `On call: NAME`."""
    is_name_first: bool = False
    """True if the title has the form `NAME on duty`."""
    is_exported: bool = False
    """True if the title has the form that a paging service exports. Such a calendar holds nothing but shifts."""


class _Reading(NamedTuple):
    """The person that a calendar event's title or guest names, if any, and the title's remaining words."""

    level: int
    person: Person | None
    other_words: Words
    stranger: Person | None
    """The person that the title would name if it is the name of somebody unknown. None if it cannot be one."""
    says_on_call: bool

    @property
    def is_plain_shift(self) -> bool:
        return self.person is not None and not self.other_words

    @property
    def wording(self) -> Words:
        return tuple("#" if word.isdigit() else word for word in self.other_words)


def _words(text: str) -> Words:
    return tuple(_WORD.findall(fold_name(text)))


def _parse_title(title: str) -> _Title:
    layer = _LEVEL.match(title)
    text, level = (title[layer.end() :], int(layer[1])) if layer else (title, 0)
    if found := _OPSGENIE.fullmatch(text) or _PAGERDUTY.fullmatch(text):
        return _Title(found[1], level, says_on_call=True, is_labelled=True, is_exported=True)
    if found := _LABELLED.fullmatch(text):
        return _Title(found[1], level, says_on_call=True, is_labelled=True)
    if found := _NAME_FIRST.fullmatch(text):
        return _Title(found[1], level, says_on_call=True, is_name_first=True)
    return _Title(text, level, says_on_call=bool(re.search(_ON_CALL, text, re.IGNORECASE)))


def _labelled_names(events: Sequence[Event]) -> set[str]:
    """Returns the names that appear in titles of the form `On call: NAME`.

    A name is left out if all its events are short and lie within a shift, as meetings do. A name in a title that
    a paging tool has exported is always kept.
    """
    titles = {text: _parse_title(text) for text in {event.title for event in events}}
    labelled = [(event, titles[event.title]) for event in events if titles[event.title].is_labelled]
    turns = [event for event, _ in labelled if event.end - event.start >= SHORTEST_TURN]
    names = {titles[event.title].subject for event in turns}
    for event, title in labelled:
        if title.subject not in names:
            middle = (event.start + event.end) / 2
            if title.is_exported or not any(turn.start <= middle < turn.end for turn in turns):
                names.add(title.subject)
    return names


class _Reader:
    """Finds the person in an event's title and guest."""

    def __init__(
        self, people: Iterable[Person], others: Iterable[str], calendar_name: str, events: Sequence[Event]
    ) -> None:
        self._listed = {_words(person.name): person for person in people}
        # Without `people`, the calendar's own `On call: NAME` makes a name known.
        labelled = set() if self._listed else _labelled_names(events)
        names = [*others, *sorted(filter(_COULD_BE_A_NAME.fullmatch, labelled))]
        self._known = {_words(name): Person(name, name) for name in names}
        self._known |= {_words(person.handle): person for person in self._listed.values()} | self._listed
        self._longest_name = max(map(len, self._known), default=1)
        self._team_words = set(_words(calendar_name))
        self.read = cache(self._read)

    def _read(self, text: str, guest: Guest | None) -> _Reading:
        title = _parse_title(text)
        words = _words(title.subject)
        person, rest = self._person_in(words)
        listed_guest = self._listed_guest(guest)
        stranger = None if person else self._stranger(title, guest, listed_guest)
        if guest and not person:
            person, rest = self._guest_as_person(title, guest, listed_guest)
        rest = tuple(_ON_CALL_WORDS.sub("", " ".join(rest)).split())
        if title.says_on_call and set(rest) <= self._team_words:
            rest = ()
        return _Reading(title.level, person, rest, stranger, title.says_on_call)

    def _person_in(self, words: Words) -> tuple[Person | None, Words]:
        """Returns the first known person or e-mail address in `words` (or None), and the remaining words."""
        for start, word in enumerate(words):
            for end in range(min(len(words), start + self._longest_name), start, -1):
                if person := self._known.get(words[start:end]):
                    return person, words[:start] + words[end:]
            if re.fullmatch(_ADDRESS, word):
                return Person(word, word), words[:start] + words[start + 1 :]
        return None, words

    def _listed_guest(self, guest: Guest | None) -> Person | None:
        person = guest and (self._listed.get(_words(guest.name)) or self._listed.get(_words(guest.address)))
        if guest and person and guest.name and "@" in person.name:
            return person._replace(name=guest.name)
        return person

    def _guest_as_person(self, title: _Title, guest: Guest, listed: Person | None) -> tuple[Person, Words]:
        words = _words(title.subject)
        own_words = {*_words(guest.name), *_words(guest.address.partition("@")[0])}
        if title.is_exported or (words and set(words) <= own_words):
            return Person(title.subject, listed.handle if listed else title.subject), ()
        name = guest.name or guest.address
        return listed or Person(name, name), tuple(word for word in words if word not in own_words)

    def _stranger(self, title: _Title, guest: Guest | None, listed_guest: Person | None) -> Person | None:
        name = title.subject
        if not self._listed and (found := _NAME_LAST.fullmatch(name)):
            name = found[1]
        if not _COULD_BE_A_NAME.fullmatch(name) or re.search(_ON_CALL, name, re.IGNORECASE):
            return None
        if guest and not (title.is_labelled or title.is_name_first):
            return None
        if listed_guest:
            return listed_guest._replace(name=name) if title.is_labelled else listed_guest
        # `people` lists every name that is not a handle itself, and no handle has a space.
        if self._listed and " " in name and not (title.is_labelled or title.is_name_first):
            return None
        return Person(name, name)


class ShiftFinder:
    def __init__(
        self, events: Sequence[Event], people: Iterable[Person], other_names: Iterable[str], calendar_name: str
    ) -> None:
        """Learns from `events` how this calendar writes its shifts.

        `other_names` are known people besides `people`. Each of these names is also the person's chat handle.
        """
        listed = list(people)
        self._reader = _Reader(listed, other_names, calendar_name, events)
        self._events = events
        plausible = [
            (event, reading)
            for event in events
            if not event.out_of_office and ((reading := self._read(event)).person or reading.stranger)
        ]
        self._turns = sorted(
            (event.start, event.end, reading.is_plain_shift)
            for event, reading in plausible
            if event.end - event.start <= LONGEST_TURN
        )
        own_turns = [(event, reading) for event, reading in plausible if reading.is_plain_shift or self._is_turn(event)]
        self._usual_wordings = _usual_wordings(own_turns)
        bare_names_count = self._titles_are_bare_names(own_turns, {person.handle for person in listed})
        self._strangers = {
            fold_name(reading.stranger.name)
            for _, reading in own_turns
            if reading.stranger and (reading.says_on_call or bare_names_count)
        }

    def classify(self) -> tuple[list[ShiftEvent], list[LeftOut]]:
        judged = [self._judge(event) for event in self._events]
        shifts = [each for each in judged if isinstance(each, ShiftEvent)]
        return shifts, sorted(each for each in judged if isinstance(each, LeftOut))

    def could_be_a_shift(self, title: str, guest: Guest | None) -> bool:
        """Whether an event whose time cannot be read looks like a shift, judged by its title and guest."""
        reading = self._reader.read(title, guest)
        if reading.person and reading.wording in self._usual_wordings:
            return True
        stranger = reading.stranger
        return bool(stranger and (_parse_title(title).is_labelled or fold_name(stranger.name) in self._strangers))

    def _read(self, event: Event) -> _Reading:
        return self._reader.read(event.title, event.guest)

    def _titles_are_bare_names(self, own_turns: Sequence[tuple[Event, _Reading]], listed: set[str]) -> bool:
        """Whether this calendar titles its shifts with just a name, so that an unknown name can count as a shift.

        True if such titles make up most of the shifts' hours, and nobody in `listed` (the handles of the rota's known
        people) has a shift. `own_turns` are the events that look like shifts.
        """
        balance = 0.0
        for event, reading in own_turns:
            person = reading.person if reading.wording in self._usual_wordings else None
            if person and person.handle in listed:
                return False
            if person or reading.stranger:
                is_bare = not (reading.says_on_call or (person and reading.other_words))
                balance += (event.end - event.start) * (1 if is_bare else -1)
        return balance > 0

    def _judge(self, event: Event) -> ShiftEvent | LeftOut:
        reading = self._read(event)
        if event.out_of_office:
            return LeftOut(event.start, event.end, event.title, "it is marked as out of office")
        if reading.person and reading.wording in self._usual_wordings:
            return ShiftEvent(event.start, event.end, reading.person, (True, reading.level))
        has_turns = reading.stranger and fold_name(reading.stranger.name) in self._strangers
        if reading.stranger and has_turns and not self._is_covered(event, by_longer_events=False):
            return ShiftEvent(event.start, event.end, reading.stranger, (False, reading.level))
        if reading.person:
            reason = f"it names {reading.person.name}, but does not read as a shift"
        else:
            reason = "it names no known person"
        return LeftOut(event.start, event.end, event.title, reason)

    def _is_turn(self, event: Event) -> bool:
        return event.end - event.start >= SHORTEST_TURN and not self._is_covered(event, by_longer_events=True)

    def _is_covered(self, event: Event, *, by_longer_events: bool) -> bool:
        """Whether most of the event's time lies within shifts, judged at three moments of the event.

        Normally only events that name a known person and say nothing else but "on call" count as shifts. With
        `by_longer_events`, so does any longer event that might be a shift.
        """
        length = event.end - event.start

        def is_covered_at(moment: float) -> bool:
            first = bisect_left(self._turns, moment - LONGEST_TURN, key=lambda turn: turn[0])
            last = bisect_right(self._turns, moment, key=lambda turn: turn[0])
            return any(
                moment < end and (is_plain or (by_longer_events and end - start > length))
                for start, end, is_plain in self._turns[first:last]
            )

        return sum(is_covered_at(event.start + share * length) for share in (0.25, 0.5, 0.75)) >= 2


def _usual_wordings(own_turns: Sequence[tuple[Event, _Reading]]) -> set[Words]:
    """Returns the wordings that this calendar usually puts beside the name in a shift's title.

    An example is `Layer 1 Rotation`. The empty wording, for a name alone, is always included.
    """
    seconds, people = defaultdict[Words, float](float), defaultdict[Words, set[str]](set)
    beside_an_address = set()
    for event, reading in own_turns:
        if reading.person:
            seconds[reading.wording] += event.end - event.start
            people[reading.wording].add(reading.person.handle)
            if re.search(_ADDRESS, event.title):
                beside_an_address.add(reading.wording)
    enough = USUAL_SHARE * max(seconds.values(), default=0)
    usual = {wording for wording in seconds if len(people[wording]) > 1 and seconds[wording] >= enough}
    # A rotation of one person, as a paging service exports it.
    return {(), *usual, *(beside_an_address if len(seconds) == 1 else ())}
