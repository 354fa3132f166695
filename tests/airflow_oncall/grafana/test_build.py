import json
import re
import tempfile
from pathlib import Path

import pytest
import yaml

from airflow_oncall.config import Config
from airflow_oncall.grafana.build import build_files, retire_rules
from exporter.errors import ConfigError
from exporter.settings import validate
from tests.support.cli import run_cli
from tests.support.grafana_rules import is_ever_sent, violations

CHAT = {"kind": "slack", "token": "xoxb-chat-s3cret", "channel": "C0123"}
MONITORING = 6


def build(folder, chat=None, **grafana):
    """Each provisioning file's content by the name of its folder."""
    paths = build_files(validate(Config, {"grafana": grafana, "chat": chat}, "test"), folder).files
    return {
        path.parent.name: yaml.load(path.read_bytes(), yaml.CSafeLoader)
        for path in paths
        if "provisioning" in path.parts
    }


def rules_in(files):
    (group,) = files["alerting"]["groups"]
    return group["rules"]


def expanded(text):
    """As Grafana reads a field, with nothing in its environment."""
    return "$".join(re.sub(r"\$\{\w+\}|\$\w+", "", part) for part in text.split("$$"))


def test_the_command_needs_no_config_and_no_database(tmp_path):
    done = run_cli("grafana", "build", "out", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    written = sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file())
    assert sorted(done.stdout.splitlines()) == written
    assert written == [
        "out/dashboards/airflow-long-running.json",
        "out/dashboards/airflow-oncall.json",
        "out/prometheus/airflow-oncall-rules.yaml",
        "out/provisioning/alerting/airflow-oncall-rules.yaml",
        "out/provisioning/dashboards/airflow-oncall.yaml",
        "out/provisioning/datasources/airflow-oncall.yaml",
    ]


def test_settings_come_from_the_environment_and_no_secret_is_written(tmp_path):
    done = run_cli(
        *("grafana", "build", tmp_path),
        grafana__datasource_url="http://victoriametrics:8428/",
        grafana__dashboards_path="/etc/grafana/dashboards",
        grafana__token="grafana-s3cret",
        airflow__database_url="postgresql://reader:db-s3cret@db.invalid/airflow",
        hook_token="hook-s3cret",
        **{f"chat__{key}": value for key, value in CHAT.items()},
    )
    assert done.returncode == 0, done.stderr
    everything = "".join(path.read_text() for path in tmp_path.rglob("*") if path.is_file())
    assert "url: http://victoriametrics:8428\n" in everything
    assert "path: /etc/grafana/dashboards\n" in everything
    assert "s3cret" not in everything


@pytest.mark.parametrize("chat", [None, CHAT])
def test_grafana_would_start_on_these_files(tmp_path, chat):
    files = build(tmp_path, chat)
    assert [content["apiVersion"] for content in files.values()] == [1, 1, 1]
    (group,) = files["alerting"]["groups"]
    assert group["name"]
    assert int(group["interval"].removesuffix("s")) % 10 == 0
    assert not any(map(violations, group["rules"]))

    (datasource,) = files["datasources"]["datasources"]
    assert (datasource["type"], datasource["access"]) == ("prometheus", "proxy")
    assert {rule["data"][0]["datasourceUid"] for rule in group["rules"]} == {datasource["uid"]}


def test_rules_and_dashboards_share_one_folder_found_by_its_title(tmp_path):
    files = build(tmp_path)
    (provider,) = files["dashboards"]["providers"]
    assert "folderUid" not in provider
    assert provider["folder"] == files["alerting"]["groups"][0]["folder"]
    titles = [json.loads(path.read_bytes())["title"].lower() for path in (tmp_path / "dashboards").iterdir()]
    assert provider["folder"].lower() not in titles


def test_the_users_policies_and_default_datasource_are_left_alone(tmp_path):
    files = build(tmp_path, CHAT, contact_point="team-chat")
    assert set(files["alerting"]) == {"apiVersion", "groups"}
    assert "isDefault" not in files["datasources"]["datasources"][0]


def test_a_datasource_of_the_users_is_used_and_never_written(tmp_path):
    build(tmp_path)
    files = build(tmp_path, datasource_uid="P1809F7CD0C75ACF3")
    assert files["datasources"] == {"apiVersion": 1, "datasources": []}
    assert {rule["data"][0]["datasourceUid"] for rule in rules_in(files)} == {"P1809F7CD0C75ACF3"}
    assert all("P1809F7CD0C75ACF3" in path.read_text() for path in (tmp_path / "dashboards").iterdir())


@pytest.mark.parametrize(
    ("chat", "notify", "all_notify"),
    [(None, None, True), (CHAT, None, False), (CHAT, "ALL", True), (None, "monitoring", False)],
)
@pytest.mark.parametrize("contact_point", [None, "team-chat"])
def test_who_is_told(tmp_path, chat, notify, all_notify, contact_point):
    rules = rules_in(build(tmp_path, chat, notify=notify, contact_point=contact_point))
    *others, escalation = rules
    notifying = [rule["title"] for rule in others if is_ever_sent(rule)]
    assert notifying == [rule["title"] for rule in others if all_notify or rule["title"].startswith("AirflowOncall")]
    assert len(notifying) >= MONITORING
    assert {rule.get("notification_settings", {}).get("receiver") for rule in others} == {contact_point}
    assert not is_ever_sent(escalation)


def test_escalation_goes_to_its_own_contact_point_after_the_configured_time(tmp_path):
    given = {"escalate_after": "20m", "chat": CHAT, "grafana": {"escalation_contact_point": "phone"}}
    build_files(validate(Config, given, "test"), tmp_path)
    (group,) = yaml.load((tmp_path / "provisioning/alerting/airflow-oncall-rules.yaml").read_bytes(), yaml.CSafeLoader)[
        "groups"
    ]
    (rule,) = [rule for rule in group["rules"] if "notification_settings" in rule]
    assert (rule["title"], rule["notification_settings"]) == ("AirflowPageUnacknowledged", {"receiver": "phone"})
    assert is_ever_sent(rule)
    assert ">= 1200)" in rule["data"][0]["model"]["expr"]


def test_a_dollar_is_doubled_just_where_grafana_expands_it(tmp_path):
    files = build(
        tmp_path, job="a$b", contact_point="$team ${x}", datasource_url="http://vm/$1", dashboards_path="/srv/$HOME"
    )
    rule = next(rule for rule in rules_in(files) if rule["title"].startswith("AirflowDagFailing"))
    assert expanded(rule["title"]) == "AirflowDagFailing (a$b)"
    assert expanded(rule["notification_settings"]["receiver"]) == "$team ${x}"
    assert expanded(files["datasources"]["datasources"][0]["url"]) == "http://vm/$1"
    assert expanded(files["dashboards"]["providers"][0]["options"]["path"]) == "/srv/$HOME"
    assert rule["annotations"]["summary"].startswith("{{ $labels.subject }} is failing{{ with $values.A.Value }}")
    assert '{job="a$b"}' in rule["data"][0]["model"]["expr"]
    assert "$$" not in (tmp_path / "dashboards/airflow-oncall.json").read_text()


def test_no_character_is_written_as_the_surrogate_escapes_that_go_refuses(tmp_path):
    build(tmp_path, job="prod 🚀")
    (text,) = [path.read_text(encoding="utf-8") for path in (tmp_path / "provisioning/alerting").iterdir()]
    assert "🚀" in text
    assert "\\ud83d" not in text.lower()


def test_a_second_airflow_is_added_to_the_same_folder(tmp_path):
    build(tmp_path, job="prod")
    build(tmp_path, job="../staging")
    names = sorted(path.name for path in (tmp_path / "provisioning/alerting").iterdir())
    assert len(names) == 2
    assert all(name.endswith("-rules.yaml") for name in names)


def test_a_folder_that_cannot_be_written_gets_one_line(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(ConfigError, match=r"taken/dashboards/.* cannot be written: Not a directory$"):
        build(tmp_path / "taken")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"datasource_uid": "theirs", "datasource_url": "http://vm:8428"}, "give either datasource_uid"),
        ({"datasource_uid": "Victoria Metrics"}, "grafana.datasource_uid"),
        ({"datasource_url": "http://user:s3cret@vm"}, "must not hold a user or password"),
        ({"job": "j" * 101}, "grafana.job"),
        ({"job": "a\nb"}, "line break"),
        ({"notify": "none"}, "'auto', 'all' or 'monitoring'"),
    ],
)
def test_settings_that_would_stop_grafana_are_refused(tmp_path, settings, cause):
    with pytest.raises(ConfigError, match=cause):
        build(tmp_path, **settings)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("hidden", ["/tmp", "/var/tmp"])
def test_a_folder_that_grafanas_systemd_unit_hides_gets_a_note(hidden):
    with tempfile.TemporaryDirectory(dir=hidden) as folder:
        Path(folder).chmod(0o755)
        done = run_cli("grafana", "build", folder)
        assert f"note: Grafana's systemd unit hides {hidden}," in done.stderr
        assert build_files(Config(grafana={"dashboards_path": "/srv/copy"}), Path(folder)).still_to_do is None


def test_retired_rules_are_paused_for_a_grafana_that_does_not_delete_them(tmp_path):
    before = rules_in(build(tmp_path, job="a$b"))
    (file,) = (tmp_path / "provisioning/alerting").iterdir()
    assert f"retires {len(before)} rules" in run_cli("grafana", "retire", file).stdout
    retired = yaml.load(file.read_bytes(), yaml.CSafeLoader)
    assert rules_in({"alerting": retired}) == [rule | {"isPaused": True} for rule in before]
    assert retired["deleteRules"] == [{"orgId": 1, "uid": rule["uid"]} for rule in before]

    for other in (*(tmp_path / "prometheus").iterdir(), tmp_path / "provisioning/dashboards/airflow-oncall.yaml"):
        with pytest.raises(ConfigError, match="holds no Grafana rules"):
            retire_rules(other)
