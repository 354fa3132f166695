from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exporter.settings import DAY, HOUR
from exporter.stats.timing.baseline import History, Observation
from exporter.thresholds import Thresholds
from tests.support.facts import NOW


def history(durations, period=DAY, **thresholds):
    """Oldest first. The next run is due at NOW."""
    dues = [NOW - ago * period for ago in range(len(durations), 0, -1)]
    return history_at(zip(dues, durations, strict=True), **thresholds)


def history_at(runs, zone=ZoneInfo("UTC"), **thresholds):  # noqa: B008
    observations = [Observation(due + seconds, due, seconds, pk) for pk, (due, seconds) in enumerate(runs)]
    return History(observations, Thresholds(**thresholds), zone)


def usual(durations, period=DAY):
    return history(durations, period).baseline(NOW).usual


def test_five_successes_make_a_baseline_and_four_do_not():
    assert history([3600] * 4).baseline(NOW) is None
    assert usual([3500, 3700, 3600, 3400, 3800]) == 3600
    assert history([3600] * 2, baseline_min_runs=2).baseline(NOW).usual == 3600


@pytest.mark.parametrize(
    ("durations", "limit"),
    [
        pytest.param([10] * 7, 10 + 300, id="the least margin"),
        pytest.param([0] * 7, 300, id="no time at all"),
        pytest.param([3000] * 7, 3000 * 1.5, id="the least share"),
        pytest.param([1000, 800, 1200, 900, 1100, 700, 1300], 1000 + 4 * 200, id="four spreads"),
    ],
)
def test_the_limit_takes_the_largest_margin(durations, limit):
    assert history(durations).baseline(NOW).limit == pytest.approx(limit)


@pytest.mark.parametrize("ago", [2, 3, 7, 14])
def test_a_freak_run_changes_nothing(ago):
    durations = [3000] * 28
    durations[-ago] = 30_000
    assert history(durations).baseline(NOW) == (3000, 4500)


@pytest.mark.parametrize(
    ("durations", "limit"),
    [
        pytest.param([3000] * 27 + [9000], 1.2 * 9000, id="it may be a step"),
        pytest.param([3000] * 17 + [9000] + [3000] * 9 + [9000], 1.85 * 3000, id="the last slow run was a one-off"),
        pytest.param([3000] * 16 + [9000] + [3000] * 9 + [9000] * 2, 1.2 * 9000, id="but now there are two in a row"),
        pytest.param([3000] * 9 + [4200, 3000, 4300] + [3000] * 9, 1.2 * 4200, id="a slow mode that recurs"),
        pytest.param(([3000] * 5 + [7500] * 2) * 4, 1.85 * 3000, id="the day after a heavy weekend"),
    ],
)
def test_what_has_been_seen_lifts_the_limit(durations, limit):
    assert history(durations).baseline(NOW) == pytest.approx((3000, limit))
    assert history(durations, limit_over_seen=0).baseline(NOW) == (3000, 4500)


@pytest.mark.parametrize("period", [DAY, HOUR])
def test_only_the_first_run_of_a_step_is_flagged(period):
    over = [history([1000] * 100 + [2500] * since, period).baseline(NOW).limit < 2500 for since in range(30)]
    assert over == [True] + [False] * 29


@pytest.mark.parametrize("level", [1500, 6000])
@pytest.mark.parametrize("days", range(1, 29))
def test_a_step_is_usual_after_three_daily_runs_and_twice_that_is_flagged(level, days):
    baseline = history([3000] * (29 - days) + [level] * days).baseline(NOW)
    assert baseline.usual == (level if days >= 3 else 3000)
    assert level < baseline.limit < 2 * max(level, baseline.usual)


def test_a_weekly_dag_does_not_count_its_step_twice():
    assert usual([3000] * 10 + [6000] * 3, 7 * DAY) == 6000


@pytest.mark.parametrize(("hours", "expected"), [(3, 600), (20, 600), (25, 1500), (7 * 24, 1500)])
def test_an_hourly_dag_has_to_stay_slow_for_a_day(hours, expected):
    assert usual([600] * (696 - hours) + [1500] * hours, HOUR) == expected


def test_three_slow_hours_after_a_pause_are_still_slow():
    before = [(NOW - 5 * DAY - ago * HOUR, 600) for ago in range(100)]
    assert history_at(before + [(NOW - ago * HOUR, 1500) for ago in (1, 2, 3)]).baseline(NOW).usual == 600


def test_drift_is_followed():
    assert usual([3000 * 1.02**day for day in range(29)]) == pytest.approx(3000 * 1.02**29, rel=0.1)


@pytest.mark.parametrize("heavy_days", [{0}, {5, 6}, {0, 2, 4}, {0, 1, 2, 3, 4}])
@pytest.mark.parametrize("today", range(28, 35))
def test_each_weekday_has_its_own_level(heavy_days, today):
    levels = [7500 if day % 7 in heavy_days else 3000 for day in range(today + 1)]
    assert usual(levels[-30:-1]) == pytest.approx(levels[-1])


def test_a_heavy_day_is_usual_from_its_third_time():
    week = [7500] + [3000] * 6
    assert usual([3000] * 3 + week) == 3000
    assert usual([3000] * 3 + week * 2) == 7500


def test_a_heavy_day_follows_a_step_down():
    assert usual(([7500] + [3000] * 6) * 3 + [7500, 3000, 3000] + [1000] * 4) == 2500


def test_usual_is_no_more_than_has_been_seen_when_a_heavy_day_follows_other_heavy_runs():
    assert usual(([1440] + [360] * 6) * 3 + [1440, 360, 360] + [1320] * 4) == 1440


def test_an_hourly_dag_can_have_a_heavy_hour_or_a_heavy_day():
    day = [2400] + [600] * 23
    assert usual(day * 3, HOUR) == 2400
    assert usual(day * 3 + [2400], HOUR) == 600
    week = [1500] * 24 + [600] * 144
    assert [usual(week * 3 + week[:hour], HOUR) for hour in range(168)] == pytest.approx(week)


def test_a_heavy_hour_stays_on_the_dags_clock_when_the_clocks_change():
    zone = ZoneInfo("America/Chicago")
    next_run = datetime(2026, 11, 1, 6, tzinfo=zone)
    dues = [next_run.timestamp() - ago * HOUR for ago in range(1, 120)]
    heavy = {(next_run - timedelta(days)).timestamp() for days in range(1, 5)}
    assert next_run.timestamp() - max(heavy) == 25 * HOUR
    runs = [(due, 2400 if due in heavy else 600) for due in dues]
    assert history_at(runs, zone).baseline(next_run.timestamp()).usual == 2400


@given(st.lists(st.floats(0, DAY - 2), min_size=5, max_size=40), st.lists(st.floats(0, DAY - 2), max_size=20))
def test_what_ended_later_has_no_say(earlier, later):
    runs = [(NOW + number * DAY, seconds) for number, seconds in enumerate(earlier + later)]
    due = NOW + len(earlier) * DAY
    baseline = history_at(runs).baseline(due, known_at=due - 1)
    assert baseline == history_at(runs[: len(earlier)]).baseline(due)
    assert baseline.limit >= baseline.usual + 300


@pytest.mark.parametrize(
    ("durations", "ratio", "slower"),
    [
        pytest.param([3000] * 14 + [4500] * 14, 1.5, True, id="a step"),
        pytest.param([3000 + 60 * day for day in range(28)], 4440 / 3180, True, id="a drift"),
        pytest.param([3000] * 14 + [3300] * 14, 1.1, False, id="a small rise"),
        pytest.param([3000] * 26 + [9000] * 2, 1, False, id="two bad days"),
        pytest.param([3000] * 20 + [9000] * 5 + [3000] * 3, 3, False, id="recovered"),
        pytest.param([10] * 14 + [20] * 14, 2, False, id="a few seconds"),
        pytest.param(([7500] + [3000] * 6) * 4, 1, False, id="a heavy day"),
    ],
)
def test_getting_slower(durations, ratio, slower):
    assert history(durations).trend()[:2] == (pytest.approx(ratio), slower)


@pytest.mark.parametrize(
    ("durations", "period", "step"),
    [
        pytest.param([3000] * 26 + [6000] * 2, DAY, None, id="too young"),
        pytest.param([3000] * 25 + [6000] * 3, DAY, (3000, 6000, 3), id="three runs old"),
        pytest.param([3000] * 14 + [4000] * 14, DAY, (3000, 4000, 14), id="within the old limit"),
        pytest.param([600] * 600 + [1500] * 3, HOUR, (600, 1500, 3), id="hourly"),
        pytest.param([600] * 600 + [1500] * 9 + [600] * 3, HOUR, None, id="a bad afternoon that is over"),
        pytest.param(([600] * 20 + [1500] * 4) * 20, HOUR, None, id="heavy hours"),
        pytest.param(([3000] * 4 + [7500] * 3) * 4, DAY, None, id="heavy days"),
        pytest.param([3000] * 20 + [600] * 4 + [3000] * 4, DAY, None, id="back to normal"),
        pytest.param([3000 + 60 * day for day in range(28)], DAY, None, id="a drift"),
    ],
)
def test_a_step_up(durations, period, step):
    found = history(durations, period).trend().step_up
    assert (found and (found.before, found.after, found.runs)) == step


def test_a_trend_needs_ten_runs():
    assert history([3000] * 9).trend() is None
