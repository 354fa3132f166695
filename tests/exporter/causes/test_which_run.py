"""Which run of another DAG a sensor is taken to wait for."""

import pytest

from exporter.model.facts import RunKind
from tests.support.dependencies import (
    BROKEN,
    EXPLAINED,
    GAVE_UP,
    SENSOR,
    WAITS,
    WELL,
    at,
    causes_at,
    dag,
    loaded,
    mart,
    problems_at,
    ran,
    sensed,
    source,
    timed_out,
)
from tests.support.facts import structure, task


class TestWhichRun:
    def test_yesterdays_failure_does_not_explain_todays(self):
        ingest = source(loaded(at(1, day=-1), state="failed"), loaded(at(1)))
        assert causes_at(at(3), ingest, mart(sensed(at(2, day=-1), state="failed"), GAVE_UP)) == {
            "failing:mart": None,
            "failed_task:ingest": None,
            "failed_task:mart": "failed_task:ingest",
        }

    def test_unless_the_sensor_has_shown_that_it_waits_for_yesterdays(self):
        """It passed yesterday, though yesterday's run had failed."""
        ingest = source(loaded(at(1, day=-1), state="failed"), loaded(at(1)))
        problems = problems_at(at(3), ingest, mart(GAVE_UP))
        assert problems["failing:mart"].cause == "failed_task:ingest:scheduled__2026-11-03T01:00:00+00:00"
        assert problems["failed_task:ingest"].severity == "page"

    def test_a_sensor_that_was_marked_as_a_success_does_not_show_that_it_waits_for_an_older_run(self):
        ingest = source(loaded(at(1, day=-1), 180), loaded(at(1), state="failed"))
        gave_up, tasks = sensed(at(1, day=-1), at(1, 45, day=-1))
        marked = gave_up._replace(ended=at(3, day=-1)), tasks
        assert causes_at(at(3), ingest, mart(marked, timed_out(at(1)), hour=1, days=3)) == EXPLAINED

    def test_a_backfill_does_not_show_that_a_sensor_waits_for_a_much_later_run(self):
        now = at(12, day=-3)
        tasks = task("wait", "success", now, now + 5, operator=SENSOR), task("build", "success", now + 5, now + 60)
        backfill = ran(at(1, day=-30), *tasks, kind=RunKind.BACKFILL, started=now)
        ingest = source(loaded(at(1), state="failed"), loaded(at(1, day=1)))
        late = mart(backfill, timed_out(at(1)), hour=1, days=0)
        assert causes_at(at(1, 30, day=1), ingest, late)["failing:mart"] == "failed_task:ingest"

    def test_a_wait_for_a_run_that_is_due_later(self):
        early = mart(sensed(at(0), state="deferred"), hour=0, passes=(12, 20))
        assert causes_at(at(12, 30), source(loaded(at(12), state="failed"), hour=12), early)["held_up:mart"]
        # Yesterday's failure is not what today's run waits for.
        early = mart(sensed(at(0), state="deferred"), hour=0, passes=(12, 20))
        assert causes_at(at(9), source(loaded(at(12, day=-1), state="failed"), hour=12), early) == {
            "failing:ingest": None
        }

    def test_a_daily_dag_waits_for_one_of_the_days_hourly_runs(self):
        hours = [loaded(at(hour), 10, "failed" if hour == -3 else "success") for hour in range(-60, 3)]
        hourly = dag("ingest", "0 * * * *", hours, structure({"extract": ["load"]}))
        assert causes_at(at(2, 2), hourly, mart(WAITS)) == {}
        problems = problems_at(at(2, 30), hourly, mart(WAITS))
        assert problems["running_long:mart"].cause == "failed_task:ingest:scheduled__2026-11-03T21:00:00+00:00"

    def test_an_hourly_dag_waits_for_the_latest_daily_run(self):
        hours = [sensed(at(hour), at(1, 20, -1)) for hour in range(-23, 1)] + [
            sensed(at(hour), at(1, 20), "failed") for hour in (1, 2, 3)
        ]
        hourly = dag("mart", "0 * * * *", hours, mart().structure)
        assert causes_at(at(3, 30), BROKEN, hourly) == EXPLAINED
        assert causes_at(at(3, 30), source(loaded(at(1), 0)), hourly) == {"failing:mart": None}

    @pytest.mark.parametrize("hour", [0, 1, 2])
    def test_with_no_history(self, hour):
        new = mart(sensed(at(hour), at(1, 30), "failed"), hour=hour, days=0)
        assert causes_at(at(3), BROKEN, new) == EXPLAINED
        assert causes_at(at(3), WELL, new) == {"failing:mart": None}

    def test_a_sensor_that_accepts_a_failure_is_not_held_up(self):
        assert causes_at(at(3), BROKEN, mart(sensed(at(2)))) == {"failing:ingest": None}

    def test_a_run_by_hand_waits_for_a_date_that_never_comes(self):
        by_hand = sensed(at(2, 47), state="failed", kind=RunKind.TRIGGERED)
        assert causes_at(at(3), BROKEN, mart(sensed(at(2)), by_hand))["failing:mart"] is None
