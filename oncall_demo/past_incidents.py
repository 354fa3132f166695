"""Gives the state some weeks of history, from the runs that failed in the world.

Judging those weeks would take minutes, so the incidents go straight into the product's ledger.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from random import Random

from airflow_oncall.config import Config
from airflow_oncall.wiring import open_store
from alerting.incidents.answers import acknowledge
from alerting.incidents.describe import describe
from alerting.incidents.ledger import Ledger
from alerting.incidents.status import change_status, close_settled
from alerting.review.attendance import Attendance, save_attendance
from alerting.review.punctuality import Outcome, metric_day
from alerting.routes import Route, Routes
from alerting.store.incidents import Event, EventType, Incident, Status
from alerting.store.punctuality import MetricDay
from alerting.store.state import State
from exporter.model.facts import Dag
from exporter.model.schedule import Schedule
from exporter.problems import kinds
from exporter.problems.problem import Problem
from oncall_demo.world.past_weeks import PAST_DAYS
from oncall_demo.world.plans import RunPlan
from oncall_demo.world.products import EXPECTED_DELAY, PUBLISH
from oncall_demo.world.specs import DAY, MINUTE, DagSpec
from oncall_demo.world.world import World

_USUAL_ANSWER = 7 * MINUTE


def add_past_weeks(world: World, config: Config, until: float) -> None:
    since = until - PAST_DAYS * DAY
    with closing(Routes(config)) as routes, open_store(config) as store, store.transaction() as state:
        routes.refresh_rotas(save=False)
        for run in sorted(_cleared_runs(world, since, until), key=lambda run: run.due):
            _record(state, routes.top, world, run)
        state.session.query(Event).update({"pending": False})
        state.session.add_all(_metric_days(world, since, until))
        save_attendance(state, Attendance(since, until, []))


def _cleared_runs(world: World, since: float, until: float) -> Iterator[RunPlan]:
    for dag in world.dags.values():
        for due in {mishap.first for mishap in dag.mishaps if mishap.first > since}:
            run = world.planner.plan(dag.dag_id, due)
            if run.rerun and run.rerun.ended < until:
                yield run


def _record(state: State, route: Route, world: World, run: RunPlan) -> None:
    """One incident, from its page to the recovery of all that it held up."""

    def at(moment: float) -> Ledger:
        return Ledger(State(state.session, moment))

    failed = next(task for task in run.tasks if task.outcome == "failed")
    ledger = at(failed.done)
    root = _open(ledger, Problem(kinds.FAILING, run.dag.dag_id, f"{failed.spec.task_id} failed", dag=_dag(run.dag)))
    root.error = failed.error
    ends = [(run.final.ended, root)]
    for waiting, awaited in _held_up(world, run):
        problem = Problem(kinds.HELD_UP, waiting.dag.dag_id, f"waits for {awaited}", dag=_dag(waiting.dag))
        symptom = _open(ledger, problem)
        symptom.cause = root.id
        ends.append((waiting.ended, symptom))

    answered = failed.done + Random(run.due).expovariate(1 / _USUAL_ANSWER)
    if person := route.on_duty(failed.done):
        ledger.log(root, EventType.MENTIONED, person.name, thread=root.id)
        escalated = failed.done + route.escalate_after
        if escalated < min(answered, run.final.queued) and (backup := route.backup(escalated)):
            at(escalated).log(root, EventType.ESCALATED, backup.name, thread=root.id)
            person = backup
        acknowledge(at(min(answered, run.final.queued)), [root], person.name)
    for moment, incident in sorted(ends, key=lambda end: end[0]):
        ledger = at(moment)
        change_status(ledger, incident, Status.OVER)
        close_settled(ledger)


def _open(ledger: Ledger, problem: Problem) -> Incident:
    incident = ledger.open(problem)
    describe(incident, [problem], secrets=())
    return incident


def _dag(spec: DagSpec) -> Dag:
    owners = tuple(sorted(spec.owners.split(", ")))
    return Dag(spec.dag_id, False, owners, spec.tags, Schedule(), None, spec.max_active_runs, False)


def _held_up(world: World, run: RunPlan) -> Iterator[tuple[RunPlan, str]]:
    """The runs that wait for it, however indirectly, each with the DAG that its sensor names."""
    for dag in world.dags.values():
        if any(task.senses and task.senses.dag_id == run.dag.dag_id for task in dag.tasks):
            waiting = world.planner.plan(dag.dag_id, run.due)
            yield waiting, run.dag.dag_id
            yield from _held_up(world, waiting)


def _metric_days(world: World, since: float, until: float) -> Iterator[MetricDay]:
    """Whole days only: the service notes the last one itself."""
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
