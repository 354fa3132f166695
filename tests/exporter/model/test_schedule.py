from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from exporter.model.schedule import ScheduleKind, parse_schedule

BERLIN = ZoneInfo("Europe/Berlin")


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("stored", "tick"),
    [
        ('"@daily"', "2026-03-29T00:00+01:00"),
        ('"0 6 * * *"', "2026-03-29T06:00+02:00"),
        ("0 6 * * mon-fri", "2026-03-30T06:00+02:00"),
        ('"Dataset or 0 6 * * *"', "2026-03-29T06:00+02:00"),
        ("Asset and 0 6 * * *", "2026-03-29T06:00+02:00"),
        ('"@quarterly"', "2026-04-01T00:00+02:00"),
        ('{"type": "timedelta", "attrs": {"days": 0, "seconds": 120, "microseconds": 0}}', "2026-03-28T06:02+01:00"),
        ('{"type": "relativedelta", "attrs": {"months": 1}}', "2026-04-28T06:00+02:00"),
        ("0:02:00", "2026-03-28T06:02+01:00"),
        ("2 days, 0:00:00", "2026-03-30T07:00+02:00"),
    ],
)
def test_the_next_tick_across_a_change_of_clocks(stored, tick):
    assert parse_schedule(stored, BERLIN).tick_after(at("2026-03-28T06:00+01:00")) == at(tick)


@pytest.mark.parametrize(
    "stored",
    [
        None,
        "null",
        "None",
        '"@once"',
        "@continuous",
        '"Dataset"',
        "Asset",
        "PartitionedAtRuntime",
        '"Unresolved DatasetAlias"',
    ],
)
def test_schedules_without_a_clock(stored):
    assert parse_schedule(stored, BERLIN).kind is ScheduleKind.UNTIMED


@pytest.mark.parametrize("stored", ["Asset or on workdays", "after each workday", "0 0 * * * 30", "{}", "0:00:00", "7"])
def test_schedules_that_only_airflow_can_compute(stored):
    schedule = parse_schedule(stored, BERLIN)
    assert (schedule.kind, schedule.tick_after(0)) == (ScheduleKind.UNKNOWN, None)
