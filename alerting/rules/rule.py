"""What a rule says, apart from how Grafana wants it written."""

from dataclasses import dataclass
from typing import Literal, NamedTuple


class Panel(NamedTuple):
    dashboard_uid: str
    id: int


@dataclass(frozen=True, kw_only=True)
class Rule:
    name: str
    severity: Literal["critical", "warning", "info"]
    """Act now; act in working hours; worth knowing."""
    query: str
    """Each series above 0 is an alert. An empty result means that nothing is known."""
    summary: str
    """A Go template that names the object."""
    description: str
    """The first steps, for a reader who has no runbook at hand."""
    panel: Panel
    pending: str = "0s"
    """A verdict has already waited out its threshold. This only lets a restart or a deployment pass."""
    when_unknown: Literal["KeepLast", "Alerting"] = "KeepLast"
    """For an empty result or a failed query. `OK` would announce blindness as a recovery."""
