import random
from dataclasses import replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from exporter.model.facts import RunKind
from exporter.model.schedule import Schedule
from exporter.settings import DAY, HOUR, MINUTE
from exporter.stats.rhythm import find_rhythm
from exporter.thresholds import Thresholds
from tests.support.facts import dag_facts, run

MONDAY = 4 * DAY


def rhythm(times):
    return find_rhythm(dag_facts([run(due=time, kind=RunKind.TRIGGERED) for time in times]), Thresholds())


def weekdays(days, hours=(6,)):
    return [MONDAY + day * DAY + hour * HOUR for day in range(days) if day % 7 < 5 for hour in hours]


@pytest.mark.parametrize(("gap", "patience"), [(10 * MINUTE, 40 * MINUTE), (HOUR, 1.5 * HOUR), (DAY, 30 * HOUR)])
def test_an_even_rhythm(gap, patience):
    found = rhythm(MONDAY + number * gap for number in range(12))
    assert (found.expected - found.last, found.late_from - found.last, found.steady) == (gap, patience, True)


@pytest.mark.parametrize(("days", "next_day"), [(22, 22), (26, 28)])
def test_weekdays_expect_tuesday_after_monday_and_monday_after_friday(days, next_day):
    assert rhythm(weekdays(days)).expected == MONDAY + next_day * DAY + 6 * HOUR


def test_office_hours_expect_the_next_morning():
    assert rhythm(weekdays(23, hours=range(9, 18))).expected == MONDAY + 23 * DAY + 9 * HOUR


@pytest.mark.parametrize("kept_in", ["Europe/Berlin", "UTC"])
@pytest.mark.parametrize("change", [(2026, 3, 29), (2026, 10, 25)])
def test_office_hours_are_not_late_in_the_week_after_the_clocks_change(change, kept_in):
    sunday = datetime(*change, tzinfo=ZoneInfo(kept_in))
    days = [day for day in range(-20, 9) if 1 <= day % 7 <= 5]
    times = [(sunday + timedelta(days=day, hours=hour)).timestamp() for day in days for hour in range(9, 18)]
    for made in range(15 * 9, len(times)):
        facts = dag_facts([run(due=time, kind=RunKind.TRIGGERED) for time in times[:made]])
        facts = replace(facts, dag=facts.dag._replace(schedule=Schedule(zone=ZoneInfo("Europe/Berlin"))))
        assert times[made] < find_rhythm(facts, Thresholds()).late_from < times[made] + 3 * DAY


def test_a_few_runs_or_one_burst_say_nothing():
    assert rhythm(weekdays(4)) is None
    assert rhythm(MONDAY + number * MINUTE for number in range(30)) is None


def test_arrivals_at_random_are_seldom_late_and_seldom_steady():
    late = steady = 0
    for seed in range(200):
        draw, times = random.Random(seed), [MONDAY]
        for _ in range(41):
            times.append(times[-1] + draw.expovariate(1 / (12 * HOUR)))
        found = rhythm(times[:-1])
        late += times[-1] >= found.late_from
        steady += found.steady
    assert late <= 2
    assert steady <= 2


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        pytest.param(weekdays(5), 6 * HOUR, id="daily"),
        pytest.param(weekdays(5, hours=range(24))[-50:], 0, id="hourly"),
        pytest.param([time + DAY for time in weekdays(5)], 30 * HOUR, id="Tuesday to Saturday"),
    ],
)
def test_the_first_weekend_may_be_free(times, expected):
    assert rhythm(times).expected == MONDAY + 7 * DAY + expected


def test_office_hours_are_not_late_until_monday():
    assert MONDAY + 7 * DAY + 9 * HOUR < rhythm(weekdays(5, hours=range(9, 18))).late_from < MONDAY + 7.5 * DAY


@pytest.mark.parametrize("hours", [4 * 24 + 15, 5 * 24 + 8, 8 * 24], ids=["Friday", "Saturday", "Tuesday"])
def test_a_weekend_is_no_excuse_at_other_times(hours):
    found = rhythm(MONDAY + hour * HOUR for hour in range(hours))
    assert found.late_from - found.last == 1.5 * HOUR


def test_a_free_weekend_does_not_slow_the_week_after():
    found = rhythm(weekdays(9, hours=range(24)))
    assert found.late_from - found.last == 1.5 * HOUR
