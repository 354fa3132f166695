"""Defines `Problem`: one thing that is wrong now, with its kind, subject, severity and root cause."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol, TypeVar

from exporter.model.facts import Dag
from exporter.problems.kind import Kind, Severity

D = TypeVar("D")


def problem_id(kind: Kind, subject: str, run_id: str = "") -> str:
    return ":".join(filter(None, [kind.name.replace(" ", "_"), subject, run_id]))


class _NamesAMetric(Protocol):
    @property
    def project(self) -> str: ...
    @property
    def metric(self) -> str: ...


def metric_subject(metric: _NamesAMetric) -> str:
    return f"{metric.project} / {metric.metric}"


class AtRisk(NamedTuple):
    metric: str
    due: float


class Impact(NamedTuple):
    """The owners and the product metrics that a root cause affects. Metrics are named as `project / metric`."""

    owners: tuple[str, ...] = ()
    """The owners of the DAGs that the root cause holds up."""
    late: tuple[str, ...] = ()
    at_risk: tuple[AtRisk, ...] = ()
    """The metrics that may miss their deadline, with the earliest deadline first."""


class UpstreamFailure(NamedTuple):
    """A failed task that another DAG, or a metric, has waited for."""

    dag_id: str
    task_id: str
    """Empty if the run failed with no failed task, as by a timeout."""
    backfill: bool


class Evidence(NamedTuple):
    """What ties a problem, or one failed sensor of it, to its causes in other DAGs."""

    task: str
    """The sensor. Empty for the problem as a whole."""
    causes: tuple[str, ...]
    """The ids of the problems that explain it, the main one first."""
    through: tuple[str, ...]
    """The ids of the problems of the DAGs between the main cause and this DAG, from upstream to downstream."""
    failures: tuple[UpstreamFailure, ...]


@dataclass(frozen=True)
class Problem:
    kind: Kind
    subject: str
    detail: str
    """One line that describes the problem. It may contain an age, and so change on every refresh."""
    url: str = ""
    dag: Dag | None = None
    """The DAG that has the problem, or that produces the metric. Routes and silences match its id, owners and tags."""
    project: str = ""
    run_id: str = ""
    """The DAG run that has the problem. Set only if one subject can have several problems of this kind."""
    task: str = ""
    """The task at fault, if there is one."""
    details: object = None
    """Facts about the problem, in the kind's own dataclass, or None. Templates and the state get them as JSON."""
    own_runbook: str = ""
    """First steps that replace the kind's `runbook`, where that would not be true of this problem."""
    own_severity: Severity | None = None
    """A severity that replaces the kind's default. The problem's check or a setting can give one."""
    stops_work: bool = False
    """True if work has certainly stopped, and is not just slow or late. If many DAGs are held up, this is a page."""
    grace: float = 0
    """How many seconds the problem must last before it is posted, so that a start or a restart notifies nobody."""

    cause: str | None = None
    """The id of the root cause. A check sets the nearest cause, and `with_roots` follows the chain to its root."""
    nearest_cause: str | None = None
    """The id of the next problem on the way to the root, which may be the root."""
    other_causes: tuple[str, ...] = ()
    """The ids of further root causes. The problem stays a symptom until the last root cause is fixed."""
    evidence: tuple[Evidence, ...] = ()
    """For a symptom of other DAGs: one entry for the whole problem, and one for each sensor that has failed."""
    holds_up: tuple[str, ...] = ()
    """For a root cause: the other DAGs that have failed, are waiting or have not started because of this problem."""
    impact: Impact = field(default_factory=Impact)
    raised_to: Severity | None = None
    """A severity that overrides the others: a root cause is as urgent as its most urgent symptom."""

    @cached_property
    def id(self) -> str:
        return problem_id(self.kind, self.subject, self.run_id)

    def details_as(self, expected: type[D]) -> D:
        """Returns `details` as the type `expected`, for a caller that knows the kind. Raises TypeError otherwise."""
        if not isinstance(self.details, expected):
            raise TypeError(f"the details of {self.id} are not of type {expected.__name__}")
        return self.details

    @property
    def severity(self) -> Severity:
        return self.raised_to or self.own_severity or self.kind.severity

    @property
    def title(self) -> str:
        return self.kind.title_for(self.subject)

    @property
    def runbook(self) -> str:
        """The first steps for the person on duty, with the subject filled in."""
        return self.own_runbook or self.kind.runbook.format(subject=self.subject)

    @property
    def runbook_url(self) -> str:
        """The URL of the team's own runbook, or "" if the DAG links to none."""
        return self.dag.runbook_url if self.dag else ""

    @property
    def owners(self) -> tuple[str, ...]:
        return self.dag.owners if self.dag else ()


def chain_of(problem: Problem, by_id: Mapping[str, Problem]) -> list[Problem]:
    """Returns the problems from the root cause down to `problem`. `by_id` must hold the output of `with_roots`."""
    chain = {problem.id: problem}
    link = problem
    while link.cause:
        # DAGs can wait for each other in different tasks. On meeting such a cycle, jump to the root cause.
        link = by_id[link.cause if link.nearest_cause in chain else link.nearest_cause or link.cause]
        chain[link.id] = link
    return list(reversed(chain.values()))
