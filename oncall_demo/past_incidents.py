"""Fills the demo's state database with some weeks of past incidents, made from the simulated runs that failed.

Running the service over those weeks would take minutes, so the incidents are written directly.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from random import Random

from airflow_oncall.config import Config
from airflow_oncall.wiring import open_store
from alerting.incidents.failures import error_in
from alerting.incidents.incident import EndedBy, Event, EventType, Incident, Status
from alerting.incidents.ledger import Ledger
from alerting.incidents.life import described
from alerting.review.attendance import Attendance, save_attendance
from alerting.review.errors import add_error
from alerting.review.punctuality import Outcome, metric_day
from alerting.routes import Route, Routes
from alerting.store.records import editing
from alerting.store.state import State
from alerting.store.tables import MetricDay
from alerting.tracebacks.trace import Attempt, make_trace
from exporter.model.facts import Dag
from exporter.model.schedule import Schedule
from exporter.problems import kinds
from exporter.problems.problem import Problem
from oncall_demo.world import orders
from oncall_demo.world.bad_night import EXPIRED
from oncall_demo.world.past_weeks import PAST_DAYS
from oncall_demo.world.plans import RunPlan
from oncall_demo.world.products import EXPECTED_DELAY, PUBLISH
from oncall_demo.world.specs import DAY, MINUTE, DagSpec
from oncall_demo.world.world import World

_USUAL_TIME_TO_ACKNOWLEDGE = 7 * MINUTE
_EARLIER_EXPIRIES = (
    # How many days ago the error of tonight's cascade was seen, and what was noted then.
    (180, "The certificate lasts 90 days. The orders team issues a new one."),
    (90, "Put the new certificate in the connection orders_api, then cleared extract."),
)


def add_past_weeks(world: World, config: Config, until: float) -> None:
    since = until - PAST_DAYS * DAY
    with closing(Routes(config)) as routes, open_store(config) as store, store.transaction() as state:
        routes.refresh_rotas(save=False)
        with editing(state) as records:
            for run in sorted(_cleared_runs(world, since, until), key=lambda run: run.due):
                _record(records.ledger, routes.top, world, run)
            for days, note in _EARLIER_EXPIRIES:
                _record_expiry(state, records.ledger, routes.top, world, until - days * DAY, note)
        state.session.add_all(_metric_days(world, since, until))
        save_attendance(state, Attendance(since, until, []))


def _cleared_runs(world: World, since: float, until: float) -> Iterator[RunPlan]:
    for dag in world.dags.values():
        for due in {mishap.first for mishap in dag.mishaps if mishap.first > since}:
            run = world.planner.plan(dag.dag_id, due)
            if run.rerun and run.rerun.ended < until:
                yield run


def _record(ledger: Ledger, route: Route, world: World, run: RunPlan) -> None:
    """Stores a made-up past incident for a failed run, and one for each downstream run that waited for it.

    Also records that the person on duty was paged, and who acknowledged.
    """

    def log(moment: float, what: EventType, by: str) -> None:
        ledger.events.append(Event(root.id, what, moment, by, {"thread": root.id}))

    failed = next(task for task in run.tasks if task.outcome == "failed")
    held_up = list(_held_up(world, run))
    problem = Problem(kinds.FAILING, run.dag.dag_id, f"{failed.spec.task_id} failed", dag=_dag(run.dag))
    root = _recovered(ledger, problem, failed.done, run.final.ended)
    closed = max([run.final.ended, *(waiting.ended for waiting, _ in held_up)])
    ledger.put(replace(root, error=failed.error, closed=closed))
    for waiting, awaited in held_up:
        problem = Problem(kinds.HELD_UP, waiting.dag.dag_id, f"waits for {awaited}", dag=_dag(waiting.dag))
        ledger.put(replace(_recovered(ledger, problem, failed.done, waiting.ended), cause=root.id))
    answered = min(failed.done + Random(run.due).expovariate(1 / _USUAL_TIME_TO_ACKNOWLEDGE), run.final.queued)
    if person := route.on_duty(failed.done):
        log(failed.done, EventType.MENTIONED, person.name)
        escalated = failed.done + route.escalate_after
        if escalated < answered and (backup := route.backup(escalated)):
            log(escalated, EventType.ESCALATED, backup.name)
            person = backup
        log(answered, EventType.ACKNOWLEDGED, person.name)


def _record_expiry(state: State, ledger: Ledger, route: Route, world: World, opened: float, note: str) -> None:
    """Stores an old incident in which the orders DAG failed on an expired certificate, with a `note` about the fix.

    The demo's current failure has the same error, and so is shown as seen before.
    """
    problem = Problem(kinds.FAILING, orders.ROOT, "extract failed", dag=_dag(world.dags[orders.ROOT]))
    incident = ledger.put(replace(_recovered(ledger, problem, opened, opened + 50 * MINUTE), error=EXPIRED))
    attempt = Attempt(orders.ROOT, "", "extract", -1, 1, "")
    add_error(state, attempt, error_in(make_trace(EXPIRED, ())), incident.id, opened, EndedBy.CLEAR)
    if person := route.on_duty(opened):
        ledger.events += [
            Event(incident.id, EventType.MENTIONED, opened, person.name, {"thread": incident.id}),
            Event(incident.id, EventType.ACKNOWLEDGED, opened + _USUAL_TIME_TO_ACKNOWLEDGE, person.name, {}),
            Event(incident.id, EventType.NOTED, incident.status_since, person.name, {"text": note}),
        ]


def _recovered(ledger: Ledger, problem: Problem, opened: float, ended: float) -> Incident:
    incident = Incident(
        ledger.new_id(), problem.kind, problem.subject, problem.severity, opened, ended, Status.RECOVERED, ended
    )
    return described(incident, [problem], secrets=())


def _dag(spec: DagSpec) -> Dag:
    owners = tuple(sorted(spec.owners.split(", ")))
    return Dag(spec.dag_id, False, owners, spec.tags, Schedule(), None, spec.max_active_runs, False)


def _held_up(world: World, run: RunPlan) -> Iterator[tuple[RunPlan, str]]:
    """Yields the runs that wait for `run`, directly or not, each with the id of the DAG that its sensor waits for."""
    for dag in world.dags.values():
        if any(task.senses and task.senses.dag_id == run.dag.dag_id for task in dag.tasks):
            waiting = world.planner.plan(dag.dag_id, run.due)
            yield waiting, run.dag.dag_id
            yield from _held_up(world, waiting)


def _metric_days(world: World, since: float, until: float) -> Iterator[MetricDay]:
    """Yields, for each project and whole past day, which of the project's metrics arrived on time.

    The running service records the last day itself.
    """
    for day in range(int(since // DAY) + 1, int(until // DAY)):
        by_project: dict[str, dict[str, Outcome]] = defaultdict(dict)
        for metric in world.metrics:
            (due,) = world.dags[metric.producer].due_between(day * DAY - 1, (day + 1) * DAY - 1)
            deadline = due + metric.delay if metric.delay else day * DAY + EXPECTED_DELAY
            written = world.planner.plan(metric.producer, due).succeeded(PUBLISH)
            on_time = written <= deadline and day - 1 <= metric.last_day
            by_project[metric.project][metric.name] = Outcome.ON_TIME if on_time else Outcome.LATE
        for project, outcomes in by_project.items():
            yield metric_day(datetime.fromtimestamp(day * DAY, UTC).date(), project, outcomes)
