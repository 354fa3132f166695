"""The types that describe a kind of problem. The kinds themselves are listed in `kinds.py`."""

from dataclasses import dataclass
from enum import StrEnum

from exporter.problems.panels import Panel


class Severity(StrEnum):
    """How urgent a problem is. The members are listed with the most urgent first."""

    PAGE = "page"
    """Wakes somebody: posted in the chat with a mention, `critical` in the alert rules, and shown in red."""
    NOTICE = "notice"
    """Can wait: posted in the chat, `warning` in the alert rules, and shown in amber."""
    INFO = "info"
    """Raises no alert and is shown in grey. In the chat, only the handover note lists it."""

    @property
    def rank(self) -> int:
        """The severity as a number to sort by. 0 is the most urgent."""
        return list(Severity).index(self)


class About(StrEnum):
    """The type of thing that a problem is about. The value is the name of the alert label that holds the subject."""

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
    """A kind of problem, such as `failing` or `stuck`, with its severity, texts and alert rule."""

    name: str
    """The kind's name in `status`, in the `problem` gauge and in routes."""
    severity: Severity
    about: About
    title: str
    """What is wrong, as a sentence with `{subject}` in it."""
    recovery: str
    """A sentence like `title`, for when the problem is resolved."""
    runbook: str
    """The first steps for the person on duty. They must fit every problem of the kind, and may use `{subject}`."""
    advice: str = ""
    """Further advice, in Markdown, that appears only in docs/runbooks.md."""
    panel: Panel = Panel.CAUSES
    """The dashboard panel that the alert links to. The default, the wall's list of causes, shows every kind."""
    rule: str | None = None
    """The name of the kind's alert rule. An `info` kind needs a rule only if its severity can be raised."""
    pending: str = "0s"
    """The alert rule's `for`. It is short, to ride out a restart or a deploy: the check has its own threshold."""
    source: str = "airflow"
    """The source that the kind is judged from. While that source cannot be read, such problems are unknown."""
    shares: str = ""
    """A group name. Kinds in one group form one incident per subject, and use the message template of this name."""
    stage: int = 0
    """Orders the kinds that share an incident. The incident counts as worse when a kind of a higher stage joins."""
    per_run: bool = False
    """True if each DAG run gets an incident of its own."""
    task_moves_on: bool = False
    """True if the problem's task changes as the run goes on.

    The task is then no alert label, since each change would start a new alert.
    """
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
