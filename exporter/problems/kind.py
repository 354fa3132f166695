"""What the table of kinds says about each."""

from dataclasses import dataclass
from enum import StrEnum

from exporter.problems.panels import Panel


class Severity(StrEnum):
    """Most urgent first."""

    PAGE = "page"
    """Posted with a mention; `critical` in Grafana; red."""
    NOTICE = "notice"
    """Posted; `warning` in Grafana; amber."""
    INFO = "info"
    """In the handover note only; no alert; grey."""

    @property
    def rank(self) -> int:
        """0 is the most urgent."""
        return list(Severity).index(self)


class About(StrEnum):
    """What a problem's subject is. The value is the label under which an alert carries it."""

    DAG = "dag_id"
    METRIC = "metric"
    """The subject is `project / metric`."""
    FILE = "file"
    QUEUE = "queue"
    POOL = "pool"
    SOURCE = "source"
    INSTALLATION = "subject"


@dataclass(frozen=True, eq=False, kw_only=True)
class Kind:
    name: str
    """As `status`, the `problem` gauge and routes say it."""
    severity: Severity
    about: About
    title: str
    """What is wrong, as a sentence with `{subject}` in it."""
    recovery: str
    """The same kind of sentence, for when it is resolved."""
    runbook: str
    """The first steps, true of every problem of the kind. It may hold `{subject}`."""
    advice: str = ""
    """What else its section of docs/runbooks.md says, in Markdown."""
    panel: Panel = Panel.CAUSES
    """Where its alert leads. The wall's list of causes shows every kind, so name another only if it says more."""
    rule: str | None = None
    """The name of its alert rule. An `info` kind needs one only if its symptoms or a setting can raise it."""
    pending: str = "0s"
    """The rule's `for`. A check has already waited out its threshold, so this only lets a restart or a deploy pass."""
    source: str = "airflow"
    """While this source is blind, nothing is known of the problem."""
    shares: str = ""
    """Kinds that give the same word here are one incident for one subject, and share the template of that name."""
    stage: int = 0
    """An incident gets worse when a kind of a later stage joins it."""
    per_run: bool = False
    """Each run has an incident of its own."""
    task_moves_on: bool = False
    """Its task changes as the run goes on. As a label of the alert, each change would make a new alert."""
    may_end_badly: bool = False
    """The problem also ends if the work fails, so its end is no good news."""
    aftermath: bool = False
    """It is the work that remains after a cause has been fixed. Its symptoms do not make it more urgent."""
    mentions_by_day: bool = False
    """Though no page, it earns a mention within the hours of the freshness report."""

    @property
    def family(self) -> str:
        return self.shares or self.name.lower().replace(" ", "_").replace("-", "_")

    def title_for(self, subject: str) -> str:
        return self.title.format(subject=subject)
