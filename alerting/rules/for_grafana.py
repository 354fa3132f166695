"""Converts the alert rules to a Grafana rule group."""

from dataclasses import replace

from alerting.rules.grafanalib_compat import AlertGroup, AlertRule, InstantQuery, ZeroOrAbove
from alerting.rules.group import INTERVAL_SECONDS, RuleSet
from alerting.rules.rule import Rule
from exporter.metrics.catalog import DEFAULT_JOB

FOLDER = "airflow-oncall"
"""The title of the Grafana folder that holds the rules."""
_UID_LENGTH = 40
_ROOT_URL = '{{ externalURL | reReplaceAll "/$" "" }}'


def grafana_group(rules: RuleSet, datasource_uid: str) -> AlertGroup:
    members = [_alert_rule(rules, rule, datasource_uid) for rule in rules.rules()]
    return AlertGroup(name=rules.name, folder=FOLDER, seconds=INTERVAL_SECONDS, rules=members)


def grafana_title(rule: Rule, job: str) -> str:
    return rule.name if job == DEFAULT_JOB else f"{rule.name} ({job})"


def _alert_rule(rules: RuleSet, rule: Rule, datasource_uid: str) -> AlertRule:
    # While the sources can be read, the query also returns -1, which means all clear. So the result is empty only when
    # they cannot be read, and Grafana then keeps the last state.
    query = f"({rule.query}) or 0 * {rules.queries.sources_readable(rule.sources)} - 1"
    in_grafanas_words = replace(rule, summary=rule.summary.replace("with $value ", "with $values.A.Value "))
    receiver = rules.receiver(rule)
    return AlertRule(
        uid=rule.name[: _UID_LENGTH - len(rules.uid_suffix)] + rules.uid_suffix,
        title=grafana_title(rule, rules.job),
        triggers=[
            InstantQuery(refId="A", expr=query, datasource=datasource_uid),
            ZeroOrAbove(refId="B", expression="A"),
        ],
        condition="B",
        evaluateFor=rule.pending,
        when_unknown="Alerting" if rule.is_watchdog else "KeepLast",
        labels=rules.fixed_labels(rule),
        annotations=rules.annotations(in_grafanas_words, _ROOT_URL),
        dashboard_uid=rule.panel.dashboard_uid,
        panel_id=rule.panel.id,
        notification_settings={"receiver": receiver} if receiver else None,
    )
