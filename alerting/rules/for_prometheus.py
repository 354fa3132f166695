"""Converts the alert rules to a rule file for Prometheus or vmalert."""

from typing import Any

from requests.utils import requote_uri

from alerting.rules.group import INTERVAL_SECONDS, RuleSet
from alerting.rules.queries import JobQueries
from alerting.rules.rule import Rule


def prometheus_rules(rules: RuleSet, grafana_url: str | None = None) -> dict[str, Any]:
    members = [
        {
            "alert": rule.name,
            "expr": rule.query if rule.is_watchdog else _kept_while_blind(rule, rules.queries),
            "for": rule.pending,
            "labels": rules.fixed_labels(rule),
            "annotations": rules.annotations(rule, grafana_url and requote_uri(grafana_url)),
        }
        for rule in rules.rules()
    ]
    return {"groups": [{"name": rules.name, "interval": f"{INTERVAL_SECONDS}s", "rules": members}]}


def _kept_while_blind(rule: Rule, job: JobQueries) -> str:
    """Returns the rule's query, extended to keep its alerts firing while a source cannot be read.

    Prometheus and vmalert lack Grafana's `KeepLast`, so the query reads the rule's own state from `ALERTS`.
    """
    firing = job.folded("ALERTS", rule.labels, alertname=rule.name, alertstate="firing")
    return f"({rule.query}) or (0 * {firing} unless on (job) {job.sources_readable(rule.sources)})"
