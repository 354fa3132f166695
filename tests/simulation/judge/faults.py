"""Follows each fault from its first failure to its recovery, and collects the reasons that it gives for a page."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.simulation.airflow import SENSOR_CRASH, Dag, Failure
from tests.simulation.judge.recovery import has_passed_in, is_overtaken, is_recovered, needed_failures, stands
from tests.simulation.judge.timeline import HOUR, MAYBE, MINUTE, NO, SLACK, YES, Sure
from tests.simulation.teams import Route

PAGES_AGAIN_AFTER = 4 * HOUR
WELL_FOR = 30 * MINUTE
REMEMBERED_FOR = 10 * MINUTE
BLIND = "blind"
NEW = "it is new"


class Labels(NamedTuple):
    """Of a DAG, as they were when Airflow could last be read."""

    dag_id: str
    owner: str
    tags: tuple


class Page(NamedTuple):
    time: float
    fast_time: float
    person: str


@dataclass(eq=False)
class Reason:
    why: str
    required: bool
    """The rule demands a page for it. Otherwise the rule only allows one."""
    arose: float
    is_a_failure: bool
    """It is an event, and so may page even if the fault is over by the time that it is read."""
    owed_since: float | None = None
    allowed_at: dict = field(default_factory=dict)
    """For each channel and person, when a page for this reason could last have been put in the outbox."""


@dataclass(eq=False)
class Fault:
    """One task of one DAG that fails, or the service's blindness."""

    key: tuple
    dag: Dag | None = None
    task_id: str = ""
    failures: list[Failure] = field(default_factory=list)
    reasons: list[Reason] = field(default_factory=list)
    present: Sure = YES
    last_present: float = 0
    well_since: float | None = None
    stays_open: Sure = NO
    """After its recovery: because it flaps, or because another DAG needs its failed run."""
    pauses_before: int = 0
    undone_before: int = 0
    """How many of its failures had been cleared or marked when it last failed."""

    page: Page | None = None
    taken: Sure = NO
    """Acknowledged or snoozed."""
    was_taken: bool = False
    snoozed_until: float | None = None
    silenced: Sure = NO
    route: Route | None = None
    covered_by: dict[Failure, Failure] = field(default_factory=dict)
    """For each cause that has covered it, the latest of its own failures that the cause covered."""
    maybe_covered: Failure | None = None
    """The latest of its own failures that a cause which had been paged may have covered."""
    route_was_paged_for: Failure | None = None
    """The failure of its own for whose cause another fault of its route was paged."""

    errors_sent: set = field(default_factory=set)
    errors_read: set = field(default_factory=set)
    """Those that the service cannot have missed. It may miss one when several runs or tasks fail at once."""
    error_changed_at: float | None = None

    unanswered_since: float | None = None
    may_escalate_from: float | None = None
    backup_allowed_at: dict = field(default_factory=dict)
    escalations_left: int = 0
    escalated: bool = False

    def __str__(self):
        return f"{self.subject} {self.task_id}".strip()

    @property
    def subject(self):
        return self.key[0]

    @property
    def newest(self):
        return self.failures[-1] if self.failures else None

    @property
    def undone(self):
        return sum(bool(failure.undone) for failure in self.failures)

    @property
    def blockers(self):
        """What its newest failure waited for, if it was a wait."""
        return self.newest and self.newest.blockers

    def lose_its_ack(self, sure):
        """The rule does not say whether what ends an ack also ends a snooze before its time."""
        self.taken = min(self.taken, NO if sure and self.snoozed_until is None else MAYBE)


class _Relapse(NamedTuple):
    recovered: float
    failed: float


class Faults:
    def __init__(self, airflow, timeline):
        self.labels, self.of_failure, self.opened = {}, {}, 0
        self._airflow, self._timeline = airflow, timeline
        self._open, self._ended, self._needed = {}, [], set()
        self._failures_read, self._awaiting_traceback, self._is_first_read = 0, [], True
        self._failed_before_the_start = set()
        self._relapses, self._recovered_at = defaultdict(list), {}

    def __iter__(self):
        """With those that ended a few minutes ago, whose page may still be on its way."""
        return iter([*self._ended, *self._open.values()])

    def route_of(self, fault):
        return self._timeline.look.config.route_of(self.labels.get(fault.dag))

    def add_reason(self, fault, why, *, required, is_a_failure=False):
        fault.reasons.append(Reason(why, bool(required), self._timeline.now, is_a_failure))

    def update(self):
        self._forget_what_has_ended()
        if self._timeline.look.sees_airflow:
            self._read_airflow()
        else:
            # For all that the service knows, what it last saw is still there.
            for fault in (fault for fault in self._open.values() if fault.dag and fault.present):
                fault.last_present = self._timeline.now
        self._read_tracebacks()
        self._follow_blindness()

    def _read_airflow(self):
        airflow = self._airflow
        self.labels = {dag: Labels(dag.dag_id, dag.owner, dag.tags) for dag in airflow.dags}
        new, self._failures_read = airflow.failures[self._failures_read :], len(airflow.failures)
        if self._is_first_read:
            self._failed_before_the_start = {failure.run for failure in new}
        per_dag = Counter(failure.run.dag for failure in new)
        for failure in new:
            self._take_failure(failure)
            self._awaiting_traceback.append((failure, self._timeline.now, per_dag[failure.run.dag] == 1))
        needed = needed_failures(airflow)
        for fault in (fault for fault in self._open.values() if fault.dag):
            self._set_presence(fault, _presence(fault), recovered=all(map(is_recovered, fault.failures)))
        for failure, since in sorted(needed, key=lambda each: (str(each[0]), each[0].time, each[1])):
            self._keep_open(self.of_failure[failure], is_newly_needed=(failure, since) not in self._needed)
        # For a run that is still going, the rule surely means only a scheduled success that comes after the failure.
        for run in (run for dag in airflow.dags for run in dag.runs if run.state == "running" and not dag.paused):
            for failure in () if is_overtaken(run) else run.standing_failures:
                self._keep_open(self.of_failure[failure], is_newly_needed=False)
        self._needed, self._is_first_read = needed, False

    def _keep_open(self, fault, *, is_newly_needed):
        """A failed run that another DAG needs is still a fault, even after a later success or in a paused DAG.

        If the need arises only after that success, as when the waiting run is cleared, the fault may page again.
        """
        if fault.present is YES or not (fault.well_since is not None or fault.dag.paused):
            return
        if is_newly_needed:
            self.add_reason(fault, "a run needs its failed run", required=False)
            fault.lose_its_ack(sure=False)
        fault.present, fault.last_present = MAYBE, self._timeline.now
        if fault.well_since is not None:
            fault.stays_open, fault.well_since = MAYBE, self._timeline.now
            if fault not in self._open.values():
                self._ended = [each for each in self._ended if each is not fault]
                self._open[(*fault.key, id(fault)) if fault.key in self._open else fault.key] = fault

    def _take_failure(self, failure):
        dag, over = failure.run.dag, is_recovered(failure)
        key = dag.dag_id, failure.task_id, failure.run.kind == "backfill"
        fault = self.of_failure[failure] = self._fault_under(key, dag, failure.task_id)
        why, sure = self._why_it_pages(fault, failure)
        if why and not (over and self._is_first_read):
            # Nobody need be woken for what somebody has dealt with. Nor is a wait's cause kept once the wait is over.
            dealt_with = failure.undone or dag.paused or (over and failure.blockers)
            # At the first start, a task that has passed since is no news, even if each of those runs failed elsewhere.
            later = (run for run in dag.runs if run.due > failure.run.due)
            dealt_with = dealt_with or (self._is_first_read and any(has_passed_in(run, failure) for run in later))
            # A run in which a sensor has crashed has been paged as such. Its timeout is then no further fault.
            crashed = any(each.error is SENSOR_CRASH for each in failure.run.standing_failures)
            dealt_with = dealt_with or (crashed and not failure.task_id)
            self.add_reason(fault, why, required=sure and not dealt_with, is_a_failure=True)
        fault.failures.append(failure)
        fault.pauses_before, fault.undone_before, fault.well_since = dag.pauses, fault.undone, None

    def _why_it_pages(self, fault, failure):
        """The reason that one more failure gives for a page, if any, and whether the rule demands that page."""
        previous, dag = fault.newest, fault.dag
        if not fault.page and not fault.was_taken:
            return NEW, not (previous and fault.stays_open)
        if fault.well_since is not None and fault.stays_open is MAYBE:
            # It may count as a new fault, whose first change of error is yet to come.
            fault.lose_its_ack(sure=False)
            fault.errors_read, fault.error_changed_at = set(), None
            return "it has relapsed", False
        if dag.pauses != fault.pauses_before or any(each.run is failure.run for each in fault.failures):
            # Of the runs that had failed before the first start, the service follows only the newest.
            is_followed = dag.pauses != fault.pauses_before or failure.run not in self._failed_before_the_start
            sure = is_followed and not fault.stays_open and not is_recovered(failure)
            fault.lose_its_ack(sure)
            return "it failed after a clear or a pause", sure
        other_runs = (run for run in dag.runs if run.due > previous.run.due and run is not failure.run)
        was_cleared = previous.undone or fault.undone > fault.undone_before
        why, sure = (None, False) if fault.taken is YES else self._why_it_pages_untaken(fault)
        if was_cleared or (fault.stays_open is not YES and any(has_passed_in(run, failure) for run in other_runs)):
            fault.lose_its_ack(sure=False)
            return (why, sure) if sure else ("it failed again after another run was cleared or had passed", False)
        return why, sure

    def _why_it_pages_untaken(self, fault):
        timeline = self._timeline
        if not fault.page:
            return "it has never been paged", False
        # A page for another of the DAG's tasks may count as one for this task too.
        latest = max(each.page for each in self if each.subject == fault.subject and each.page)
        on_duty = self.route_of(fault).rota.on_duty(timeline.look.clock)
        if on_duty != fault.page.person:
            return "it failed after a handover", on_duty not in (None, latest.person) and not fault.taken
        if timeline.fast_time - fault.page.fast_time >= PAGES_AGAIN_AFTER - SLACK:
            waited = timeline.now - max(latest.time, timeline.disturbed_at)
            return "it failed 4 h after its page", waited >= PAGES_AGAIN_AFTER + SLACK and not fault.taken
        return None, False

    def _fault_under(self, key, dag=None, task_id=""):
        """The open fault, or a new one. Either may be a relapse of its subject."""
        subject, now, fault = key[0], self._timeline.now, self._open.get(key)
        if (recovered := self._recovered_at.pop(subject, None)) is not None:
            self._relapses[subject].append(_Relapse(recovered, now))
        if fault is None:
            fault = self._open[key] = Fault(key, dag, task_id)
            self.opened += 1
        elif fault.well_since is not None and now - fault.well_since >= WELL_FOR - SLACK:
            fault.stays_open = MAYBE
        return fault

    def _set_presence(self, fault, present, *, recovered):
        now = self._timeline.now
        fault.present = present
        if present:
            fault.last_present = now
        if recovered and fault.well_since is None:
            fault.well_since = self._recovered_at[fault.subject] = now
            fault.stays_open = fault.stays_open or self._is_flapping(fault)
        elif fault.dag and fault.dag.paused:
            self._recovered_at[fault.subject] = now

    def _is_flapping(self, fault):
        """Whether its subject had relapsed twice in an hour when it last failed."""
        if len(self._relapses[fault.subject]) < 2:
            return NO
        first, second = self._relapses[fault.subject][-2:]
        if self._timeline.disturbed_at >= first.recovered:
            return MAYBE
        if second.failed - first.failed > HOUR + SLACK:
            return MAYBE if any(each.stays_open for each in self if each.subject == fault.subject) else NO
        # With several tasks, waits or clears in play, it is not plain what counts as a relapse.
        failures = [failure for run in fault.dag.runs for failure in run.failures] if fault.dag else []
        plain = not (fault.dag and (fault.dag.pauses or not fault.dag.period)) and all(
            each.task_id == fault.task_id
            and each.run.kind == "scheduled"
            and not (each.undone or each.blockers)
            and not each.has_blocked
            for each in failures
        )
        return YES if plain and second.failed - first.recovered < HOUR - SLACK else MAYBE

    def _forget_what_has_ended(self):
        timeline = self._timeline
        for key, fault in list(self._open.items()):
            if fault.well_since is None:
                continue
            well_for = timeline.now - max(fault.well_since, timeline.disturbed_at)
            if timeline.disturbed_at >= fault.well_since:
                fault.stays_open = min(fault.stays_open, MAYBE)
            if not fault.stays_open or (well_for > WELL_FOR + SLACK + self._airflow.pace and not timeline.look.blind):
                self._ended.append(self._open.pop(key))
        if not timeline.anything_is_delayed:
            self._ended = [each for each in self._ended if timeline.looked_before - each.well_since <= REMEMBERED_FOR]

    def _read_tracebacks(self):
        arrived = [each for each in self._awaiting_traceback if each[0].traceback_sent]
        self._awaiting_traceback = [each for each in self._awaiting_traceback if not each[0].traceback_sent][-50:]
        for failure, read_at, alone in arrived:
            fault, error = self.of_failure[failure], failure.error
            in_time = read_at == self._timeline.now and stands(failure) and not failure.run.dag.paused
            surely_read = in_time and alone and not failure.blockers
            if error not in fault.errors_read and fault.errors_sent - {error}:
                self._note_change_of_error(fault, surely_read and len(fault.errors_sent) == len(fault.errors_read) == 1)
            fault.errors_sent.add(error)
            if surely_read:
                fault.errors_read.add(error)

    def _note_change_of_error(self, fault, surely_the_first):
        """The first change pages, even after an ack. Further changes page at most once in four hours."""
        fast_time = self._timeline.fast_time
        if fault.error_changed_at is not None and fast_time - fault.error_changed_at < PAGES_AGAIN_AFTER - SLACK:
            return
        sure = surely_the_first and (fault.page or fault.taken) and fault.stays_open is not MAYBE
        if sure and not fault.reasons:
            fault.error_changed_at = fast_time
        self.add_reason(fault, "its error has changed", required=sure, is_a_failure=True)
        fault.lose_its_ack(sure)

    def _follow_blindness(self):
        look, fault = self._timeline.look, self._open.get((BLIND,))
        present = NO if not look.blind else MAYBE if look.has_never_read else YES
        if present and not (fault and fault.present):
            fault = self._fault_under((BLIND,))
            if fault.stays_open is not YES:
                self.add_reason(fault, NEW, required=not fault.stays_open)
            fault.well_since = None
        if fault and not look.stale:
            self._set_presence(fault, present, recovered=not present)


def _presence(fault):
    """Whether the fault is there to be paged for: failed, and neither recovered, cleared nor paused."""
    standing = list(filter(stands, fault.failures))
    if not standing or fault.dag.paused:
        return NO
    last_due = max(fault.failures, key=lambda failure: (failure.run.due, failure.time))
    if last_due not in standing or fault.newest not in standing:
        return MAYBE
    failed = last_due.run
    alike = (run for run in fault.dag.runs if (run.kind, run.conf) == (failed.kind, failed.conf))
    return MAYBE if any(has_passed_in(run, last_due) for run in alike if run.due > failed.due) else YES
