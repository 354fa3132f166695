"""One thing that is wrong."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from exporter.model.facts import Dag
from exporter.problems.kind import Kind, Severity


def problem_id(kind: Kind, subject: str, run_id: str = "") -> str:
    return ":".join(filter(None, [kind.name.replace(" ", "_"), subject, run_id]))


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
    details: Mapping[str, Any] = field(default_factory=dict)
    """For templates, and stored as JSON. It holds times, not ages, so that a message changes only with the facts.
    A `reason` in it may be another program's text, and is masked before it is stored."""
    grace: float = 0
    """Seconds that it must last before the chat hears of it, to let a start or a restart pass."""

    cause: str | None = None
    """The id of the root that explains it. A finder names the nearest cause, and `causes.py` follows the chain."""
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

    @property
    def severity(self) -> Severity:
        return self.raised_to or self.kind.severity

    @property
    def title(self) -> str:
        return self.kind.title_for(self.subject)

    @property
    def owners(self) -> tuple[str, ...]:
        return self.dag.owners if self.dag else ()
