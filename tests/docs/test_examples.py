"""What a reader copies from the manual is accepted by the product."""

import re
from pathlib import Path

import bcrypt
import pytest
import typer.main

from airflow_oncall.cli import app
from airflow_oncall.config import Config
from airflow_oncall.doctor.findings import Level
from airflow_oncall.doctor.offline import check_offline
from exporter.yaml_text import parse_yaml

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The first has its own test, and the second holds the values of the Helm chart.
NO_CONFIGS = {"settings.md", "kubernetes.md"}
OTHER_PROGRAMS = ("scrape_configs:", "route:")
EXAMPLES = {
    f"{page.stem}-{number}": block
    for page in PAGES
    if page.name not in NO_CONFIGS
    for number, block in enumerate(re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S), 1)
    if not block.startswith(OTHER_PROGRAMS)
}
ROTAS = {name: block for name, block in EXAMPLES.items() if "\nrotation:" in block}
AIRFLOW = {"airflow": {"database_url": "sqlite:////airflow.db"}}
SECRETS = {
    "database_url_file": "postgresql://reader:secret@db/airflow",
    "users_file": "duty-a:" + bcrypt.hashpw(b"secret", bcrypt.gensalt(4)).decode(),
    "url_file": "https://example.org/secret",
    "heartbeat_url_file": "https://example.org/secret",
    "fernet_key_file": "a" * 43 + "=",
}


@pytest.mark.parametrize("name", sorted(EXAMPLES.keys() - ROTAS.keys()))
def test_an_example_of_config_is_valid(name, tmp_path):
    def with_a_real_file(match):
        (tmp_path / match[1]).write_text(SECRETS.get(match[1], "0" * 32))
        return f"{match[1]}: {tmp_path / match[1]}"

    example = parse_yaml(re.sub(r"(\w+_file): [\w/-]+", with_a_real_file, EXAMPLES[name]), name)
    assert Config(**AIRFLOW | example).model_fields_set >= {key.removesuffix("_file") for key in example}


@pytest.mark.parametrize("name", ROTAS)
def test_an_example_of_a_rota_is_valid(name, tmp_path):
    (tmp_path / "rota.yaml").write_text(ROTAS[name])
    config = Config(**AIRFLOW, rota={"file": tmp_path / "rota.yaml"}, state_dir=tmp_path)
    assert Level.FAIL not in {finding.level for finding in check_offline(config)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_option_exists(page):
    for line in re.findall(r"(?m)(?:^|`|\$ |bin/|sudo |-- )airflow-oncall (?!was )([a-z][^`#\n]*)", page.read_text()):
        command, words = typer.main.get_command(app), line.split()
        while words and hasattr(command, "commands"):
            command = command.get_command(None, words.pop(0))
            assert command, line
        options = {name for parameter in command.params for name in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= options, line
