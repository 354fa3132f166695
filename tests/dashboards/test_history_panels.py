"""Changes, errors seen before and flaky tasks, on real VictoriaMetrics and Prometheus."""

import time

import pytest
import requests

from exporter.metrics import catalog as c
from tests.support.history import ENGINES, stores_holding
from tests.support.panels import BOARDS, PANELS, answers, choice_after_refresh, interpolate

END = int(time.time()) // 300 * 300 - 3600
EARLY_EDIT, LATE_EDIT, VARIABLE_SET = END - 9000 + 40, END - 3000 + 100, END - 6000 + 10
[DAG_PICKER] = [each for each in BOARDS["long"]["templating"]["list"] if each["name"] == "dag_id"]


def points(metric, value, *labels, since=END - 60, until=END):
    named = dict(zip(metric.labels, labels, strict=False)) | {"job": "airflow-oncall"}
    return [(metric.name, named, value, at) for at in range(since, until + 1, 30)]


@pytest.fixture(scope="module")
def stores():
    held = points(c.SOURCE_UP, 1, "airflow")
    for dag_id, owner, usual in (("ads", "a", 60), ("etl", "a", 70), ("mart", "b", 80), ("zoo", "c", 90)):
        held += points(c.DAG_INFO, 1, dag_id) + points(c.DAG_OWNER_INFO, 1, dag_id, owner)
        held += points(c.DAG_TAG_INFO, 1, dag_id, "daily") + points(c.DAG_USUAL_DURATION, usual, dag_id)
    held += points(c.DAG_FAILING, 1, "etl") + points(c.DAG_LONG_RUNNING, 1, "mart")
    held += points(c.DAG_RUN_ELAPSED, 900, "mart") + points(c.DAG_ERROR_SEEN_BEFORE, 2, "etl")
    for rank, kind in enumerate(("failing", "stuck"), start=1):
        labels = {"kind": kind, "subject": "etl", "job": "airflow-oncall"}
        held += [(c.PROBLEM_INFO.name, labels | {"dag_id": "etl"}, 1, END), (c.PROBLEM_RANK.name, labels, rank, END)]
        held.append((c.PROBLEM.name, labels | {"severity": "page"}, 1, END))
    # An edit is noticed a few minutes late, and a Variable only once the DAG has failed.
    held += points(c.DAG_LAST_CHANGE, EARLY_EDIT, "etl", "code", since=END - 8700, until=END - 2730)
    held += points(c.DAG_LAST_CHANGE, LATE_EDIT, "etl", "code", since=END - 2700)
    held += points(c.DAG_LAST_CHANGE, VARIABLE_SET, "etl", "variable", since=END - 600)
    held += points(c.TASK_RETRIED_RATIO, 0.2, "etl", "load") + points(c.TASK_RETRY_LOST, 900, "etl", "load")
    held += points(c.TASK_RETRIED_RATIO, 1, "etl", "mapped")
    with stores_holding(held) as engines:
        yield engines


@pytest.fixture(params=ENGINES)
def url(request, stores):
    return stores[request.param].url


def test_the_wall_says_of_a_failure_when_its_dag_last_changed_and_how_often_its_error_was_seen(url):
    found, failing = answers(url, "oncall-17", at=END), {"kind": "failing", "subject": "etl"}
    assert len(found["rows"]) == 2
    assert (found["Last changed"], found["Error seen"]) == ([(failing, LATE_EDIT * 1000)], [(failing, 2)])


@pytest.mark.parametrize("name", ["long-32", "long-38"])
def test_each_change_is_marked_once_at_the_first_step_after_it(url, name):
    [expr] = [target["expr"] for target in PANELS[name]["targets"] if target["refId"] == "marks"]
    query = {"query": interpolate(expr, dag_id="etl"), "start": END - 12000, "end": END, "step": 300, "nocache": 1}
    results = requests.post(f"{url}/api/v1/query_range", data=query, timeout=120).json()["data"]["result"]
    marks = {each["metric"]["change"]: [(at - END, value) for at, value in each["values"]] for each in results}
    assert marks == {"code": [(-8700, "1"), (-2700, "1")], "variable": [(-5700, "1")]}


def test_flaky_tasks_are_listed_also_where_their_cost_is_unknown(url):
    found = answers(url, "long-25", at=END)
    assert [labels["task_id"] for labels, _ in sorted(found["rows"], key=lambda row: -row[1])] == ["load", "mapped"]
    assert found["Time lost"] == [({"dag_id": "etl", "task_id": "load"}, 900)]


@pytest.mark.parametrize(("owner", "first"), [(".*", "mart"), ("a", "etl"), ("c", "zoo")])
def test_one_dag_opens_on_the_teams_dag_that_most_needs_a_look_and_keeps_a_choice(url, owner, first):
    assert choice_after_refresh(url, DAG_PICKER, "", owner=owner, at=END) == first
    assert choice_after_refresh(url, DAG_PICKER, "ads", owner=owner, at=END) == "ads"
