"""What the releases promised to programs. Each list was written by its release, and is never edited."""

from collections import defaultdict
from pathlib import Path
from typing import get_args

import pytest
from pydantic import BaseModel

from airflow_oncall.config import Config
from exporter.metrics import catalog
from exporter.problems.kinds import KINDS
from tests.support.announcements import bad, dag, status_json
from tests.support.facts import airflow_facts, judge
from tests.support.gauges import evaluation_of
from tests.support.grafana_rules import rule_set

ROOT = Path(__file__).parents[1]
RELEASED = defaultdict(set)
for names in sorted(ROOT.glob("tests/released-*.txt")):
    for line in names.read_text().splitlines():
        RELEASED[line.partition(" ")[0]].add(line.partition(" ")[2])


def sections_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from sections_in(argument)


def config_keys(section=Config, prefix=""):
    for name, field in section.model_fields.items():
        yield (key := prefix + (field.alias or name))
        for inner in sections_in(field.annotation):
            yield from config_keys(inner, key + ".")


def json_fields():
    document = status_json(evaluation_of(judge(airflow_facts(dag(bad())))))
    return [*document, *(f"{part}.{field}" for part in ("sources", "problems") for field in document[part][0])]


TODAY = {
    "gauge": lambda: (f"{metric.name}{{{','.join(metric.labels)}}}" for metric in catalog.ALL),
    "config": config_keys,
    "json": json_fields,
    "kind": lambda: KINDS,
    "rule": lambda: (rule.name for rule in rule_set().rules()),
    "template": lambda: (path.name for path in (ROOT / "alerting/templates/defaults").iterdir()),
}


@pytest.mark.parametrize("what", RELEASED)
def test_every_released_name_is_still_there(what):
    assert RELEASED[what] - set(TODAY[what]()) == set()
