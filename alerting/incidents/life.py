"""One step in the life of all incidents: problems go in, and events come out."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from alerting.incidents.describe import describe, impact_of
from alerting.incidents.failures import is_current, is_failure, log_failures, outcome, take_news
from alerting.incidents.ledger import Key, Ledger, key_of, kind_of
from alerting.incidents.status import FLAPPING_AFTER, change_status, close_settled
from alerting.isolation import isolated
from alerting.store.incidents import EventType, Incident, Status
from exporter.problems import kinds
from exporter.problems.endings import ending_of
from exporter.problems.failures import failure_problem
from exporter.problems.find import find_problems
from exporter.problems.kind import Severity
from exporter.problems.problem import Problem
from exporter.settings import MINUTE
from exporter.snapshot import Snapshot
from exporter.verdicts.model import DagVerdict, Failure

AFTERMATH = 4 * MINUTE
"""For how long a symptom may outlive its cause before it stands for itself: a scheduler needs time to catch up."""


def advance(ledger: Ledger, snapshot: Snapshot, secrets: Collection[str], in_grace: Collection[str] = ()) -> None:
    _Step(ledger, snapshot, secrets).take(in_grace)


class _Step:
    def __init__(self, ledger: Ledger, snapshot: Snapshot, secrets: Collection[str]) -> None:
        self._ledger, self._snapshot, self._secrets = ledger, snapshot, secrets
        self._airflow = snapshot.airflow.value
        self._problems = {problem.id: problem for problem in find_problems(snapshot)}
        self._sources_met = set(ledger.get("sources_met", ()))

    def take(self, in_grace: Collection[str]) -> None:
        ledger = self._ledger
        news = self._news()
        present = self._by_key()
        for key in [*present, *(key for key in news if key not in present)]:
            with isolated(f"the incident of {key.subject}"):
                problems = present.get(key, [])
                if key in ledger.live or not any({each.id, each.cause} & set(in_grace) for each in problems):
                    self._take(key, problems, news.get(key, []))
        for key, incident in ledger.live.items():
            with isolated(f"the incident of {key.subject}"):
                self._link(incident, present.get(key, []), failed_anew=key in news)
                self._follow(incident, present.get(key, []))
        close_settled(ledger)
        read = {reading.source for reading in self._snapshot.readings if reading.value is not None}
        ledger.put("sources_met", sorted(self._sources_met | read))

    def _by_key(self) -> Mapping[Key, list[Problem]]:
        """Without those that are only worth knowing."""
        present = defaultdict(list)
        for problem in self._problems.values():
            if self._problems.get(problem.cause or "", problem).severity is not Severity.INFO:
                present[key_of(problem)].append(problem)
        return present

    def _news(self) -> Mapping[Key, list[Failure]]:
        news = take_news(self._ledger, self._airflow) if self._airflow else {}
        if "airflow" not in self._sources_met:
            news = {dag_id: list(filter(is_current, failures)) for dag_id, failures in news.items()}
        return {Key(kinds.FAILING.family, dag_id): failures for dag_id, failures in news.items() if failures}

    def _verdict(self, dag_id: str) -> DagVerdict | None:
        return self._airflow.dags.get(dag_id) if self._airflow else None

    def _take(self, key: Key, problems: list[Problem], news: list[Failure]) -> None:
        incident = self._ledger.live.get(key)
        verdict = self._verdict(key.subject) if key.family == kinds.FAILING.family else None
        shown = problems
        if verdict and self._airflow:
            if not news and (incident is None or not is_failure(incident)):
                news = _old_news(verdict)
                if not news and all("run_state" in problem.details for problem in problems):
                    return
            # The incident stays with the run that it last told of.
            told_run = incident.details.get("run_id") if incident else None
            failure = next(iter(news or [each for each in verdict.failures if each.run.run_id == told_run]), None)
            if failure and (news or is_current(failure)):
                shown = [failure_problem(verdict, failure, self._airflow.links), *problems]
            elif incident and is_failure(incident):
                shown = []

        incident = incident or self._open((problems or shown)[0])
        if shown:
            describe(incident, shown, self._secrets)
        self._note_urgency(incident, problems)
        if verdict and news:
            log_failures(self._ledger, incident, news, verdict)
            incident.status, incident.absent_since = Status.OPEN, None

    def _open(self, problem: Problem) -> Incident:
        incident = self._ledger.open(problem)
        incident.flapping = self._ledger.recently_closed(incident) >= FLAPPING_AFTER
        incident.at_first_sight = bool(problem.kind.source) and problem.kind.source not in self._sources_met
        return incident

    def _note_urgency(self, incident: Incident, problems: Sequence[Problem]) -> None:
        if not problems:
            return
        # It stays as urgent as it has been, or one whose impact wavers would get worse again and again.
        severity = min((Severity(incident.severity), *(each.severity for each in problems)), key=lambda each: each.rank)
        stage = max(incident.stage, *(problem.kind.stage for problem in problems))
        if (severity, stage) != (incident.severity, incident.stage) and incident.opened != self._ledger.now:
            incident.acknowledged_by = incident.snoozed_by = incident.snoozed_until = None
            incident.escalated = False
            self._ledger.log(incident, EventType.WORSENED)
        incident.severity, incident.stage, incident.impact = severity, stage, impact_of(problems)

    def _link(self, incident: Incident, problems: Sequence[Problem], *, failed_anew: bool) -> None:
        if not problems:
            return
        # Roots come first in the list, so the first problem has a cause only if all have.
        root = self._problems.get(problems[0].cause or "")
        cause = self._ledger.live.get(key_of(root)) if root else None
        if cause and cause is not incident:
            if incident.cause not in (None, cause.id) and self._is_sequel(cause):
                cause.sequel_to = cause.sequel_to or incident.cause
            incident.cause, incident.unexplained_since = cause.id, None
        elif incident.cause:
            incident.unexplained_since = incident.unexplained_since or self._ledger.now
            if failed_anew or self._ledger.now - incident.unexplained_since >= AFTERMATH:
                incident.cause = incident.unexplained_since = None

    def _is_sequel(self, cause: Incident) -> bool:
        return cause.opened == self._ledger.now and kind_of(cause).aftermath

    def _follow(self, incident: Incident, problems: Sequence[Problem]) -> None:
        """Finds out what has become of it. While its source is down, nothing has."""
        if is_failure(incident) and all("run_state" in problem.details for problem in problems):
            if self._airflow:
                status, recovered_by = outcome(self._verdict(incident.subject), incident.details)
                change_status(self._ledger, incident, status, recovered_by)
        elif problems:
            change_status(self._ledger, incident, Status.OPEN)
        elif ending := ending_of(kind_of(incident), incident.subject, self._snapshot):
            change_status(self._ledger, incident, Status(ending))


def _old_news(verdict: DagVerdict) -> list[Failure]:
    """A failure with no incident is told however old it is, unless it only shows while a newer run is repeated."""
    failures = [failure for failure in verdict.failures if is_current(failure)]
    repeated = (
        any(run.due > failures[0].run.due and not run.finished for run in verdict.facts.runs) if failures else False
    )
    return [] if repeated else failures
