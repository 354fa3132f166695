"""What a rule says, apart from how Grafana or Prometheus wants it written."""

from dataclasses import dataclass

from exporter.problems.kind import Severity
from exporter.problems.panels import Panel

SEVERITY_LABELS = {Severity.PAGE: "critical", Severity.NOTICE: "warning"}
"""Most urgent first. A problem of any other severity raises no alert."""


@dataclass(frozen=True, kw_only=True)
class Rule:
    name: str
    query: str
    """Each series is an alert. None has a value below 0."""
    labels: tuple[str, ...]
    """Those that the query can give, besides `job`."""
    severity: Severity
    """The usual one, if the query gives that label."""
    summary: str
    """A Go template of `$labels` and `$value`."""
    description: str
    """The first steps, for a reader who has no runbook at hand."""
    advice: str = ""
    """What else its runbook says, in Markdown."""
    panel: Panel
    pending: str = "0s"
    sources: tuple[str, ...] = ()
    """While one of these is blind or the exporter is down, the rule's alerts stay as they are."""
    is_watchdog: bool = False
    """It fires when nothing is known."""

    @property
    def watches_monitoring(self) -> bool:
        """Such a rule always notifies, since our own chat may be what is broken."""
        return self.name.startswith("AirflowOncall")
