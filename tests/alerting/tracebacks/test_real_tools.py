"""Faults that were planted in real data tools, under a real Airflow."""

import re
from collections import defaultdict

import pytest

from alerting.tracebacks.log_text import explain_log
from tests.support.task_logs import recorded_failures

FAILURES = {each["fault"]: each for each in recorded_failures()}


def traces(fault):
    return [explain_log(log, FAILURES[fault]["good"]) for log in FAILURES[fault]["logs"]]


@pytest.mark.parametrize("fault", FAILURES)
def test_the_line_names_the_fault_and_its_repeat_has_the_same_fingerprint(fault):
    first, second = traces(fault)
    assert first.fingerprint == second.fingerprint
    for trace in (first, second):
        assert re.search(FAILURES[fault]["label"], trace.headline)
        assert re.search(FAILURES[fault]["label"], "\n".join(trace.excerpt))
        assert len(trace.excerpt) <= 12
        assert "plumjam" not in trace.model_dump_json()


def test_different_faults_have_different_fingerprints():
    """But for one closed SSH port that two tools meet."""
    faults = defaultdict(list)
    for fault in FAILURES:
        faults[traces(fault)[0].fingerprint].append(fault)
    assert [names for names in faults.values() if len(names) > 1] == [["ssh_down", "rsync_down"]]


@pytest.mark.parametrize("fault", ["psql_password", "psql_no_slots", "psql_no_right", "ssh_no_key"])
def test_failures_on_one_server_or_table_share_a_signature(fault):
    first, second = traces(fault)
    assert first.signature == second.signature is not None


@pytest.mark.parametrize("fault", ["psql_no_table", "psql_down", "dbt_down", "requests_down", "curl_down", "ssh_down"])
def test_failures_on_two_servers_or_tables_do_not(fault):
    first, second = traces(fault)
    assert first.signature != second.signature
