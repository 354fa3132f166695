import re
import subprocess
from pathlib import Path

import yaml

from airflow_oncall.config import Config
from airflow_oncall.grafana.content import rule_set
from airflow_oncall.grafana.settings import GrafanaSettings
from tests.support.servers import program

PAGE = Path(__file__).parents[2] / "docs/dashboards.md"
SCRAPE_JOB, CONFIG, ESCALATION, ALERTMANAGER = re.findall(r"```yaml\n(.*?)```", PAGE.read_text(), re.S)


def test_the_scrape_job_is_valid_and_is_the_one_that_the_rules_watch(tmp_path):
    (tmp_path / "scrape.yml").write_text(SCRAPE_JOB)
    subprocess.run([program("promtool", "prometheus"), "check", "config", tmp_path / "scrape.yml"], check=True)
    assert [job["job_name"] for job in yaml.safe_load(SCRAPE_JOB)["scrape_configs"]] == [GrafanaSettings().job]


def test_the_example_config_is_accepted(tmp_path):
    (tmp_path / "file").write_text("token\n")
    files = {"token_file": tmp_path / "file"}
    assert GrafanaSettings(**yaml.safe_load(CONFIG)["grafana"] | files).contact_point == "team-chat"


def test_the_example_of_escalation_takes_that_alert_alone_to_the_phone(tmp_path):
    (tmp_path / "alertmanager.yml").write_text(ALERTMANAGER)
    rules = rule_set(Config(**yaml.safe_load(ESCALATION)))

    def receiver(name):
        (rule,) = [rule for rule in rules.rules() if rule.name == name]
        labels = [f"{key}={value}" for key, value in rules.fixed_labels(rule).items()]
        command = [program("amtool", "prometheus-alertmanager"), "config", "routes", "test", *labels]
        return subprocess.check_output([*command, "--config.file=alertmanager.yml"], cwd=tmp_path, text=True).strip()

    assert (receiver("AirflowPageUnacknowledged"), receiver("AirflowOncallDown")) == ("phone", "team-chat")


def test_every_kiosk_address_hides_the_footer_for_which_the_wall_has_no_room():
    pages = [PAGE.parents[1] / "README.md", *PAGE.parent.glob("*.md")]
    assert {query for page in pages for query in re.findall(r"\?(kiosk[\w&=]*)", page.read_text())} == {
        "kiosk&hideLogo=true"
    }
