"""The alert rules for one Airflow, and the contact point of each.

Each scrape job gets its own group, uids and titles, so a second Airflow never replaces the first one's rules. One group
cannot serve all jobs, because a watchdog rule must name the job whose absence it detects.
"""

import hashlib
import re
from dataclasses import dataclass, replace
from urllib.parse import urlencode

from requests.utils import requote_uri

from alerting.rules.escalation import ESCALATION, escalation_rule
from alerting.rules.monitoring import monitoring_rules
from alerting.rules.queries import JobQueries
from alerting.rules.rule import SEVERITY_LABELS, Rule
from alerting.rules.verdicts import verdict_rules
from dashboards.kit.variables import ALL_ROWS, MORE_ROWS

INTERVAL_SECONDS = 60
PENDING_FOR_EVER = "87600h"
"""A pending period of ten years mutes a rule: its alerts are listed, but never fire, so no Alertmanager gets them."""


@dataclass(frozen=True, kw_only=True)
class RuleSet:
    job: str
    escalate_after: float
    announces: bool = False
    verdicts_notify: bool = True
    contact_point: str | None = None
    """The Grafana contact point that gets the alerts. None leaves the choice to Grafana's notification policies."""
    escalation_contact_point: str | None = None
    runbook_url: str | None = None

    @property
    def name(self) -> str:
        """The job's name, made safe for a URL's path and a file name. On Kubernetes a job's name can hold a slash."""
        plain = re.sub(r"[^a-z0-9_-]", "-", self.job)
        return plain if plain == self.job else plain + self.uid_suffix

    @property
    def uid_suffix(self) -> str:
        return "-" + hashlib.sha256(self.job.encode()).hexdigest()[:8]

    @property
    def queries(self) -> JobQueries:
        return JobQueries(self.job)

    def rules(self) -> list[Rule]:
        job = self.queries
        rules = [*monitoring_rules(job, self.announces), *verdict_rules(job), escalation_rule(job, self.escalate_after)]
        return [rule if self._notifies(rule) else replace(rule, pending=PENDING_FOR_EVER) for rule in rules]

    def _notifies(self, rule: Rule) -> bool:
        if rule.name == ESCALATION:
            return self.escalation_contact_point is not None
        return rule.watches_monitoring or self.verdicts_notify

    def receiver(self, rule: Rule) -> str | None:
        return self.escalation_contact_point if rule.name == ESCALATION else self.contact_point

    def fixed_labels(self, rule: Rule) -> dict[str, str]:
        """Returns the rule's static labels.

        `severity` is left out if the query returns that label, because a static label would override it.
        """
        labels = {} if "severity" in rule.labels else {"severity": SEVERITY_LABELS[rule.severity]}
        return labels | ({"escalation": "true"} if rule.name == ESCALATION else {})

    def annotations(self, rule: Rule, grafana_url: str | None) -> dict[str, str]:
        annotations = {"summary": rule.summary, "description": rule.description}
        if grafana_url:
            # Grafana's own link to the panel does not set the job variable, so it could show another Airflow.
            view = urlencode({"viewPanel": rule.panel.id, "var-job": self.job, f"var-{MORE_ROWS}": ALL_ROWS})
            annotations["panel_url"] = f"{grafana_url}/d/{rule.panel.dashboard_uid}?{view}"
        if self.runbook_url:
            annotations["runbook_url"] = f"{requote_uri(self.runbook_url)}#{rule.name.lower()}"
        return annotations
