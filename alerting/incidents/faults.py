"""Updates one incident's faults from its current problems: adds new ones, and marks those that have gone."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from alerting.incidents.failures import NewFailure, attempt_of, run_failure
from alerting.incidents.incident import EventType, Fault, Incident, LatestFailure, PageReason
from alerting.incidents.ledger import Ledger
from alerting.tracebacks.trace import Attempt
from exporter.evaluation import Evaluation, Outcome
from exporter.printable import storable
from exporter.problems.failed_runs import FailedRun, FailedTask
from exporter.problems.problem import Problem
from exporter.settings import HOUR, MINUTE

CATCH_UP = 4 * MINUTE
"""For how long a symptom may outlive its cause before it stands alone: the scheduler needs time to catch up."""
FLAPPING_WINDOW = HOUR
FLAPPING_AFTER = 2
"""So many relapses within the window make a subject flap."""
CALM = 30 * MINUTE
"""For how long a flapping subject must be well to count as resolved."""
REMEMBERED_RUNS = 20
TRACED_TASKS = 5
"""Of one run's failed tasks, the logs of only so many are read."""


class Sighting(NamedTuple):
    """A problem found by the latest check, or one of its failed tasks, with the ids of the incidents that cause it."""

    problem: Problem
    causes: tuple[str, ...]
    """The ids of the incidents that explain the problem."""
    in_grace: bool = False
    task: FailedTask | None = None

    @property
    def run(self) -> FailedRun | None:
        return self.problem.details if isinstance(self.problem.details, FailedRun) else None


def sightings_in(problem: Problem, causes: tuple[str, ...], in_grace: bool) -> Iterator[tuple[str, Sighting]]:
    """Splits a problem into the faults that can each be paged for, and yields each with its name.

    A failed run has one fault for each failed task. Any other problem is a single fault, with an empty name.
    """
    run = problem.details
    if not isinstance(run, FailedRun):
        yield "", Sighting(problem, causes, in_grace)
        return
    lane = "backfill " if run.backfill else ""
    # A run that is a root cause is about its own tasks, not about the sensors that failed beside them.
    tasks = [task for task in run.tasks if causes or not task.waited]
    for task in tasks:
        yield f"{lane}task {storable(task.id)}", Sighting(problem, causes, in_grace, task)
    if not tasks:
        yield f"{lane}run", Sighting(problem, causes, in_grace)


def is_flapping(endings: Collection[float], now: float) -> bool:
    return sum(abs(now - ending) < FLAPPING_WINDOW for ending in endings) >= FLAPPING_AFTER


class FaultTracker:
    """Applies one evaluation's failures and problems to the faults of one incident. `finish` returns the result."""

    def __init__(self, incident: Incident, ledger: Ledger, evaluation: Evaluation) -> None:
        self._incident, self._ledger, self._evaluation, self._now = incident, ledger, evaluation, ledger.now
        self._faults = {fault.name: fault for fault in incident.faults}
        self._lost_their_cause: set[str] = set()
        """The names of the faults that had a cause, and have failed without one in this step."""

    def finish(self) -> Incident:
        return replace(self._incident, faults=tuple(self._faults.values()))

    def note_failure(self, new: NewFailure, listed: Sequence[Sighting]) -> bool:
        """Records a new failed run on the incident, with a fault for each newly failed task.

        `listed` holds the incident's current problems. Returns False if there is no newly failed task to record.
        """
        own = next((each for each in listed if each.problem is new.problem), Sighting(new.problem, ()))
        failed = {
            name: sighting
            for name, sighting in sightings_in(new.problem, own.causes, own.in_grace)
            if (sighting.task.id in new.task_ids if sighting.task else not new.task_ids or name not in self._faults)
        }
        if not failed:
            return False
        incident, failure = self._incident, run_failure(new.run)
        same_run = any(failure.run_id in fault.failed_runs for fault in self._faults.values())
        after_clearing = any(
            failure.run_id in self._faults[name].failed_runs for name in failed if name in self._faults
        )
        for position, (name, sighting) in enumerate(failed.items()):
            attempt = attempt_of(incident.subject, new.run, sighting.task) if sighting.task else None
            self._note_on_fault(name, sighting, new, attempt if position < TRACED_TASKS else None)
        ending = self._evaluation.ending_of_run(incident.subject, failure)
        superseded = ending is not None and ending.outcome is Outcome.RECOVERED
        first = next(iter(failed))
        latest = LatestFailure(first, failure, self._now, incident.failures > 0, same_run, after_clearing, superseded)
        self._incident = replace(
            self._incident,
            latest_failure=latest,
            failures=incident.failures + 1,
            failed_runs=incident.failed_runs + (not same_run),
            error=None,
            unposted_since=self._ledger.timer(incident.unposted_since),
        )
        self._ledger.log(incident, EventType.FAILED, run_id=failure.run_id, faults=list(failed)[:TRACED_TASKS])
        return True

    def _note_on_fault(self, name: str, sighting: Sighting, new: NewFailure, attempt: Attempt | None) -> None:
        failure = run_failure(new.run)
        if name in self._faults and not self._is_long_gone(self._faults[name]):
            fault = self._failed_again(self._faults[name], new)
        else:
            fault = Fault(name, self._now, sighting.in_grace)
        if fault.causes and not sighting.causes:
            self._lost_their_cause.add(name)
        self._faults[name] = replace(
            fault,
            absent_since=None,
            interrupted=False,
            # A new failure that nothing explains is no leftover of the old cause, so it gets no time to catch up.
            unexplained_since=self._now - CATCH_UP if name in self._lost_their_cause else None,
            failure=failure,
            last_due=max(failure, fault.last_due or failure, key=lambda each: each.due),
            failed_runs=tuple(dict.fromkeys((*fault.failed_runs, failure.run_id)))[-REMEMBERED_RUNS:],
            attempt=attempt,
            error=None,
        )

    def follow(self, problems: Sequence[Sighting]) -> None:
        """Marks each fault as present or absent, according to the incident's current problems, and sets its causes."""
        listed = self._by_fault(problems)
        listed_runs = {storable(each.run.run_id) for each in problems if each.run}
        for name, sighting in listed.items():
            fault = self._faults.get(name) or Fault(name, self._now, sighting.in_grace)
            if fault.failure and fault.failure.run_id not in listed_runs:
                # An older run with the same fault is no reason to call it failing while the newest is tried again.
                if self._outcome_of(fault) is Outcome.CLEARED:
                    self._faults[name] = self._absent(fault, Outcome.CLEARED)
                    continue
                fault = replace(fault, failure=run_failure(sighting.run) if sighting.run else None)
            self._faults[name] = self._explained(self._present(fault, sighting), sighting)
        for name in self._faults.keys() - listed.keys():
            outcome = self._outcome_of(self._faults[name])
            self._faults[name] = fault = self._absent(self._faults[name], outcome)
            # A run that no success has followed can be listed again, and must then find the page that it has had.
            if self._is_long_gone(fault) and (outcome or not fault.failure):
                del self._faults[name]

    def end(self, outcome: Outcome) -> None:
        """Marks all faults as absent, because the incident's problems have all ended with this outcome."""
        self._faults = {name: self._absent(fault, outcome) for name, fault in self._faults.items()}

    def unnoted(self, problems: Sequence[Sighting]) -> Sequence[NewFailure]:
        """Returns the failed runs among `problems` whose failed tasks the incident has not recorded yet.

        This finds failures that were seen long before, as when another DAG starts to wait for an old failed run.
        """
        found: dict[str, NewFailure] = {}
        for name, sighting in self._by_fault(problems).items():
            if name not in self._faults and (run := sighting.run):
                known = found.get(run.run_id, NewFailure(sighting.problem, run, frozenset()))
                task_ids = {sighting.task.id} if sighting.task else set()
                found[run.run_id] = known._replace(task_ids=known.task_ids | task_ids)
        return list(found.values())

    def _by_fault(self, problems: Sequence[Sighting]) -> dict[str, Sighting]:
        """Returns the incident's current faults by name: one for each failed task, or for a problem that has none.

        If a task has failed in several runs, a run with no upstream cause is chosen, since it needs a page. If the
        fault already has a cause, a run with a cause is chosen, since an older run's cause may just be untraceable.
        """
        found: dict[str, list[Sighting]] = defaultdict(list)
        for whole in problems:
            for name, sighting in sightings_in(whole.problem, whole.causes, whole.in_grace):
                found[name].append(sighting)
        explained = {each.name for each in self._faults.values() if each.causes and each.unexplained_since is None}
        return {
            name: next((each for each in sightings if bool(each.causes) == (name in explained)), sightings[0])
            for name, sightings in found.items()
        }

    def _is_long_gone(self, fault: Fault) -> bool:
        """Whether the fault has been absent for so long that its next failure is a new fault."""
        latest = self._incident.latest_failure
        return (
            not (latest and latest.fault == fault.name) and self._now - self._ledger.timer(fault.absent_since) >= CALM
        )

    def _failed_again(self, fault: Fault, new: NewFailure) -> Fault:
        failure = run_failure(new.run)
        if (fault.interrupted and not new.while_paused) or failure.run_id in fault.failed_runs:
            # Whoever cleared the run or unpaused the DAG believes it to be fixed.
            return fault.needing_a_page(PageReason.AGAIN)
        recovered_at = self._recovered_at(fault, failure.time)
        if recovered_at is not None and not self._incident.flapping:
            endings = (*self._incident.endings, recovered_at)[-FLAPPING_AFTER:]
            self._incident = replace(self._incident, endings=endings, flapping=is_flapping(endings, self._now))
            return fault.needing_a_page(PageReason.AGAIN)
        return replace(fault, failed_again=True, cover=None, owed=_owed_on_return(fault))

    def _recovered_at(self, fault: Fault, failed_again_at: float) -> float | None:
        """Returns when the task or run recovered from its previous failure, or None if it did not before failing again.

        A later successful run counts as a recovery, even while another DAG still waits for the old failed run.
        """
        if fault.absent_since is not None or fault.failure is None:
            return fault.absent_since
        success = self._evaluation.success_after(self._incident.subject, fault.failure)
        return success.ended if success and success.ended and success.ended <= failed_again_at else None

    def _present(self, fault: Fault, sighting: Sighting) -> Fault:
        if fault.in_grace and not sighting.in_grace:
            fault = replace(fault, in_grace=False)
        if fault.failure and self._incident.subject in self._evaluation.paused_dags:
            fault = replace(fault, interrupted=True)
        return fault if fault.present else replace(fault, absent_since=None, owed=_owed_on_return(fault))

    def _absent(self, fault: Fault, outcome: Outcome | None) -> Fault:
        interrupted = fault.interrupted or outcome not in (None, Outcome.RECOVERED)
        absent_since = self._ledger.timer(fault.absent_since)
        return replace(fault, absent_since=absent_since, interrupted=interrupted, in_grace=False)

    def _outcome_of(self, fault: Fault) -> Outcome | None:
        ending = self._evaluation.ending_of_run(self._incident.subject, fault.failure) if fault.failure else None
        return ending.outcome if ending else None

    def _explained(self, fault: Fault, sighting: Sighting) -> Fault:
        if sighting.causes:
            unchanged = fault.causes == sighting.causes and fault.unexplained_since is None
            return fault if unchanged else replace(fault, causes=sighting.causes, unexplained_since=None)
        # While Airflow cannot be read, no cause is known of anything, which is no sign that this one has gone.
        if not fault.causes or sighting.in_grace or self._evaluation.airflow.value is None:
            return fault
        since = self._ledger.timer(fault.unexplained_since)
        if self._now - since < CATCH_UP:
            return replace(fault, unexplained_since=since)
        return replace(fault, causes=(), unexplained_since=None, cover=None)


def _owed_on_return(fault: Fault) -> PageReason | None:
    """Returns why a fault that has come back needs a page, or None. One that was never paged counts as new."""
    return fault.owed or (None if fault.page else PageReason.NEW)
