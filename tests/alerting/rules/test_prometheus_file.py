"""The plain rule file under `promtool`, which also runs the templates that Grafana shares with it."""

import re
import subprocess

import pytest
import yaml

from alerting.rules.for_prometheus import prometheus_rules
from exporter.metrics import catalog as c
from exporter.problems import kinds
from tests.support.grafana_rules import grafana_rules, rule_set
from tests.support.history import series_text
from tests.support.servers import program

JOB = 'team/"$prod" {{ x }} é'
ETL = {"kind": "failing", "subject": "etl", "dag_id": "etl", "owner": "team-a", "task_id": "load"}


def promtool(folder, *arguments):
    command = [program("promtool", "prometheus"), *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def series(gauge, values, *labels, instance="a"):
    """`values` has one for each minute from 0, in promtool's notation."""
    named = dict(zip(gauge.labels, labels, strict=True), job=JOB, instance=instance)
    return {"series": series_text(gauge.name, named), "values": values}


def root(kind, subject, severity, present, holds_up=None, owner="", task=""):
    metric = subject.split(" / ") if " / " in subject else ["", ""]
    return [
        series(c.PROBLEM, present, kind, subject, severity),
        series(c.PROBLEM_INFO, present, kind, subject, owner, task, "", "", *metric, "", ""),
        series(c.PROBLEM_HOLDS_UP, holds_up or re.sub(r"\b1(?!\d)", "0", present), kind, subject),
    ]


def failing(present, holds_up=None):
    return root("failing", "etl", "page", present, holds_up, "team-a", "load")


SIGHTED = series(c.SOURCE_UP, "1x30", "airflow")


def alert(minute, name, summary=None, description=None, severity="critical", **labels):
    """With no summary, none is expected."""
    description = description or next(rule.description for rule in rule_set().rules() if rule.name == name)
    expected = {
        "exp_labels": labels | {"job": JOB, "severity": severity},
        "exp_annotations": {"summary": summary, "description": description},
    }
    return {"eval_time": f"{minute}m", "alertname": name, "exp_alerts": [expected] if summary else []}


def etl_fails(minute, summary="etl is failing"):
    return alert(minute, "AirflowDagFailing", summary, **ETL)


@pytest.fixture
def check(tmp_path):
    def run(input_series, *expectations, **settings):
        (tmp_path / "rules.yaml").write_text(yaml.safe_dump(prometheus_rules(rule_set(JOB, **settings))))
        case = {"interval": "1m", "input_series": input_series, "alert_rule_test": list(expectations)}
        (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": ["rules.yaml"], "tests": [case]}))
        promtool(tmp_path, "test", "rules", "test.yaml")

    return run


def test_promtool_and_vmalert_accept_the_file(tmp_path):
    rules = prometheus_rules(rule_set(JOB, runbook_url="https://example.org/{{ odd"), "https://example.org/grafana")
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))
    promtool(tmp_path, "check", "rules", "rules.yaml")
    subprocess.run([program("vmalert", "victoria-metrics"), "-dryRun", "-rule=rules.yaml"], cwd=tmp_path, check=True)
    assert [rule["alert"] for rule in rules["groups"][0]["rules"]] == list(grafana_rules())


def test_a_failure_what_it_holds_up_and_its_recovery(check):
    check(
        [SIGHTED, *failing("_ 1 1 1 stale", holds_up="_ 0 1 12 stale")],
        alert(0, "AirflowDagFailing"),
        etl_fails(1),
        etl_fails(2, "etl is failing; it holds up 1 DAG"),
        etl_fails(3, "etl is failing; it holds up 12 DAGs"),
        alert(4, "AirflowDagFailing"),
    )


def test_a_dead_exporter_fires_the_watchdog_and_resolves_nothing_until_it_is_back(check):
    check(
        [series(c.SOURCE_UP, "1 1 stale _x17 1 1", "airflow"), *failing("1 1 stale")],
        alert(3, "AirflowOncallDown"),
        alert(4, "AirflowOncallDown", f"Nothing is watching Airflow: no data from job {JOB}"),
        alert(19, "AirflowOncallNotAnnouncing"),
        etl_fails(19),
        alert(20, "AirflowDagFailing"),
        alert(20, "AirflowOncallDown"),
    )


def test_blindness_resolves_nothing_and_brings_nothing_back(check):
    blind = {"kind": "blind", "subject": "airflow", "source": "airflow"}
    check(
        [
            series(c.SOURCE_UP, "1 1 0x20", "airflow"),
            *failing("1 1 stale"),
            *root("failing", "recovered", "page", "1 stale"),
        ],
        alert(4, "AirflowOncallBlind", "Monitoring is blind: it cannot read airflow", **blind),
        etl_fails(2),
        etl_fails(20),
    )


def test_a_problem_that_outlasts_its_silence_fires(check):
    check(
        [SIGHTED, *failing("1x9"), series(c.PROBLEM_SILENCED, "1 1 stale", "failing", "etl", "duty-a", instance="b")],
        alert(1, "AirflowDagFailing"),
        etl_fails(2),
    )


@pytest.mark.parametrize(("kind", "ending"), [("stale metric", "is late"), ("missing metric", "has no data")])
def test_kinds_that_share_a_rule_keep_their_words(check, kind, ending):
    labels = {"kind": kind, "subject": "shop / orders", "project": "shop", "metric": "orders"}
    steps = kinds.KINDS[kind].runbook.format(subject="shop / orders")
    check(
        [SIGHTED, *root(kind, "shop / orders", "notice", "1")],
        alert(0, "AirflowMetricStale", f"shop / orders {ending}", steps, "warning", **labels),
    )


def test_the_only_replica_with_chat_dies_but_a_takeover_passes(check):
    check(
        [SIGHTED, series(c.ANNOUNCING, "1 0 1 1 stale", instance="with-chat")],
        *(alert(minute, "AirflowOncallNotAnnouncing") for minute in range(6)),
        alert(6, "AirflowOncallNotAnnouncing", f"No replica of {JOB} announces failures"),
    )


def test_with_a_chat_only_an_unanswered_page_is_sent_and_only_where_escalation_is_set_up(check):
    page = [SIGHTED, *failing("1x30"), series(c.PROBLEM_UNACKNOWLEDGED, "0+60x16 stale", "failing", "etl")]
    name, labels = "AirflowPageUnacknowledged", {"kind": "failing", "subject": "etl", "owner": "team-a"}
    check(page, alert(16, name), alert(16, "AirflowDagFailing"), verdicts_notify=False)
    check(
        page,
        alert(14, name),
        alert(15, name, "Nobody has acknowledged etl (failing) for 15m 0s", escalation="true", **labels),
        alert(17, name),
        escalation_contact_point="phone",
    )


def test_grafanas_templates_read_the_same_and_link_to_the_jobs_own_panel(tmp_path):
    """Grafana renders them with Prometheus's engine, where two things have other names."""
    rules = grafana_rules(JOB)
    assert not any(re.search(r"\$value\b", text) for rule in rules.values() for text in rule["annotations"].values())
    annotations = {
        key: text.replace("$values.A.Value", "$value").replace("externalURL", "$externalURL")
        for key, text in rules["AirflowDagFailing"]["annotations"].items()
        if not key.startswith("__")
    }
    expr = rules["AirflowDagFailing"]["data"][0]["model"]["expr"]
    converted = {"alert": "AirflowDagFailing", "expr": f"({expr}) > -1", "annotations": annotations}
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "ours", "rules": [converted]}]}))
    expected = etl_fails(0, "etl is failing; it holds up 2 DAGs")
    view = f"viewPanel={kinds.FAILING.panel.id}&var-job=team%2F%22%24prod%22+%7B%7B+x+%7D%7D+%C3%A9"
    view += "&var-more_rows=10000"
    expected["exp_alerts"][0]["exp_annotations"]["panel_url"] = f"https://example.org/grafana/d/airflow-oncall?{view}"
    case = {
        "external_url": "https://example.org/grafana/",
        "interval": "1m",
        "input_series": [SIGHTED, *failing("1", holds_up="2")],
        "alert_rule_test": [expected],
    }
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": ["rules.yaml"], "tests": [case]}))
    promtool(tmp_path, "test", "rules", "test.yaml")
