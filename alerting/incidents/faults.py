"""Updates one incident's faults from its current problems: adds new ones, and marks those that have gone."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from alerting.incidents.causes import CauseFinder, Causes
from alerting.incidents.failures import NewFailure, attempt_of, run_failure
from alerting.incidents.incident import EventType, Fault, Incident, LatestFailure, PageReason, fault_name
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
    """One fault as the latest check shows it: a problem, or one of the problem's failed tasks."""

    problem: Problem
    causes: Causes
    in_grace: bool = False
    task: FailedTask | None = None

    @property
    def run(self) -> FailedRun | None:
        return self.problem.details if isinstance(self.problem.details, FailedRun) else None


def faults_in(problem: Problem) -> Iterator[tuple[str, FailedTask | None]]:
    """Splits a problem into the faults that can each be paged for, and yields the name and the failed task of each.

    A failed run has one fault for each failed task. Any other problem is a single fault, with an empty name.
    """
    run = problem.details
    if not isinstance(run, FailedRun):
        yield "", None
        return
    # A run that has failed for a reason of its own is about that, not about the sensors that failed beside it.
    own_tasks = [task for task in run.tasks if not task.waited]
    tasks = own_tasks if not problem.evidence and (own_tasks or run.also_timed_out) else run.tasks
    yield from ((fault_name(task.id, run.backfill), task) for task in tasks)
    if not tasks:
        yield fault_name("", run.backfill), None


def is_flapping(endings: Collection[float], now: float) -> bool:
    return sum(abs(now - ending) < FLAPPING_WINDOW for ending in endings) >= FLAPPING_AFTER


class FaultTracker:
    """Applies one evaluation's failures and problems to the faults of one incident. `finish` returns the result."""

    def __init__(
        self,
        incident: Incident,
        problems: Sequence[Problem],
        ledger: Ledger,
        evaluation: Evaluation,
        causes: CauseFinder,
        in_grace: Collection[str],
    ) -> None:
        self._incident, self._ledger, self._evaluation, self._now = incident, ledger, evaluation, ledger.now
        self._causes, self._in_grace = causes, in_grace
        self._faults = {fault.name: fault for fault in incident.faults}
        self._listed: dict[str, list[Sighting]] = defaultdict(list)
        """The sightings in the incident's current problems, by the fault's name."""
        for problem in problems:
            for name, sighting in self._sightings_in(problem):
                # In a run that is listed for its sensors, any other task has since passed, or is listed in a newer run.
                if not (problem.evidence and sighting.task and not sighting.task.waited):
                    self._listed[name].append(sighting)

    def finish(self) -> Incident:
        return replace(self._incident, faults=tuple(self._faults.values()))

    def note_failures(self, news: Sequence[NewFailure]) -> Problem | None:
        """Records the new failures, which come newest first, and the listed ones that the incident has not recorded.

        Returns the failure that the next message must describe, or None if there was nothing to record.
        """
        noted = [new.problem for new in reversed(news) if self._note_failure(new)]
        newest = self._incident.latest_failure
        older = [each.problem for each in reversed(self._unnoted()) if self._note_failure(each)]
        if noted:
            self._incident = replace(self._incident, latest_failure=newest)
        return next(reversed(noted or older), None)

    def _note_failure(self, new: NewFailure) -> bool:
        """Records a new failed run on the incident, with a fault for each newly failed task.

        Returns False if there is no newly failed task to record.
        """
        failed = {
            name: sighting
            for name, sighting in self._sightings_in(new.problem)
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
        self._faults[name] = replace(
            self._with_causes_of_new_failure(fault, sighting),
            absent_since=None,
            interrupted=False,
            failure=failure,
            last_due=max(failure, fault.last_due or failure, key=lambda each: each.due),
            failed_runs=tuple(dict.fromkeys((*fault.failed_runs, failure.run_id)))[-REMEMBERED_RUNS:],
            attempt=attempt,
            error=None,
        )

    def _with_causes_of_new_failure(self, fault: Fault, sighting: Sighting) -> Fault:
        """Returns the fault with its new failure's causes, unless those would hide an earlier failure's page."""
        causes, before = sighting.causes.incidents, self._faults.get(fault.name)
        if causes and before and before.present:
            if not before.is_explained:
                return fault
            if before.cover is None and before.causes[0] not in causes:
                sighting = sighting._replace(causes=Causes())
        if not sighting.causes.incidents:
            # A new failure that nothing explains is no leftover of the old cause, so it gets no time to catch up.
            fault = replace(fault, unexplained_since=self._now - CATCH_UP if fault.causes else None)
        return self._explained(fault, sighting)

    def follow(self) -> None:
        """Marks each fault as present or absent, according to the incident's current problems, and sets its causes."""
        listed_runs = {storable(each.run.run_id) for found in self._listed.values() for each in found if each.run}
        for name in self._listed:
            sighting = self._sighting_of(name)
            fault = self._faults.get(name) or Fault(name, self._now, sighting.in_grace)
            if fault.failure and fault.failure.run_id not in listed_runs:
                # An older run with the same fault is no reason to call it failing while the newest is tried again.
                if self._outcome_of(fault) is Outcome.CLEARED:
                    self._faults[name] = self._absent(fault, Outcome.CLEARED)
                    continue
                fault = replace(fault, failure=run_failure(sighting.run) if sighting.run else None)
            self._faults[name] = self._explained(self._present(fault, sighting), sighting)
        for name in self._faults.keys() - self._listed.keys():
            outcome = self._outcome_of(self._faults[name])
            self._faults[name] = fault = self._absent(self._faults[name], outcome)
            # A run that no success has followed can be listed again, and must then find the page that it has had.
            may_return = fault.failure and outcome in (None, Outcome.PAUSED, Outcome.IMPORT_ERROR)
            if self._is_long_gone(fault) and not may_return:
                del self._faults[name]

    def end(self, outcome: Outcome) -> None:
        """Marks all faults as absent, because the incident's problems have all ended with this outcome."""
        self._faults = {name: self._absent(fault, outcome) for name, fault in self._faults.items()}

    def _unnoted(self) -> Sequence[NewFailure]:
        """Returns the listed failed runs whose failed tasks the incident has not recorded yet.

        This finds failures that were seen long before, as when another DAG starts to wait for an old failed run.
        """
        found: dict[str, NewFailure] = {}
        for name in (name for name in self._listed if name not in self._faults):
            sighting = self._sighting_of(name)
            if run := sighting.run:
                known = found.get(run.run_id, NewFailure(sighting.problem, run, frozenset()))
                task_ids = {sighting.task.id} if sighting.task else set()
                found[run.run_id] = known._replace(task_ids=known.task_ids | task_ids)
        return list(found.values())

    def _sightings_in(self, problem: Problem) -> Iterator[tuple[str, Sighting]]:
        in_grace = problem.id in self._in_grace or problem.cause in self._in_grace
        causes = self._causes.of(problem)
        for name, task in faults_in(problem):
            yield name, Sighting(problem, causes.get(task.id if task else "", Causes()), in_grace, task)

    def _sighting_of(self, name: str) -> Sighting:
        """Returns the sighting that gives a fault its causes. A task that has failed in several runs has several.

        A fault with no cause gets one only if that explains all of its runs, since any other run needs a page.
        Otherwise the latest failure decides, since an older run may have a cause that can no longer be traced.
        """
        fault, sightings = self._faults.get(name), self._listed[name]
        if not (fault and fault.is_explained):
            if unexplained := [each for each in sightings if not each.causes.incidents]:
                return unexplained[0]
            if not set.intersection(*(set(each.causes.incidents) for each in sightings)):
                return sightings[0]._replace(causes=Causes())
        latest_run = fault.failure.run_id if fault and fault.failure else None
        latest = (each for each in sightings if each.run and storable(each.run.run_id) == latest_run)
        explained = (each for each in sightings if each.causes.incidents)
        return next(chain(latest, explained, sightings))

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
        # A flapping subject may have been well for long enough while the service was down or blind.
        if recovered_at is not None and (not self._incident.flapping or self._now - recovered_at >= CALM):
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
        causes, waited_for = sighting.causes
        if causes:
            unchanged = (fault.causes, fault.waited_for, fault.unexplained_since) == (causes, waited_for, None)
            return fault if unchanged else replace(fault, causes=causes, waited_for=waited_for, unexplained_since=None)
        # While Airflow cannot be read, no cause is known of anything, which is no sign that this one has gone.
        if not fault.causes or sighting.in_grace or self._evaluation.airflow.value is None:
            return fault
        since = self._ledger.timer(fault.unexplained_since)
        if self._now - since < CATCH_UP:
            return replace(fault, unexplained_since=since)
        return replace(fault, causes=(), waited_for=(), unexplained_since=None, cover=None)


def _owed_on_return(fault: Fault) -> PageReason | None:
    """Returns why a fault that has come back needs a page, or None. One that was never paged counts as new."""
    return fault.owed or (None if fault.page else PageReason.NEW)
