"""One Airflow's rules as a Grafana rule group.

Each scrape job gets a group, uids and titles of its own, so a second Airflow never replaces the first one's rules.
One group cannot serve them all: a watchdog must name the job that it misses.
"""

import hashlib
import re
from dataclasses import dataclass
from urllib.parse import urlencode

from requests.utils import requote_uri

from alerting.rules import silence
from alerting.rules.grafanalib_compat import AboveZero, AlertGroup, AlertRule, InstantQuery, Json
from alerting.rules.monitoring import monitoring_rules
from alerting.rules.queries import JobQueries
from alerting.rules.rule import Rule
from alerting.rules.verdicts import verdict_rules
from exporter.metrics.catalog import DEFAULT_JOB

FOLDER = "airflow-oncall"
"""Its title and, where we can choose, its uid."""


@dataclass(frozen=True, kw_only=True)
class RuleSet:
    job: str
    datasource_uid: str
    contact_point: str | None = None
    """None leaves the choice to Grafana's notification policies."""
    verdicts_notify: bool = True
    runbook_url: str | None = None

    @property
    def name(self) -> str:
        """Fit for a URL's path and a file's name, though Kubernetes puts a slash in its jobs."""
        plain = re.sub(r"[^a-z0-9_-]", "-", self.job)
        return plain if plain == self.job else plain + self.uid_suffix

    @property
    def uid_suffix(self) -> str:
        return "-" + hashlib.sha256(self.job.encode()).hexdigest()[:8]

    def title(self, rule: Rule) -> str:
        return rule.name if self.job == DEFAULT_JOB else f"{rule.name} ({self.job})"

    def group(self) -> AlertGroup:
        queries = JobQueries(self.job)
        heard = {"receiver": self.contact_point} if self.contact_point else None
        rules = [self._alert_rule(rule, heard) for rule in monitoring_rules(queries)]
        rules += [
            self._alert_rule(rule, heard if self.verdicts_notify else silence.ROUTING)
            for rule in verdict_rules(queries)
        ]
        return AlertGroup(name=self.name, folder=FOLDER, seconds=60, rules=rules)

    def _alert_rule(self, rule: Rule, routing: Json | None) -> AlertRule:
        return AlertRule(
            uid=rule.name + self.uid_suffix,
            title=self.title(rule),
            triggers=[
                InstantQuery(refId="A", expr=rule.query, datasource=self.datasource_uid),
                AboveZero(refId="B", expression="A"),
            ],
            condition="B",
            evaluateFor=rule.pending,
            when_unknown=rule.when_unknown,
            labels={"severity": rule.severity},
            annotations=self._annotations(rule),
            dashboard_uid=rule.panel.dashboard_uid,
            panel_id=rule.panel.id,
            notification_settings=routing,
        )

    def _annotations(self, rule: Rule) -> dict[str, str]:
        # Grafana's own link to the panel sets no variable, so it can open on another Airflow.
        view = urlencode({"viewPanel": rule.panel.id, "var-job": self.job})
        annotations = {
            "summary": rule.summary,
            "description": rule.description,
            "panel_url": '{{ externalURL | reReplaceAll "/$" "" }}' + f"/d/{rule.panel.dashboard_uid}?{view}",
        }
        if self.runbook_url:
            annotations["runbook_url"] = f"{requote_uri(self.runbook_url)}#{rule.name.lower()}"
        return annotations
