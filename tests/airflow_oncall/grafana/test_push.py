import copy
import json
import socket
import subprocess

import pytest
import yaml

from airflow_oncall.commands import grafana as commands
from exporter.errors import OncallError
from tests.support.cli import run_cli
from tests.support.grafana import PASSWORD, STOCK_EMAIL, TEAM_CHAT, TOKEN, USERNAME, MockGrafana
from tests.support.grafana_rules import grafana_rules
from tests.support.servers import program

CHAT = {"kind": "slack", "token": "xoxb-1", "channel": "C0123"}
RULES = len(grafana_rules())
GROUP = "/api/v1/provisioning/folder/airflow-oncall-folder/rule-groups/airflow-oncall"


@pytest.fixture
def grafana():
    with MockGrafana() as mock:
        yield mock


@pytest.fixture
def push(tmp_path):
    def run(grafana, chat=None, dry_run=False, **settings):
        config = tmp_path / "config.yaml"
        config.write_text(json.dumps({"grafana": grafana.settings(**settings), "chat": chat}))
        commands.push(dry_run, config)

    return run


def state(grafana):
    return copy.deepcopy([grafana.folders, grafana.dashboards, grafana.rules, grafana.contact_points])


def refused(push, grafana, cause, **settings):
    grafana.writes.clear()
    with pytest.raises(OncallError, match=cause) as fault:
        push(grafana, **settings)
    assert "\n" not in str(fault.value)
    assert grafana.writes == []


def test_the_command_fills_a_new_grafana_and_warns_that_nobody_listens(grafana):
    done = run_cli("grafana", "push", grafana__url=grafana.url + "/", grafana__token=TOKEN)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("create folder airflow-oncall\ncreate dashboard airflow-oncall\n")
    assert done.stderr.startswith("warning: nobody would hear that the exporter is down")
    assert set(grafana.dashboards) == {"airflow-oncall", "airflow-long-running"}
    assert (len(grafana.rules), grafana.intervals) == (RULES, {"airflow-oncall": 60})
    assert grafana.contact_points == [STOCK_EMAIL, TEAM_CHAT]


@pytest.mark.parametrize("role", ["Editor", "Admin"])
def test_a_first_push_makes_a_folder_with_a_uid_of_its_own(grafana, push, role):
    grafana.role = role
    push(grafana)
    (folder,) = grafana.folders
    assert {uid: saved["meta"]["folderUid"] for uid, saved in grafana.dashboards.items()} == {
        "airflow-oncall": folder,
        "airflow-long-running": folder,
    }


def test_the_folder_that_a_failed_push_of_the_first_release_left_is_named(grafana, push):
    grafana.folders["airflow-oncall"] = {"uid": "airflow-oncall", "title": "airflow-oncall"}
    refused(push, grafana, "left the folder http.*/dashboards/f/airflow-oncall, .* delete it in Grafana")


def test_where_that_push_worked_its_folder_stays_in_use(grafana, push):
    grafana.uids_may_be_shared = True
    grafana.folders["airflow-oncall"] = {"uid": "airflow-oncall", "title": "airflow-oncall"}
    grafana.dashboards["airflow-oncall"] = {"meta": {"provisioned": False, "folderUid": "airflow-oncall"}}
    push(grafana)
    assert {rule["folderUID"] for rule in grafana.rules.values()} == set(grafana.folders) == {"airflow-oncall"}


def test_a_folder_that_the_account_may_not_see_is_not_taken_for_a_missing_role(grafana, push):
    push(grafana)
    grafana.closed_folders = set(grafana.folders)
    with pytest.raises(OncallError, match="409 to POST /api/folders: the folder exists; let the account edit it"):
        push(grafana)


def test_a_wrong_token_gets_one_line_without_it(grafana):
    done = run_cli("grafana", "push", grafana__url=grafana.url, grafana__token="wrong-s3cret")
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)
    assert "401" in done.stderr
    assert "check grafana.token" in done.stderr
    assert "s3cret" not in done.stderr


@pytest.mark.parametrize("chat", [None, CHAT])
def test_a_second_push_changes_nothing(grafana, push, chat):
    push(grafana, chat)
    first = state(grafana)
    grafana.writes.clear()
    push(grafana, chat)
    assert state(grafana) == first
    assert grafana.writes == [("POST", "/api/dashboards/db"), ("POST", "/api/dashboards/db"), ("PUT", GROUP)]


def test_a_dry_run_lists_the_very_writes_and_makes_none(grafana, push, capsys):
    push(grafana, CHAT, dry_run=True)
    promised = capsys.readouterr().out.splitlines()
    assert grafana.writes == []
    push(grafana, CHAT)
    assert promised == [f"would {line}" for line in capsys.readouterr().out.splitlines()]
    assert len(promised) == len(grafana.writes)


def test_the_api_gets_what_the_files_hold(grafana, push, tmp_path):
    push(grafana, CHAT, contact_point="team-chat")
    commands.build(tmp_path, tmp_path / "config.yaml")
    files = yaml.load((tmp_path / "provisioning/alerting/airflow-oncall-rules.yaml").read_bytes(), yaml.CSafeLoader)
    place = {"folderUID": "airflow-oncall-folder", "ruleGroup": "airflow-oncall", "orgID": 1, "provenance": "api"}
    assert list(grafana.rules.values()) == [rule | place for rule in files["groups"][0]["rules"]]
    for uid, saved in grafana.dashboards.items():
        assert saved["dashboard"] == json.loads((tmp_path / f"dashboards/{uid}.json").read_bytes())


def test_a_dollar_is_sent_as_it_is(grafana, push):
    grafana.contact_points = [TEAM_CHAT | {"name": "$team"}]
    push(grafana, job="a$b", contact_point="$team")
    assert "$$" not in json.dumps(grafana.rules)
    assert "AirflowDagFailing (a$b)" in [rule["title"] for rule in grafana.rules.values()]


def test_changed_settings_reach_existing_rules(grafana, push):
    push(grafana, CHAT)
    push(grafana, CHAT, notify="all", contact_point="team-chat", escalation_contact_point="team-chat")
    assert [rule["notification_settings"] for rule in grafana.rules.values()] == [{"receiver": "team-chat"}] * RULES


def test_a_second_airflow_leaves_the_first_ones_rules_alone(grafana, push):
    push(grafana, CHAT)
    first = copy.deepcopy(grafana.rules)
    push(grafana, CHAT, job="monitoring/staging")
    assert len(grafana.rules) == 2 * RULES
    assert {uid: grafana.rules[uid] for uid in first} == first


def test_a_second_airflow_under_the_same_job_name_is_refused_unless_the_first_datasource_is_gone(grafana, push):
    push(grafana)
    grafana.datasources["staging"] = {"name": "Staging", "type": "prometheus"}
    refused(push, grafana, "already watched through datasource airflow-oncall", datasource_uid="staging")
    del grafana.datasources["airflow-oncall"]
    push(grafana, datasource_uid="staging")
    assert {rule["data"][0]["datasourceUid"] for rule in grafana.rules.values()} == {"staging"}


def test_a_retired_rule_of_ours_goes_but_a_users_rule_is_never_deleted(grafana, push):
    push(grafana)
    uid, rule = next(iter(grafana.rules.items()))
    grafana.rules["Old" + uid] = rule | {"uid": "Old" + uid, "title": "Retired"}
    grafana.rules["beside"] = rule | {"uid": "beside", "title": "Beside", "ruleGroup": "theirs"}
    push(grafana)
    assert "Old" + uid not in grafana.rules
    assert "beside" in grafana.rules
    grafana.rules["inside"] = rule | {"uid": "inside", "title": "Inside"}
    refused(push, grafana, "would delete your rule 'Inside'")


def test_what_came_from_files_is_refused_before_any_write(grafana, push):
    push(grafana)
    grafana.rules["AirflowMetricStale-c7b12ab1"]["provenance"] = "file"
    refused(push, grafana, "rule AirflowMetricStale comes from a provisioning file")
    grafana.dashboards["airflow-long-running"]["meta"]["provisioned"] = True
    refused(push, grafana, "dashboard airflow-long-running comes from a provisioning file")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"url": None}, "grafana.url is not set"),
        ({"token": None}, "answered 401"),
        ({"datasource_uid": "absent"}, "no datasource has the uid absent"),
        ({"contact_point": "absent"}, "no contact point 'absent'"),
        ({"escalation_contact_point": "absent"}, "set grafana.escalation_contact_point to one of 'team-chat'"),
    ],
)
def test_wrong_settings_are_found_before_any_write(grafana, push, settings, cause):
    refused(push, grafana, cause, **settings)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (("<html>Sign in</html>", 200), "answered 200 to GET /api/health, not in JSON"),
        (("<html>Bad Gateway</html>", 502), "answered 502 to GET /api/health, not in JSON"),
        (({"status": "up"}, 200), "does not answer like Grafana"),
        (("", 302, {"Location": "/login?state=s3cret"}), "pointing to /login: grafana.url must be"),
    ],
)
def test_something_that_is_not_grafana_is_named_as_such(grafana, push, answer, cause):
    grafana.answers["GET", "/api/health"] = answer
    refused(push, grafana, cause)


def test_a_grafana_that_is_down_gets_one_line(grafana, push):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        refused(push, grafana, "Connection refused", url=f"http://127.0.0.1:{not_listening.getsockname()[1]}")


def test_a_viewer_is_told_which_role_is_needed(grafana, push):
    grafana.role = "Viewer"
    with pytest.raises(OncallError, match="403 to POST /api/folders: the account needs the Editor role"):
        push(grafana)


def test_a_push_that_broke_off_is_completed_by_the_next(grafana, push):
    grafana.answers["POST", "/api/v1/provisioning/alert-rules"] = ({"message": "database is locked\nmore"}, 500)
    with pytest.raises(OncallError, match=r"500 to POST /api/v1/provisioning/alert-rules: database is locked$"):
        push(grafana, CHAT)
    grafana.answers.clear()
    push(grafana, CHAT)
    assert len(grafana.rules) == RULES


def test_a_path_prefix_and_basic_auth(push):
    with MockGrafana(prefix="/tools/grafana") as grafana:
        refused(push, grafana, "answered 404 to GET /api/health", url=grafana.url.removesuffix("/grafana"))
        push(grafana, token=None, username=USERNAME, password=PASSWORD)
    assert len(grafana.rules) == RULES


def test_a_private_ca_is_trusted_only_when_named(push, tmp_path):
    request = "req -x509 -newkey rsa:2048 -nodes -keyout key -out ca -subj /CN=mock -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([program("openssl", "openssl"), *request.split()], cwd=tmp_path, check=True, capture_output=True)
    with MockGrafana(certificate=(tmp_path / "ca", tmp_path / "key")) as grafana:
        refused(push, grafana, "CERTIFICATE_VERIFY_FAILED")
        push(grafana, ca_file=str(tmp_path / "ca"))
    assert len(grafana.rules) == RULES
