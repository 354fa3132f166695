"""Says who was paged for each problem, or why nobody was, for `status`, the web UI, the reports and the gauges.

It runs the code that decides the real pages, but on a copy of the incidents in memory, so it changes nothing.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from alerting.dispatch.pipeline import apply_rule
from alerting.dispatch.rule import Paging, PagingState, Situation, most_pressing
from alerting.hours import NEVER
from alerting.incidents.faults import faults_in
from alerting.incidents.incident import Fault, Incident, Key, key_of
from alerting.incidents.ledger import Ledger
from alerting.incidents.life import Surroundings, advance
from alerting.matching import Labels, labels_of
from alerting.routes import Routes
from alerting.settings import AlertingSettings
from alerting.silences import Silence, longest_covering, maintenance_silences
from alerting.store.records import Records, load
from alerting.store.state import State
from exporter.evaluation import Evaluation
from exporter.metrics import catalog
from exporter.metrics.metric import Sample
from exporter.problems.kind import Severity
from exporter.problems.problem import Problem

_HAS_A_PAGE = (PagingState.PAGED, PagingState.NOT_DELIVERED, PagingState.NOBODY_ON_DUTY)
_NEEDS_OWN_ALERT = set(PagingState) - {PagingState.COVERED, PagingState.SILENCED, PagingState.IN_GRACE}


class WhoIsPaged(NamedTuple):
    """For one problem: who was paged and when, or why nobody was."""

    paging: Paging
    labels: Labels
    """The labels that routes and silences match. A metric keeps its DAG's labels while Airflow cannot be read."""
    is_page: bool = False
    unanswered_since: float | None = None
    stored: bool = False
    """True if a running service has stored an incident for the problem."""

    @property
    def acknowledged_by(self) -> str | None:
        taken = self.paging.acknowledgement
        return taken.by if taken and taken.until is None else None

    @property
    def silence(self) -> Silence | None:
        """The silence or snooze that is in force for the problem, if any."""
        return self.paging.silence_or_snooze

    def sentence(self, when: Callable[[float], str]) -> str:
        """Says who acknowledged or silenced the problem, and who was paged or why nobody was.

        `when` formats a time. The text is empty for a problem that does not page and that nobody has acknowledged or
        silenced.
        """
        paging, parts = self.paging, []
        if (taken := paging.acknowledgement) and taken.until is None:
            parts.append(f"{taken.by} has it" + (f": {taken.remark}" if taken.remark else ""))
        if silence := self.silence:
            verb = "silenced" if paging.silence else "snoozed"
            parts.append(
                f"{verb} by {silence.by} until {when(silence.ends)}: {silence.reason}".removesuffix(": snoozed")
            )
        return "; ".join(filter(None, [*parts, self.paging_sentence(when)]))

    def paging_sentence(self, when: Callable[[float], str]) -> str:
        """Says who was paged and when, or why nobody was, and what is still to be sent. `when` formats a time."""
        paging, page = self.paging, self.paging.page
        parts = [f"{page.name} was paged at {when(page.at)}"] if page and paging.mention_arrived else []
        for sent in paging.alerts_arrived:
            parts.append(f"{sent.label} was {'paged' if sent.wakes else 'notified'} at {when(sent.at)}")
        return "; ".join(filter(None, [*parts, self._why_not_paged(when), *self._unsent_phrases(when)]))

    def as_json(self, when: Callable[[float], str]) -> dict[str, Any]:
        paging = self.paging
        page = paging.page if paging.mention_arrived else None
        alerts = [{"who": each.label, "at": each.at} for each in paging.alerts_arrived]
        return {
            "state": str(paging.state),
            "route": paging.route.label,
            "paged": {"who": page.name, "at": page.at} if page else next(iter(alerts), None),
            "receivers": alerts,
            "covered_by": paging.covered_by and paging.covered_by.problem_id,
            "remark": paging.acknowledgement.remark if paging.acknowledgement else None,
            "text": self.sentence(when),
        }

    def _unsent_phrases(self, when: Callable[[float], str]) -> Iterator[str]:
        """Yields a phrase for each mention or alert about this problem that has not been sent or delivered yet.

        That includes an alert that waits for its receiver's `after` delay. `when` formats a time.
        """
        paging, page = self.paging, self.paging.page
        if page is None or paging.state not in _HAS_A_PAGE:
            return
        if not (page.by_receivers or paging.mention_arrived):
            yield f"the page for {page.name} has not been delivered since {when(page.at)}"
        for receiver in paging.route.receivers:
            sent, since = page.alert_at(receiver.id), self.unanswered_since or (page.by_receivers and page.at)
            if sent and sent not in paging.alerts_arrived:
                yield f"the alert for {sent.label} has not been delivered since {when(sent.at)}"
            elif since and not sent and receiver.settings.after:
                yield f"it goes to {receiver.label} at {when(since + receiver.settings.after)} unless somebody takes it"
            elif since and not sent:
                yield f"no alert has been sent to {receiver.label}"

    def _why_not_paged(self, when: Callable[[float], str]) -> str:
        paging = self.paging
        route, page = paging.route, paging.page
        again = " again" if page and (not page.by_receivers or any(each.wakes for each in page.alerts)) else ""
        match paging.state:
            case PagingState.DUE if self.stored:
                return "a page is about to be sent"
            case PagingState.DUE:
                return "no page is on record: no service that uses this state database has seen the problem yet"
            case PagingState.NOBODY_ON_DUTY:
                return f"not paged{again}: nobody is on duty on route {route.label}"
            case PagingState.OUTSIDE_HOURS if route.hours == NEVER:
                return f"not paged{again}: route {route.label} has `mention: never`"
            case PagingState.OUTSIDE_HOURS if self.is_page:
                return f"not paged{again} yet: route {route.label} pages only {route.hours.text}"
            case PagingState.OUTSIDE_HOURS:
                return f"not paged{again} yet: late metrics are paged only by day, within their route's hours"
            case PagingState.LEFT_TO_ALERT_RULES:
                return f"left to the alert rules: route {route.label} has no chat and no receiver"
            case PagingState.IN_GRACE:
                return "not paged yet: waiting briefly, in case it ends by itself"
            case PagingState.COVERED if paging.covered_by:
                return f"needs no page of its own: covered by “{paging.covered_by.title}”"
            case PagingState.NOT_A_PAGE if self.is_page:
                return "not paged: a newer run had succeeded after it"
        return ""


@dataclass(frozen=True)
class Overview:
    """A snapshot of the stored incidents and silences, from which any thread can find out who is paged."""

    settings: AlertingSettings
    routes: Routes
    records: Records = field(default_factory=Records)
    undelivered: frozenset[str] = frozenset()
    """The keys of the pages that still wait in the outbox, or were refused."""
    applied_evaluation: Evaluation | None = None
    """The evaluation that has already been applied to the incidents in `records`. None if that is not known."""

    @classmethod
    def read(cls, settings: AlertingSettings, routes: Routes, state: State | None) -> Self:
        if state is None:
            return cls(settings, routes)
        return cls(settings, routes, load(state), frozenset(key for key, is_page in state.undelivered() if is_page))

    def silences(self, now: float) -> list[Silence]:
        """Returns the silences that have not ended, including the current or next period of each maintenance window."""
        stored = (silence for silence in self.records.silences if silence.ends > now)
        return [*stored, *maintenance_silences(self.settings, now)]

    def situation(self, ledger: Ledger) -> Situation:
        now = ledger.now
        in_force = [silence for silence in self.silences(now) if silence.starts <= now]
        by_day = self.settings.freshness_day(now)[1]
        return Situation(now, dict(ledger.incidents), self.routes, in_force, self.undelivered, by_day)

    def of(self, evaluation: Evaluation, now: float) -> dict[str, WhoIsPaged]:
        """Returns who is paged for each problem in `evaluation`, by problem id.

        If the service has not processed `evaluation` yet, the result predicts what the service will decide.
        """
        ledger = self.records.ledger.at(now)
        situation = self.situation(ledger)
        if evaluation is not self.applied_evaluation:
            in_grace = {problem.id for problem in evaluation.problems if problem.grace}
            advance(ledger, evaluation, Surroundings(in_grace=in_grace))
            situation = apply_rule(ledger, replace(situation, incidents=dict(ledger.incidents)))
        incidents = ledger.by_key()
        return {problem.id: self._of_problem(problem, incidents, situation) for problem in evaluation.problems}

    def _of_problem(self, problem: Problem, incidents: Mapping[Key, Incident], situation: Situation) -> WhoIsPaged:
        incident, is_page = incidents.get(key_of(problem)), problem.severity is Severity.PAGE
        labels = incident.labels._replace(kind=problem.kind) if incident else labels_of(problem)
        answers: list[tuple[Fault, Paging]] = []
        if incident:
            names = {name for name, _ in faults_in(problem)}
            answers = [(fault, answer) for fault, answer in situation.of_faults(incident) if fault.name in names]
        if not incident or not answers:
            silence = longest_covering(situation.silences, labels, situation.now)
            return WhoIsPaged(Paging(PagingState.NOT_A_PAGE, self.routes.of(labels), silence=silence), labels, is_page)
        paging = most_pressing(answer for _, answer in answers)
        waiting = [fault.unanswered_since for fault, answer in answers if answer.awaits_a_person]
        stored = incident.id in self.records.ledger.incidents
        return WhoIsPaged(paging, labels, is_page, min(filter(None, waiting), default=None) if stored else None, stored)


def uncovered_symptoms(evaluation: Evaluation, answers: Mapping[str, WhoIsPaged]) -> frozenset[str]:
    """Returns the ids of the problems that another problem causes, but that still need a page of their own.

    These are the symptoms for which the page about the cause does not count. The alert rules treat them as root causes.
    `answers` says who is paged, by problem id.
    """
    subjects = {problem.id: problem.subject for problem in evaluation.problems}
    return frozenset(
        problem.id
        for problem in evaluation.problems
        if problem.cause and problem.severity is Severity.PAGE and subjects[problem.cause] != problem.subject
        if _needs_its_own_alert(answers[problem.id], answers[problem.cause])
    )


def _needs_its_own_alert(symptom: WhoIsPaged, cause: WhoIsPaged) -> bool:
    # A symptom that waits for the same hours as its cause will be covered when they begin.
    waits_with_it = symptom.paging.state is cause.paging.state is PagingState.OUTSIDE_HOURS
    return symptom.paging.state in _NEEDS_OWN_ALERT and not waits_with_it


def paging_samples(evaluation: Evaluation, answers: Mapping[str, WhoIsPaged], now: float) -> Iterator[Sample]:
    uncovered = uncovered_symptoms(evaluation, answers)
    roots = [problem for problem in evaluation.problems if problem.cause is None or problem.id in uncovered]
    # The runs of one DAG share a series, so it counts as silenced only if all of their problems are.
    unsilenced = {(root.kind, root.subject) for root in roots if not answers[root.id].silence}
    for root in roots:
        answer, labels = answers[root.id], (root.kind.name, root.subject)
        if answer.silence and (root.kind, root.subject) not in unsilenced:
            yield catalog.PROBLEM_SILENCED.sample(1, *labels, answer.silence.by)
        if answer.acknowledged_by:
            yield catalog.PROBLEM_ACKNOWLEDGED.sample(1, *labels, answer.acknowledged_by)
        if answer.unanswered_since is not None:
            yield catalog.PROBLEM_UNACKNOWLEDGED.sample(max(0, round(now - answer.unanswered_since)), *labels)
