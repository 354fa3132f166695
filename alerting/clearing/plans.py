"""Stores, confirms and cancels the plans for clearing runs. Nothing here makes a request to Airflow."""

import logging
from collections.abc import Collection
from dataclasses import replace

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import ColumnElement, select

from alerting.clearing.plan import ACTIVE, EXPIRES_AFTER, Plan, Status, new_code
from alerting.dispatch.threads import Role
from alerting.incidents.notes import with_note
from alerting.routes import Routes
from alerting.settings import ActionSettings
from alerting.store.records import editing, load
from alerting.store.state import State
from alerting.store.tables import PlanRow
from alerting.templates.renderer import Draft, Renderer
from exporter.errors import OncallError
from exporter.words import duration, some_of

log = logging.getLogger(__name__)

_AS_JSON = TypeAdapter(Plan)
_UNDER_WAY = (Status.CONFIRMED, Status.RUNNING)
_NAMED_DAGS = 3


def find(state: State, code: str) -> Plan | None:
    return next(iter(_read(state, PlanRow.code == code)), None)


def active(state: State) -> list[Plan]:
    return _read(state, PlanRow.active.is_(True))


def under_way(state: State) -> list[Plan]:
    return [plan for plan in active(state) if plan.status in _UNDER_WAY]


def open_plans(state: State) -> list[Plan]:
    """Returns the plans that are being carried out, and those that can still be confirmed."""
    lately = _read(state, PlanRow.asked > state.now - EXPIRES_AFTER)
    return [*under_way(state), *(plan for plan in lately if plan.status is Status.SHOWN and plan.steps)]


def _read(state: State, condition: ColumnElement[bool]) -> list[Plan]:
    plans = []
    for row in state.session.scalars(select(PlanRow).where(condition).order_by(PlanRow.asked)):
        try:
            plans.append(_AS_JSON.validate_python(row.plan))
        except ValidationError:
            log.debug("plan %s in the state is garbled, and is ignored", row.code)
    return plans


class Plans:
    """Changes stored plans. Each change is saved in one transaction with the chat messages that report it."""

    def __init__(self, settings: ActionSettings, routes: Routes, renderer: Renderer, public_url: str | None) -> None:
        self._allowed, self._routes, self._renderer, self._public_url = settings.allowed, routes, renderer, public_url

    def why_forbidden(self, plan: Plan, *, chat_ids: Collection[str] = (), login: str = "") -> str:
        """Returns why this person may not confirm or cancel the plan, or "" if they may.

        The person is identified by chat id or login name, never by a display name, which anybody can choose.
        """
        keeper = self._routes.named(plan.route).rota
        people = keeper.rota.people() if keeper and keeper.rota else set()
        if self._allowed is not None:
            entitled, who = set(self._allowed), "those in `actions.allowed`"
        else:
            entitled = {each.handle for each in people} | {each.name for each in people if login}
            who = f"people on the rota for {plan.cause}" if people else "those in `actions.allowed`, which is not set,"
        return "" if _ids(entitled) & _ids([*chat_ids, login]) else f"only {who} may confirm or cancel a plan"

    def add(self, state: State, plan: Plan) -> Plan:
        """Stores a new plan and returns it. If its code is already in use, it gets another one."""
        while state.session.get(PlanRow, plan.code):
            plan = replace(plan, code=new_code())
        return self.put(state, plan)

    def confirm(self, state: State, plan: Plan, by: str) -> Plan:
        if plan.confirmed_by:
            raise OncallError(f"{plan.confirmed_by} has already confirmed plan {plan.code}")
        if plan.status is not Status.SHOWN or not plan.steps:
            raise OncallError(f"plan {plan.code} has nothing to confirm; ask for a new plan")
        if plan.has_expired(state.now):
            raise OncallError(f"plan {plan.code} has expired after {duration(EXPIRES_AFTER)}; ask for a new plan")
        for other in under_way(state):
            if other.cause == plan.cause or any(other.step_for(step.dag_id, step.run_id) for step in plan.steps):
                raise OncallError(f"plan {other.code} is already clearing {other.cause}; wait for it, or cancel it")
        thread = plan.thread or _thread_about(state, plan.cause)
        confirmed = replace(plan, status=Status.CONFIRMED, confirmed_by=by, confirmed=state.now, thread=thread)
        return self.put(state, confirmed)

    def cancel(self, state: State, plan: Plan, by: str) -> Plan:
        if plan.outcome:
            raise OncallError(f"plan {plan.code} has already ended")
        return self.put(state, plan.ended(Status.CANCELLED, f"by {by}"))

    def put(self, state: State, plan: Plan) -> Plan:
        before = find(state, plan.code)
        stored = _AS_JSON.dump_python(plan, mode="json")
        state.session.merge(PlanRow(code=plan.code, asked=plan.asked, active=plan.status in ACTIVE, plan=stored))
        if plan.status is Status.RUNNING and before and before.status is Status.CONFIRMED:
            _note_on_the_incidents(state, plan)
        if plan.confirmed_by:
            _log_changes(before, plan)
        if plan.thread:
            self._report(state, plan)
        return plan

    def _report(self, state: State, plan: Plan) -> None:
        """Queues the chat messages about the plan: its contents, its progress and its end.

        The progress message is edited in place. The end gets a new message, because an edit notifies nobody.
        """
        parts = {"plan": plan.status is Status.SHOWN, "progress": bool(plan.confirmed_by), "end": bool(plan.outcome)}
        url = f"{self._public_url}/plans/{plan.code}" if self._public_url else ""
        for part in filter(parts.__getitem__, parts):
            context = {"part": part, "plan": plan, "url": url}
            self._renderer.send(Draft(f"{plan.thread}/{part} {plan.code}", "clearing", context, plan.thread), state)


def _ids(written: Collection[str]) -> set[str]:
    return {each.strip().removeprefix("@").casefold() for each in written} - {""}


def _thread_about(state: State, dag_id: str) -> str:
    """Returns the id of the newest open chat thread about the DAG, or "" if there is none.

    A thread that lists the DAG only as a symptom does not count.
    """
    records = load(state)
    for thread in sorted(records.threads.values(), key=lambda each: -each.opened):
        members = thread.current(*(role for role in Role if role is not Role.SYMPTOM))
        incidents = (records.ledger.incidents[member.incident_id] for member in members)
        if thread.closed is None and state.message(thread.id) and any(each.subject == dag_id for each in incidents):
            return thread.id
    return ""


def _note_on_the_incidents(state: State, plan: Plan) -> None:
    """Adds a note about the confirmed plan to the unresolved incidents of the DAG that it starts from.

    The history then shows who cleared what, and so does the next incident with the same error.
    """
    dag_ids = some_of(list(dict.fromkeys(step.dag_id for step in plan.steps)), _NAMED_DAGS)
    text = f"Confirmed plan {plan.code}, to clear {plan.extent}: {dag_ids}"
    with editing(state) as records:
        for incident in [each for each in records.ledger.incidents.values() if each.unresolved]:
            if incident.subject == plan.cause:
                records.ledger.put(with_note(records.ledger, incident, plan.confirmed_by, text))


def _log_changes(before: Plan | None, plan: Plan) -> None:
    heading = f"plan {plan.code} for {plan.cause}, confirmed by {plan.confirmed_by}"
    for step in plan.steps:
        if before and (earlier := before.step_for(step.dag_id, step.run_id)) and earlier.state is not step.state:
            log.info("%s: %s (%s): %s", heading, step.name, step.task_names(), step.progress)
    if before is None or before.status is not plan.status:
        log.info("%s: %s", heading, plan.outcome or plan.status)
