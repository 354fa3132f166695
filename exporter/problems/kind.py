"""The types that describe a kind of problem. The kinds themselves are listed in `kinds.py`."""

from dataclasses import dataclass
from enum import StrEnum

from exporter.problems.panels import Panel


class Severity(StrEnum):
    """How urgent a problem is. The members are listed with the most urgent first."""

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
    """The kind's name in `status`, in the `problem` gauge and in routes."""
    severity: Severity
    about: About
    title: str
    """What is wrong, as a sentence with `{subject}` in it."""
    recovery: str
    """A sentence like `title`, for when the problem is resolved."""
    runbook: str
    """The first steps, true of every problem of the kind. It may hold `{subject}`."""
    advice: str = ""
    """What else its section of docs/runbooks.md says, in Markdown."""
    panel: Panel = Panel.CAUSES
    """The dashboard panel that the alert links to. The default, the wall's list of causes, shows every kind."""
    rule: str | None = None
    """The name of the kind's alert rule. An `info` kind needs a rule only if its severity can be raised."""
    pending: str = "0s"
    """The rule's `for`. A check has already waited out its threshold, so this only lets a restart or a deploy pass."""
    source: str = "airflow"
    """The source that the kind is judged from. While that source cannot be read, such problems are unknown."""
    shares: str = ""
    """A group name. Kinds in one group form one incident per subject, and use the message template of this name."""
    stage: int = 0
    """An incident gets worse when a kind of a later stage joins it."""
    per_run: bool = False
    """True if each DAG run gets an incident of its own."""
    task_moves_on: bool = False
    """True if the problem's task changes as the run goes on. As an alert label, each change would start a new alert."""
    may_end_badly: bool = False
    """True if the problem also ends when the work fails, so that its end is not always a recovery."""
    is_follow_up: bool = False
    """True for work that remains after a cause is fixed. Symptoms do not raise the severity of such a problem."""
    mentions_by_day: bool = False
    """True if the kind, though not a page, mentions the person on duty within the hours of the freshness report."""

    @property
    def family(self) -> str:
        return self.shares or self.name.lower().replace(" ", "_").replace("-", "_")

    def title_for(self, subject: str) -> str:
        return self.title.format(subject=subject)
