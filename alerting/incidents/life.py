"""The state machine: one evaluation moves each incident between pending, firing and resolved."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from alerting.incidents.causes import CauseFinder
from alerting.incidents.failures import NewFailure, take_new_failures
from alerting.incidents.faults import CALM, FLAPPING_AFTER, FaultTracker, is_flapping
from alerting.incidents.incident import EventType, Fault, Impact, Incident, Key, Page, PageReason, Status, key_of
from alerting.incidents.ledger import Ledger
from alerting.isolation import isolated
from alerting.matching import Labels, labels_of
from exporter.evaluation import Ending, Evaluation, Outcome
from exporter.masking import mask_secrets
from exporter.printable import storable
from exporter.problems import kinds
from exporter.problems.details import as_json
from exporter.problems.failed_runs import FailedRun, RunsToClear
from exporter.problems.kind import Severity
from exporter.problems.problem import Problem
from exporter.settings import DAY

FOLLOW_UP = 7 * DAY
"""For how long a failure that went out of sight is watched for a recovery."""


class Grace:
    """Times the problems that must last for a grace period before they are posted. A restart resets the timers."""

    def __init__(self, started: float) -> None:
        self._last_look = started
        self._since: dict[str, float] = {}

    def still_running(self, problems: Iterable[Problem], now: float) -> frozenset[str]:
        """Returns the ids of the problems that have not yet lasted for their grace period."""
        timed = [problem for problem in problems if problem.grace]
        self._since = {problem.id: min(self._since.get(problem.id, self._last_look), now) for problem in timed}
        self._last_look = now
        return frozenset(problem.id for problem in timed if now - self._since[problem.id] < problem.grace)


class Surroundings(NamedTuple):
    """What updating the incidents needs besides the evaluation: secrets to mask, grace periods and stale sources."""

    secrets: Collection[str] = ()
    in_grace: Collection[str] = ()
    """The ids of the problems that have not yet lasted for their grace period."""
    outdated_sources: Collection[str] = ()
    """The sources of which another service has already seen a newer answer."""
    remembered_labels: Mapping[str, Labels] = {}
    """Each metric's last known routing labels, by subject. They are used while Airflow cannot be read."""


def read_times(evaluation: Evaluation) -> dict[str, float]:
    """Returns when each source was last read. For Airflow this is by its database's clock, which replicas share."""
    times = {each.source: each.last_success for each in evaluation.readings if each.value and each.last_success}
    return times | ({"airflow": evaluation.airflow.value.now} if evaluation.airflow.value else {})


def advance(ledger: Ledger, evaluation: Evaluation, surroundings: Surroundings) -> None:
    # Causes and forecasts tie every other source to Airflow, so nothing can be taken from such an evaluation.
    if "airflow" not in surroundings.outdated_sources:
        _Step(ledger, evaluation, surroundings).take()


def described(incident: Incident, problems: Sequence[Problem], secrets: Collection[str]) -> Incident:
    """Returns the incident with the kind, text, link and labels of its first problem, with secrets masked."""
    problem = problems[0]
    details = as_json(problem.details)
    if reason := details.get("reason"):
        details["reason"] = mask_secrets(reason, secrets)
    if problem.runbook_url:
        details["runbook_url"] = problem.runbook_url
    if later_stages := {each.kind.name: each.title for each in problems if each.kind.stage > problem.kind.stage}:
        details["also"] = list(later_stages.values())
    # A problem's line, and the reason for blindness, may count the seconds. That is not worth an edit each time.
    same_kind = incident.kind is problem.kind and bool(incident.detail)
    if not same_kind or (details != incident.details and problem.kind is not kinds.BLIND):
        incident = replace(incident, details=details, detail=storable(mask_secrets(problem.detail, secrets)))
    labels = labels_of(problem)
    if incident.labels.dag and not labels.dag:
        # A metric's producer is unknown while Airflow cannot be read, which must not change its route or silence.
        labels = incident.labels._replace(kind=problem.kind)
    return replace(
        incident,
        kind=problem.kind,
        problem_id=storable(problem.id),
        url=problem.url,
        runbook=problem.runbook,
        labels=labels,
    )


def impact_of(problems: Sequence[Problem]) -> Impact:
    return Impact(
        dags=tuple(sorted({dag_id for problem in problems for dag_id in problem.holds_up})),
        teams=tuple(sorted({owner for problem in problems for owner in problem.impact.owners})),
        late=tuple(sorted({metric for problem in problems for metric in problem.impact.late})),
        at_risk=tuple(dict.fromkeys(risk for problem in problems for risk in problem.impact.at_risk)),
    )


def close_settled(ledger: Ledger) -> None:
    """Closes each resolved incident once everything that it held up is resolved too.

    A failure that ended without a success, as when its DAG was paused, stays unclosed for 7 days in case it recovers.
    """
    # By the earlier of our clock and Airflow's, so that a clock that jumps ahead closes nothing.
    surely_now = min(ledger.now, ledger.read_at.get("airflow", ledger.now))
    unclosed = [incident for incident in ledger.incidents.values() if incident.closed is None]
    held_open = {each.cause for each in unclosed if each.unresolved}
    held_open |= {each.follows for each in unclosed if each.id in held_open or each.unresolved}
    for incident in unclosed:
        if incident.status in (Status.PENDING, Status.FIRING) or incident.id in held_open:
            continue
        if not incident.has_unrecovered_failure or surely_now - incident.status_since > FOLLOW_UP:
            ledger.put(replace(incident, closed=ledger.now))
            if incident.status is Status.RECOVERED and incident.status_since != ledger.now:
                ledger.log(incident, EventType.SETTLED)


class _Step:
    def __init__(self, ledger: Ledger, evaluation: Evaluation, surroundings: Surroundings) -> None:
        self._ledger, self._evaluation, self._surroundings, self._now = ledger, evaluation, surroundings, ledger.now
        self._problems = {problem.id: problem for problem in evaluation.problems}
        self._ids = {key: incident.id for key, incident in ledger.by_key().items()}
        self._causes = CauseFinder(self._problems, self._ids)
        self._opened: set[str] = set()
        self._behind_new_failures: set[str] = set()
        """The subjects because of which another DAG has failed since the last step."""
        self._steady: dict[str, object] = {}
        self._is_ordinary = evaluation.airflow.value is not None and not surroundings.in_grace
        """Airflow can be read and no grace period is running, so an incident depends only on its own problems."""

    def take(self) -> None:
        ledger, airflow = self._ledger, self._evaluation.airflow.value
        failures = take_new_failures(ledger, self._evaluation, airflow.now) if airflow else {}
        news = {Key(kinds.FAILING.family, dag_id): each for dag_id, each in failures.items()}
        listed = self._listed(news)
        causes = (self._problems.get(new.problem.cause or "") for each in news.values() for new in each)
        self._behind_new_failures = {storable(cause.subject) for cause in causes if cause}
        # All are opened before any is updated, so that a symptom finds the incident of its cause.
        for key in (key for key in (*listed, *news) if key not in self._ids):
            with isolated(f"the incident of {key.subject}"):
                self._open(key, listed[key][0] if key in listed else news[key][0].problem)
        # How a follow-up ends depends on how its symptoms have ended, so follow-ups go last.
        for key, incident_id in sorted(self._ids.items(), key=lambda each: ledger.incidents[each[1]].kind.is_follow_up):
            with isolated(f"the incident of {key.subject}"):
                if ledger.incidents[incident_id].kind.source not in self._surroundings.outdated_sources:
                    self._update_if_needed(ledger.incidents[incident_id], listed.get(key, []), news.get(key, []))
        ledger.steady = self._steady
        outdated = self._surroundings.outdated_sources
        times = {source: time for source, time in read_times(self._evaluation).items() if source not in outdated}
        ledger.read_at = {**ledger.read_at, **times}
        close_settled(ledger)
        read = {reading.source for reading in self._evaluation.readings if reading.value is not None}
        ledger.memory = replace(ledger.memory, sources_met=tuple(sorted({*ledger.memory.sources_met, *read})))

    def _listed(self, news: Mapping[Key, Sequence[NewFailure]]) -> dict[Key, list[Problem]]:
        """Returns the problems that get an incident, by the incident's key.

        Left out are `info` root causes and their symptoms, problems from an outdated source, and old failures, such as
        one that a success had followed before the service first started.
        """
        listed = defaultdict(list)
        new_ids = {each.problem.id for failures in news.values() for each in failures}
        for problem in self._problems.values():
            root, key = self._problems.get(problem.cause or "", problem), key_of(problem)
            if root.severity is Severity.INFO or problem.kind.source in self._surroundings.outdated_sources:
                continue
            if problem.id in new_ids or not self._is_old_news(problem, has_incident=key in self._ids):
                listed[key].append(problem)
        return listed

    def _is_old_news(self, problem: Problem, *, has_incident: bool) -> bool:
        """Whether the problem is an old failure that opens no incident.

        An example is a failed run that a success had followed before the service first started. A DAG that is still
        failing at the first start does get an incident.
        """
        details, watching_since = problem.details, self._ledger.memory.watching_since or 0
        if has_incident or problem.holds_up:
            return False
        if isinstance(details, RunsToClear):
            return details.followed_at is not None and details.followed_at <= watching_since
        if not isinstance(details, FailedRun) or "airflow" not in self._ledger.memory.sources_met:
            return False
        if problem.kind is kinds.FAILING:
            # Clearing a success makes the failure before it the newest finished run, until the rerun ends.
            return details.newer_run_unfinished
        return details.started is not None and details.last_change < watching_since and not problem.impact.late

    def _open(self, key: Key, problem: Problem) -> None:
        ledger, kind = self._ledger, problem.kind
        endings = self._latest_endings.get(key, ())
        incident = Incident(
            id=ledger.new_id(),
            kind=kind,
            subject=key.subject,
            run_id=key.run_id,
            severity=problem.severity,
            stage=kind.stage,
            status=Status.PENDING,
            opened=self._now,
            status_since=self._now,
            endings=endings,
            follows=self._ids.get(Key(kinds.FAILING.family, key.subject)) if kind.is_follow_up else None,
            at_first_read=bool(kind.source) and kind.source not in ledger.memory.sources_met,
        )
        self._ids[key] = ledger.put(incident).id
        self._opened.add(incident.id)

    @cached_property
    def _latest_endings(self) -> Mapping[Key, tuple[float, ...]]:
        return {incident.key: incident.endings for incident in self._ledger.incidents.values()}

    def _update_if_needed(self, incident: Incident, problems: Sequence[Problem], news: Sequence[NewFailure]) -> None:
        """Updates the incident from its `problems` and new failures, unless nothing has changed and no timer runs."""
        # A problem's line may hold an age, which alone changes nothing.
        said = incident, [(replace(each, detail=""), self._causes.of(each)) for each in problems]
        if news or not self._is_ordinary or self._ledger.steady.get(incident.id) != said:
            self._update(incident, problems, news)
        timed = any(not each.present or each.in_grace or each.unexplained_since for each in incident.faults)
        if problems and self._is_ordinary and not timed and self._ledger.incidents.get(incident.id) is incident:
            self._steady[incident.id] = said

    def _update(self, incident: Incident, problems: Sequence[Problem], news: Sequence[NewFailure]) -> None:
        in_grace = self._surroundings.in_grace
        tracker = FaultTracker(incident, problems, self._ledger, self._evaluation, self._causes, in_grace)
        noted = tracker.note_failures(news)
        if problems:
            tracker.follow()
        ending = None if problems and tracker.finish().present_faults else self._ending(tracker.finish(), problems)
        if ending and not problems:
            tracker.end(ending.outcome)
        updated = tracker.finish()
        if updated.status is Status.PENDING and not problems and not updated.latest_failure:
            del self._ledger.incidents[incident.id]
            return
        if shown := self._problem_to_show(updated, problems, noted):
            updated = described(updated, [shown, *problems], self._surroundings.secrets)
        if labels := self._surroundings.remembered_labels.get(incident.subject):
            updated = replace(updated, labels=labels._replace(kind=updated.kind)) if labels.dag else updated
        if problems:
            updated = self._with_old_runs(self._with_cause(self._with_urgency(updated, problems)), problems[0])
        self._ledger.put(self._with_status(updated, ending, noted is not None))

    def _problem_to_show(
        self, incident: Incident, problems: Sequence[Problem], noted: Problem | None
    ) -> Problem | None:
        """Returns the problem whose text the incident should show, or None to keep the text that it has."""
        if noted:
            return noted
        latest = incident.latest_failure
        if latest is None:
            return next(iter(problems), None)
        runs = {storable(each.details.run_id): each for each in problems if isinstance(each.details, FailedRun)}
        fault = incident.latest_fault
        if fault and fault.present and latest.run.run_id in runs:
            return runs[latest.run.run_id]
        if incident.unposted_since is not None:
            # The latest failure is already over, but the message that is yet to be posted is about it.
            return None
        present = (each.failure.run_id for each in incident.own_faults if each.present and each.failure)
        return next((runs[run_id] for run_id in present if run_id in runs), None)

    def _with_urgency(self, incident: Incident, problems: Sequence[Problem]) -> Incident:
        # It stays as urgent as it has been, or one whose impact wavers would get worse again and again.
        severity = min((incident.severity, *(each.severity for each in problems)), key=lambda each: each.rank)
        stage = max(incident.stage, *(problem.kind.stage for problem in problems))
        if (severity, stage) != (incident.severity, incident.stage) and incident.status is not Status.PENDING:
            self._ledger.log(incident, EventType.WORSENED)
            faults = tuple(each.needing_a_page(PageReason.WORSE) if each.present else each for each in incident.faults)
            incident = replace(incident, faults=faults, worsenings=incident.worsenings + 1)
        return replace(incident, severity=severity, stage=stage, impact=impact_of(problems))

    def _with_old_runs(self, incident: Incident, problem: Problem) -> Incident:
        """Returns the incident with an updated list of the old failed runs that people should clear (`old_runs`).

        A run is added when `problem` lists it, and stays for as long as it is failed or unfinished.
        """
        listed = problem.details.old_runs if isinstance(problem.details, RunsToClear) else ()
        earlier = (run for run in incident.old_runs if self._has_yet_to_succeed(*run))
        return replace(incident, old_runs=tuple(sorted({*earlier, *listed})))

    def _has_yet_to_succeed(self, dag_id: str, run_id: str) -> bool:
        return self._evaluation.is_still_failed(dag_id, run_id) or self._evaluation.is_unfinished(dag_id, run_id)

    def _with_cause(self, incident: Incident) -> Incident:
        causes = (self._ledger.incidents.get(fault.causes[0]) for fault in incident.own_faults if fault.causes)
        # Sensors can have different causes. One that is still broken goes before what is left of a fixed one.
        cause = min(filter(None, causes), key=lambda each: each.kind.is_follow_up, default=None)
        takes_over = cause and cause.id in self._opened and cause.kind.is_follow_up and incident.cause != cause.id
        if cause and takes_over and cause.follows is None:
            self._ledger.put(replace(cause, follows=incident.cause))
        return replace(incident, cause=cause.id if cause else None)

    def _ending(self, incident: Incident, problems: Sequence[Problem]) -> Ending | None:
        """Returns how an incident with no fault left has ended, such as recovered or cleared. None while unknown."""
        if problems:
            return Ending(Outcome.CLEARED)
        if incident.latest_failure is None:
            return self._evaluation.ending_of(incident.kind, incident.subject)
        # The DAG has recovered only when the failure of each of its faults has, and not just the latest one.
        of_faults = (each for fault in incident.faults for each in (fault.failure, fault.last_due) if each)
        failures = dict.fromkeys((incident.latest_failure.run, *of_faults))
        endings = [self._evaluation.ending_of_run(incident.subject, failure) for failure in failures]
        return next((each for each in endings if each is None or each.outcome is Outcome.CLEARED), endings[0])

    def _with_status(self, incident: Incident, ending: Ending | None, failed_anew: bool) -> Incident:
        if incident.status is Status.PENDING:
            if all(fault.in_grace for fault in incident.faults):
                return incident
            incident = self._fired(incident)
        elif incident.status is not Status.FIRING and (failed_anew or (ending is None and incident.present_faults)):
            flapping = incident.flapping or self._flaps(incident)
            incident = replace(self._changed(incident, Status.FIRING), flapping=flapping)
        return self._resolved(incident, ending) if ending else incident

    def _fired(self, incident: Incident) -> Incident:
        self._ledger.log(incident, EventType.OPENED)
        faults, earlier = incident.faults, self._ledger.incidents.get(incident.follows or "")
        if earlier and (page := self._page_for(earlier)):
            # Whoever was paged for the fault looks after what is left of it.
            faults = tuple(replace(fault, page=page, owed=None) for fault in faults)
        elif earlier and (taken := earlier.taken(self._now)) and taken.until is None:
            # So does whoever acknowledged it before it could page.
            faults = tuple(replace(fault, acknowledgement=taken) for fault in faults)
        is_old = incident.latest_failure is not None and incident.latest_failure.superseded
        if is_old and incident.subject not in self._behind_new_failures:
            faults = tuple(self._with_its_earlier_page(incident, fault) for fault in faults)
        return replace(
            incident,
            status=Status.FIRING,
            faults=faults,
            opened=self._now,
            status_since=self._now,
            unposted_since=self._now,
            flapping=self._flaps(incident),
        )

    def _with_its_earlier_page(self, incident: Incident, fault: Fault) -> Fault:
        """Returns the fault as already paged if an earlier incident was paged for the same failed run.

        An old failed run becomes a problem again when another DAG waits for it, and that alone must not page twice.
        """
        earlier = (each for each in self._ledger.incidents.values() if each.key == incident.key)
        for known in (known for each in earlier for known in each.faults if known.name == fault.name):
            if not (known.page and known.failure and fault.failure):
                continue
            failed_last = max(known.failure.time, (known.last_due or known.failure).time)
            if fault.failure.run_id in known.failed_runs and fault.failure.time <= failed_last:
                return replace(fault, page=known.page, owed=None, escalated=True)
        return fault

    def _page_for(self, incident: Incident) -> Page | None:
        """Returns the incident's latest page or, if it had none, the page for its cause. None if there was neither."""
        covering = (self._ledger.incidents.get(fault.cover.by) for fault in incident.faults if fault.cover)
        return next((each.latest_page for each in (incident, *covering) if each and each.latest_page), None)

    def _flaps(self, incident: Incident) -> bool:
        return not incident.kind.is_follow_up and is_flapping(incident.endings, self._now)

    def _resolved(self, incident: Incident, ending: Ending) -> Incident:
        status = Status(ending.outcome)
        if status is Status.RECOVERED and incident.kind.is_follow_up and not self._all_recovered(incident):
            status = Status.SUPERSEDED
        if status is incident.status:
            return incident
        # Somebody who tries one fix after another makes nothing flap, so a clear is neither damped nor counted.
        if status is not Status.CLEARED:
            well_since = max((fault.absent_since or self._now for fault in incident.faults), default=0)
            if incident.flapping and incident.status is Status.FIRING and self._now - well_since < CALM:
                return incident
            incident = replace(incident, endings=(*incident.endings, self._now)[-FLAPPING_AFTER:])
        incident = self._changed(incident, status)
        return replace(incident, recovered_by=ending.recovered_by, still_failed=ending.still_failed)

    def _changed(self, incident: Incident, status: Status) -> Incident:
        self._ledger.log(incident, EventType.STATUS, status=status)
        return replace(incident, status=status, status_since=self._now, recovered_by=None, still_failed=())

    def _all_recovered(self, follow_up: Incident) -> bool:
        """Whether everything that a fixed DAG had blocked has now recovered: runs, downstream DAGs and metrics.

        `follow_up` is the incident that tracks this recovery. All open incidents of those DAGs are checked, since a
        wait that ends in a failure opens a new incident.
        """
        evaluation = self._evaluation
        if any(self._has_yet_to_succeed(*run) for run in follow_up.old_runs):
            return False
        # The DAG may have failed anew, and hold others up again.
        if any(problem.subject == follow_up.subject and problem.holds_up for problem in evaluation.problems):
            return False
        subjects = {*follow_up.impact.dags, *follow_up.impact.late}
        return all(
            each.status is Status.RECOVERED
            for each in self._ledger.incidents.values()
            if each.closed is None and each.subject in subjects and (each.cause or each.severity is Severity.PAGE)
        )
