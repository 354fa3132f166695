import re
from pathlib import Path

import pytest
from grafanalib import core

from alerting.rules.runbooks import runbooks_page
from dashboards.long_running import long_running_dashboard
from dashboards.oncall import oncall_dashboard
from exporter.metrics import catalog
from exporter.problems.kinds import KINDS
from tests.support.grafana_rules import CONSTRAINTS, grafana_rules, rule_set, violations

RUNBOOKS = Path(__file__).parents[3] / "docs/runbooks.md"
ODD_JOB = 'team/"$prod" {{ x }} é'


def rules(job="airflow-oncall", **settings):
    return list(grafana_rules(job, **settings).values())


def named(name, among):
    return next(rule for rule in among if rule["title"].split()[0] == name)


def expression(rule):
    return rule["data"][0]["model"]["expr"]


@pytest.mark.parametrize("constraint", CONSTRAINTS)
@pytest.mark.parametrize("job", ["airflow-oncall", ODD_JOB, "j" * 100])
def test_grafana_accepts_every_rule(job, constraint):
    assert [rule["title"] for rule in rules(job) if constraint in violations(rule)] == []


def test_those_constraints_refuse_what_grafanalib_writes_unfixed():
    stock = core.AlertRulev9(title="Stock", uid="stock", triggers=[core.Target(refId="A")]).to_json_data()
    assert {"is flat", "title", "condition", "noDataState"} <= set(violations(stock))


def test_no_key_is_one_that_some_version_ignores():
    known = {"uid", "title", "condition", "data", "for", "noDataState", "execErrState", "labels", "annotations"}
    assert {key for rule in rules(contact_point="team") for key in rule} == known | {"notification_settings"}


def test_two_airflows_share_no_group_uid_or_title():
    jobs = ["airflow-oncall", "team/prod", "team-prod", "Team-prod"]
    everything = [rule for job in jobs for rule in rules(job)]
    assert len({rule_set(job).name.lower() for job in jobs}) == len(jobs)
    assert len({rule["uid"] for rule in everything}) == len({rule["title"] for rule in everything}) == len(everything)


def test_uids_never_change_or_an_upgrade_would_leave_the_old_rules_running():
    # printf airflow-oncall | sha256sum
    assert named("AirflowDagFailing", rules(contact_point="team"))["uid"] == "AirflowDagFailing-c7b12ab1"


def test_an_outage_fires_the_watchdog_alone_and_resolves_nothing():
    states = {rule["title"]: (rule["noDataState"], rule["execErrState"]) for rule in rules()}
    assert states.pop("AirflowOncallDown") == ("Alerting", "Alerting")
    assert set(states.values()) == {("KeepLast", "KeepLast")}


def test_queries_hold_only_declared_gauges_of_one_job():
    for rule in rules("prod"):
        selectors = re.findall(r'(\w+)\{job="prod"', expression(rule))
        assert selectors == re.findall(r"airflow_oncall_\w+", expression(rule))
        assert set(selectors) <= {gauge.name for gauge in catalog.ALL}


def test_the_released_rules_are_all_still_there():
    released = [
        "DagFailing",
        "TaskFailed",
        "ImportError",
        "SchedulerSilent",
        "QueueStalled",
        "TooFewWorkers",
        "TaskStuck",
        "DagOverdue",
        "DagRunningLong",
        "DagAboutToOverrun",
        "DagGettingSlower",
        "MetricStale",
        "OncallDown",
        "OncallBlind",
        "OncallOutboxStalled",
        "OncallUndeliverable",
        "OncallStateUnusable",
        "OncallRotaBroken",
    ]
    assert {f"Airflow{name}-c7b12ab1" for name in released} <= {rule["uid"] for rule in rules()}


def test_every_kind_that_is_posted_has_a_rule():
    assert [kind.name for kind in KINDS.values() if kind.severity != "info" and not kind.rule] == []


def test_each_rule_links_to_a_panel_that_exists():
    dashboards = [make("metrics", "prod") for make in (oncall_dashboard, long_running_dashboard)]
    panels = {(one["uid"], str(panel["id"])) for one in dashboards for panel in one["panels"] if panel["type"] != "row"}
    assert {(rule["annotations"]["__dashboardUid__"], rule["annotations"]["__panelId__"]) for rule in rules()} <= panels


def test_the_page_of_runbooks_is_up_to_date():
    assert RUNBOOKS.read_text() == runbooks_page(), (
        "run: .venv/bin/python -m alerting.rules.runbooks > docs/runbooks.md"
    )
    assert "{" not in runbooks_page()


def test_each_rule_links_to_its_section_of_that_page():
    sections = re.findall(r"^## (\w+)$", runbooks_page(), re.M)
    links = [rule["annotations"]["runbook_url"] for rule in rules(runbook_url="https://example.org/runbooks.md")]
    assert sorted(links) == sorted(f"https://example.org/runbooks.md#{name.lower()}" for name in sections)


def test_with_no_runbook_address_there_is_no_dead_link():
    assert not any("runbook_url" in rule["annotations"] for rule in rules())
