import pytest

from exporter.checks.model import Lateness
from exporter.model.facts import Release, RunKind
from exporter.settings import DAY, HOUR
from tests.support.facts import NOW, airflow_facts, dag_facts, judge, new_judge, run, structure

MIDNIGHT = NOW - 3 * HOUR
YESTERDAY = run(due=MIDNIGHT - DAY)


def lateness(*runs, schedule="@daily", release=Release.V3, max_active_runs=16, **fields):
    dag = dag_facts(runs, schedule=schedule, max_active_runs=max_active_runs, **fields)
    return judge(airflow_facts(dag, release=release)).dags["etl"].lateness


@pytest.mark.parametrize(("ago", "overdue"), [(-HOUR, 0), (899, 0), (900, 900)])
def test_fifteen_minutes_after_airflows_own_next_date(ago, overdue):
    assert lateness(YESTERDAY, next_due=NOW - ago) == Lateness(overdue=overdue)


def test_without_a_stored_date_the_tick_after_the_newest_scheduled_run_counts():
    assert lateness(YESTERDAY, run(kind=RunKind.TRIGGERED)) == Lateness(overdue=3 * HOUR)
    assert lateness(YESTERDAY, run(due=MIDNIGHT)) == Lateness()
    assert lateness(YESTERDAY, run(due=MIDNIGHT, kind=RunKind.BACKFILL)) == Lateness()


def test_a_run_that_was_created_but_never_started_is_overdue_unless_just_cleared():
    assert lateness(run("queued", MIDNIGHT, queued=MIDNIGHT), next_due=MIDNIGHT + DAY) == Lateness(overdue=3 * HOUR)
    assert lateness(run("queued", MIDNIGHT, queued=NOW - 5), next_due=MIDNIGHT + DAY) == Lateness()


@pytest.mark.parametrize(("next_due", "limit"), [(MIDNIGHT, 1), (None, 1), (None, None)])
def test_at_max_active_runs_it_is_blocked(next_due, limit):
    found = lateness(run("running", MIDNIGHT - DAY), next_due=next_due, max_active_runs=limit)
    assert found == Lateness(blocked=3 * HOUR)


@pytest.mark.parametrize(("release", "expected"), [(Release.V2_3, (0, 3 * HOUR)), (Release.V3, (3 * HOUR, 0))])
def test_a_backfill_blocks_only_before_airflow_3(release, expected):
    backfill = run("running", NOW - 9 * DAY, kind=RunKind.BACKFILL)
    assert lateness(YESTERDAY, backfill, release=release, max_active_runs=1) == Lateness(*expected)


@pytest.mark.parametrize(
    "fields",
    [
        {"paused": True},
        {"import_error": True},
        {"schedule": "None"},
        {"schedule": "@once"},
        {"schedule": "Asset"},
        {"structure": structure({}, end_date=MIDNIGHT - HOUR)},
    ],
)
def test_never_overdue(fields):
    assert lateness(YESTERDAY, next_due=MIDNIGHT, **fields) == Lateness()


def test_a_custom_timetable_is_unknown_unless_airflow_stored_its_date():
    assert lateness(YESTERDAY, schedule="after each workday") is None
    assert lateness(YESTERDAY, schedule="after each workday", next_due=MIDNIGHT) == Lateness(overdue=3 * HOUR)


def test_a_dag_that_never_ran_is_due_one_interval_after_its_start_date():
    assert lateness() is None
    assert lateness(structure=structure({}, start_date=253402214400)) is None
    assert lateness(structure=structure({}, start_date=MIDNIGHT)) == Lateness()
    assert lateness(structure=structure({}, start_date=MIDNIGHT - DAY)) == Lateness(overdue=3 * HOUR)


@pytest.mark.parametrize("held_back", [{"paused": True}, {"import_error": True}, {"max_active_runs": 0}])
def test_the_grace_starts_again_when_a_dag_is_let_go(held_back):
    in_service = new_judge()

    def overdue(now, **fields):
        dag = dag_facts([YESTERDAY], schedule="@daily", next_due=MIDNIGHT, **fields)
        return in_service.judge(airflow_facts(dag, now=now)).dags["etl"].overdue

    assert [overdue(NOW, **held_back), overdue(NOW + 899), overdue(NOW + 900)] == [0, 0, 3 * HOUR + 900]


@pytest.mark.parametrize("state", ["running", "success"])
@pytest.mark.parametrize(("made_ago", "clears", "overdue"), [(20, 0, 0), (HOUR, 0, 99), (20, 1, 99)])
def test_a_dag_that_catches_up_below_its_limit_is_overdue_only_if_that_stops(state, made_ago, clears, overdue):
    """The scheduler makes one run a turn, so short runs never fill `max_active_runs`."""
    made = NOW - made_ago
    newest = run(state, NOW - 100 * DAY, queued=made, started=made, clears=clears)
    newest = newest._replace(ended=made + 5 if newest.finished else None)
    assert lateness(newest, next_due=NOW - 99 * DAY) == Lateness(overdue=overdue * DAY)
