import pytest

from exporter.model.facts import RunKind
from exporter.settings import DAY, HOUR
from exporter.stats.timing.dag_timing import DagTiming
from exporter.thresholds import Thresholds
from tests.support.facts import NOW, dag_facts, run, task
from tests.support.timing import FORK, FORK_EDGES, daily, executed, timing_of

LONG_AGO = NOW - 20 * DAY


def successes(number, seconds=3000, period=DAY):
    return [run(due=NOW - ago * period, seconds=seconds) for ago in range(1, number + 1)]


def timing(runs, now, **dag_fields):
    return DagTiming(dag_facts(runs, **dag_fields), Thresholds()).timing(now)


@pytest.mark.parametrize(("history", "limit"), [(5, 4500), (4, 6 * HOUR)])
def test_a_run_is_long_only_past_its_limit(history, limit):
    runs = [run("running", NOW), *successes(history)]
    assert not timing(runs, NOW + limit).running_long
    assert timing(runs, NOW + limit + 1).running_long


def test_with_no_baseline_nothing_is_expected():
    [running] = timing([run("running", NOW), *successes(4)], NOW + 60).running
    assert (running.elapsed, running.usual, running.expected_finish) == (60, None, None)


@pytest.mark.parametrize(
    "fields",
    [
        {"kind": RunKind.BACKFILL},
        {"clears": 1},
        {"state": "failed"},
        {"started": None},
        {"ended": None},
        {"ended": LONG_AGO - 1},
    ],
    ids=str,
)
def test_runs_that_do_not_count(fields):
    assert timing([*successes(4), run(due=LONG_AGO)], NOW).stats.upcoming
    assert not timing([*successes(4), run(due=LONG_AGO)._replace(**fields)], NOW).stats.upcoming


@pytest.mark.parametrize("edges", [FORK_EDGES, None])
@pytest.mark.parametrize(
    "odd_task",
    [
        pytest.param(task("build_report", "failed", LONG_AGO + 1200, LONG_AGO + 1300), id="fixed by hand"),
        pytest.param(task("build_report", "success", LONG_AGO - 900, LONG_AGO - 600), id="partly cleared"),
    ],
)
def test_runs_that_their_tasks_disqualify(odd_task, edges):
    [(fifth, tasks)] = executed(LONG_AGO, FORK).items()
    assert timing_of(daily(FORK, 4) | {fifth: tasks}, edges).timing(NOW).stats.upcoming
    assert not timing_of(daily(FORK, 4) | {fifth: [*tasks[:2], odd_task]}, edges).timing(NOW).stats.upcoming


def test_every_running_run_is_judged_oldest_first():
    runs = [run("running", NOW), run("running", LONG_AGO, started=NOW - 5000), run("queued", NOW + 1), *successes(5)]
    assert [(each.elapsed, each.long) for each in timing(runs, NOW + 10).running] == [(5010, True), (10, False)]


def test_a_running_run_with_no_start_is_timed_from_its_first_task():
    dag_timing = timing_of(executed(NOW, {"load": (20,)}, started=None))
    assert dag_timing.timing(NOW + 50).running[0].elapsed == 30


def test_a_paused_dag_raises_no_verdict():
    past = [run(due=NOW - ago * HOUR, seconds=2000 if ago < 40 else 600) for ago in range(2, 80)]
    runs = [run("running", NOW), run(due=NOW - HOUR, seconds=3400), *past]
    for paused in (False, True):
        found = timing(runs, NOW + 2 * HOUR, schedule="@hourly", paused=paused)
        verdicts = found.running_long, found.getting_slower, found.about_to_overrun, found.long_runs > 0
        assert verdicts == (not paused,) * 4
        assert found.running[0].elapsed == 2 * HOUR


def test_long_runs_are_counted_for_a_day():
    dag_timing = DagTiming(
        dag_facts([run("failed", NOW, 5000), run(due=NOW + 2 * HOUR, seconds=4000), *successes(5)]), Thresholds()
    )
    assert [dag_timing.timing(NOW + later).long_runs for later in (4 * HOUR, DAY + 4999, DAY + 5001)] == [1, 1, 0]


def test_the_last_run_is_held_against_what_was_usual_before_it():
    stats = timing([run(due=NOW + day * DAY, seconds=9000) for day in range(3)] + successes(9), NOW + 3 * DAY).stats
    assert (stats.last_duration, stats.last_usual, stats.upcoming.usual) == (9000, 3000, 9000)


def test_an_idle_dag_shows_what_is_usual_for_its_next_run():
    runs = [run(due=NOW - ago * DAY, seconds=3000 if ago % 7 else 7500) for ago in range(1, 22)]
    assert timing(runs, NOW - HOUR, schedule="0 3 * * *").stats.upcoming.usual == 7500


def test_an_idle_dags_timing_does_not_change():
    dag_timing = timing_of(daily(FORK), FORK_EDGES)
    assert dag_timing.timing(NOW) == dag_timing.timing(NOW + 15)


@pytest.mark.parametrize(
    ("schedule", "interval"),
    [("@hourly", HOUR), ("0 3 * * 1-5", DAY), ("0:30:00", 1800), ("Workdays", 2 * DAY), ("None", None)],
)
def test_schedule_interval(schedule, interval):
    assert timing(successes(4, period=2 * DAY), NOW, schedule=schedule).stats.interval == interval


@pytest.mark.parametrize(
    ("usual", "current", "overruns"),
    [
        pytest.param(2400, {"started": NOW + 1100}, False, id="ends in time"),
        pytest.param(2400, {"started": NOW + 1300}, True, id="started late"),
        pytest.param(4000, {"started": NOW + 1300}, False, id="always does"),
        pytest.param(2400, {"started": NOW + 1300, "kind": RunKind.TRIGGERED}, False, id="not scheduled"),
        pytest.param(2400, {"started": NOW + 1300, "due": LONG_AGO}, False, id="catching up"),
    ],
)
def test_about_to_overrun(usual, current, overruns):
    runs = [run("running", NOW)._replace(**current), *successes(9, usual, HOUR)]
    assert timing(runs, NOW + 1400, schedule="@hourly").about_to_overrun is overruns


def test_tasks_have_limits_of_their_own():
    current = executed(NOW, {"get_bookings": (0,), "brand_new": (0,)})
    dag_timing, [running] = timing_of(daily(FORK, 5) | current), current
    limits = [dag_timing.task_limit(running, name) for name in ("get_bookings", "get_reviews", "brand_new")]
    assert limits == [1200 * 1.5, 600 + 300, None]


def test_on_a_heavy_day_only_the_task_that_is_heavy_gets_more_time():
    heavy = {"get_bookings": (0, 6000), "get_reviews": (0, 600), "build_report": (6000, 6900)}
    runs = executed(NOW, {"get_bookings": (0,), "get_reviews": (0,), "build_report": ()})
    for ago in range(1, 15):
        runs |= executed(NOW - ago * DAY, FORK if ago % 7 else heavy)
    [running] = timing_of(runs, FORK_EDGES).timing(NOW + 100).running
    assert [step.usual for step in running.steps] == [6000, 600, 900]
    assert running.expected_finish == NOW + 6900
