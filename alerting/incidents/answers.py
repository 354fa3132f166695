"""What people have said about incidents: who has one, and what is silenced."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from alerting.incidents.ledger import Key, Ledger, incident_labels, is_unresolved, key_of
from alerting.matching import Labels, labels_of
from alerting.settings import AlertingSettings
from alerting.silences import Silence, longest_covering, maintenance_silences, stored_silences
from alerting.store.incidents import EventType, Incident
from alerting.store.state import State
from exporter.metrics import catalog
from exporter.metrics.metric import Sample
from exporter.problems.problem import Problem


def acknowledge(ledger: Ledger, incidents: Iterable[Incident], by: str) -> None:
    for incident in filter(is_unresolved, incidents):
        if incident.acknowledged_by != by:
            incident.acknowledged_by, incident.unanswered_since = by, None
            incident.snoozed_by = incident.snoozed_until = None
            ledger.log(incident, EventType.ACKNOWLEDGED, by)


def snooze(ledger: Ledger, incidents: Iterable[Incident], by: str, until: float) -> None:
    """Unlike an acknowledgement it ends, and what is still open then is announced."""
    for incident in filter(is_unresolved, incidents):
        incident.snoozed_by, incident.snoozed_until = by, until
        incident.acknowledged_by = incident.unanswered_since = None
        incident.escalated = False
        ledger.log(incident, EventType.SNOOZED, by, until=until)


def unacknowledge(ledger: Ledger, incidents: Iterable[Incident], by: str) -> None:
    for incident in incidents:
        if incident.acknowledged_by or snooze_of(incident, ledger.now):
            incident.forget_answer()
            ledger.log(incident, EventType.UNACKNOWLEDGED, by)


def snooze_of(incident: Incident, now: float) -> Silence | None:
    until = incident.snoozed_until
    return Silence(incident.snoozed_by or "", "snoozed", until) if until and until > now else None


class Answer(NamedTuple):
    acknowledged_by: str | None = None
    silence: Silence | None = None
    unanswered_since: float | None = None


@dataclass(frozen=True)
class Answers:
    """A copy of them that can be asked without the state."""

    settings: AlertingSettings
    silences: Sequence[Silence] = ()
    by_key: Mapping[Key, Answer] = field(default_factory=dict)
    stored_labels: Mapping[Key, Labels] = field(default_factory=dict)

    @classmethod
    def read(cls, settings: AlertingSettings, state: State | None) -> "Answers":
        if state is None:
            return cls(settings)
        live = Ledger(state).live
        by_key = {
            key: Answer(incident.acknowledged_by, snooze_of(incident, state.now), incident.unanswered_since)
            for key, incident in live.items()
        }
        labels = {key: incident_labels(each) for key, each in live.items() if each.labels.get("project")}
        return cls(settings, stored_silences(state), by_key, labels)

    def labels_of(self, problem: Problem) -> Labels:
        """A metric's incident knows its producer also while Airflow cannot be read."""
        stored = None if problem.dag else self.stored_labels.get(key_of(problem))
        return stored._replace(kind=problem.kind) if stored else labels_of(problem)

    def to(self, problems: Iterable[Problem], now: float) -> dict[str, Answer]:
        """By the problem's id."""
        silences = [*self.silences, *maintenance_silences(self.settings, now)]
        answers = {}
        for problem in problems:
            answer = self.by_key.get(key_of(problem), Answer())
            if silence := longest_covering(silences, self.labels_of(problem), now):
                answer = answer._replace(silence=silence, unanswered_since=None)
            elif answer.silence and answer.silence.ends <= now:
                answer = answer._replace(silence=None)
            answers[problem.id] = answer
        return answers

    def samples(self, problems: Iterable[Problem], now: float) -> Iterator[Sample]:
        roots = [problem for problem in problems if problem.cause is None]
        answers = self.to(roots, now)
        # The runs of one DAG share a series, and one that is snoozed must not quiet the rule for another.
        heard = {(root.kind, root.subject) for root in roots if not answers[root.id].silence}
        for root in roots:
            answer, labels = answers[root.id], (root.kind.name, root.subject)
            if answer.silence and (root.kind, root.subject) not in heard:
                yield catalog.PROBLEM_SILENCED.sample(1, *labels, answer.silence.by)
            if answer.acknowledged_by:
                yield catalog.PROBLEM_ACKNOWLEDGED.sample(1, *labels, answer.acknowledged_by)
            if answer.unanswered_since is not None:
                yield catalog.PROBLEM_UNACKNOWLEDGED.sample(max(0, round(now - answer.unanswered_since)), *labels)
