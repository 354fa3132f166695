import re
import subprocess
from pathlib import Path

import pytest
import yaml
from grafanalib import core

from alerting.rules.group import RuleSet
from dashboards.long_running import long_running_dashboard
from dashboards.oncall import oncall_dashboard
from exporter.metrics import catalog
from tests.support.grafana_rules import CONSTRAINTS, violations
from tests.support.history import series_text
from tests.support.servers import program

RUNBOOKS = Path(__file__).parents[3] / "docs/runbooks.md"
ODD_JOB = 'team/"$prod" {{ x }} é'


def rules(job="airflow-oncall", **settings):
    return RuleSet(job=job, datasource_uid="metrics", **settings).group().to_json_data()["rules"]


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
    assert len({RuleSet(job=job, datasource_uid="metrics").name.lower() for job in jobs}) == len(jobs)
    assert len({rule["uid"] for rule in everything}) == len({rule["title"] for rule in everything}) == len(everything)


def test_uids_never_change_or_an_upgrade_would_leave_the_old_rules_running():
    # printf airflow-oncall | sha256sum
    assert named("AirflowDagFailing", rules(contact_point="team"))["uid"] == "AirflowDagFailing-c7b12ab1"


def test_an_outage_fires_the_watchdog_alone_and_resolves_nothing():
    states = {rule["title"]: (rule["noDataState"], rule["execErrState"]) for rule in rules()}
    assert states.pop("AirflowOncallDown") == ("Alerting", "Alerting")
    assert set(states.values()) == {("KeepLast", "KeepLast")}


def test_queries_hold_declared_gauges_of_one_job_and_no_threshold():
    for rule in rules("prod"):
        selectors = re.findall(r'(\w+)\{job="prod"', expression(rule))
        assert selectors == re.findall(r"airflow_oncall_\w+", expression(rule))
        assert set(selectors) <= {gauge.name for gauge in catalog.ALL}
        assert set(re.findall(r"\b\d[\w.]*", expression(rule))) <= {"0", "1"}


def test_labels_hold_no_value_since_they_are_an_alerts_identity():
    assert {tuple(rule["labels"].items()) for rule in rules()} == {
        (("severity", severity),) for severity in ("critical", "warning", "info")
    }


def test_each_rule_links_to_a_panel_that_exists():
    dashboards = [make("metrics", "prod") for make in (oncall_dashboard, long_running_dashboard)]
    panels = {(one["uid"], str(panel["id"])) for one in dashboards for panel in one["panels"] if panel["type"] != "row"}
    assert {(rule["annotations"]["__dashboardUid__"], rule["annotations"]["__panelId__"]) for rule in rules()} <= panels


def test_each_rule_has_a_runbook_and_each_runbook_a_rule():
    sections = dict(re.findall(r"^## (Airflow\w+)\n(.*?)(?=^## |\Z)", RUNBOOKS.read_text(), re.M | re.S))
    linked = rules(runbook_url="https://git.example.org/runbooks.md")
    assert set(sections) == {rule["title"] for rule in linked}
    for rule in linked:
        parts = re.findall(r"^\*\*(.+?)\*\* \S", sections[rule["title"]], re.M)
        assert parts == [f"Meaning ({rule['labels']['severity']}).", "Check.", "Do."]
        assert rule["annotations"]["runbook_url"] == f"https://git.example.org/runbooks.md#{rule['title'].lower()}"


def test_with_no_runbook_address_there_is_no_dead_link():
    assert not any("runbook_url" in rule["annotations"] for rule in rules())


def promtool(folder, *arguments):
    command = [program("promtool", "prometheus"), *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def write_for_prometheus(folder, grafana_rules):
    """Grafana renders annotations with Prometheus's template engine, where two things have other names."""
    converted = [
        {
            "alert": rule["title"].split()[0],
            "expr": f"({expression(rule)}) > 0",
            "annotations": {
                key: text.replace("$values.A.Value", "$value").replace("externalURL", "$externalURL")
                for key, text in rule["annotations"].items()
                if not key.startswith("__")
            },
        }
        for rule in grafana_rules
    ]
    (folder / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "ours", "rules": converted}]}))


def test_promtool_accepts_every_query_and_template(tmp_path):
    linked = rules(ODD_JOB, runbook_url="https://example.org/{{ odd")
    write_for_prometheus(tmp_path, linked)
    promtool(tmp_path, "check", "rules", "rules.yaml")
    assert not any(re.search(r"\$value\b", text) for rule in linked for text in rule["annotations"].values())


def test_alerts_read_as_intended_whatever_the_job_is_called(tmp_path):
    write_for_prometheus(tmp_path, rules(ODD_JOB))
    labels = {"job": ODD_JOB, "dag_id": "etl"}
    link = (
        "https://example.org/grafana/d/airflow-oncall?viewPanel={}&var-job=team%2F%22%24prod%22+%7B%7B+x+%7D%7D+%C3%A9"
    )
    overdue = {
        "summary": "DAG etl has not started",
        "description": "Its run was due 1h 1m 40s ago, and the scheduler is alive."
        " Look for the DAG in the logs of the scheduler and the DAG processor.",
        "panel_url": link.format(12),
    }
    down = {
        "summary": f"Nothing is watching Airflow: no data from job {ODD_JOB}",
        "description": named("AirflowOncallDown", rules())["annotations"]["description"],
        "panel_url": link.format(1),
    }
    case = {
        "external_url": "https://example.org/grafana/",
        "interval": "1m",
        "input_series": [{"series": series_text(catalog.DAG_OVERDUE.name, labels), "values": "3700"}],
        "alert_rule_test": [
            {"eval_time": "1m", "alertname": name, "exp_alerts": [{"exp_labels": known, "exp_annotations": text}]}
            for name, known, text in (
                ("AirflowDagOverdue", labels, overdue),
                ("AirflowOncallDown", {"job": ODD_JOB}, down),
            )
        ],
    }
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": ["rules.yaml"], "tests": [case]}))
    promtool(tmp_path, "test", "rules", "test.yaml")
