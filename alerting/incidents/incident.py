"""An incident and its faults, as immutable values."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple, Self

from alerting.matching import Labels
from alerting.tracebacks.trace import Attempt
from exporter.evaluation import RunFailure
from exporter.printable import storable
from exporter.problems.kind import Kind, Severity
from exporter.problems.problem import AtRisk, Problem


class Status(StrEnum):
    """Where an incident is in its life: pending, firing, or ended in one of several ways.

    The values must not change: they are stored, and templates compare with them.
    """

    PENDING = "pending"
    """The problem has not yet lasted for its grace period. It can be acknowledged, but is not posted."""
    FIRING = "open"
    RECOVERED = "over"
    """The only status that is good news. It is final: if the problem returns, that is a new incident."""
    CLEARED = "cleared"
    PAUSED = "paused"
    DELETED = "deleted"
    IMPORT_ERROR = "import_error"
    AGED_OUT = "aged_out"
    UNWATCHED = "unwatched"
    SUPERSEDED = "superseded"
    """A follow-up no longer applies, though not everything that was held up has recovered."""


class EventType(StrEnum):
    OPENED = "opened"
    FAILED = "failed"
    WORSENED = "worsened"
    STATUS = "status"
    SETTLED = "settled"
    """Everything that the incident held up has recovered too."""
    ACKNOWLEDGED = "acknowledged"
    UNACKNOWLEDGED = "unacknowledged"
    SNOOZED = "snoozed"
    MENTIONED = "mentioned"
    ESCALATED = "escalated"
    NOTED = "noted"
    ASSIGNED = "assigned"


class Event(NamedTuple):
    """One entry in an incident's history, such as a page or an acknowledgement. It is only for display and reports."""

    incident_id: str
    type: EventType
    time: float
    by: str
    """Who gave the command, or was paged."""
    data: Mapping[str, object]


class PageReason(StrEnum):
    NEW = "new"
    AGAIN = "again"
    WORSE = "worse"
    UNSILENCED = "unsilenced"
    CHANGED_ERROR = "changed_error"


FaultId = tuple[str, str]
"""The incident's id and the fault's name."""


def fault_name(task_id: str, backfill: bool) -> str:
    """Returns the name of a failed task's fault. With no `task_id`, it is that of a run in which no task failed."""
    name = f"task {storable(task_id)}" if task_id else "run"
    return f"backfill {name}" if backfill else name


@dataclass(frozen=True, slots=True)
class SentAlert:
    """The record that a page was put in the outbox for one receiver, such as PagerDuty."""

    receiver: str
    """The receiver's id."""
    label: str
    alert: str
    """The alert's id."""
    at: float
    message: str
    """The key of the message in the outbox."""
    wakes: bool = True


@dataclass(frozen=True, slots=True)
class Page:
    name: str
    handle: str
    at: float
    message: str
    """The key of the message in the outbox."""
    reason: PageReason = PageReason.NEW
    by_receivers: bool = False
    """The page went only to receivers, and mentions nobody, since there is no chat or nobody is on duty."""
    alerts: tuple[SentAlert, ...] = ()

    @property
    def thread(self) -> str:
        return self.message.partition("/")[0]

    def alert_at(self, receiver_id: str) -> SentAlert | None:
        return next((each for each in self.alerts if each.receiver == receiver_id), None)


@dataclass(frozen=True, slots=True)
class Acknowledgement:
    by: str
    until: float | None = None
    """Set for a snooze, which is an acknowledgement that runs out."""
    remark: str = ""


@dataclass(frozen=True, slots=True)
class Note:
    by: str
    at: float
    text: str
    """One line, with secrets masked."""


@dataclass(frozen=True, slots=True)
class Assignment:
    """The person whom an `assign` command has asked to look at an incident. This does not acknowledge it."""

    name: str
    handle: str
    by: str
    paged: bool = False


class CoverBasis(StrEnum):
    """What a cover rests on. The values are stored."""

    EXPECTED_PAGE = "expected_page"
    """The covering fault is about to be paged. If it never is, it has covered nothing."""
    FOR_NOW = "for_now"
    """An acknowledgement, a page that is still in the outbox, or the alert rules. Each of these can be undone."""
    DELIVERED_PAGE = "delivered_page"
    """A page that has arrived. It still counts when the covering fault has ended or has moved to another route."""


@dataclass(frozen=True, slots=True)
class Cover:
    """Records that a fault was not paged because its root cause, or another symptom of that cause, was.

    The record is kept so that silencing the cause later does not make this fault page.
    """

    cause: str
    by: str
    """The incident that reached somebody: the cause, or another incident that the cause holds up."""
    fault: str = ""
    """The name of the fault of `by` that was paged or acknowledged."""
    basis: CoverBasis = CoverBasis.DELIVERED_PAGE


@dataclass(frozen=True, slots=True)
class Error:
    """The error of one failed try: a one-line summary, and two values for recognising the same error elsewhere."""

    headline: str
    complete: bool
    """False while the task's log may still say more."""
    fingerprint: str
    """Equal for one task's errors that differ only in numbers, ids, paths or quoted values."""
    signature: str | None
    """Equal for errors that name the same host, table or account. None if the error names nothing."""


class EndedBy(StrEnum):
    """What made a task stop failing with an error, such as a retry or a deploy. The values are stored."""

    RETRY = "retry"
    CLEAR = "clear"
    MARK = "mark"
    DEPLOY = "deploy"
    """The DAG's commit, code or structure changed, and then a later run succeeded."""
    DEPLOY_AND_CLEAR = "deploy_and_clear"
    LATER_RUN = "later_run"
    PAUSE = "pause"


@dataclass(frozen=True, slots=True)
class SeenBefore:
    """How often a task has had one error before, and how that last ended.

    Each earlier incident counts as one time. So does each run in which the task had the error and passed on a retry.
    """

    fingerprint: str
    times: int = 0
    last: float | None = None
    taken_by: str = ""
    """Who acknowledged it the last time. `ended_by` is also about the last time."""
    ended_by: EndedBy | None = None
    notes: tuple[Note, ...] = ()
    """The notes from all those times, newest first."""


@dataclass(frozen=True, slots=True)
class Fault:
    """One thing that somebody may have to be paged for. A failing DAG has one for each failed task."""

    name: str
    """Such as `task load` or `backfill task load`. Empty for a problem that is not a failure."""
    since: float
    in_grace: bool = False
    absent_since: float | None = None
    """Set while the evaluation no longer lists the fault."""

    causes: tuple[str, ...] = ()
    """The incidents that explain it: the root causes first, then those between the first root and this fault."""
    waited_for: tuple[tuple[str, str], ...] = ()
    """The failures upstream that it waited for, each as a DAG id and the name of a fault."""
    unexplained_since: float | None = None
    """Set while the evaluation no longer gives those causes."""
    cover: Cover | None = None

    owed: PageReason | None = PageReason.NEW
    """Why the fault needs a page that it has not had. `dispatch.rule` decides whether one is sent."""
    page: Page | None = None
    """The fault's latest page."""
    acknowledgement: Acknowledgement | None = None
    unanswered_since: float | None = None
    escalated: bool = False

    failure: RunFailure | None = None
    """The failure that was seen last. This field and all below are only for failed tasks and runs."""
    last_due: RunFailure | None = None
    """The failure in the run that is due last. It differs from `failure` if an older run failed after it."""
    failed_runs: tuple[str, ...] = ()
    """The ids of the last few runs in which it failed."""
    failed_again: bool = False
    """It has failed since dispatch last looked."""
    interrupted: bool = False
    """The run was cleared, or the DAG was paused or out of sight, since the latest failure."""
    attempt: Attempt | None = None
    error: Error | None = None
    """The error of `attempt`, once it is known."""
    seen_before: SeenBefore | None = None
    """The history of the latest known error, which may be that of an earlier try."""
    known_errors: tuple[str, ...] = ()
    """The fingerprints of the errors that a page or an acknowledgement has covered."""
    error_changed_at: float | None = None
    """When a change of error last called for a page."""

    @property
    def present(self) -> bool:
        return self.absent_since is None

    @property
    def current_page(self) -> Page | None:
        """The fault's latest page, or None if it has had none or needs another."""
        return None if self.owed else self.page

    @property
    def is_explained(self) -> bool:
        """Whether it has causes, and the latest evaluation still gives them."""
        return bool(self.causes) and self.unexplained_since is None

    @property
    def error_seen_before(self) -> SeenBefore | None:
        """How often the task has had its current error before. None while the error or its history is unknown."""
        seen = self.seen_before
        return seen if seen and self.error and seen.fingerprint == self.error.fingerprint else None

    @property
    def is_back_at_an_older_run(self) -> bool:
        """Whether `attempt` and `error` belong to the task's newest failed run, but `failure` to an older one.

        That happens when the newest has recovered and the older one has not.
        """
        if not (self.attempt and self.failure and self.last_due):
            return False
        return self.attempt.run_id == self.last_due.run_id != self.failure.run_id

    def taken(self, now: float) -> Acknowledgement | None:
        """Returns the fault's acknowledgement or snooze, or None if it has neither or the snooze has run out."""
        given = self.acknowledgement
        return given if given and (given.until is None or given.until > now) else None

    def needing_a_page(self, reason: PageReason) -> Self:
        """Returns the fault marked for another page, with its acknowledgement ended.

        If it has escalated to the backup, it can escalate again. If not, its escalation timer keeps running.
        """
        since = None if self.escalated else self.unanswered_since
        return replace(
            self, owed=self.owed or reason, acknowledgement=None, cover=None, unanswered_since=since, escalated=False
        )


@dataclass(frozen=True, slots=True)
class LatestFailure:
    """The failed run that a DAG's incident noticed last, and which its chat messages describe."""

    fault: str
    run: RunFailure
    noticed: float
    again: bool = False
    same_run: bool = False
    after_clearing: bool = False
    superseded: bool = False
    """A newer run had already succeeded when the failure was noticed."""


@dataclass(frozen=True, slots=True)
class Command:
    """The latest `ack`, `snooze` or `unack` of an incident, kept so that its thread can post a confirmation."""

    type: EventType
    by: str
    at: float
    until: float | None = None


@dataclass(frozen=True, slots=True)
class Impact:
    """The DAGs, teams and product metrics that an incident holds up. Metrics are named as `project / metric`."""

    dags: tuple[str, ...] = ()
    teams: tuple[str, ...] = ()
    late: tuple[str, ...] = ()
    at_risk: tuple[AtRisk, ...] = ()


class Key(NamedTuple):
    """Identifies an incident by its kind of problem and its subject. Problems with the same key share an incident."""

    family: str
    subject: str
    run_id: str = ""


def key_of(problem: Problem) -> Key:
    """Returns the key of the problem's incident, without characters that the database cannot store.

    The key must equal the stored one, or a restart would not find the incident and would open a second one.
    """
    run_id = storable(problem.run_id) if problem.kind.per_run else ""
    return Key(problem.kind.family, storable(problem.subject), run_id)


@dataclass(frozen=True, slots=True)
class Incident:
    id: str
    kind: Kind
    subject: str
    severity: Severity
    """The most urgent that it has been."""
    opened: float
    status_since: float
    status: Status = Status.FIRING
    closed: float | None = None
    """When the incident and everything that it held up were resolved."""
    run_id: str = ""
    """Only for the kinds that have one incident for each run."""
    stage: int = 0
    labels: Labels = field(default_factory=Labels)
    faults: tuple[Fault, ...] = ()

    problem_id: str = ""
    detail: str = ""
    url: str = ""
    runbook: str = ""
    details: Mapping[str, Any] = field(default_factory=dict)
    """The problem's details as JSON, for templates. No decision reads them."""
    impact: Impact = Impact()
    error: str | None = None
    """The headline of the latest failure's traceback."""

    cause: str | None = None
    """The id of the root cause, if all of its faults have one."""
    follows: str | None = None
    """For `to clear` and `catching up`: the id of the incident that this is left over from."""
    at_first_read: bool = False
    """It was there when its source was first read, so it goes in the summary."""
    unposted_since: float | None = None
    """When it opened or failed, until dispatch has seen that."""

    endings: tuple[float, ...] = ()
    """When its subject was last resolved, also in earlier incidents."""
    flapping: bool = False
    recovered_by: str | None = None
    still_failed: tuple[str, ...] = ()
    """The ids of the DAG's runs that were still failed when it recovered."""
    old_runs: tuple[tuple[str, str], ...] = ()
    """For `to clear`: the old runs that it has listed and that have not succeeded since, by DAG and run id."""

    latest_failure: LatestFailure | None = None
    failed_before: float | None = None
    """When its DAG last failed before this incident, with any error, if that was lately."""
    failures: int = 0
    failed_runs: int = 0
    worsenings: int = 0
    latest_command: Command | None = None
    notes: tuple[Note, ...] = ()
    """The newest few, oldest first."""
    assignment: Assignment | None = None

    @property
    def key(self) -> Key:
        return Key(self.kind.family, self.subject, self.run_id)

    @property
    def title(self) -> str:
        return self.kind.title_for(self.subject)

    @property
    def unresolved(self) -> bool:
        return self.status in (Status.PENDING, Status.FIRING, Status.CLEARED)

    @property
    def has_unrecovered_failure(self) -> bool:
        """Whether the incident is about a failure that no success has followed. A pause or a clear is no recovery."""
        return self.latest_failure is not None and self.status is not Status.RECOVERED

    @property
    def shown_run_id(self) -> str:
        """The id of the run that the incident's messages describe and link to. Empty if there is none."""
        return storable(self.details.get("run_id") or "")

    @property
    def present_faults(self) -> list[Fault]:
        return [fault for fault in self.faults if fault.present]

    @property
    def present(self) -> bool:
        """Whether the incident is firing and its problem exists now. A flapping one also fires between failures."""
        return self.status is Status.FIRING and any(fault.present for fault in self.faults)

    @property
    def latest_fault(self) -> Fault | None:
        """The fault (the task or run) that failed last, or None if the incident is not about a failure."""
        return self.fault_named(self.latest_failure.fault) if self.latest_failure else None

    @property
    def latest_error(self) -> Error | None:
        fault = self.latest_fault
        return fault.error if fault else None

    @property
    def shown_fault(self) -> Fault | None:
        """The fault whose error goes with `details`, or None if no error of that run is kept.

        It is the latest fault, unless that is over and the details have gone back to another run that is still failed.
        """
        latest, run_id = self.latest_fault, self.shown_run_id
        if not (latest and self.latest_failure) or run_id in ("", self.latest_failure.run.run_id):
            return latest
        if latest.present and not latest.is_back_at_an_older_run:
            return latest
        return next((each for each in self.present_faults if each.attempt and each.attempt.run_id == run_id), None)

    @property
    def seen_before(self) -> SeenBefore | None:
        """How often the task of `shown_fault` has had the same error before. None while that is unknown."""
        fault = self.shown_fault
        return fault.error_seen_before if fault else None

    @property
    def latest_page(self) -> Page | None:
        return max((fault.page for fault in self.faults if fault.page), key=lambda page: page.at, default=None)

    @property
    def own_faults(self) -> list[Fault]:
        """The faults, such as failed tasks, that decide how the incident is shown.

        Current faults are preferred to ended ones, and then faults with no upstream cause to symptoms.
        """
        faults = self.present_faults or list(self.faults)
        return [fault for fault in faults if not fault.causes] or faults

    @property
    def faults_to_take(self) -> list[Fault]:
        """The faults that an `ack` takes: `own_faults`, and the symptoms that are paged or not covered."""
        own = self.own_faults
        return [fault for fault in self.faults if fault in own or (fault.present and (fault.page or not fault.cover))]

    def fault_named(self, name: str) -> Fault | None:
        return next((fault for fault in self.faults if fault.name == name), None)

    def taken(self, now: float) -> Acknowledgement | None:
        """Returns the incident's acknowledgement or snooze, or None if it has none or a new fault has joined since."""
        given = [fault.taken(now) for fault in self.faults_to_take]
        return given[-1] if given and all(given) else None
