"""Builds the dashboards and the alert rules from the config, for both `grafana build` and `grafana push`."""

from airflow_oncall.config import Config
from alerting.rules.grafanalib_compat import Json
from alerting.rules.group import RuleSet
from dashboards.long_running import long_running_dashboard
from dashboards.oncall import oncall_dashboard


def dashboards(config: Config) -> list[Json]:
    settings = config.grafana
    return [make(settings.datasource_uid, settings.job) for make in (oncall_dashboard, long_running_dashboard)]


def rule_set(config: Config) -> RuleSet:
    settings = config.grafana
    return RuleSet(
        job=settings.job,
        escalate_after=config.escalate_after,
        announces=config.notifies,
        contact_point=settings.contact_point,
        # With `auto`, the problem rules notify only if a route has no other way to page, so nobody is paged twice.
        verdicts_notify=settings.notify == "all" or (settings.notify == "auto" and not config.wakes_on_every_route),
        escalation_contact_point=settings.escalation_contact_point,
        runbook_url=settings.runbook_url,
    )
