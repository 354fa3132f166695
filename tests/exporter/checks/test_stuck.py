import pytest

from exporter.model.facts import Pool, RunKind
from exporter.settings import DAY, HOUR, MINUTE
from tests.support.facts import NOW, active, airflow_facts, dag_facts, judge, new_judge, run, structure, task

LIVE = run("running", NOW - 8 * HOUR)


def reasons(*active_tasks, runs=(LIVE,), tasks=None, pools=(), settings=None, **dag_fields):
    facts = airflow_facts(dag_facts(runs, tasks, **dag_fields), active_tasks=active_tasks, pools=pools)
    return [(stuck.reason, stuck.seconds) for stuck in judge(facts, **settings or {}).dags["etl"].stuck]


def history(seconds):
    runs = [run(due=NOW - days * DAY, seconds=seconds) for days in range(2, 9)]
    return runs, {each: [task("work", started=each.started, ended=each.ended)] for each in runs}


@pytest.mark.parametrize(("ago", "expected"), [(299, []), (300, [("leftover", 300)])])
def test_a_task_that_outlives_its_run(ago, expected):
    ended = run("failed", ended=NOW - ago)
    assert reasons(active(ended, since=NOW - HOUR), runs=[ended]) == expected


@pytest.mark.parametrize(
    ("kind", "minutes", "expected"),
    [(RunKind.SCHEDULED, 59, []), (RunKind.SCHEDULED, 61, [("leftover", 3660)]), (RunKind.BACKFILL, 61, [])],
)
def test_a_task_from_an_earlier_date_with_no_baseline(kind, minutes, expected):
    old = run("running", NOW - DAY, kind=kind)
    assert reasons(active(old, since=NOW - minutes * MINUTE), runs=[old, run("success")]) == expected


def test_a_task_from_an_earlier_date_goes_by_its_own_limit():
    old, (runs, tasks) = run("running", NOW - DAY), history(60)
    assert reasons(active(old, since=NOW - 600), runs=[run("success"), old, *runs], tasks=tasks) == [("leftover", 600)]


def test_a_later_manual_run_does_not_make_a_leftover():
    assert reasons(active(LIVE, since=NOW - 2 * HOUR), runs=[LIVE, run(kind=RunKind.TRIGGERED)]) == []


@pytest.mark.parametrize(
    ("since", "heartbeat", "expected"),
    [(HOUR, 299, []), (HOUR, 300, [("no_heartbeat", 300)]), (10, HOUR, []), (7 * HOUR, 400, [("no_heartbeat", 400)])],
)
def test_silence_counts_from_this_try_and_comes_before_too_long(since, heartbeat, expected):
    assert reasons(active(LIVE, since=NOW - since, heartbeat=NOW - heartbeat)) == expected


def test_too_long_spares_sensors_and_tasks_that_always_take_that_long():
    seven_hours = active(LIVE, since=NOW - 7 * HOUR)
    runs, tasks = history(8 * HOUR)
    assert reasons(seven_hours) == [("too_long", 7 * HOUR)]
    assert reasons(seven_hours._replace(operator="S3KeySensor")) == []
    assert reasons(seven_hours._replace(operator="DecoratedSensorOperator")) == []
    assert reasons(seven_hours, runs=[LIVE, *runs], tasks=tasks) == []


@pytest.mark.parametrize("state", ["deferred", "up_for_reschedule", "up_for_retry"])
def test_waiting_is_not_stuck(state):
    assert reasons(active(LIVE, state=state, since=NOW - 7 * HOUR)) == []


@pytest.mark.parametrize(("slots", "reason"), [(1, "pool_full"), (0, "pool_full"), (2, "scheduled"), (-1, "scheduled")])
def test_scheduled_for_half_an_hour(slots, reason):
    tasks = active(LIVE, "hog", since=NOW - HOUR, pool="p"), active(LIVE, state="scheduled", since=NOW - 1800, pool="p")
    assert reasons(*tasks, pools=(Pool("p", slots),)) == [(reason, 1800)]


def test_old_versions_count_scheduled_from_the_end_of_the_last_upstream():
    tasks = {LIVE: [task("first", ended=NOW - 2000), task("other", ended=NOW - 5), task("work", "scheduled")]}
    found = reasons(active(LIVE, state="scheduled", since=None), tasks=tasks, structure=structure({"first": ["work"]}))
    assert found == [("scheduled", 2000)]


def test_old_versions_count_a_scheduled_retry_from_when_it_was_first_seen():
    dag = dag_facts([LIVE], {LIVE: [task("work", "scheduled", started=NOW - 5 * HOUR)]})
    waiting, in_service = (active(LIVE, state="scheduled", since=None),), new_judge()
    assert in_service.judge(airflow_facts(dag, active_tasks=waiting)).dags["etl"].stuck == ()
    [stuck] = in_service.judge(airflow_facts(dag, active_tasks=waiting, now=NOW + 1800)).dags["etl"].stuck
    assert (stuck.reason, stuck.seconds) == ("scheduled", 1800)


def test_tasks_left_queued_in_a_finished_run_are_not_stuck():
    ended = run("failed")
    assert reasons(active(ended, state="queued", since=NOW - HOUR), runs=[ended]) == []


def test_a_mapped_task_is_stuck_once_for_its_longest_wait():
    instances = [active(LIVE, state="queued", since=NOW - 400 - index, map_index=index) for index in range(50)]
    assert reasons(*instances) == [("queued", 449)]


def test_a_paused_dag_has_no_stuck_tasks():
    assert reasons(active(LIVE, since=NOW - 7 * HOUR), paused=True) == []


@pytest.mark.parametrize(
    ("overrides", "stuck"),
    [
        ([{"match": "e*", "too_long_after": "8h"}], False),
        ([{"tag": "Slow", "too_long_after": "8h"}], False),
        ([{"match": "other*", "too_long_after": "8h"}], True),
        ([{"tag": "slow", "too_long_after": "8h"}, {"match": "etl", "queued_after": "1m"}], False),
        ([{"tag": "slow", "too_long_after": "8h"}, {"match": "etl", "too_long_after": "6h"}], True),
    ],
)
def test_thresholds_by_pattern_or_tag_and_the_later_wins(overrides, stuck):
    assert bool(reasons(active(LIVE, since=NOW - 7 * HOUR), tags=("slow",), settings={"dags": overrides})) is stuck
