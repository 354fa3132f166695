"""Handles the web UI's buttons, such as Acknowledge and Silence. They call the same functions as chat commands do."""

import logging
from collections.abc import Callable
from functools import partial
from math import isfinite
from typing import NamedTuple

from flask import Blueprint, request
from werkzeug import Response

from airflow_oncall.config import Config
from airflow_oncall.web.addresses import addresses
from airflow_oncall.web.login import person_acting
from airflow_oncall.web.rendering import LENGTHS, Renderer, redirect_with_message
from airflow_oncall.web.situation import Situation
from airflow_oncall.web.stored import StoredState
from alerting.dismissal import dismiss_runs_of
from alerting.dispatch.taking import incidents_to_take
from alerting.incidents.commands import LONGEST_REMARK, acknowledge, unacknowledge
from alerting.incidents.incident import Incident
from alerting.incidents.lookup import NoSuchIncident, incidents_called
from alerting.incidents.notes import as_one_line, assign
from alerting.noting import note_about
from alerting.people import people_of_channel, person_called
from alerting.rota.document import Person, fold_name
from alerting.silences import end_silence, silence_dags_of
from alerting.store.backend import StateError
from alerting.store.records import Records, editing
from alerting.store.state import State
from exporter.errors import OncallError
from exporter.problems.failed_runs import OldFailedRuns, RunsToClear
from exporter.problems.kind import About, Severity
from exporter.problems.problem import Problem
from exporter.words import count, duration, some_of

log = logging.getLogger(__name__)

STEP_LAG = 10.0
"""For how many seconds the web UI may show a problem before the alerting service has opened its incident."""
_NAMED = 3
_LARGEST_ID = 2**31 - 1


class Offer(NamedTuple):
    """The buttons to show on a problem's web page."""

    acknowledge: bool = False
    """Whether to show the buttons that acknowledge and snooze."""
    unacknowledge: bool = False
    people: tuple[Person, ...] = ()
    """The people to whom the problem can be assigned."""
    note: bool = False
    silence: bool = False
    old_runs: int = 0
    """How many old failed runs the Dismiss button would stop listing. With 0, the button is not shown."""


def offer_for(problem: Problem, situation: Situation) -> Offer:
    old_runs = len(problem.details.old_runs) if isinstance(problem.details, RunsToClear | OldFailedRuns) else 0
    incident, records = situation.incident_of(problem), situation.records
    if incident is None or not incident.unresolved:
        return Offer(old_runs=old_runs)
    try:
        takeable = incidents_to_take(records.ledger, records.threads, problem.id)
    except OncallError:
        # A symptom is acknowledged through its cause.
        takeable = []
    take, route = bool(takeable) and problem.severity is not Severity.INFO, situation.answers[problem.id].paging.route
    return Offer(
        acknowledge=take,
        unacknowledge=any(each.taken(situation.now) for each in takeable),
        people=tuple(sorted(people_of_channel(situation.routes, route))) if take and route.chat else (),
        note=True,
        silence=problem.kind.about is About.DAG and problem.severity is not Severity.INFO,
        old_runs=old_runs,
    )


class Buttons:
    def __init__(self, config: Config, renderer: Renderer, stored: StoredState) -> None:
        self._secrets, self._renderer, self._stored = config.secrets(), renderer, stored

    def blueprint(self) -> Blueprint:
        buttons = Blueprint("buttons", __name__)
        actions = {
            "acknowledge": _Press.acknowledge,
            "snooze": _Press.snooze,
            "unacknowledge": _Press.unacknowledge,
            "assign": _Press.assign,
            "note": _Press.note,
            "silence": _Press.silence,
            "dismiss": _Press.dismiss,
            "end-silence": _Press.end_silence,
        }
        for name, action in actions.items():
            buttons.add_url_rule(f"/do/{name}", name, partial(self._carry_out, action), methods=["POST"])
        return buttons

    def _carry_out(self, action: Callable[["_Press"], str]) -> Response:
        person, situation, to = person_acting(), self._renderer.situation(), addresses()
        problem_id = request.form.get("problem", "")
        back = to.problem(problem_id) if problem_id else to.silences()
        try:
            with self._stored.changing() as state:
                message = action(_Press(state, situation, _rota_name(person, situation), self._secrets))
        except OncallError as error:
            gone = isinstance(error, NoSuchIncident)
            return self._renderer.page(
                "refused.html",
                situation,
                503 if isinstance(error, StateError) else 400,
                heading="Nothing was changed",
                why="This problem has no open incident now." if gone else f"{str(error)[:1].upper()}{str(error)[1:]}.",
                typed=request.form.get("text", ""),
                back=back,
            )
        log.info("%s, in the web UI: %s", person, message)
        # A problem whose runs were all dismissed has no page any more.
        return redirect_with_message(message, to.top if action is _Press.dismiss else back)


class _Press:
    """One press of a button in the web UI, with a method for each button.

    A method returns the confirmation to show to the user, or raises an OncallError that says why nothing changed.
    """

    def __init__(self, state: State, situation: Situation, by: str, secrets: set[str]) -> None:
        self._state, self._situation, self._by, self._secrets = state, situation, by, secrets
        self._problem_id, self._text = request.form.get("problem", ""), request.form.get("text", "")
        shown = request.form.get("shown", state.now, type=float)
        self._known_until = (shown if isfinite(shown) else state.now) + STEP_LAG
        """Acknowledge, snooze, assign and undo skip incidents opened after this time, as those were not on screen."""

    def acknowledge(self) -> str:
        return f"You have it: {self._acknowledge(until=None)}."

    def snooze(self) -> str:
        seconds = self._length()
        return f"Snoozed for {duration(seconds)}: {self._acknowledge(self._state.now + seconds)}."

    def unacknowledge(self) -> str:
        with editing(self._state) as records:
            if not (taken := [each for each in self._selected_incidents(records) if each.taken(self._state.now)]):
                raise OncallError("nobody has acknowledged or snoozed this")
            unacknowledge(records.ledger, taken, self._by)
        return f"Nobody has it now: {_titles(taken)}."

    def assign(self) -> str:
        routes = self._situation.routes
        with editing(self._state) as records:
            incidents = self._selected_incidents(records)
            people = people_of_channel(routes, routes.of(incidents[0].labels))
            person = person_called(people, request.form.get("person", ""))
            assign(records.ledger, incidents, self._by, *person)
        return f"Assigned to {person.name}: {_titles(incidents)}."

    def note(self) -> str:
        subject = request.form.get("subject", "")
        incidents = note_about(self._state, subject, self._by, self._text, self._secrets, self._problem_id)
        return f"Noted: {_titles(incidents)}."

    def silence(self) -> str:
        seconds = self._length()
        with editing(self._state) as records:
            incidents = incidents_called(records.ledger, self._problem_id)
        silence_dags_of(self._state, incidents, self._by, self._state.now + seconds, self._text, self._secrets)
        return f"{incidents[0].subject} is silenced for {duration(seconds)}. The DAGs that it holds up are not."

    def dismiss(self) -> str:
        with editing(self._state) as records:
            runs = dismiss_runs_of(records, self._situation.evaluation, {request.form.get("subject", "")})
        return f"Dismissed {count(len(runs), 'old run')}, still failed in Airflow. The list updates in a few seconds."

    def end_silence(self) -> str:
        number = request.form.get("silence", 0, type=int)
        if not 0 < number <= _LARGEST_ID:
            raise OncallError("there is no such silence")
        end_silence(self._state, number)
        return f"Silence {number} has ended."

    def _acknowledge(self, until: float | None) -> str:
        remark = as_one_line(self._text, self._secrets, "remark", LONGEST_REMARK) if self._text.strip() else ""
        with editing(self._state) as records:
            incidents = self._selected_incidents(records)
            acknowledge(records.ledger, incidents, self._by, until, remark, self._known_until)
        left = any(not records.ledger.incidents[each.id].taken(self._state.now) for each in incidents)
        return _titles(incidents) + (", except for what has failed since you loaded the page" if left else "")

    def _selected_incidents(self, records: Records) -> list[Incident]:
        incidents = incidents_to_take(records.ledger, records.threads, self._problem_id)
        if not (known := [each for each in incidents if each.opened <= self._known_until]):
            raise OncallError("this is a new incident, which opened after you loaded the page; look at it first")
        return known

    def _length(self) -> float:
        if (seconds := LENGTHS.get(request.form.get("for", ""))) is None:
            raise OncallError(f"choose one of these lengths: {', '.join(LENGTHS)}")
        return seconds


def _rota_name(login: str, situation: Situation) -> str:
    """Returns a signed-in user's name as the on-call rota spells it, or `login` if the user is on no rota.

    This lets one person's pages and acknowledgements be counted under one name. Being on a rota grants no rights here.
    """
    people = {each for route in situation.routes for each in people_of_channel(situation.routes, route)}
    same = (each.name for each in people if fold_name(login) in map(fold_name, (each.name, each.handle.lstrip("@"))))
    return min(same, default=login)


def _titles(incidents: list[Incident]) -> str:
    return some_of(list(dict.fromkeys(each.title for each in incidents)), _NAMED, "; ")
