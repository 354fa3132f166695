"""Makes and carries out plans to clear runs. It works in a background thread, so that Airflow's API delays no page."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from alerting.chat.commands import Verb
from alerting.chat.listeners.listener import HeardCommand
from alerting.clearing import plans
from alerting.clearing.airflow import Airflow
from alerting.clearing.cause import SeveralCauses, cause_of
from alerting.clearing.plan import Plan, Status
from alerting.clearing.planner import make_plan
from alerting.clearing.runner import PlanChanged, Runner
from alerting.isolation import isolated
from alerting.routes import Routes
from alerting.settings import ActionSettings
from alerting.store.backend import StateError
from alerting.store.state import State
from alerting.store.store import StateStore
from alerting.templates.renderer import Renderer
from exporter.errors import OncallError
from exporter.evaluation import Evaluation
from exporter.problems.problem import Problem
from exporter.sources.airflow_api.transport import Transport

log = logging.getLogger(__name__)

LOOK_EVERY = 5.0
"""Seconds between two looks at the runs of a plan, and for plans that another process has stored."""


class Clearing:
    def __init__(
        self,
        settings: ActionSettings,
        store: StateStore,
        routes: Routes,
        renderer: Renderer,
        public_url: str | None,
        evaluation: Callable[[], Evaluation],
        on_change: Callable[[], None] = lambda: None,
    ) -> None:
        """Sets up the service without making any request. `on_change` is called when there may be a message to send."""
        self.store, self.plans = store, plans.Plans(settings, routes, renderer, public_url)
        self._routes, self._evaluation, self._on_change = routes, evaluation, on_change
        self._transport = Transport.to(settings.as_airflow())
        self._wake, self._stopped = threading.Event(), threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._keep_working, name="clearing", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        self._wake.set()

    def wake(self) -> None:
        self._wake.set()

    def cause_of(self, problem: Problem, problems: Mapping[str, Problem]) -> str:
        """Returns the id of the DAG that a clear for this problem would start from, or "" if no clear can fix it."""
        cause = cause_of(problem, problems)
        return cause.subject if cause else ""

    def handle(self, heard: HeardCommand, state: State, by: str, subjects: Sequence[str]) -> None:
        """Handles a `clear`, `confirm` or `cancel` command in a chat thread about `subjects`.

        Raises `OncallError` if the command is refused.
        """
        command = heard.command
        if command.verb is Verb.CLEAR:
            about = (command.remark,) if command.remark else tuple(subjects)
            self.plans.add(state, Plan(by, state.now, about, command.choices, heard.thread))
        else:
            found = [plans.find(state, command.remark)] if command.remark else plans.open_plans(state)
            if not (here := [plan for plan in found if plan and plan.thread == heard.thread]):
                raise OncallError(f"this thread has no plan {command.remark or 'to cancel'}")
            for plan in here:
                if lacking := self.plans.why_forbidden(plan, chat_ids=heard.author.handles):
                    raise OncallError(lacking)
            for plan in here:
                (self.plans.confirm if command.verb is Verb.CONFIRM else self.plans.cancel)(state, plan, by)
        self.wake()

    def work(self) -> None:
        """Advances each active plan once, if this replica is the leader. With no active plan it costs one query."""
        if not self.store.leading:
            return
        # Use a write transaction: it waits until the transaction that woke this thread has committed.
        with self.store.transaction() as state:
            active = plans.active(state)
        for plan in active:
            # The store logs its own faults.
            with isolated(f"plan {plan.code}"), suppress(PlanChanged, StateError):
                self.advance(plan)

    def make(self, asked: Plan) -> Plan:
        """Works out which runs to clear for the request in `asked`, and returns that plan without storing it.

        Raises `OncallError` if no plan can be made.
        """
        return make_plan(asked, self._evaluation(), self._routes, self._connect)

    def advance(self, plan: Plan) -> None:
        if plan.status is Status.ASKED:
            self._replace(plan, self._made_or_refused(plan))
        else:
            Runner(plan, self._replace, self.store.now).advance(self._connect)

    def _made_or_refused(self, asked: Plan) -> Plan:
        if asked.has_expired(self.store.now()):
            return asked.ended(Status.REFUSED, "the plan could not be made in time; ask again")
        try:
            return self.make(asked)
        except SeveralCauses as error:
            return asked.ended(Status.REFUSED, f"{error}{'. Reply `clear dag NAME`' * bool(asked.thread)}")
        except OncallError as error:
            return asked.ended(Status.REFUSED, str(error))
        except Exception:
            log.exception("cannot make a plan for %s", ", ".join(asked.subjects))
            return asked.ended(Status.REFUSED, "the plan could not be made; the service's log says why")

    def _connect(self) -> Airflow:
        """Returns a new client, which reads Airflow's version again in case Airflow has been upgraded."""
        return Airflow(self._transport)

    def _replace(self, old: Plan, new: Plan) -> None:
        with self.store.transaction() as state:
            if self._stopped.is_set() or plans.find(state, old.code) != old:
                raise PlanChanged
            self.plans.put(state, new)
        self._on_change()

    def _keep_working(self) -> None:
        while not self._stopped.is_set():
            self._wake.clear()
            try:
                self.work()
            except StateError:
                pass
            except Exception:
                log.exception("cannot work on the plans to clear runs")
            self._wake.wait(LOOK_EVERY)
        self._transport.close()
