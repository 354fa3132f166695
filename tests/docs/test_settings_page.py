import re
from pathlib import Path
from typing import get_args

from airflow_oncall.config import Config, load_config
from airflow_oncall.config_reference import reference_page
from exporter.settings import UTC, Section
from exporter.yaml_text import parse_yaml

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/settings.md").read_text()
BLOCKS = {
    heading.strip("`"): parse_yaml(block, heading)
    for heading, block in re.findall(r"^##? ([^\n]+)\n.*?```yaml\n(.*?)```", PAGE, re.M | re.S)
}


def keys_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Section):
        for name, field in annotation.model_fields.items():
            yield field.alias or name
            yield from keys_in(field.annotation)
    for argument in get_args(annotation):
        yield from keys_in(argument)


def test_the_page_is_up_to_date():
    assert reference_page() == PAGE, "run: .venv/bin/python -m airflow_oncall.config_reference > docs/settings.md"


def test_every_key_is_there():
    shown = {key for path, block in BLOCKS.items() for key in [*path.split("."), *block]}
    assert shown - {"Settings", "Any server"} == set(keys_in(Config))


def test_copying_the_defaults_into_a_config_changes_nothing():
    least = {
        "airflow": {"database_url": "sqlite:////airflow.db"},
        "statsd": {"query_url": "http://store"},
        "freshness": {"database_url": "sqlite:////dwh.db", "query": "SELECT 1"},
        "chat": {"kind": "terminal"},
        "rota": {"file": "rota.yaml"},
    } | {name: {} for name in ("verdicts", "workers", "reports", "grafana")}
    plain = Config(**least)
    copied = Config(**BLOCKS["Settings"], **{name: BLOCKS[name] | keys for name, keys in least.items()})
    assert copied.freshness.expectation("a", "b", UTC) == plain.freshness.expectation("a", "b", UTC)
    compared_above = {"freshness": {"due", "delay"}}
    assert copied.model_dump(exclude=compared_above) == plain.model_dump(exclude=compared_above)


def test_the_example_config_is_accepted_as_it_is_and_uncommented(tmp_path):
    example = ROOT / "airflow-oncall.example.yaml"
    assert load_config(example).chat is None
    (tmp_path / "all.yaml").write_text(re.sub(r"(?m)^# ", "", example.read_text()))
    assert load_config(tmp_path / "all.yaml").chat.kind == "slack"
