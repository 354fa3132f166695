"""Whether Grafana would start on the built files: for two jobs, from a private folder, and after 0.1.0's."""

import gzip
import os
import stat
import tempfile
from pathlib import Path

import pytest
import yaml

from airflow_oncall.config import Config
from airflow_oncall.grafana.build import build_files
from exporter.settings import validate
from tests.support.cli import run_cli
from tests.support.grafana_files import DoesNotStart, ProvisionedGrafana
from tests.support.grafana_rules import grafana_rules, is_ever_sent

CHAT = {"kind": "slack", "token": "xoxb-1", "channel": "C0123"}
RELEASED_RULES = gzip.decompress(Path(__file__).with_name("rules-0.1.0.yaml.gz").read_bytes())
"""As 0.1.0 built them for a config with `chat`."""


def build(folder, **grafana):
    build_files(validate(Config, {"grafana": grafana, "chat": CHAT}, "test"), folder)
    return folder / "provisioning"


def put_released_rules(provisioning, name):
    (provisioning / "alerting").mkdir(parents=True, exist_ok=True)
    (provisioning / "alerting" / name).write_bytes(RELEASED_RULES)


def dashboards_path(folder):
    (provider,) = yaml.safe_load((folder / "provisioning/dashboards/airflow-oncall.yaml").read_bytes())["providers"]
    return provider["options"]["path"]


@pytest.fixture
def open_folder():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


def test_it_starts_on_the_files_of_two_jobs(tmp_path):
    grafana = ProvisionedGrafana()
    build(tmp_path, job="prod")
    grafana.start(build(tmp_path, job="staging"))
    assert len(grafana.rules) == 2 * len(grafana_rules())


def test_it_did_not_on_those_of_the_first_release(tmp_path):
    for job in ("prod", "staging"):
        put_released_rules(tmp_path, f"{job}-rules.yaml")
    with pytest.raises(DoesNotStart, match="already exists"):
        ProvisionedGrafana().start(tmp_path)


def test_an_upgrade_replaces_every_released_rule(tmp_path):
    grafana = ProvisionedGrafana()
    put_released_rules(tmp_path / "provisioning", "airflow-oncall-rules.yaml")
    grafana.start(tmp_path / "provisioning")
    assert len(grafana.rules) == 18
    grafana.start(build(tmp_path))
    assert grafana.rules.keys() == {rule["uid"] for rule in grafana_rules().values()}
    assert not any("notification_settings" in rule for rule in grafana.rules.values())


def test_one_job_can_be_upgraded_before_another(tmp_path):
    put_released_rules(tmp_path / "provisioning", "airflow-oncall-rules.yaml")
    grafana = ProvisionedGrafana()
    grafana.start(build(tmp_path, job="staging"))
    assert len(grafana.rules) == 18 + len(grafana_rules())


def test_a_silent_rule_reaches_no_outside_alertmanager_as_the_released_ones_did(tmp_path):
    def sent():
        grafana.start(tmp_path / "provisioning")
        return {rule["title"] for rule in grafana.rules.values() if is_ever_sent(rule)}

    grafana = ProvisionedGrafana()
    put_released_rules(tmp_path / "provisioning", "airflow-oncall-rules.yaml")
    assert "AirflowDagFailing" in sent()
    build(tmp_path)
    assert {"AirflowOncallDown", "AirflowOncallBlind"} <= sent()
    assert all(title.startswith("AirflowOncall") for title in sent())


def test_from_a_private_home_it_is_pointed_elsewhere_and_the_user_is_told(open_folder):
    home = open_folder / "home"
    home.mkdir(mode=0o750)
    done = run_cli("grafana", "build", "out", cwd=home)
    assert done.returncode == 0, done.stderr
    assert dashboards_path(home / "out") == "/var/lib/grafana/dashboards/airflow-oncall"
    assert f"copy {home}/out/dashboards to /var/lib/grafana/dashboards/airflow-oncall" in done.stderr
    ProvisionedGrafana().start(home / "out/provisioning")

    with pytest.raises(DoesNotStart, match="permission denied"):
        ProvisionedGrafana().start(build(home / "out", dashboards_path=f"{home}/out/dashboards"))


def test_in_an_open_folder_it_reads_them_in_place_whatever_the_umask(open_folder):
    usual = os.umask(0o077)
    try:
        done = run_cli("grafana", "build", open_folder / "out")
    finally:
        os.umask(usual)
    assert (done.returncode, "closed to other users" in done.stderr) == (0, False)
    assert dashboards_path(open_folder / "out") == f"{open_folder}/out/dashboards"
    assert all(path.stat().st_mode & stat.S_IROTH for path in open_folder.rglob("*"))
    ProvisionedGrafana().start(open_folder / "out/provisioning")
