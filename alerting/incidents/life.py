"""One step in the life of all incidents: problems go in, and events come out."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from alerting.incidents.describe import describe, impact_of, label
from alerting.incidents.failures import is_current, is_failure, log_failures, outcome, take_news
from alerting.incidents.ledger import Key, Ledger, key_of, kind_of
from alerting.incidents.status import change_status, close_settled, is_flapping, running_since
from alerting.inventory import Inventory
from alerting.isolation import isolated
from alerting.store.incidents import EventType, Incident, Status
from exporter.checks.failures import failure_problem
from exporter.checks.model import DagVerdict, Failure, FailureStatus
from exporter.evaluation import Evaluation
from exporter.problems import kinds
from exporter.problems.details import as_json
from exporter.problems.kind import Severity
from exporter.problems.problem import Problem
from exporter.settings import MINUTE

AFTERMATH = 4 * MINUTE
"""For how long a symptom may outlive its cause before it stands for itself: a scheduler needs time to catch up."""


def advance(ledger: Ledger, snapshot: Evaluation, secrets: Collection[str], in_grace: Collection[str] = ()) -> None:
    _Step(ledger, snapshot, secrets).take(in_grace)


class _Step:
    def __init__(self, ledger: Ledger, snapshot: Evaluation, secrets: Collection[str]) -> None:
        self._ledger, self._snapshot, self._secrets = ledger, snapshot, secrets
        self._airflow = snapshot.airflow.value
        self._problems = {problem.id: problem for problem in snapshot.problems}
        self._causes = {cause for each in self._problems.values() for cause in (each.cause, *each.other_causes)}
        self._sources_met = set(ledger.get("sources_met", ()))
        freshness = snapshot.freshness.value if snapshot.freshness and not self._airflow else None
        self._remembered_labels = Inventory.read(ledger.state).of_metrics(freshness) if freshness else {}
        """Of the metrics, while Airflow cannot say whose their producers are."""

    def take(self, in_grace: Collection[str]) -> None:
        ledger = self._ledger
        news = self._news()
        present = self._by_key()
        for key in [*present, *(key for key in news if key not in present)]:
            with isolated(f"the incident of {key.subject}"):
                problems = present.get(key, [])
                if key not in ledger.live and any(each.id in in_grace or each.cause in in_grace for each in problems):
                    continue
                if key.family == kinds.FAILING.family and (verdict := self._verdict(key.subject)):
                    self._take_failures(key, problems, news.get(key, []), verdict)
                else:
                    self._take(key, problems)
        # How an aftermath ends depends on how its symptoms do.
        for key, incident in sorted(ledger.live.items(), key=lambda each: kind_of(each[1]).aftermath):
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

    def _take(self, key: Key, problems: list[Problem]) -> None:
        incident = self._ledger.live.get(key) or self._open(problems[0])
        describe(incident, problems, self._secrets)
        if labels := self._remembered_labels.get(problems[0].subject):
            label(incident, labels)
        self._note_urgency(incident, problems)

    def _take_failures(self, key: Key, problems: list[Problem], news: list[Failure], verdict: DagVerdict) -> None:
        incident, needed = self._ledger.live.get(key), self._needed(problems)
        told_run = incident.details["run_id"] if incident and is_failure(incident) else None
        if not news and told_run is None:
            news = _old_news(verdict) or [each for each in verdict.unfixed if each.run.run_id in needed]
            if not news and not needed and all(map(_is_of_a_run, problems)):
                return

        # The incident stays with the run that it last told of, unless only an older one keeps it open.
        current = {failure.run.run_id: failure for failure in verdict.failures if is_current(failure)}
        if failure := news[0] if news else current.get(told_run or ""):
            failure, foremost = self._as_listed(verdict, failure, problems)
            news, shown = news and [failure, *news[1:]], [foremost, *problems]
        else:
            shown = problems if told_run is None or (needed and not current) else []

        incident = incident or self._open((problems or shown)[0])
        if shown:
            describe(incident, shown, self._secrets)
        self._note_urgency(incident, problems)
        if news:
            log_failures(self._ledger, incident, news, verdict)
            change_status(self._ledger, incident, Status.OPEN, tell=False)

    def _needed(self, problems: Sequence[Problem]) -> set[str]:
        """The failed runs among them that something else waits for."""
        return {as_json(each.details)["run_id"] for each in problems if _is_of_a_run(each) and each.id in self._causes}

    def _as_listed(self, verdict: DagVerdict, failure: Failure, problems: Sequence[Problem]) -> tuple[Failure, Problem]:
        """The list puts a DAG's own task before a sensor. News that is about only some of the tasks keeps its order."""
        for problem in filter(_is_of_a_run, problems) if failure in verdict.unfixed else ():
            if as_json(problem.details)["run_id"] == failure.run.run_id:
                causes = sorted(failure.causes, key=lambda task: task.task_id != problem.task)
                return failure._replace(causes=tuple(causes)), problem
        assert self._airflow
        as_newest = failure._replace(status=FailureStatus.FAILING) if failure.run.finished else failure
        return failure, failure_problem(verdict.facts, as_newest, self._airflow.links)

    def _open(self, problem: Problem) -> Incident:
        incident = self._ledger.open(problem)
        incident.flapping = is_flapping(self._ledger, incident)
        # Where each symptom also has another cause, none leads back to the failure.
        if problem.kind.aftermath and (failure := self._ledger.live.get(Key(kinds.FAILING.family, problem.subject))):
            incident.sequel_to = failure.id
        incident.at_first_sight = bool(problem.kind.source) and problem.kind.source not in self._sources_met
        return incident

    def _note_urgency(self, incident: Incident, problems: Sequence[Problem]) -> None:
        if not problems:
            return
        # It stays as urgent as it has been, or one whose impact wavers would get worse again and again.
        severity = min((Severity(incident.severity), *(each.severity for each in problems)), key=lambda each: each.rank)
        stage = max(incident.stage, *(problem.kind.stage for problem in problems))
        if (severity, stage) != (incident.severity, incident.stage) and incident.opened != self._ledger.now:
            incident.forget_answer()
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
        elif incident.cause and self._airflow:
            incident.unexplained_since = running_since(incident.unexplained_since, self._ledger.now)
            if failed_anew or self._ledger.now - incident.unexplained_since >= AFTERMATH:
                incident.cause = incident.unexplained_since = None

    def _is_sequel(self, cause: Incident) -> bool:
        return cause.opened == self._ledger.now and kind_of(cause).aftermath

    def _follow(self, incident: Incident, problems: Sequence[Problem]) -> None:
        """Finds out what has become of it. While its source is down, nothing has."""
        if is_failure(incident) and all(map(_is_of_a_run, problems)):
            if self._airflow:
                status, recovered_by = outcome(self._verdict(incident.subject), incident.details)
                if status in (Status.OVER, Status.AGED_OUT) and self._needed(problems):
                    status, recovered_by = Status.OPEN, None
                change_status(self._ledger, incident, status, recovered_by)
        elif problems:
            change_status(self._ledger, incident, Status.OPEN)
        elif ending := self._snapshot.ending_of(kind_of(incident), incident.subject):
            status = Status(ending.outcome)
            if status is Status.OVER and kind_of(incident).aftermath and not self._symptoms_recovered(incident):
                status = Status.SUPERSEDED
            change_status(self._ledger, incident, status)

    def _symptoms_recovered(self, incident: Incident) -> bool:
        """By their subjects, since a wait that ends in a failure is one incident ending and another opening."""
        subjects = {name for part in ("dags", "late") for name in incident.impact.get(part, ())}
        return all(
            each.status == Status.OVER
            for each in self._ledger.live.values()
            if each.subject in subjects and (each.cause or each.severity == Severity.PAGE)
        )


def _is_of_a_run(problem: Problem) -> bool:
    """A failed run, which not every kind of the family of failures has."""
    return "run_state" in as_json(problem.details)


def _old_news(verdict: DagVerdict) -> list[Failure]:
    """A failure with no incident is told however old it is, unless it only shows while a newer run is repeated."""
    failures = [failure for failure in verdict.failures if is_current(failure)]
    repeated = (
        any(run.due > failures[0].run.due and not run.finished for run in verdict.facts.runs) if failures else False
    )
    return [] if repeated else failures
