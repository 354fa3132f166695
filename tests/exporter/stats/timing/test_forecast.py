from math import inf

import pytest

from airflow_oncall.durations.explanation import print_explanation
from exporter.model.facts import NO_STATE
from exporter.settings import DAY, UTC
from exporter.thresholds import Thresholds
from tests.support.facts import NOW, run, task
from tests.support.timing import executed, facts_of, timing_of

EDGES = {"wait": ["build"], "prepare": ["build"], "build": []}
WAYS_TO_WAIT = [
    ("running", "ExternalTaskSensor"),
    ("up_for_reschedule", "SqlSensor"),
    ("deferred", "ExternalTaskSensor"),
    ("deferred", "TriggerDagRunOperator"),
    ("awaiting_input", "ApprovalOperator"),
]


def history(waits=(600,) * 6):
    """`prepare` takes 100 s, and `build` 900 s."""
    runs = {}
    for ago, seconds in enumerate(waits, 1):
        runs |= executed(
            NOW - ago * DAY, {"wait": (0, seconds), "prepare": (0, 100), "build": (seconds, seconds + 900)}
        )
    return {each: [tasks[0]._replace(operator="ExternalTaskSensor"), *tasks[1:]] for each, tasks in runs.items()}


def waiting(state="deferred", operator="ExternalTaskSensor"):
    tasks = [task("wait", state, NOW, operator=operator), task("prepare", "success", NOW, NOW + 100)]
    return {run("running", NOW): [*tasks, task("build", NO_STATE)]}


@pytest.mark.parametrize("edges", [EDGES, None])
@pytest.mark.parametrize(("state", "operator"), WAYS_TO_WAIT)
def test_no_finish_is_promised_once_a_wait_is_longer_than_any_before(state, operator, edges):
    dag_timing = timing_of(history([600] * 5 + [800]) | waiting(state, operator), edges)
    runs = [dag_timing.timing(NOW + after).running[0] for after in (300, 700, 1000)]
    assert [each.expected_finish for each in runs] == [NOW + 600 + 900, NOW + 800 + 900, None]
    assert (runs[-1].waits_in, runs[-1].earliest_finish) == (("wait",), NOW + 1000 + 900)


def test_a_task_that_works_is_no_wait():
    [running] = timing_of(history() | waiting("running", "BashOperator"), EDGES).timing(NOW + 1000).running
    assert (running.waits_in, running.expected_finish) == ((), NOW + 1000 + 900)


@pytest.mark.parametrize("edges", [EDGES, None])
@pytest.mark.parametrize(("end", "finish"), [(NOW + 5000, NOW + 5900), (NOW, NOW + 1900), (inf, None)])
def test_the_finish_if_a_wait_ends_at_a_given_time(edges, end, finish):
    [running] = timing_of(history() | waiting(), edges).timing(NOW + 1000).running
    assert running.finish_if({"wait": end}) == finish


@pytest.mark.parametrize(("state", "operator"), WAYS_TO_WAIT)
def test_explain_says_that_it_waited(state, operator, capsys):
    print_explanation(facts_of(history([2] * 6) | waiting(state, operator), EDGES), Thresholds(), NOW + 360, UTC, False)
    text = " ".join(capsys.readouterr().out.split())
    assert "wait, which waited for 6 min; the critical path worked for 0.00 s and waited 6 min" in text
    assert "No finish can be expected while it waits in wait." in text
    assert "Expected to finish" not in text
