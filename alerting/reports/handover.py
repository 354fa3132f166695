"""The handover note, which shows the person coming on duty what is open and what happened in the last shift."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from alerting.hours import NEVER
from alerting.incidents.incident import key_of
from alerting.inventory import Inventory
from alerting.overview import Overview, WhoIsPaged
from alerting.reports.hourly import problem_item
from alerting.review.attendance import read_attendance
from alerting.review.figures import figures_of
from alerting.review.history import History
from alerting.review.wording import figure_lines
from alerting.rota.schedule import Person
from alerting.routes import Route, Routes
from alerting.settings import AlertingSettings
from alerting.silences import Silence
from alerting.store.state import State
from alerting.templates.renderer import Draft
from exporter.evaluation import Evaluation
from exporter.problems import kinds
from exporter.problems.kind import Severity
from exporter.problems.problem import Problem
from exporter.settings import DAY

_RECORD = "shift"
_LAST_MENTION = "handover mention"


class SeenShift(NamedTuple):
    """The current shift of one route, as the service last saw it."""

    handle: str
    """The chat handle of the person on duty. Empty while nobody is on duty."""
    began: float
    covers_from: float
    """The start of the period that the handover note covers.

    That is the start of the previous shift, or earlier if that shift got no note.
    """
    note_due: bool = False
    waits_for_hours: bool = False


class Handover:
    """Drafts the handover notes.

    Routes with the same channel and the same person on duty share one note. A person who gets several notes is
    mentioned in only one.
    """

    def __init__(self, settings: AlertingSettings, routes: Routes, secrets: Collection[str]) -> None:
        self._settings, self._routes, self._secrets = settings, routes, secrets

    def due(self, evaluation: Evaluation, overview: Overview, state: State, just_paged: Collection[str]) -> list[Draft]:
        now, notes = state.now, []
        shifts = {route: self._current_shift(route, state) for route in self._routes if route.rota and route.rota.rota}
        for (channel, person), routes in self._by_channel_and_person(
            [each for each in shifts if shifts[each].note_due], now
        ).items():
            if all(shifts[route].waits_for_hours and not route.may_mention(now) for route in routes):
                continue
            since = min(shifts[route].covers_from for route in routes)
            news = [route for route in routes if self._contents([route], evaluation, overview, state, now, since)]
            mention = any(route.may_mention(now) for route in news)
            waits = not mention and any(route.hours != NEVER for route in news)
            for route in routes:
                shift = shifts[route]._replace(note_due=waits and route in news, waits_for_hours=waits)
                state.put(_RECORD, route.name, shift)
            if news and not waits:
                # A note that waited for its route's hours can follow one that has already mentioned this person.
                began = min(shifts[route].began for route in news)
                was_mentioned = person is not None and began <= state.get(_LAST_MENTION, person.handle, -1) <= now
                context = self._contents(news, evaluation, overview, state, now, since)
                context |= {"on_duty": person, "mention": mention and not was_mentioned}
                notes.append(Draft(f"handover-{now}@{routes[0].name}", "handover", context, route=channel.name))
        notes = _one_mention_each(notes, just_paged)
        for note in (note for note in notes if note.context["mention"]):
            state.put(_LAST_MENTION, note.context["on_duty"].handle, now)
        return notes

    def by_hand(self, evaluation: Evaluation, overview: Overview, state: State | None, now: float) -> Iterator[Draft]:
        """Yields the handover notes that somebody asked for. They cover the previous shift too, and mention nobody."""
        for (channel, person), routes in self._by_channel_and_person(list(self._routes), now).items():
            shifts = [shift for route in routes if state and (shift := _stored(route, state))]
            since = min((shift.covers_from for shift in shifts), default=now - DAY)
            if contents := self._contents(routes, evaluation, overview, state, now, since):
                context = contents | {"on_duty": person, "mention": False}
                yield Draft(f"handover-by-hand-{now}@{routes[0].name}", "handover", context, route=channel.name)

    def _current_shift(self, route: Route, state: State) -> SeenShift:
        person, last = route.on_duty(state.now), _stored(route, state)
        handle = person.handle if person else ""
        if last and last.handle == handle:
            return last
        if last is None:
            # Date the first shift from the service's start, since incidents can open before all sources are read.
            attendance = read_attendance(state)
            began = max(attendance.first, state.now - DAY) if attendance else state.now
            shift = SeenShift(handle, began, began)
        else:
            got_no_note = last.note_due or not last.handle
            shift = SeenShift(handle, state.now, last.covers_from if got_no_note else last.began, note_due=bool(person))
        state.put(_RECORD, route.name, shift)
        return shift

    def _by_channel_and_person(
        self, routes: Sequence[Route], now: float
    ) -> dict[tuple[Route, Person | None], list[Route]]:
        grouped = defaultdict(list)
        for route in routes:
            grouped[self._routes.channel_of(route), route.on_duty(now)].append(route)
        return grouped

    def _contents(
        self,
        routes: Sequence[Route],
        evaluation: Evaluation,
        overview: Overview,
        state: State | None,
        now: float,
        since: float,
    ) -> dict[str, Any]:
        """Returns the template context of the note for these routes. It is empty if there is nothing to report."""
        answers, inventory = overview.of(evaluation, now), Inventory.read(state).updated(evaluation)
        problems = [each for each in evaluation.problems if answers[each.id].paging.route in routes]
        sections = self._problem_sections(problems, answers, now)
        # A maintenance window is listed only while it is in effect.
        silences = (each for each in overview.silences(now) if each.id is not None or each.starts <= now)
        sections["silences"] = [_silence_view(each, now) for each in silences if self._affects(each, routes, inventory)]
        past = _the_past_shift(History.read(state, self._routes, since) if state else None, routes, since)
        sections |= {"ended": past["ended"], "notes": past["notes"]}
        happened = past["figures"]
        return (
            sections | {"figures": happened, "since": since, "now": now} if happened or any(sections.values()) else {}
        )

    def _problem_sections(
        self, problems: Sequence[Problem], answers: Mapping[str, WhoIsPaged], now: float
    ) -> dict[str, list[Any]]:
        ours = {problem.id for problem in problems}
        by_key = defaultdict(list)
        for problem in problems:
            if problem.cause is None or problem.kind is kinds.AT_RISK:
                by_key[key_of(problem)].append(problem)
        sections: dict[str, list[Any]] = {"open": [], "at_risk": [], "paused": [], "to_know": []}
        for first, *others in by_key.values():
            if first.severity is Severity.INFO:
                section = "paused" if first.kind is kinds.PAUSED else "to_know"
            else:
                section = "at_risk" if first.kind is kinds.AT_RISK else "open"
            sections[section].append(problem_item([first, *others], answers[first.id], now, self._secrets))
        held_up = (each.subject for each in problems if each.cause not in ours and key_of(each) not in by_key)
        sections["held_up"] = [{"name": subject} for subject in dict.fromkeys(held_up)]
        return sections

    def _affects(self, silence: Silence, routes: Sequence[Route], inventory: Inventory) -> bool:
        affected = {self._routes.of(labels) for labels in inventory.matched_by(silence.match)} or {self._routes.top}
        return not affected.isdisjoint(routes)


def _one_mention_each(notes: Sequence[Draft], just_paged: Collection[str]) -> list[Draft]:
    """Returns the handover notes with repeated mentions turned off, so that nobody is notified twice.

    A person with several notes is mentioned in the one with the most open problems. The people named in `just_paged`
    are not mentioned at all.
    """
    awake, result = set(just_paged), []
    for note in sorted(notes, key=lambda note: -len(note.context["open"])):
        person = note.context["on_duty"]
        mention = note.context["mention"] and person is not None and person.name not in awake
        awake |= {person.name} if mention else set()
        result.append(note._replace(context={**note.context, "mention": mention}))
    return result


def _stored(route: Route, state: State) -> SeenShift | None:
    stored = state.get(_RECORD, route.name)
    return SeenShift(*stored) if stored else None


def _note_views(history: History, routes: Collection[str], since: float) -> list[dict[str, object]]:
    """Returns the notes that people wrote on these routes' incidents, as template variables, newest first.

    A note is included if its incident is still open, or if it was written at or after `since`.
    """
    subjects = defaultdict(list)
    for incident in (each for each in history.incidents.values() if each.route in routes):
        for note in incident.notes:
            if incident.ended is None or note.at >= since:
                subjects[note].append(incident.subject)
    return [
        {"by": note.by, "text": note.text, "about": [{"name": name} for name in dict.fromkeys(subjects[note])]}
        for note in sorted(subjects, key=lambda note: -note.at)
    ]


def _silence_view(silence: Silence, now: float) -> dict[str, object]:
    starts = silence.starts if silence.starts > now else None
    return {
        "of": str(silence.match),
        "by": silence.by,
        "reason": silence.reason,
        "starts": starts,
        "until": silence.ends,
    }


def _the_past_shift(history: History | None, routes: Sequence[Route], since: float) -> dict[str, Any]:
    if history is None:
        return {"ended": [], "notes": [], "figures": []}
    names = [route.name for route in routes]
    figures = figures_of(history, since, routes=names)
    ended = [{"name": each.subject} for each in figures.incidents if each.ended]
    lines = figure_lines(figures) if figures.opened or figures.pages or ended else []
    return {"ended": ended, "notes": _note_views(history, names, since), "figures": lines}
