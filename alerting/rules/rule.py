"""Describes an alert rule independently of Grafana's and Prometheus's formats."""

from dataclasses import dataclass

from exporter.problems.kind import Severity
from exporter.problems.panels import Panel

SEVERITY_LABELS = {Severity.PAGE: "critical", Severity.NOTICE: "warning"}
"""The `severity` label for each severity of problem, most urgent first. Other severities raise no alert."""


@dataclass(frozen=True, kw_only=True)
class Rule:
    name: str
    query: str
    """PromQL that returns one series for each alert. No value may be below 0."""
    labels: tuple[str, ...]
    """The labels that the query's series can have, besides `job`."""
    severity: Severity
    """The alerts' severity. If the query gives a `severity` label, this is only the usual value."""
    summary: str
    """The alert's summary, as a Go template that can use `$labels` and `$value`."""
    description: str
    """The first steps to take when the alert fires, for a reader who has no runbook at hand."""
    advice: str = ""
    """Further advice for the rule's runbook, in Markdown."""
    panel: Panel
    pending: str = "0s"
    sources: tuple[str, ...] = ()
    """The data sources that the rule depends on.

    While one cannot be read, or the exporter is down, the rule's alerts keep their state.
    """
    is_watchdog: bool = False
    """True if the rule fires when there is no data, instead of keeping its last state."""

    @property
    def watches_monitoring(self) -> bool:
        """Whether the rule is about airflow-oncall itself.

        Such a rule always notifies, because the service may be unable to post in the chat.
        """
        return self.name.startswith("AirflowOncall")
