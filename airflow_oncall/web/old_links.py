"""Looks up what became of a problem that is no longer listed, for links in chat messages that were posted earlier."""

from typing import NamedTuple

from airflow_oncall.web.situation import Situation
from alerting.review.history import PastIncident
from exporter.problems.kind import About, Kind
from exporter.problems.kinds import KINDS
from exporter.problems.problem import Problem, problem_id

_KINDS_BY_WORD = {problem_id(kind, ""): kind for kind in KINDS.values()}


class OldLink(NamedTuple):
    """What the web UI shows when somebody follows a link to a problem that is no longer listed."""

    kind: Kind
    subject: str
    successor: Problem | None
    """The current problem of the same DAG, metric or other subject, if there is one."""
    incidents: list[PastIncident]
    """All past incidents of the problem's subject, newest first."""
    source_unreadable: bool
    """True if the problem may still exist, because its source cannot be read."""
    subject_exists: bool

    @property
    def own_incidents(self) -> list[PastIncident]:
        """The subject's past incidents whose kind is the same as the linked problem's, or closely related.

        If there are none, the linked problem is not on record.
        """
        return [each for each in self.incidents if each.kind.family == self.kind.family]

    @property
    def title(self) -> str:
        return self.kind.title_for(self.subject)


def follow(old_id: str, situation: Situation) -> OldLink | None:
    """Looks up what became of a problem that is no longer listed. Returns None if `old_id` is not a valid id."""
    word, _, rest = old_id.partition(":")
    kind = _KINDS_BY_WORD.get(word)
    if kind is None or not rest:
        return None
    # Only a DAG's problems end in a run's id, and a DAG's own id has no colon.
    subject = rest.partition(":")[0] if kind.about is About.DAG else rest
    current = situation.about(kind.about, subject)
    successor = min(current, key=lambda each: (each.kind.family != kind.family, each.severity.rank), default=None)
    if kind.about is About.METRIC:
        exists = subject in situation.metrics
        hidden = not situation.can_read("airflow") or not situation.can_read("freshness")
    else:
        exists = kind.about is About.DAG and subject in situation.dags
        hidden = not situation.can_read(kind.source)
    return OldLink(kind, subject, successor, situation.past_incidents(kind.about, subject), hidden, exists)
