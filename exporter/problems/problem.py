"""One thing that is wrong."""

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
    """What a root does beyond holding up DAGs. Metrics go by their subjects."""

    owners: tuple[str, ...] = ()
    """Of the DAGs that it holds up."""
    late: tuple[str, ...] = ()
    at_risk: tuple[AtRisk, ...] = ()
    """Earliest deadline first."""


@dataclass(frozen=True)
class Problem:
    kind: Kind
    subject: str
    detail: str
    """One line. It may hold an age, and so change on every refresh."""
    url: str = ""
    dag: Dag | None = None
    """The DAG that it is about, or that produces its metric. Routes and silences go by its id, owners and tags."""
    project: str = ""
    run_id: str = ""
    """Given only where one subject can have several problems of the kind."""
    task: str = ""
    """The task at fault, if there is one."""
    details: object = None
    """The kind's own type from `details.py`, or None. `as_json` gives it to templates and the state."""
    own_runbook: str = ""
    """Set where the kind's first steps would not be true of this problem."""
    own_severity: Severity | None = None
    """Set where its check, or a team's setting, makes it more or less urgent than its kind."""
    stops_work: bool = False
    """Work has certainly stopped, and is not merely slow or late. If that holds up many DAGs, it is a page."""
    grace: float = 0
    """Seconds that it must last before the chat hears of it, to let a start or a restart pass."""

    cause: str | None = None
    """The id of the root that explains it. A check names the nearest cause, and `with_roots` follows the chain."""
    nearest_cause: str | None = None
    """The id of the next problem on the way to the root, which may be the root."""
    other_causes: tuple[str, ...] = ()
    """Further roots that hold it up. It stays a symptom until the last is fixed."""
    holds_up: tuple[str, ...] = ()
    """On a root: the other DAGs that have failed, wait or have not started because of it."""
    impact: Impact = field(default_factory=Impact)
    raised_to: Severity | None = None
    """A root is as urgent as the worst that it explains."""

    @cached_property
    def id(self) -> str:
        return problem_id(self.kind, self.subject, self.run_id)

    def details_as(self, expected: type[D]) -> D:
        """For a caller that knows the kind."""
        if not isinstance(self.details, expected):
            raise TypeError(f"the details of {self.id} are no {expected.__name__}")
        return self.details

    @property
    def severity(self) -> Severity:
        return self.raised_to or self.own_severity or self.kind.severity

    @property
    def title(self) -> str:
        return self.kind.title_for(self.subject)

    @property
    def runbook(self) -> str:
        """The first steps, ready to be shown."""
        return self.own_runbook or self.kind.runbook.format(subject=self.subject)

    @property
    def runbook_url(self) -> str:
        """The team's own runbook, if the DAG links to one."""
        return self.dag.runbook_url if self.dag else ""

    @property
    def owners(self) -> tuple[str, ...]:
        return self.dag.owners if self.dag else ()


def chain_of(problem: Problem, by_id: Mapping[str, Problem]) -> list[Problem]:
    """From the root down to `problem`, for a list that has been through `with_roots`."""
    chain = {problem.id: problem}
    link = problem
    while link.cause:
        # DAGs can wait for each other in turn, in different tasks.
        link = by_id[link.cause if link.nearest_cause in chain else link.nearest_cause or link.cause]
        chain[link.id] = link
    return list(reversed(chain.values()))
