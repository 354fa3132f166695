"""The config of receivers, which alert rules it leaves silent, and `doctor`."""

import re
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from airflow_oncall.cli import app
from airflow_oncall.config import Config
from airflow_oncall.doctor import receivers as doctor
from airflow_oncall.grafana.content import rule_set
from alerting.receivers.client import connect
from alerting.receivers.pagerduty import PagerDutyIncidents
from alerting.routes import Routes
from alerting.rules.group import PENDING_FOR_EVER
from exporter.errors import ConfigError
from exporter.settings import validate
from tests.support.mock_pagerduty import ROUTING_KEY

UNUSED = "http://127.0.0.1:9"
PAGERDUTY = {"kind": "pagerduty", "url": UNUSED, "routing_key": ROUTING_KEY}
WEBHOOK = {"kind": "webhook", "url": f"{UNUSED}/s3cret"}
EMAIL = {"kind": "apprise", "url": "mailto://127.0.0.1:9?from=a@example.org&to=b@example.org"}


def config(**sections):
    return validate(Config, sections, "the test")


def route(*receivers):
    return [{"match": {"owner": "team-b"}, "receivers": list(receivers)}]


@pytest.mark.parametrize(
    ("receivers", "cause"),
    [
        ([{"kind": "pagerduty", "url": UNUSED}], "routing_key must be the 32 characters"),
        ([PAGERDUTY | {"routing_key": "s3cret"}], "routing_key must be the 32 characters"),
        ([PAGERDUTY | {"token": "s3cret"}], "kind pagerduty takes no token"),
        ([PAGERDUTY | {"api_token": "s3cret\nX: y"}], "api_token has a space, a line break"),
        ([PAGERDUTY | {"after": "5"}], "needs a unit"),
        ([{"kind": "webhook"}], "url is missing"),
        ([WEBHOOK | {"url": "s3cret"}], "url must be one address"),
        ([WEBHOOK | {"url": "http://127.0.0.1:s3cret/"}], "url must be one address"),
        ([WEBHOOK | {"url": "http://me:s3cret@127.0.0.1/"}], "must not hold a user or password"),
        ([WEBHOOK, WEBHOOK | {"after": "5m"}], "given twice"),
        ([{"kind": "teams"}], "'pagerduty', 'webhook' or 'apprise'"),
    ],
)
def test_a_mistake_is_named_without_the_secret(receivers, cause):
    with pytest.raises(ConfigError, match=cause) as raised:
        config(receivers=receivers)
    assert "s3cret" not in str(raised.value)


def test_secrets_come_from_files_as_editors_save_them(tmp_path):
    (key := tmp_path / "key").write_bytes(f"\ufeff{ROUTING_KEY}\r\n".encode())
    (url := tmp_path / "url").write_text(WEBHOOK["url"] + "\n")
    given = config(
        receivers={"Kind": "PagerDuty", "url": UNUSED, "routing-key-file": key},
        routes=route(None, {"kind": "webhook", "url_file": url}),
        heartbeat_url_file=url,
    )
    assert given.secrets() == {UNUSED, ROUTING_KEY, WEBHOOK["url"]}


@pytest.mark.parametrize(
    ("url", "events", "api"),
    [
        (None, "https://events.pagerduty.com", "https://api.pagerduty.com"),
        (
            "https://events.eu.pagerduty.com/v2/enqueue",
            "https://events.eu.pagerduty.com",
            "https://api.eu.pagerduty.com",
        ),
    ],
)
def test_the_rest_api_is_in_the_region_of_the_events(monkeypatch, url, events, api):
    """No client is made, so nothing can be sent there."""
    addresses = []
    monkeypatch.setattr("alerting.receivers.pagerduty.Endpoint", lambda address, _: addresses.append(address))
    (receiver,) = Routes(config(receivers=[PAGERDUTY | {"url": url}])).receivers.values()
    connect(receiver), PagerDutyIncidents(receiver.settings)
    assert addresses == [f"{events}/v2/enqueue", f"{api}/incidents"]


@pytest.mark.parametrize(
    ("sections", "notifies"),
    [
        ({}, True),
        ({"receivers": [PAGERDUTY]}, False),
        ({"receivers": [EMAIL, WEBHOOK], "routes": [{"match": {"tag": "x"}}]}, False),
        ({"receivers": [EMAIL]}, True),
        ({"receivers": [PAGERDUTY], "routes": route(EMAIL)}, True),
        ({"receivers": [PAGERDUTY], "routes": route()}, True),
        ({"routes": route(PAGERDUTY)}, True),
        ({"chat": {"kind": "terminal"}, "routes": route()}, False),
        ({"receivers": [PAGERDUTY], "grafana": {"notify": "all"}}, True),
    ],
)
def test_the_problem_rules_are_silent_only_if_every_route_wakes_somebody(sections, notifies):
    notifying = {rule.name for rule in rule_set(config(**sections)).rules() if rule.pending != PENDING_FOR_EVER}
    assert ("AirflowDagFailing" in notifying) is notifies
    assert {"AirflowOncallDown", "AirflowOncallReceiverDown"} <= notifying


def test_doctor_checks_each_receiver_and_pages_nobody(pagerduty, hook, smtp):
    wrong = pagerduty.settings(routing_key="0" * 32, name="typo")
    receivers = [pagerduty.settings(polled=True), {"kind": "webhook", "url": hook.url}, smtp.settings(), wrong]
    findings = list(doctor.check_receivers(config(receivers=receivers)))

    assert [(each.level, each.text.partition(":")[0]) for each in findings] == [
        ("ok", "PagerDuty"),
        ("ok", "PagerDuty"),
        ("ok", "webhook"),
        ("ok", "Apprise"),
        ("FAIL", "typo"),
    ]
    assert (pagerduty.account.incidents, hook.bodies, smtp.mails) == ([], [], [])


def test_a_test_page_is_marked_as_one_and_resolved(pagerduty, hook, smtp, tmp_path, monkeypatch):
    monkeypatch.setattr(doctor, "RINGS_FOR", 0)
    monkeypatch.setattr("airflow_oncall.commands.doctor.set_up_logging", lambda *_: None)
    broken = pagerduty.settings(routing_key="0" * 32, name="typo")
    receivers = [broken, pagerduty.settings(after="1h"), {"kind": "webhook", "url": hook.url}, smtp.settings()]
    (path := tmp_path / "config.yaml").write_text(yaml.safe_dump({"name": "prod", "receivers": receivers}))
    result = CliRunner().invoke(app, ["doctor", "--test-page", "--config", str(path)])

    assert (result.exit_code, result.output.splitlines()[-1]) == (1, "1 fault, 0 warnings")
    (incident,) = pagerduty.account.incidents
    assert (incident.summary[:11], incident.status) == ("[prod] TEST", "resolved")
    assert [body["status"] for body in hook.bodies] == ["firing", "resolved"]
    assert [mail["Subject"][:11] for mail in smtp.mails] == ["[prod] TEST"] * 2


def test_the_manuals_examples_are_whole(tmp_path):
    """They are only read, and nothing is sent."""
    page = (Path(__file__).parents[3] / "docs" / "paging.md").read_text().partition("\n## Receivers\n")[2]
    (tmp_path / "pagerduty-key").write_text(ROUTING_KEY)
    (tmp_path / "pagerduty-token").write_text("a-token")
    for name in ("incident-tool-url", "heartbeat-url"):
        (tmp_path / name).write_text(UNUSED)
    for name, url in re.findall(r"`/run/secrets/([\w-]+)` holds.*?```text\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(url)
    found = set()
    for example in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL):
        receivers = Routes(config(**yaml.safe_load(example.replace("/run/secrets", str(tmp_path))))).receivers.values()
        found |= {
            connect(each).check() if each.settings.kind == "apprise" else each.settings.kind for each in receivers
        }
    assert all(any(kind in each for each in found) for kind in ("pagerduty", "webhook", "Teams", "E-Mail"))
