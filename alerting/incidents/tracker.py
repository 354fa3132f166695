"""One step in the life of all incidents: a moment and the memory go in, messages and a new memory come out."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from alerting.incidents import digests
from alerting.incidents.conditions import conditions, out_of_sight
from alerting.incidents.failures import failure_problem, is_current, outcome, take_news
from alerting.incidents.model import Incident, Kind, Memory, Moment, Problem, Status
from alerting.incidents.replies import add_failures, needs_mention, release_replies
from alerting.templates.draft import Draft
from alerting.tracebacks.trace import Trace
from exporter.settings import DAY, HOUR, MINUTE
from exporter.verdicts.model import AirflowVerdicts

FLAPPING_WINDOW = HOUR
FLAPPING_AFTER = 2
"""Earlier incidents on one subject within the window."""
CALM = 30 * MINUTE
FOLLOW_UP = 7 * DAY
"""For how long the thread of a failure that went out of sight waits for a recovery."""


def decide(
    memory: Memory, moment: Moment, traces: Mapping[str, Trace], secrets: Collection[str]
) -> tuple[Memory, list[Draft]]:
    step = _Step(memory.model_copy(deep=True), moment)
    if airflow := moment.snapshot.airflow.value:
        step.take_failures(airflow)
    problems = {problem.key: problem for problem in conditions(moment, secrets)}
    step.take_conditions(problems)
    digests.fold(step.new, step.memory, moment)
    replies = list(release_replies(step.memory, moment, traces))
    step.follow_up(problems)
    drafts = [*step.roots(memory), *replies, *step.notes]
    step.tidy()
    return step.memory, drafts


class _Step:
    def __init__(self, memory: Memory, moment: Moment) -> None:
        self.memory = memory
        self.new: list[Incident] = []
        self.notes: list[Draft] = []
        self._moment = moment
        self._now = moment.now
        self._live = memory.live()
        self._readings = {reading.source: reading for reading in moment.snapshot.readings}

    def take_failures(self, airflow: AirflowVerdicts) -> None:
        summaries = {digest.id for digest in self.memory.digests if digest.first_start}
        for dag_id, news in take_news(self.memory, airflow).items():
            if "airflow" not in self.memory.sources_met and not (news := list(filter(is_current, news))):
                continue
            verdict = airflow.dags[dag_id]
            problem = failure_problem(verdict, news[0], airflow.links)
            incident = self._live.get(problem.key)
            # A digest has no thread for one DAG, so what deserves a mention leaves it.
            listed = incident is not None and incident.digest is not None
            if incident and listed and (incident.digest in summaries or needs_mention(incident, news, self._moment)):
                incident.status, incident.closed, incident = Status.MOVED, self._now, None
            incident = incident or self._open(problem)
            incident.problem, incident.error = problem, None
            add_failures(incident, news, outcome(verdict, problem)[0] is Status.OVER, self.memory, self._moment)
            incident.status, incident.absent_since = Status.OPEN, None

    def take_conditions(self, problems: Mapping[str, Problem]) -> None:
        for key, problem in problems.items():
            if incident := self._live.get(key):
                incident.absent_since = None
                # The reason for blindness counts the seconds, which is not worth an edit each time.
                if not problem.suppressed and problem.kind is not Kind.BLIND:
                    incident.problem = problem
            elif not problem.suppressed:
                self._open(problem)

    def follow_up(self, problems: Mapping[str, Problem]) -> None:
        """Finds out what has become of each incident. While its source is down, nothing has."""
        airflow = self._moment.snapshot.airflow.value
        # Its mention and traceback come first in the thread.
        unspoken = {reply.incident for reply in self.memory.replies if not reply.posted}
        for key, incident in self._live.items():
            problem, reading = incident.problem, self._readings.get(incident.problem.source)
            if reading is None:
                self._change(incident, Status.UNWATCHED)
            elif reading.value is None or key in problems or incident.id in unspoken:
                continue
            elif airflow and problem.kind is Kind.FAILURE:
                self._follow_failure(incident, airflow)
            elif airflow and problem.kind.about_a_dag:
                self._change(incident, out_of_sight(airflow.dags.get(problem.name)) or Status.OVER)
            else:
                self._change(incident, Status.OVER)

    def roots(self, before: Memory) -> Iterator[Draft]:
        """The root messages that are new or have changed."""
        shown = {incident.id: incident.view() for incident in before.incidents}
        members, changed = defaultdict(list), set()
        for incident in self.memory.incidents:
            members[incident.digest].append(incident)
            if (view := incident.view()) != shown.get(incident.id):
                changed.add(incident.digest)
                if incident.digest is None:
                    yield Draft(incident.id, incident.problem.kind, {"item": view, "on_duty": incident.paged})
        for digest in self.memory.digests:
            if digest.id in changed:
                yield from digests.tell(digest, members[digest.id], self._moment)

    def tidy(self) -> None:
        memory = self.memory
        read = {source for source, reading in self._readings.items() if reading.value is not None}
        memory.sources_met = sorted(read | set(memory.sources_met))
        recent = [each for each in memory.incidents if each.closed is None or self._now - each.closed < FLAPPING_WINDOW]
        needed = {incident.digest or incident.id for incident in recent}
        memory.incidents = [incident for incident in memory.incidents if (incident.digest or incident.id) in needed]
        memory.digests = [digest for digest in memory.digests if digest.id in needed]

    def _open(self, problem: Problem) -> Incident:
        relapses = sum(
            earlier.status is Status.OVER
            and self._now - earlier.status_since < FLAPPING_WINDOW
            and earlier.problem.key == problem.key
            for earlier in self.memory.incidents
            if earlier.problem.name == problem.name
        )
        incident = Incident(
            id=self.memory.new_id(self._now),
            problem=problem,
            opened=self._now,
            flapping=relapses >= FLAPPING_AFTER,
            paged=self._moment.on_duty,
        )
        self.memory.incidents.append(incident)
        self.new.append(incident)
        self._live[problem.key] = incident
        return incident

    def _follow_failure(self, incident: Incident, airflow: AirflowVerdicts) -> None:
        verdict, shown = airflow.dags.get(incident.problem.name), incident.problem.details
        status, incident.recovered_by = outcome(verdict, incident.problem)
        for failure in filter(is_current, verdict.failures) if verdict else ():
            if verdict and failure.run.run_id == shown["run_id"]:
                # What it blocks, and how the run ends, become known later.
                incident.problem = failure_problem(verdict, failure, airflow.links)
        self._change(incident, status)
        if incident.status is not Status.OPEN and self._now - incident.status_since > FOLLOW_UP:
            incident.closed = self._now

    def _change(self, incident: Incident, status: Status) -> None:
        if status is incident.status:
            return
        if status is Status.OVER and incident.flapping:
            incident.absent_since = incident.absent_since or self._now
            if self._now - incident.absent_since < CALM:
                incident.recovered_by = None
                return
        incident.status, incident.status_since = status, self._now
        if status is Status.OVER or incident.problem.kind is not Kind.FAILURE:
            incident.closed = self._now
        if incident.digest is None and incident.problem.kind.urgent:
            key = self.memory.new_id(self._now)
            self.notes.append(Draft(key, "status_reply", {"item": incident.view()}, incident.id))
