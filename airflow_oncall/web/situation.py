"""A snapshot of all that the web UI shows: problems, DAGs, metrics, incidents and silences. It is taken from memory."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

from airflow_oncall.summary import summarize
from alerting.incidents.incident import Acknowledgement, Incident, key_of
from alerting.overview import Overview, WhoIsPaged
from alerting.review.figures import last_days
from alerting.review.history import PastIncident
from alerting.routes import Route
from alerting.service import AlertingService
from alerting.silences import Silence
from alerting.store.records import Records
from alerting.store.state import State
from exporter.checks.freshness import MetricVerdict
from exporter.evaluation import Evaluation
from exporter.masking import mask_secrets
from exporter.model.facts import Dag, Run
from exporter.problems import kinds
from exporter.problems.kind import About, Severity
from exporter.problems.problem import Problem, metric_subject, problem_id
from exporter.settings import DAY
from exporter.standing import UNKNOWN, Standing, Tone, tone_of, worst_first
from exporter.words import count


class Situation:
    def __init__(
        self,
        evaluation: Evaluation,
        alerting: AlertingService,
        now: float,
        viewer: str | None = None,
        secrets: Collection[str] = (),
    ) -> None:
        self.evaluation, self.now, self._secrets = evaluation, now, secrets
        self.viewer = viewer
        """The signed-in person's name. If None, web pages show no error text and no form that changes anything."""
        self.summary = summarize(evaluation)
        self.problems = {problem.id: problem for problem in self.summary.problems}
        self.airflow = evaluation.airflow.value
        self.dags = self.airflow.dags if self.airflow else {}
        self.freshness = evaluation.freshness.value if evaluation.freshness else None
        self.deliveries = evaluation.deliveries
        self.readings = {reading.source: reading for reading in evaluation.readings}
        self.routes, self.history, self._overview = alerting.routes, alerting.history, alerting.overview
        self.clearing = alerting.clearing
        self.state_readable = alerting.store.error is None

    def catch_up(self, state: State) -> None:
        """Rereads acknowledgements and silences from the state database, if they are newer than the copy in memory.

        A user then sees the effect of a button at once. Call this before reading any property, as those are cached.
        """
        if state.version != self.records.version:
            self._overview = Overview.read(self._overview.settings, self.routes, state)

    @property
    def records(self) -> Records:
        return self._overview.records

    def incident_of(self, problem: Problem) -> Incident | None:
        return self.records.ledger.by_key().get(key_of(problem))

    @property
    def tone(self) -> Tone:
        if self.summary.blind:
            return Tone.UNKNOWN
        return Tone.GOOD if self.summary.calm else tone_of(min(self.problems.values(), key=worst_first))

    def can_read(self, source: str) -> bool:
        """Returns True unless the data source, or a part of it, is down.

        For example, `freshness:sales` is a part of the source `freshness`.
        """
        return not any(name.partition(":")[0] == source for name in self.summary.blind)

    @cached_property
    def roots(self) -> list[Problem]:
        """The root causes, by severity and then by how many DAGs they hold up. Unreadable sources are left out."""

        def weight(root: Problem) -> tuple[int, int, int]:
            return root.severity.rank, -len(root.holds_up), -len(root.impact.late) - len(root.impact.at_risk)

        return sorted((root for root, _ in self.summary.by_root), key=weight)

    @property
    def process_problems(self) -> list[Problem]:
        """The current problems of Airflow's scheduler, triggerer and DAG processor, which can stop any DAG."""
        stopping = kinds.SCHEDULER, kinds.SCHEDULER_IDLE, kinds.TRIGGERER, kinds.DAG_PROCESSOR
        return [each for each in self.roots if each.kind in stopping]

    def import_error_of(self, dag: Dag) -> list[Problem]:
        """Returns the import error of the DAG's file, as a list of one problem.

        The list is empty if the file imports, or if that error is already shown as the cause of one of the DAG's
        problems.
        """
        problem = self.problems.get(problem_id(kinds.IMPORT_ERROR, dag.broken_file))
        causes = {each.cause for each in self.about(About.DAG, dag.dag_id)}
        return [problem] if problem and self.root_of(problem).id not in causes else []

    def root_of(self, problem: Problem) -> Problem:
        return self.problems[problem.cause or problem.id]

    def about(self, about: About, subject: str) -> Sequence[Problem]:
        """Returns the current problems of one thing, such as a DAG, worst first.

        `about` is the type of the thing, and `subject` is its name.
        """
        return self._by_subject.get((about, subject), ())

    def detail(self, problem: Problem) -> str:
        """Returns the problem's one-line description. Error text in it is shown only to a signed-in user."""
        stand_in = self._without_error_text(problem)
        return mask_secrets(problem.detail, self._secrets) if stand_in and self.viewer else stand_in or problem.detail

    def _without_error_text(self, problem: Problem) -> str:
        """Returns a description of the problem that quotes no error text, for visitors who are not signed in.

        Returns "" if the problem's usual description never quotes an error, and so needs no replacement.
        """
        if problem.kind is kinds.BLIND:
            return "its current state is unknown"
        if problem.kind is kinds.ROTA:
            return "it cannot be read"
        if problem.kind is kinds.UNKNOWN and self.dags[problem.subject].facts.fault:
            return "its data could not be checked; airflow-oncall status says why"
        if problem.kind is kinds.UNKNOWN and self.dags[problem.subject].facts.read_error:
            return "a part of it cannot be read; airflow-oncall status says why"
        return ""

    def runbook_url(self, problem: Problem) -> str:
        return problem.runbook_url or self.answers[problem.id].paging.route.runbook

    def dag(self, dag_id: str) -> Dag | None:
        """Returns the DAG with this id. A deleted DAG is found too, while its deletion is reported as a problem."""
        if verdict := self.dags.get(dag_id):
            return verdict.dag
        return next((each.dag for each in self.about(About.DAG, dag_id)), None)

    def producer_of(self, subject: str) -> Dag | None:
        return delivery.dag if (delivery := self.deliveries.get(subject)) else None

    def producers_success(self, subject: str) -> Run | None:
        """Returns the newest successful run that should have loaded the expected data of the metric named `subject`.

        That is a run of the DAG that produces the metric, due at or after the end of the period that the data covers.
        Returns None if there is no such run, or if that DAG is unknown.
        """
        metric, producer = self.metrics.get(subject), self.producer_of(subject)
        if metric is None or producer is None:
            return None
        successes = (run for run in self.dags[producer.dag_id].facts.runs if run.state == "success" and run.ended)
        return next((run for run in successes if run.due >= metric.period_end), None)

    def dag_standing(self, dag_id: str) -> Standing:
        return self.evaluation.standings.get(dag_id, UNKNOWN)

    def metric_standing(self, subject: str) -> Standing:
        if problems := self.about(About.METRIC, subject):
            word = {kinds.STALE_METRIC: "late", kinds.MISSING_METRIC: "missing"}.get(problems[0].kind)
            return Standing(word or problems[0].kind.name, tone_of(problems[0]))
        # A failed source's last result is kept for three refreshes, and which metrics came from it is unknown.
        in_doubt = any(each.value and not each.up for name, each in self.readings.items() if "freshness" in name)
        return Standing("fresh", Tone.GOOD) if self.metrics.get(subject) and not in_doubt else UNKNOWN

    @cached_property
    def dag_standings(self) -> Mapping[str, Standing]:
        """Each DAG's state, such as healthy or failing, worst first.

        A deleted DAG is included while its deletion is reported as a problem.
        """
        return _in_order({dag_id: self.dag_standing(dag_id) for dag_id in (*self.dags, *self.evaluation.standings)})

    @property
    def dag_count(self) -> str:
        gone = len(self.dag_standings) - len(self.dags)
        return count(len(self.dags), "DAG") + (f", and {gone} gone" if gone else "")

    @cached_property
    def metric_standings(self) -> Mapping[str, Standing]:
        return _in_order({subject: self.metric_standing(subject) for subject in self.metrics})

    @cached_property
    def metrics(self) -> Mapping[str, MetricVerdict | None]:
        """Each product metric's freshness, by "project / metric". A value is None while its source cannot be read."""
        if self.freshness is None:
            return {}
        unknown = dict.fromkeys(map(metric_subject, self.freshness.unknown))
        return {**unknown, **{metric_subject(metric): metric for metric in self.freshness.metrics}}

    @cached_property
    def answers(self) -> Mapping[str, WhoIsPaged]:
        return self._overview.of(self.evaluation, self.now)

    @property
    def silences(self) -> list[Silence]:
        """The silences that are active, or that begin within a day."""
        return [each for each in self.all_silences if each.starts < self.now + DAY]

    @cached_property
    def all_silences(self) -> list[Silence]:
        return sorted(self._overview.silences(self.now), key=lambda each: each.starts)

    @cached_property
    def snoozes(self) -> list[tuple[Incident, Acknowledgement]]:
        incidents = (each for each in self.records.ledger.incidents.values() if each.unresolved)
        return [(each, taken) for each in incidents if (taken := each.taken(self.now)) and taken.until]

    @property
    def earlier_incidents(self) -> list[PastIncident]:
        """The last day's incidents that have ended, for the home page.

        While Airflow cannot be read, the list begins with the day's open incidents, worst first.
        """
        if (history := self.history) is None:
            return []
        recent = last_days(history, 1).incidents
        ended = [each for each in recent if each.ended]
        if self.airflow:
            return ended

        def weight(incident: PastIncident) -> tuple[int, int]:
            return Severity(incident.severity).rank, -len(history.held_up(incident))

        return sorted((each for each in recent if not each.ended), key=weight) + ended

    def route_of(self, problem: Problem) -> Route:
        return self.answers[problem.id].paging.route

    def opened(self, problem: Problem) -> float | None:
        """Returns when the problem's incident opened, or None if it has no open incident."""
        family, subject, run_id = key_of(problem)
        incidents = self._live_incidents.get((family, subject), ())
        return min((each.opened for each in incidents if not run_id or each.problem_id == problem.id), default=None)

    def past_incidents(self, about: About, subject: str) -> list[PastIncident]:
        """Returns all known incidents of one thing, such as a DAG, newest first.

        `about` is the type of the thing, and `subject` is its name.
        """
        incidents = self.history.incidents.values() if self.history else ()
        found = (each for each in incidents if each.subject == subject and each.kind.about is about)
        return sorted(found, key=lambda each: each.opened, reverse=True)

    @cached_property
    def _live_incidents(self) -> Mapping[tuple[str, str], list[PastIncident]]:
        live = defaultdict(list)
        for incident in self.history.incidents.values() if self.history else ():
            if incident.live:
                live[incident.kind.family, incident.subject].append(incident)
        return live

    @cached_property
    def _by_subject(self) -> Mapping[tuple[About, str], list[Problem]]:
        found = defaultdict(list)
        for problem in sorted(self.problems.values(), key=worst_first):
            found[problem.kind.about, problem.subject].append(problem)
        return found


def _in_order(standings: Mapping[str, Standing]) -> dict[str, Standing]:
    tones = list(Tone)
    return dict(sorted(standings.items(), key=lambda each: (tones.index(each[1].tone), each[1].word, each[0])))
