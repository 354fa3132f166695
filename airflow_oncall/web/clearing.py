"""The web pages on which a user asks for, confirms or cancels a plan to clear failed runs.

These pages only store the request. A background thread makes the calls to Airflow.
"""

from collections.abc import Callable

from flask import Blueprint, Response, abort, redirect, request
from werkzeug import Response as AnyResponse

from airflow_oncall.web.addresses import addresses
from airflow_oncall.web.login import person_acting
from airflow_oncall.web.rendering import Renderer
from alerting.clearing import plans
from alerting.clearing.plan import Plan, Status
from alerting.clearing.service import Clearing
from alerting.store.state import State
from exporter.errors import OncallError

_RELOAD_AFTER = {Status.ASKED: 2, Status.CONFIRMED: 2, Status.RUNNING: 10}
"""Seconds until the web page reloads, by the plan's status. The reload needs no JavaScript."""
_LONGEST_FORM = 20_000
_NO_SUCH_PLAN = "There is no plan with this code."


class ClearingPages:
    def __init__(self, clearing: Clearing, renderer: Renderer) -> None:
        self._clearing, self._renderer = clearing, renderer

    def blueprint(self) -> Blueprint:
        pages = Blueprint("plans", __name__, url_prefix="/plans")
        pages.add_url_rule("/", "ask", self._ask, methods=["POST"])
        pages.add_url_rule("/<code>", "show", self._show)
        pages.add_url_rule("/<code>/confirm", "confirm", self._confirm, methods=["POST"])
        pages.add_url_rule("/<code>/cancel", "cancel", self._cancel, methods=["POST"])
        return pages

    def _ask(self) -> AnyResponse:
        """Stores the user's request for a plan to clear a root cause's failed runs, and redirects to the plan's page.

        If a plan for that root cause is already under way, redirects to that plan instead.
        """
        person, cause, choices = person_acting(), request.form.get("cause", ""), request.form.getlist("with")
        if not cause or sum(map(len, [cause, *choices])) > _LONGEST_FORM:
            abort(400, "Nothing was changed: the form names no DAG, or is too long.")
        with self._clearing.store.transaction() as state:
            running = next((each for each in plans.under_way(state) if each.cause == cause), None)
            plan = running or self._clearing.plans.add(state, Plan(person, state.now, (cause,), tuple(choices)))
        return self._go_to(plan)

    def _show(self, code: str) -> Response:
        person = person_acting()
        with self._clearing.store.reading() as state:
            plan = (plans.find(state, code) if state else None) or abort(404, _NO_SUCH_PLAN)
        lacking = self._clearing.plans.why_forbidden(plan, login=person)
        page = self._renderer.page("plan.html", plan=plan, why_forbidden=lacking)
        if plan.status in _RELOAD_AFTER:
            page.headers["Refresh"] = str(_RELOAD_AFTER[plan.status])
        return page

    def _confirm(self, code: str) -> AnyResponse:
        return self._change(code, self._clearing.plans.confirm)

    def _cancel(self, code: str) -> AnyResponse:
        return self._change(code, self._clearing.plans.cancel)

    def _change(self, code: str, change: Callable[[State, Plan, str], Plan]) -> AnyResponse:
        person = person_acting()
        with self._clearing.store.transaction() as state:
            plan = plans.find(state, code) or abort(404, _NO_SUCH_PLAN)
            if lacking := self._clearing.plans.why_forbidden(plan, login=person):
                abort(403, f"Nothing was changed: {lacking}.")
            try:
                change(state, plan, person)
            except OncallError as error:
                abort(409, f"Nothing was changed: {error}.")
        return self._go_to(plan)

    def _go_to(self, plan: Plan) -> AnyResponse:
        self._clearing.wake()
        return redirect(addresses().of("plans", plan.code), 303)
