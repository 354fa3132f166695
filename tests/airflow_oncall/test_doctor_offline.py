"""`doctor --offline` finds the faults of a config, and connects to nothing."""

import socket

import pytest
import yaml

from airflow_oncall.config import Config
from airflow_oncall.doctor.offline import check_offline
from tests.support.cli import run_cli

AIRFLOW = {"database_url": "sqlite:////absent/airflow.db"}


def test_it_connects_to_no_server_and_writes_nothing(tmp_path):
    (tmp_path / "rota.yaml").write_text("shifts: [{from: 2020-01-01, who: duty-a}]")
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        url = f"http://{address}"
        config = {
            "airflow": {"database_url": f"postgresql://reader:s3cret@{address}/airflow"},
            "state_url": f"postgresql://owner:s3cret@{address}/state",
            "heartbeat_url": url,
            "statsd": {"query_url": url},
            "chat": {"kind": "mattermost", "url": url, "token": "s3cret", "channel": "a" * 26},
            "receivers": [{"kind": "webhook", "url": url}],
            "grafana": {"url": url, "token": "s3cret"},
            "rota": {"file": "rota.yaml"},
            "routes": [
                {"match": {"owner": "a"}, "rota": {"url": url}},
                {"match": {"owner": "b"}, "rota": {"variable": "rota"}},
            ],
        }
        (tmp_path / "airflow-oncall.yaml").write_text(yaml.safe_dump(config))
        done = run_cli("doctor", "--offline", cwd=tmp_path)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert done.returncode == 0, done.stdout + done.stderr
    assert "duty-a is on duty" in done.stdout
    assert done.stdout.count("so it was not read") == 2
    assert "no address, password or token was tried" in done.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["airflow-oncall.yaml", "rota.yaml"]


def test_it_finds_a_broken_rota_receiver_and_template(tmp_path):
    (tmp_path / "rota.yaml").write_text("shifts: [{from: someday, who: duty-a}]")
    (tmp_path / "failure.j2").write_text("{% if %}")
    config = Config(
        airflow=AIRFLOW,
        state_dir=tmp_path,
        rota={"file": tmp_path / "rota.yaml"},
        receivers=[{"kind": "apprise", "url": "nosuchservice://token"}],
        chat={"kind": "terminal", "templates_dir": tmp_path},
    )
    assert [each.subject for each in check_offline(config) if each.level == "FAIL"] == ["rota", "receivers", "chat"]


@pytest.mark.parametrize(
    ("rota", "complaints"),
    [
        (None, [("warn", "rota")]),
        ("shifts: [{from: 2020-01-01, who: duty-a}]", [("FAIL", "mentions")]),
        ("{people: {duty-a: U0123ABCD}, shifts: [{from: 2020-01-01, who: duty-a}]}", []),
    ],
    ids=["no rota", "no member ID", "a member ID"],
)
def test_it_finds_that_slack_could_mention_nobody(tmp_path, rota, complaints):
    (tmp_path / "rota.yaml").write_text(rota or "")
    config = Config(
        airflow=AIRFLOW,
        state_dir=tmp_path,
        rota=rota and {"file": tmp_path / "rota.yaml"},
        chat={"kind": "slack", "token": "xoxb-s3cret", "channel": "C0123ABCD"},
    )
    assert [each[:2] for each in check_offline(config) if each.level in ("warn", "FAIL")] == complaints


def test_it_sends_no_test_page(tmp_path):
    done = run_cli("doctor", "--offline", "--test-page", cwd=tmp_path)
    assert done.returncode == 2
    assert "give only one" in done.stderr
