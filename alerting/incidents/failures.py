"""Finds the failures that are new since the last step, and notices when a task's error has changed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from alerting.incidents.incident import Error, Fault, Incident, PageReason, Status
from alerting.incidents.ledger import Ledger, SeenFailure
from alerting.tracebacks.trace import Attempt, GoodRun, Trace
from exporter.evaluation import Evaluation, Outcome, RunFailure
from exporter.printable import storable
from exporter.problems import kinds
from exporter.problems.failed_runs import FailedRun, FailedTask
from exporter.problems.problem import Problem
from exporter.settings import DAY, HOUR

OUT_OF_SIGHT_FOR = 30 * DAY
"""For how long the failures of a DAG that is gone stay known, in case it comes back."""
LATE_TRACEBACK = HOUR
"""For how long after a failure its traceback is looked for."""
CHANGED_ERROR_AGAIN_AFTER = 4 * HOUR
KNOWN_ERRORS = 20


class NewFailure(NamedTuple):
    problem: Problem
    run: FailedRun
    task_ids: frozenset[str]
    """The tasks that have failed since the last look. Empty if the run failed with no failed task."""
    while_paused: bool = False
    """The DAG was paused both at the last read and at this one, so the task was one that was already running."""


def run_failure(run: FailedRun) -> RunFailure:
    return RunFailure(storable(run.run_id), run.due, run.time, run.last_time)


def attempt_of(dag_id: str, run: FailedRun, task: FailedTask) -> Attempt:
    ids = storable(dag_id), storable(run.run_id), storable(task.id)
    last_good = GoodRun(storable(run.last_good[0]), run.last_good[1]) if run.last_good else None
    region_id, position = task.region or (None, 0)
    return Attempt(*ids, task.map_index, task.try_number, run.execution_date, region_id, position, last_good)


def take_new_failures(ledger: Ledger, evaluation: Evaluation, airflow_now: float) -> dict[str, list[NewFailure]]:
    """Returns the failures that have not been seen before, by DAG id, and marks them as seen in the ledger.

    For each DAG, the failures that are problems now come before those that have already ended.
    """
    memory, last_read = ledger.memory, ledger.read_at.get("airflow", airflow_now)
    first_read = "airflow" not in memory.sources_met
    paused_before = evaluation.paused_dags if memory.paused is None else frozenset(memory.paused)
    horizon = min(memory.horizon, _horizon(airflow_now))

    def may_be_news(problem: Problem, run: FailedRun, listed: bool) -> bool:
        if listed:
            return True
        # A failure just before a pause is news. What somebody runs by hand in a paused DAG is their own affair.
        return not (first_read or problem.subject in paused_before or (run.cleared and run.time <= last_read))

    news, in_sight, still_paused = defaultdict(list), set(), paused_before & evaluation.paused_dags
    for problem, run, listed in _failed_runs(evaluation):
        key = storable(problem.subject), storable(run.run_id)
        before = ledger.seen.get(key)
        task_ids = _new_in(run, before, horizon)
        if task_ids is not None and may_be_news(problem, run, listed):
            news[key[0]].append(NewFailure(problem, run, task_ids, problem.subject in still_paused))
        if not run.cleared:
            in_sight.add(key)
            tries = {task.id: task.try_number for task in run.tasks}
            if before is None or (before.tries, before.run_started) != (tries, run.started):
                ledger.seen[key] = SeenFailure(tries, run.started, before.first_seen if before else ledger.now)
    _forget_runs_that_are_no_longer_failed(ledger, evaluation, in_sight)
    ledger.memory = replace(
        ledger.memory,
        paused=tuple(sorted(evaluation.paused_dags)),
        horizon=_horizon(airflow_now),
        watching_since=min(memory.watching_since or airflow_now, airflow_now),
    )
    return news


def awaited_tracebacks(ledger: Ledger) -> list[Attempt]:
    """Returns the recently failed tries that have no complete traceback yet.

    Those whose page is waiting for the traceback come first, and among them the root causes.
    """
    wanted = [
        (incident.unposted_since is None, bool(fault.causes), fault.name != incident.latest_failure.fault, attempt)
        for incident in ledger.incidents.values()
        if incident.latest_failure and abs(ledger.now - incident.latest_failure.noticed) < LATE_TRACEBACK
        for fault in incident.faults
        if (attempt := fault.attempt) and not (fault.error and fault.error.complete)
        if incident.unposted_since is not None or not fault.causes or fault.page
    ]
    return [each[-1] for each in sorted(wanted, key=lambda each: each[:-1])]


def missing_tracebacks(ledger: Ledger) -> list[Attempt]:
    """Returns the failed tries of open root causes that have no complete traceback, however long ago they failed."""
    faults = (fault for incident in ledger.incidents.values() for fault in incident.present_faults if not fault.causes)
    return [fault.attempt for fault in faults if fault.attempt and not (fault.error and fault.error.complete)]


def error_in(trace: Trace) -> Error:
    return Error(storable(trace.headline), trace.complete, trace.fingerprint, trace.signature)


def note_errors(ledger: Ledger, errors: Mapping[Attempt, Error]) -> None:
    for incident in list(ledger.incidents.values()) if errors else ():
        if any(fault.attempt in errors for fault in incident.faults):
            ledger.put(_with_errors(incident, errors, ledger.now))


def with_error_known(fault: Fault) -> Fault:
    """Returns the fault with its current error added to `known_errors`, so that this error cannot page as a new one."""
    if fault.error and fault.error.complete and fault.error.fingerprint not in fault.known_errors:
        return replace(fault, known_errors=(*fault.known_errors, fault.error.fingerprint)[-KNOWN_ERRORS:])
    return fault


def _failed_runs(evaluation: Evaluation) -> Iterator[tuple[Problem, FailedRun, bool]]:
    """Yields each known failed run with its problem, and with True if that problem is open or False if it has ended."""
    groups: Sequence[tuple[Sequence[Problem], bool]] = (evaluation.problems, True), (evaluation.past_problems, False)
    for problems, listed in groups:
        for problem in problems:
            if isinstance(problem.details, FailedRun):
                yield problem, problem.details, listed


def _horizon(airflow_now: float) -> float:
    """Returns the time before which a failure is too old to be posted: about a day ago.

    It is rounded to the hour, so that it seldom has to be stored again.
    """
    return airflow_now // HOUR * HOUR + HOUR - DAY


def _new_in(run: FailedRun, seen: SeenFailure | None, horizon: float) -> frozenset[str] | None:
    """Returns the ids of the tasks that have failed since the run was last `seen`, or None if nothing is new.

    The set is empty for a new failure with no failed task. An unseen run that failed before `horizon` is not new.
    """
    if seen is None:
        is_new = run.started is None or run.last_change >= horizon
        return frozenset(task.id for task in run.tasks) if is_new else None
    failed = frozenset(task.id for task in run.tasks if seen.tries.get(task.id) != task.try_number)
    run_has_failed = (not run.tasks or run.also_timed_out) and run.started != seen.run_started
    return failed if failed or run_has_failed else None


def _forget_runs_that_are_no_longer_failed(
    ledger: Ledger, evaluation: Evaluation, in_sight: set[tuple[str, str]]
) -> None:
    """Drops the seen failures of runs that are no longer failed, such as cleared ones.

    The next failure of such a run then counts as new, even if it has the same try number.
    """
    for key in ledger.seen.keys() - in_sight:
        ending = evaluation.ending_of(kinds.FAILING, key[0])
        dag_in_sight = ending is not None and ending.outcome is Outcome.RECOVERED
        if dag_in_sight or ledger.now - ledger.seen[key].first_seen > OUT_OF_SIGHT_FOR:
            del ledger.seen[key]


def _with_errors(incident: Incident, errors: Mapping[Attempt, Error], now: float) -> Incident:
    # Once a recovery has been posted, an error that turns up late is only recorded.
    is_over = incident.status is Status.RECOVERED and incident.unposted_since is None

    def with_its_error(fault: Fault) -> Fault:
        if fault.attempt is None or (error := errors.get(fault.attempt)) is None:
            return fault
        return replace(fault, error=error) if is_over else _with_error(fault, error, now)

    incident = replace(incident, faults=tuple(map(with_its_error, incident.faults)))
    error = incident.latest_error
    return replace(incident, error=error.headline if error else None)


def _with_error(fault: Fault, error: Error, now: float) -> Fault:
    """Returns the fault with `error` recorded, and marked for another page if its earlier pages had other errors.

    The first change of error pages at once. Further changes page at most once in four hours.
    """
    fault = replace(fault, error=error)
    if not error.complete or error.fingerprint in fault.known_errors:
        return fault
    # The first error to become known makes no new fault, and nor does one that nobody has heard of yet.
    if not fault.known_errors or not (fault.page or fault.acknowledgement):
        return replace(fault, known_errors=(error.fingerprint,))
    if fault.error_changed_at is not None and abs(now - fault.error_changed_at) < CHANGED_ERROR_AGAIN_AFTER:
        return fault
    return with_error_known(replace(fault.needing_a_page(PageReason.CHANGED_ERROR), error_changed_at=now))
