import pytest

from airflow_oncall.config import Config
from airflow_oncall.doctor.notifications import check_grafana
from airflow_oncall.grafana.checks import check_datasource, check_watchdog_notifies
from airflow_oncall.grafana.settings import GrafanaSettings
from exporter.errors import OncallError
from tests.support.grafana import STOCK_EMAIL, MockGrafana


@pytest.fixture
def grafana():
    with MockGrafana() as mock:
        yield mock
    assert mock.writes == []


def run(check, grafana, **settings):
    return check(GrafanaSettings(**grafana.settings(**settings)))


def test_a_prometheus_datasource_passes(grafana):
    assert run(check_datasource, grafana) == "datasource 'Metrics' is of type prometheus"


def test_a_missing_datasource_names_those_that_would_do(grafana):
    grafana.datasources = {"vm1": {"name": "VM", "type": "prometheus"}, "logs": {"name": "Loki", "type": "loki"}}
    with pytest.raises(OncallError, match=r"no datasource has the uid airflow-oncall: set .* to vm1 \('VM'\)$"):
        run(check_datasource, grafana)


def test_victoriametrics_own_plugin_is_not_the_right_type(grafana):
    grafana.datasources = {"vm": {"name": "VM", "type": "victoriametrics-metrics-datasource"}}
    with pytest.raises(OncallError, match=r"is of type victoriametrics-metrics-datasource: .* a new one of type prom"):
        run(check_datasource, grafana, datasource_uid="vm")


@pytest.mark.parametrize(("version", "fine"), [("10.4.2", False), ("11.0.0", True), ("13.3.1+x", True), (None, True)])
def test_only_a_version_known_to_be_too_old_is_refused(grafana, version, fine):
    grafana.version = version
    if fine:
        assert run(check_datasource, grafana)
    else:
        with pytest.raises(OncallError, match="is Grafana 10, and the rules need 11"):
            run(check_datasource, grafana)


def test_a_named_contact_point_is_heard(grafana):
    assert run(check_watchdog_notifies, grafana, contact_point="team-chat").endswith("Grafana notifies 'team-chat'")


def test_a_named_contact_point_must_exist(grafana):
    with pytest.raises(OncallError, match=r"no contact point 'Team-Chat' .* one of 'team-chat'$"):
        run(check_watchdog_notifies, grafana, contact_point="Team-Chat")


@pytest.mark.parametrize(
    ("receiver", "listed"),
    [
        ("grafana-default-email", [STOCK_EMAIL]),
        ("grafana-default-email", [STOCK_EMAIL | {"name": "grafana-default-email"}]),
        ("empty", []),
        ("airflow-oncall-silent", [{"name": "airflow-oncall-silent", "settings": {"url": "http://silent.invalid/"}}]),
    ],
)
def test_a_default_route_to_nobody_is_a_fault(grafana, receiver, listed):
    grafana.policies, grafana.contact_points = {"receiver": receiver}, listed
    with pytest.raises(OncallError, match=f"nobody would hear .* to '{receiver}'.* grafana.contact_point$"):
        run(check_watchdog_notifies, grafana)


def test_naming_the_stock_contact_point_does_not_help_but_a_real_address_does(grafana):
    with pytest.raises(OncallError, match="nobody would hear"):
        run(check_watchdog_notifies, grafana, contact_point="email receiver")
    grafana.contact_points = [STOCK_EMAIL | {"name": "grafana-default-email", "settings": {"addresses": "a@b.example"}}]
    grafana.is_server_admin, grafana.smtp_enabled = True, "true"
    assert run(check_watchdog_notifies, grafana).endswith("'grafana-default-email'")


@pytest.mark.parametrize(
    "settings", [{"contact_point": "mail"}, {"contact_point": "team-chat", "escalation_contact_point": "mail"}]
)
@pytest.mark.parametrize(
    ("is_admin", "smtp", "level", "words"),
    [
        (True, "true", "ok", "Grafana notifies"),
        (True, "false", "FAIL", "Grafana has no mail server"),
        (False, "false", "warn", "send a test"),
    ],
)
def test_e_mail_counts_only_if_grafana_is_known_to_have_a_mail_server(grafana, settings, is_admin, smtp, level, words):
    grafana.contact_points.append({"name": "mail", "type": "email", "settings": {"addresses": "a@b.example"}})
    grafana.is_server_admin, grafana.smtp_enabled = is_admin, smtp
    _, finding = check_grafana(Config(grafana=grafana.settings(**settings)))
    assert (finding.level, words in finding.text) == (level, True)


TEAM = {"receiver": "team-chat"}
NOBODY = {"receiver": "empty"}
CRITICAL = {"object_matchers": [["severity", "=", "critical"]]}


@pytest.mark.parametrize(
    ("policies", "heard"),
    [
        (TEAM, True),
        (NOBODY | {"routes": [TEAM | CRITICAL]}, True),
        (NOBODY | {"routes": [TEAM | {"object_matchers": [["severity", "=", "critical"], ["team", "=", "x"]]}]}, False),
        (NOBODY | {"routes": [TEAM | {"object_matchers": [["alertname", "=~", "Airflow.*"], ["x", "!=", "y"]]}]}, True),
        (NOBODY | {"routes": [TEAM | {"object_matchers": [["alertname", "=~", "Airflow"]]}]}, False),
        (NOBODY | {"routes": [TEAM | {"matchers": ['job = "airflow-oncall"', "severity!~info|warning"]}]}, True),
        (NOBODY | {"routes": [TEAM | {"matchers": ['job="other"']}]}, False),
        (NOBODY | {"routes": [TEAM | {"match_re": {"grafana_folder": "kube.*"}}]}, False),
        (TEAM | {"routes": [NOBODY | CRITICAL, TEAM]}, False),
        (NOBODY | {"routes": [NOBODY | CRITICAL | {"continue": True}, TEAM]}, True),
        (NOBODY | {"routes": [TEAM | {"routes": [CRITICAL]}]}, True),
    ],
)
def test_the_policies_are_followed_with_the_watchdogs_labels(grafana, policies, heard):
    grafana.policies = policies
    if heard:
        assert run(check_watchdog_notifies, grafana).endswith("notifies 'team-chat'")
    else:
        with pytest.raises(OncallError, match="nobody would hear"):
            run(check_watchdog_notifies, grafana)
