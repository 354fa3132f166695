"""Gives problems their causes in other DAGs, and adds those that only the graph shows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import takewhile
from typing import NamedTuple

from exporter.causes.dag_runs import TaskIds
from exporter.causes.deadlines import Delivery
from exporter.causes.origin import Origin, Origins, Trouble
from exporter.causes.roots import Roots
from exporter.causes.tracer import Tracer
from exporter.causes.within_a_dag import FAILURES, leading_failures, stops_by_run, within_its_dag
from exporter.checks.failures import failure_problem
from exporter.checks.model import AirflowVerdicts, DagVerdict, Failure, StuckReason
from exporter.model.facts import Run
from exporter.model.retention import is_recent
from exporter.problems import kinds
from exporter.problems.kind import About, Severity
from exporter.problems.problem import Problem
from exporter.settings import DAY

_NEXT_READ = 10
"""DAGs are read one after another, so a sensor's failure can be seen one refresh before the failure that it saw."""


class _Hold(NamedTuple):
    """One way in which a DAG is held up."""

    origin: Origin
    nearest: str
    run: Run | None = None
    """None if the run has not been made."""
    task_id: str = ""
    failed: bool = False


def across_dags(
    problems: Sequence[Problem], airflow: AirflowVerdicts, deliveries: Mapping[str, Delivery]
) -> list[Problem]:
    """`deliveries` are by a metric's subject."""
    tracer = Tracer(airflow, problems)
    holds = {dag_id: list(_holds(airflow.dags[dag_id], tracer, airflow)) for dag_id in airflow.graph.order}
    # Many metrics share a producer.
    of_a_delivery = cache(partial(_of_a_delivery, tracer))
    origins = {
        problem.id: of_a_delivery(*_needs(deliveries.get(problem.subject)))
        if problem.kind.about is About.METRIC
        else _origins(problem, tracer, airflow)
        for problem in problems
    }
    problems = [each if origins[each.id] else _as_own_failure(each, tracer, airflow) for each in problems]
    own_failures = leading_failures(problem for problem in problems if not origins[problem.id])

    roots = Roots(airflow, problems, own_failures)
    every_hold = [hold for of_dag in holds.values() for hold in of_dag]
    needed = [origin for each in problems if each.severity is not Severity.INFO for origin in origins[each.id]]
    for origin in dict.fromkeys([*needed, *(hold.origin for hold in every_hold if _needs_a_root(hold))]):
        roots.insist_on(origin)
    for hold in every_hold:
        if hold.run and hold.failed:
            roots.note_failed(hold.origin, hold.run, hold.task_id)

    causes_of = cache(partial(_causes, roots=roots))
    causes = {problem.id: causes_of(tuple(origins[problem.id].items())) for problem in problems}
    # A run that waits for itself, by way of others, answers for that.
    causes = {problem: found for problem, found in causes.items() if found and problem not in found}
    stops = stops_by_run(problems)
    listed = [
        problem if problem.id in causes else within_its_dag(problem, own_failures, stops, airflow)
        for problem in problems
    ]
    for problem, found in _held_up(holds, listed, causes, roots, airflow):
        listed.append(problem)
        causes[problem.id] = found
    return [*_linked(listed, causes), *roots.made()]


def _holds(verdict: DagVerdict, tracer: Tracer, airflow: AirflowVerdicts) -> Iterator[_Hold]:
    if verdict.dag.paused and not verdict.stops.paused_by_airflow:
        return
    facts = verdict.facts
    for run in reversed(facts.runs) if airflow.graph.waits_of(facts.dag.dag_id) else ():
        if run.state == "success" or run.id not in facts.tasks or (run.state == "queued" and not run.clears):
            continue
        current = is_recent(run, airflow.now) or any(failure.run == run for failure in verdict.failures)
        for task in tracer.failed_waits(run):
            for origin, nearest in tracer.of_wait(run, task.task_id).items():
                # An old failure matters again once somebody has fixed the run that it needed.
                if current or (origin.trouble is Trouble.FIXED and origin.moved >= airflow.now - DAY):
                    yield _Hold(origin, nearest, run, task.task_id, failed=True)
        for task in () if run.finished else tracer.open_waits(run):
            yield from (_Hold(*each, run, task.task_id) for each in tracer.of_wait(run, task.task_id).items())
        if not run.finished:
            yield from (_Hold(*each, run) for each in tracer.of_rerun(run).items())
    yield from (_Hold(*each) for each in tracer.of_start(facts.dag.dag_id).items())


def _needs_a_root(hold: _Hold) -> bool:
    """A task that waits for a failed or paused run waits for ever, and a retry is nobody's concern."""
    if hold.origin.trouble is Trouble.FIXED:
        # A cleared trigger that waits comes back to itself by way of its child.
        cleared = hold.origin.run
        return hold.failed or bool(cleared and cleared.clears and cleared != hold.run)
    return hold.origin.trouble <= Trouble.STOPPED and hold.run is not None and not hold.failed


def _origins(problem: Problem, tracer: Tracer, airflow: AirflowVerdicts) -> Origins:
    kind = problem.kind
    if kind is kinds.POOL and not problem.cause:
        pool = next(pool for pool in airflow.installation.stalled_pools if pool.name == problem.subject)
        return _of_all(pool.holders, tracer, airflow)
    verdict = airflow.dags.get(problem.subject) if kind.about is About.DAG else None
    if verdict is None or not (airflow.graph.waits_of(problem.subject) or airflow.graph.edges_into(problem.subject)):
        return {}
    if kind in (kinds.FAILING, kinds.PAUSED_BY_AIRFLOW) and _unmended(verdict, airflow):
        return {}
    if kind in FAILURES:
        return tracer.of_failure(_failure_of(problem, verdict).run)
    if kind is kinds.PAUSED_BY_AIRFLOW:
        # Once the fault is fixed the pause stands for itself, since only a person ends it.
        found = tracer.of_failure(next(run for run in verdict.facts.runs if run.finished))
        return found if any(origin.trouble <= Trouble.SLOW for origin in found) else {}
    if kind is kinds.RUNNING_LONG:
        return next(tracer.of_length(each) for each in verdict.timing.running if each.run.run_id == problem.run_id)
    if kind is kinds.STUCK and not problem.cause:
        stuck = [task for task in verdict.stuck if task.run_id == problem.run_id]
        if any(task.reason not in (StuckReason.LEFTOVER, StuckReason.TOO_LONG) for task in stuck):
            return {}
        return _of_all([(task.dag_id, task.run_id, task.task_id) for task in stuck], tracer, airflow)
    if kind is kinds.ABOUT_TO_OVERRUN and not problem.cause:
        return {origin: via for each in verdict.timing.running for origin, via in tracer.of_length(each).items()}
    if kind is kinds.BLOCKED:
        return tracer.of_full_dag(problem.subject)
    if kind in (kinds.WAITING_FOR_ASSET, kinds.NOT_TRIGGERED):
        return tracer.of_start(problem.subject)
    return {}


def _needs(delivery: Delivery | None) -> tuple[tuple[Run, ...], TaskIds]:
    return (delivery.runs, delivery.task_ids) if delivery else ((), ())


def _of_a_delivery(tracer: Tracer, runs: Iterable[Run], task_ids: TaskIds) -> Origins:
    return {origin: via for run in runs for origin, via in tracer.of_delivery(run, task_ids).items()}


def _of_all(tasks: Iterable[tuple[str, str, str]], tracer: Tracer, airflow: AirflowVerdicts) -> Origins:
    """Empty unless each of these tasks, by DAG, run and task, waits because of another DAG."""
    found: Origins = {}
    for dag_id, run_id, task_id in tasks:
        runs = airflow.dags[dag_id].facts.unfinished_runs if dag_id in airflow.dags else ()
        origins = next((tracer.of_wait(run, task_id) for run in runs if run.run_id == run_id), None)
        if not origins:
            return {}
        found |= origins
    return found


def _as_own_failure(problem: Problem, tracer: Tracer, airflow: AirflowVerdicts) -> Problem:
    """A root names the task to fix, and not a sensor that failed before it."""
    if problem.kind not in FAILURES or not airflow.graph.waits_of(problem.subject):
        return problem
    verdict = airflow.dags[problem.subject]
    failure = _failure_of(problem, verdict)
    if problem.kind is kinds.FAILING and tracer.of_failure(failure.run):
        run, task_id = _unmended(verdict, airflow) or (failure.run, "")
        if not (own := next((each for each in verdict.unfixed if each.run == run), None)):
            # Its run ended over a day ago, and is no longer among the failures.
            detail = f"{task_id} has not succeeded since it failed in {run.run_id}; {problem.detail}"
            return replace(problem, detail=detail, task=task_id)
        failure = own
        problem = replace(failure_problem(verdict, failure, airflow.links), cause=problem.cause)
    if failure.causes and all(tracer.waits_for_unfinished(failure.run, task.task_id) for task in failure.causes):
        return replace(problem, grace=_NEXT_READ)
    causes = tuple(sorted(failure.causes, key=lambda task: bool(tracer.of_wait(failure.run, task.task_id))))
    if causes == failure.causes:
        return problem
    return replace(failure_problem(verdict, failure._replace(causes=causes), airflow.links), cause=problem.cause)


def _unmended(verdict: DagVerdict, airflow: AirflowVerdicts) -> tuple[Run, str] | None:
    """The streak's newest failure of a task that waits for no DAG and has not succeeded since, however old."""
    dag_id, streak, facts = verdict.dag.dag_id, verdict.streak, verdict.facts
    runs, waits = airflow.run_graph.of(dag_id), airflow.graph.waits_of(dag_id)
    for run in takewhile(lambda run: streak and run.due >= streak.first.due, facts.runs):
        for task in facts.tasks.get(run.id, ()) if run.finished else ():
            if task.failed and task.task_id not in waits:
                since = (runs.past_task(later, task.task_id) for later in facts.runs if later.due > run.due)
                if not any(each and each.state == "success" for each in since):
                    return run, task.task_id
    return None


def _failure_of(problem: Problem, verdict: DagVerdict) -> Failure:
    return next(failure for failure in verdict.unfixed if failure.run.run_id == problem.details["run_id"])


def _causes(origins: Iterable[tuple[Origin, str]], roots: Roots) -> dict[str, str]:
    """The ids of problems, the one to name first, each with the nearest DAG on the way to it."""
    causes: dict[str, str] = {}
    for origin, nearest in sorted(
        origins, key=lambda each: (each[0].trouble, each[0].dag_id, each[0].problem, each[1])
    ):
        if cause := roots.id_of(origin):
            causes.setdefault(cause, nearest)
    return causes


def _held_up(
    holds: Mapping[str, Sequence[_Hold]],
    listed: Sequence[Problem],
    causes: Mapping[str, Mapping[str, str]],
    roots: Roots,
    airflow: AirflowVerdicts,
) -> list[tuple[Problem, dict[str, str]]]:
    """For each DAG that a root holds up, where none of its problems says so yet."""
    told: dict[str, set[str]] = defaultdict(set)
    for problem in listed:
        if problem.kind.about is About.DAG and problem.severity is not Severity.INFO:
            told[problem.subject].update(causes.get(problem.id, ()))
    found = []
    for dag_id, of_dag in holds.items():
        others = (hold for hold in of_dag if hold.origin.dag_id != dag_id)
        untold = [hold for hold in others if (root := roots.id_of(hold.origin)) and root not in told[dag_id]]
        if untold:
            first = min(untold, key=lambda hold: (hold.origin.trouble, hold.origin.dag_id))
            found.append((_held_up_problem(dag_id, first, airflow), _causes((hold[:2] for hold in untold), roots)))
    return found


def _held_up_problem(dag_id: str, hold: _Hold, airflow: AirflowVerdicts) -> Problem:
    if hold.run is None:
        detail = f"has not started: it needs {hold.nearest}"
    elif not hold.task_id:
        detail = f"was cleared after {hold.nearest}, and has not finished"
    else:
        detail = f"{hold.task_id} {'failed waiting' if hold.failed else 'waits'} for {hold.nearest}"
    return Problem(
        kinds.HELD_UP,
        dag_id,
        detail,
        airflow.links.run(hold.run) if hold.run else airflow.links.dag(dag_id),
        airflow.dags[dag_id].dag,
        task=hold.task_id,
        details={"run_id": hold.run.run_id if hold.run else None, "upstream": hold.nearest},
    )


def _linked(problems: Sequence[Problem], causes: Mapping[str, Mapping[str, str]]) -> Iterator[Problem]:
    passing_on: dict[tuple[str, str], str] = {}
    for problem in problems:
        for cause in causes.get(problem.id, ()) if problem.kind.about is About.DAG else ():
            passing_on.setdefault((problem.subject, cause), problem.id)
    for problem in problems:
        if found := causes.get(problem.id):
            cause, *others = found
            nearest = passing_on.get((found[cause], cause))
            nearest = nearest if nearest and nearest != problem.id else cause
            problem = replace(problem, cause=cause, nearest_cause=nearest, other_causes=tuple(others))
        yield problem
