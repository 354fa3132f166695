"""The mapping against every name that real Airflows sent. statsd_exporter itself has not been run."""

import gzip
import re
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
RULES = yaml.safe_load((ROOT / "deploy/statsd-mapping.yml").read_text())["mappings"]


def is_kept(name):
    """The first regex that matches decides, and a name that none matches passes through."""
    first = next((rule for rule in RULES if re.search(rule["match"], name)), {})
    return first.get("action") != "drop"


def recorded(release, file):
    return gzip.decompress((ROOT / "tests/recordings" / release / file).read_bytes()).decode().splitlines()


@pytest.mark.parametrize("release", ["1.10.15", "2.11.2", "3.3.2"])
def test_just_the_durations_of_runs_and_tasks_are_kept(release):
    names = recorded(release, "statsd-names.txt.gz")
    durations = {name for name in names if name.startswith("airflow.dagrun.duration.") or name.endswith(".duration")}
    assert {line.partition(":")[0] for line in recorded(release, "statsd-timers.txt.gz")} <= durations < set(names)
    assert set(filter(is_kept, names)) == durations


def test_of_all_that_airflow_2_11_sends_about_a_task_one_name_is_kept():
    about_it = [name for name in recorded("2.11.2", "statsd-names.txt.gz") if "etl_payments.validate" in name]
    assert sum(name.startswith("airflow.ti.finish.") for name in about_it) >= 13
    assert list(filter(is_kept, about_it)) == ["airflow.dag.etl_payments.validate.duration"]


def test_every_rule_is_a_regex_since_statsd_exporter_would_try_globs_first():
    assert {rule["match_type"] for rule in RULES} == {"regex"}
