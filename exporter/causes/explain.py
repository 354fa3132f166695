"""Links each problem to its causes in other DAGs, and adds problems such as `held up` that involve several DAGs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import NamedTuple

from exporter.causes.chains import FAILURES, leading_failures, within_their_dags
from exporter.causes.dag_runs import TaskIds
from exporter.causes.deadlines import Delivery
from exporter.causes.links import Causes, Linker
from exporter.causes.origins import Origin, Origins, Trouble, has_a_fault, together
from exporter.causes.roots import Roots
from exporter.causes.tracer import Tracer
from exporter.causes.walk import contained
from exporter.checks.failure_problems import Blame, ListedFailure, failure_problem, list_failures, past_problems
from exporter.checks.faults import SOME_DAGS, Faults
from exporter.checks.model import AirflowVerdicts, DagVerdict, StuckReason
from exporter.model.facts import Run, TaskKey
from exporter.problems import kinds
from exporter.problems.failed_runs import FailedRun, HeldUpRun, RunName
from exporter.problems.kind import About, Severity
from exporter.problems.problem import Problem
from exporter.settings import HOUR

_UNTIL_NEXT_REFRESH = 10
"""The grace period, in seconds, of a failed sensor whose awaited run still seems to be running.

DAGs are read one after another, so a sensor's failure can be seen one refresh before the upstream failure.
"""
_MAY_BE_NEWS_FOR = 3 * HOUR
"""For how long after its run has ended a recovered failure is traced. One that is first read later pages for itself."""


class _Hold(NamedTuple):
    """A run or task that is held up by another DAG, together with the upstream cause."""

    origin: Origin
    nearest: str
    """The DAG that is waited for directly. The cause may be further upstream."""
    run: Run | None = None
    """The run that is held up, or None if Airflow has not created it."""
    task_id: str = ""
    failed: bool = False


@dataclass
class _Traced:
    """One DAG's failures and waits, with the causes that were found for them in other DAGs."""

    failures: list[Problem]
    """The DAG's failures, listed again now that it is known which of their tasks only waited for another DAG."""
    origins: dict[str, Origins]
    """The upstream causes of each of the DAG's problems, by problem id."""
    of_sensors: dict[str, dict[str, Origins]]
    """For each failure that only waited, by problem id: the upstream causes of each of its failed sensors."""
    holds: list[_Hold] = field(default_factory=list)
    old_holds: list[_Hold] = field(default_factory=list)
    """The failed waits for other DAGs in the runs that are still failed but no longer page."""


def across_dags(
    problems: Sequence[Problem],
    airflow: AirflowVerdicts,
    deliveries: Mapping[str, Delivery],
    dismissed: frozenset[RunName],
    faults: Faults,
) -> tuple[list[Problem], list[Problem]]:
    """Returns the problems with their causes filled in, and then the failures that are no longer problems.

    The first list also has new problems, such as `held up` and `to clear`.
    `deliveries` holds the runs that produce each metric, by the metric's subject. If the search for a DAG's causes
    raises an error, that DAG is reported as unknown and its problems stay root causes.
    """
    tracer = Tracer(airflow, problems)
    traced = _trace_dags(problems, tracer, faults)
    origins = _trace_metrics_and_pools(problems, deliveries, tracer)
    origins |= {name: found for dag in traced.values() for name, found in dag.origins.items()}
    problems = [
        *(each for each in problems if not (each.kind in FAILURES and each.subject in traced)),
        *(failure for dag in traced.values() for failure in dag.failures),
    ]
    own_failures = leading_failures(each for each in problems if not origins.get(each.id))

    roots = Roots(
        airflow, problems, own_failures, dismissed, lambda run: tracer.blame(run) if run.dag_id in traced else Blame()
    )
    urgent = (each for each in problems if each.severity is not Severity.INFO)
    _register_root_causes(roots, (origin for each in urgent for origin in origins.get(each.id, ())), traced)

    cached_causes = cache(partial(_causes, roots=roots))

    def causes_of(found: Origins) -> Causes:
        return cached_causes(tuple(found.items()))

    causes = _causes_by_problem(origins, causes_of)
    explaining = {cause for found in causes.values() for cause in found}
    listed = within_their_dags(problems, causes, explaining, own_failures, airflow)
    for problem, found in _held_up(traced, listed, causes, roots, airflow):
        listed.append(problem)
        causes[problem.id] = found
    linker = Linker(listed, causes, causes_of)
    of_sensors = {name: found for dag in traced.values() for name, found in dag.of_sensors.items()}
    problems = [linker.linked(each, origins.get(each.id, {}), of_sensors.get(each.id, {})) for each in listed]
    problems += roots.made()
    past = past_problems(airflow, problems)
    return problems, [_explained_past(each, tracer, linker) if each.subject in traced else each for each in past]


def _trace_dags(problems: Sequence[Problem], tracer: Tracer, faults: Faults) -> dict[str, _Traced]:
    """Finds the upstream causes of each DAG's problems and waits, and returns them by DAG id.

    Upstream DAGs go first, so that their results are already cached when a downstream DAG needs them.
    """
    of_dag = defaultdict(list)
    for problem in problems:
        if problem.kind.about is About.DAG and problem.kind not in FAILURES:
            of_dag[problem.subject].append(problem)
    traced = {}
    for dag_id in tracer.graph.order:
        verdict = tracer.airflow.dags[dag_id]
        is_at_rest = not (dag_id in of_dag or verdict.failure_history.all or verdict.facts.unfinished_runs)
        if is_at_rest and not tracer.graph.starts_of(dag_id):
            continue
        with contained(f"the causes of {dag_id}'s problems", partial(faults.add, SOME_DAGS, dag=verdict.dag)):
            traced[dag_id] = _trace_dag(verdict, of_dag[dag_id], tracer)
    return traced


def _trace_dag(verdict: DagVerdict, others: Sequence[Problem], tracer: Tracer) -> _Traced:
    """Finds the causes, in other DAGs, of one DAG's problems and waits. `others` are its problems besides failures."""
    holds = list(_holds(verdict, tracer))
    old_holds = [hold for failure in reversed(verdict.old_failures) for hold in _failed_waits(failure.run, tracer)]
    failures = list(list_failures(verdict, tracer.airflow.links, tracer.blame))
    of_sensors = {each.problem.id: _of_sensors(each.failure.run, tracer) for each in failures if each.only_waited}
    origins = {name: together(found.values()) for name, found in of_sensors.items()}
    origins |= {each.id: _origins_of(each, verdict, failures, tracer) for each in others}
    return _Traced([_with_grace(each, tracer) for each in failures], origins, of_sensors, holds, old_holds)


def _holds(verdict: DagVerdict, tracer: Tracer) -> Iterator[_Hold]:
    """Yields each way in which another DAG holds up this DAG's unfinished runs, unrecovered failures or next run.

    Yields nothing if a person has paused this DAG.
    """
    if verdict.paused_by_a_person:
        return
    facts, dag_id = verdict.facts, verdict.dag.dag_id
    runs = (
        {*facts.unfinished_runs, *(each.run for each in verdict.live_failures)} if tracer.graph.waits_of(dag_id) else ()
    )
    for run in sorted(runs, key=lambda run: (run.due, run.id)):
        if run.state == "success" or run.id not in facts.tasks or (run.state == "queued" and not run.clears):
            continue
        yield from _failed_waits(run, tracer)
        if not run.finished:
            for task in tracer.open_waits(run):
                yield from (_Hold(*each, run, task.task_id) for each in tracer.of_wait(run, task.task_id).items())
            yield from (_Hold(*each, run) for each in tracer.of_rerun(run).items())
    yield from (_Hold(*each) for each in tracer.of_start(dag_id).items())


def _failed_waits(run: Run, tracer: Tracer) -> Iterator[_Hold]:
    for task in tracer.failed_waits(run):
        yield from (_Hold(*each, run, task.task_id, failed=True) for each in tracer.of_wait(run, task.task_id).items())


def _with_grace(listed: ListedFailure, tracer: Tracer) -> Problem:
    """Returns the failure's problem, with its page briefly delayed if all failed tasks waited for a running run.

    That upstream run may just have failed too. The next refresh would then show it as the cause.
    """
    run, tasks = listed.failure.run, listed.failure.causes
    too_soon = (
        tasks and not listed.only_waited and all(tracer.waits_for_a_running_run(run, each.task_id) for each in tasks)
    )
    return replace(listed.problem, grace=_UNTIL_NEXT_REFRESH) if too_soon else listed.problem


def _origins_of(problem: Problem, verdict: DagVerdict, failures: Sequence[ListedFailure], tracer: Tracer) -> Origins:
    """Returns the causes, in other DAGs, of a problem that is not a failure, such as a slow, stuck or blocked run."""
    kind, running = problem.kind, verdict.timing.running
    if kind is kinds.PAUSED_BY_AIRFLOW and failures and all(each.only_waited for each in failures):
        # Once the fault is fixed the pause is a root cause, since only a person can end it.
        found = tracer.of_failed_waits(next(run for run in verdict.facts.runs if run.finished))
        return found if has_a_fault(found) else {}
    if kind is kinds.RUNNING_LONG:
        return together(tracer.of_length(each.run) for each in running if each.run.run_id == problem.run_id)
    if kind is kinds.STUCK and not problem.cause:
        return _of_a_stuck_run(problem.run_id, verdict, tracer)
    if kind is kinds.ABOUT_TO_OVERRUN and not problem.cause:
        return together(tracer.of_length(each.run) for each in running)
    if kind is kinds.BLOCKED:
        return tracer.of_full_dag(problem.subject)
    if kind in (kinds.WAITING_FOR_ASSET, kinds.NOT_TRIGGERED):
        return tracer.of_start(problem.subject)
    return {}


def _trace_metrics_and_pools(
    problems: Sequence[Problem], deliveries: Mapping[str, Delivery], tracer: Tracer
) -> dict[str, Origins]:
    # Many metrics share a producer.
    @cache
    def of_runs(runs: tuple[Run, ...], task_ids: TaskIds) -> Origins:
        return together(tracer.of_delivery(run, task_ids) for run in runs)

    holders = {pool.name: pool.holders for pool in tracer.airflow.installation.stalled_pools}
    origins = {}
    for problem in (each for each in problems if each.kind.about in (About.METRIC, About.POOL)):
        with contained(f"the causes of {problem.subject}'s problem"):
            if problem.kind is kinds.POOL and not problem.cause:
                origins[problem.id] = _of_waiting_tasks(holders[problem.subject], tracer)
            elif problem.kind.about is About.METRIC and (delivery := deliveries.get(problem.subject)):
                origins[problem.id] = of_runs(delivery.runs, delivery.task_ids)
    return origins


def _of_waiting_tasks(tasks: Iterable[TaskKey], tracer: Tracer) -> Origins:
    """Returns the upstream causes that keep these tasks waiting. Empty unless every one of the tasks has a cause."""
    found: Origins = {}
    for dag_id, run_id, task_id in tasks:
        verdict = tracer.airflow.dags.get(dag_id)
        runs = (run for run in (verdict.facts.unfinished_runs if verdict else ()) if run.run_id == run_id)
        if not (origins := together(tracer.of_wait(run, task_id) for run in runs)):
            return {}
        found |= origins
    return found


def _register_root_causes(roots: Roots, of_problems: Iterable[Origin], traced: Mapping[str, _Traced]) -> None:
    holds = [hold for dag in traced.values() for hold in dag.holds]
    for origin in dict.fromkeys([*of_problems, *(hold.origin for hold in holds if _needs_a_root(hold))]):
        roots.require(origin)
    for hold in holds:
        if hold.run and hold.failed:
            roots.note_failed_wait(hold.origin, hold.run, hold.task_id)
    for hold in (hold for dag in traced.values() for hold in dag.old_holds):
        if hold.run:
            roots.note_old_failed_wait(hold.origin, hold.run, hold.task_id)


def _needs_a_root(hold: _Hold) -> bool:
    """Whether the upstream cause of this wait must be reported as a problem, even if no check has reported it.

    For example, a failed or paused upstream run must be, since the wait would never end. An automatic retry need not
    be.
    """
    if hold.origin.trouble is Trouble.FIXED:
        # A cleared trigger task that waits for its child run is traced back to its own run, which is no cause.
        cleared = hold.origin.run
        return hold.failed or bool(cleared and cleared.clears and cleared != hold.run)
    return hold.origin.trouble <= Trouble.STOPPED and hold.run is not None and not hold.failed


def _causes(origins: Iterable[tuple[Origin, str]], roots: Roots) -> Causes:
    causes: Causes = {}
    for origin, nearest in sorted(
        origins, key=lambda each: (each[0].trouble, each[0].dag_id, each[0].problem, each[1])
    ):
        if cause := roots.id_of(origin):
            causes.setdefault(cause, nearest)
    return causes


def _held_up(
    traced: Mapping[str, _Traced],
    listed: Sequence[Problem],
    causes: Mapping[str, Causes],
    roots: Roots,
    airflow: AirflowVerdicts,
) -> list[tuple[Problem, Causes]]:
    """Returns a `held up` problem, with its causes, for each DAG that is held up by another DAG's problem.

    A cause is left out if the waiting DAG already has a problem with that cause, other than an `info` problem.
    """
    named: dict[str, set[str]] = defaultdict(set)
    for problem in listed:
        if problem.kind.about is About.DAG and problem.severity is not Severity.INFO:
            named[problem.subject].update(causes.get(problem.id, ()))
    found = []
    for dag_id, dag in traced.items():
        by_others = (hold for hold in dag.holds if hold.origin.dag_id != dag_id)
        holds = [hold for hold in by_others if (root := roots.id_of(hold.origin)) and root not in named[dag_id]]
        if holds:
            first = min(holds, key=lambda hold: (hold.origin.trouble, hold.origin.dag_id))
            found.append((_held_up_problem(dag_id, first, airflow), _causes((hold[:2] for hold in holds), roots)))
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
        details=HeldUpRun(hold.run.run_id if hold.run else None, hold.nearest),
    )


def _causes_by_problem(origins: Mapping[str, Origins], causes_of: Callable[[Origins], Causes]) -> dict[str, Causes]:
    causes = {name: causes_of(found) for name, found in origins.items()}
    # A problem that is traced back to itself, through a cycle of waits, stays a root cause.
    return {name: found for name, found in causes.items() if found and name not in found}


def _explained_past(problem: Problem, tracer: Tracer, linker: Linker) -> Problem:
    """Returns a failure that is no longer a problem, with what its sensors waited for if its run has only just ended.

    Such a failure can still be news to the chat, as when a slow run fails after the next one has succeeded.
    """
    details, verdict = problem.details_as(FailedRun), tracer.airflow.dags[problem.subject]
    if tracer.now - details.last_change > _MAY_BE_NEWS_FOR or not tracer.graph.waits_of(problem.subject):
        return problem
    failure = next((each for each in verdict.failure_history.all if each.run.run_id == details.run_id), None)
    with contained(f"the causes of {problem.subject}'s recovered failure"):
        if failure and (blame := tracer.blame(failure.run)).waited:
            traced = failure_problem(verdict.facts, failure, tracer.airflow.links, blame)
            evidence = linker.evidence_for(_of_sensors(failure.run, tracer)) if tracer.of_failure(failure.run) else ()
            return replace(traced, kind=problem.kind, run_id=problem.run_id, evidence=evidence)
    return problem


def _of_sensors(run: Run, tracer: Tracer) -> dict[str, Origins]:
    return {task.task_id: tracer.of_wait(run, task.task_id) for task in tracer.failed_waits(run)}


def _of_a_stuck_run(run_id: str, verdict: DagVerdict, tracer: Tracer) -> Origins:
    """Returns a stuck run's causes in other DAGs. Empty unless all its stuck tasks are merely waiting for those."""
    stuck = [task for task in verdict.stuck if task.run_id == run_id]
    only_long = all(task.reason in (StuckReason.LEFTOVER, StuckReason.TOO_LONG) for task in stuck)
    return _of_waiting_tasks([task[:3] for task in stuck], tracer) if only_long else {}
