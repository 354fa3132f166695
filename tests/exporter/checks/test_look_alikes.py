"""What no recording shows: odd schedules, a long history, and what a running service remembers."""

from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from exporter.checks.model import Lateness
from exporter.model.assets import parse_condition
from exporter.model.facts import Pool, RunKind, StartRules, Waits
from exporter.model.gaps import Fact, Gap
from exporter.model.schedule import parse_schedule
from exporter.problems import kinds
from exporter.settings import DAY, HOUR, MINUTE
from tests.support.facts import NOW, active, airflow_facts, dag_facts, judge, new_judge, run, structure, task
from tests.support.gauges import evaluation_of

MIDNIGHT = NOW - 3 * HOUR
ORDERS = parse_condition("orders")


def lateness(*runs, schedule="@daily", next_due=MIDNIGHT + DAY, arrived=None, **fields):
    dag = dag_facts(runs, schedule=schedule, next_due=next_due, max_active_runs=1, **fields)
    waits = Waits({"etl": {"orders": arrived}} if arrived else {})
    return judge(airflow_facts(dag, waits=waits)).dags["etl"].lateness


def test_a_tick_that_airflow_passed_over_while_we_watched_is_overdue():
    in_service = new_judge()
    for now, next_due in (MIDNIGHT - HOUR, MIDNIGHT), (NOW, MIDNIGHT + DAY):
        dag = dag_facts([run(due=MIDNIGHT - DAY)], schedule="@daily", next_due=next_due)
        verdict = in_service.judge(airflow_facts(dag, now=now)).dags["etl"]
    assert verdict.lateness == Lateness(overdue=3 * HOUR)


def test_a_dag_that_may_have_been_unpaused_before_we_looked_is_unknown_until_it_misses_another_tick():
    in_service = new_judge()

    def evaluation_at(now, next_due):
        dag = dag_facts([run(due=MIDNIGHT - 9 * DAY)], schedule="@daily", next_due=next_due)
        return evaluation_of(in_service.judge(airflow_facts(dag, now=now)))

    first_look = evaluation_at(NOW, MIDNIGHT + DAY)
    assert [(each.id, each.severity) for each in first_look.problems] == [("unknown:etl", "info")]
    # After a restart, a DAG that really is overdue must not be said to have recovered.
    assert first_look.ending_of(kinds.OVERDUE, "etl") is None
    [overdue] = evaluation_at(MIDNIGHT + DAY + HOUR, MIDNIGHT + 2 * DAY).problems
    assert (overdue.id, overdue.details.due) == ("overdue:etl", MIDNIGHT + DAY)


def test_a_passed_tick_is_overdue_at_the_first_look_if_airflow_wrongly_takes_the_dag_to_be_at_its_limit():
    assert lateness(run(due=MIDNIGHT - DAY), marked_at_limit=True) == Lateness(overdue=3 * HOUR)


@pytest.mark.parametrize(
    ("runs", "fields"),
    [
        pytest.param([run(due=MIDNIGHT - 2 * HOUR)], {}, id="the schedule was changed"),
        pytest.param([run(due=MIDNIGHT - DAY), run(due=MIDNIGHT, kind=RunKind.TRIGGERED)], {}, id="made by hand"),
        pytest.param([], {}, id="new"),
        pytest.param(
            [run(due=MIDNIGHT - DAY)],
            {"structure": structure({}, rules=StartRules(custom_timetable=True))},
            id="holiday",
        ),
        pytest.param([run(due=MIDNIGHT - 9 * DAY)], {"structure": structure({}, start_date=MIDNIGHT)}, id="restarted"),
        pytest.param([run(due=MIDNIGHT - DAY, ended=NOW - 2)], {}, id="the last run has just made room"),
    ],
)
def test_ticks_that_were_not_to_be_run(runs, fields):
    assert lateness(*runs, **fields) == Lateness()


@pytest.mark.parametrize(
    ("cron", "last", "following"),
    [
        ("0 */2 * * *", "2026-10-25 00:00+02:00", "2026-10-25 02:00+01:00"),
        ("*/15 0-6 * * *", "2026-10-25 01:45+02:00", "2026-10-25 02:00+01:00"),
        ("0,30 1,2,3 * * *", "2026-10-25 01:30+02:00", "2026-10-25 02:00+01:00"),
        ("0 0 1-7 * 1#1", "2026-04-06 00:00+02:00", "2026-05-04 00:00+02:00"),
        ("0 0 * * 1/2", "2026-04-03 00:00+02:00", "2026-04-06 00:00+02:00"),
    ],
)
def test_ticks_that_airflows_cron_does_not_have(cron, last, following):
    """The dates are from the timetables of Airflow 2.11 and 3.3."""
    last, following = (datetime.fromisoformat(text).timestamp() for text in (last, following))
    facts = dag_facts([run(due=last)], next_due=following, max_active_runs=16)
    facts = replace(facts, dag=facts.dag._replace(schedule=parse_schedule(cron, ZoneInfo("Europe/Berlin"))))
    overdue = [judge(airflow_facts(facts, now=following + late)).dags["etl"].overdue for late in (-1, HOUR)]
    assert overdue == [0, HOUR]


def test_ticks_passed_over_during_a_pause_are_not_missed():
    service = new_judge()

    def overdue(now, **fields):
        dag = dag_facts([run(due=MIDNIGHT - 9 * DAY)], schedule="@daily", next_due=MIDNIGHT + DAY, **fields)
        return service.judge(airflow_facts(dag, now=now)).dags["etl"].overdue

    assert [overdue(NOW, paused=True), overdue(NOW + HOUR)] == [0, 0]


def test_a_dag_that_never_gets_its_first_run_while_we_watch():
    service = new_judge()

    def overdue(now):
        dag = dag_facts(schedule="*/5 * * * *", next_due=now + 300)
        return service.judge(airflow_facts(dag, now=now)).dags["etl"].overdue

    assert [overdue(NOW), overdue(NOW + HOUR)] == [0, 55 * MINUTE]


def test_continuous_and_once():
    assert lateness(run(due=NOW - HOUR, seconds=0), schedule="@continuous") == Lateness(overdue=HOUR)
    assert lateness(run("running", NOW - HOUR), schedule="@continuous") == Lateness()
    assert lateness(schedule="@once", next_due=MIDNIGHT) == Lateness(overdue=3 * HOUR)


@pytest.mark.parametrize(
    ("word", "next_due", "arrived", "overdue"),
    [
        ("and", MIDNIGHT, None, 0),
        ("and", MIDNIGHT, NOW - HOUR, HOUR),
        ("and", NOW + HOUR, NOW - HOUR, 0),
        ("or", MIDNIGHT, None, 3 * HOUR),
        ("or", NOW + HOUR, NOW - HOUR, HOUR),
    ],
)
def test_a_clock_and_or_assets(word, next_due, arrived, overdue):
    found = lateness(schedule=f"Asset {word} 0 * * * *", next_due=next_due, arrived=arrived, assets=ORDERS)
    assert found == Lateness(overdue=overdue)


@pytest.mark.parametrize(("usual_wait", "late"), [(HOUR, 3 * HOUR), (4 * HOUR, 0)])
def test_a_dag_on_a_clock_and_assets_may_wait_as_long_as_it_has_before(usual_wait, late):
    runs = [run(due=MIDNIGHT - DAY, started=MIDNIGHT - DAY + usual_wait)]
    dag = dag_facts(runs, schedule="Asset and 0 0 * * *", next_due=MIDNIGHT, assets=ORDERS)
    wait = judge(airflow_facts(dag)).dags["etl"].asset_wait
    assert (wait.awaited.text, wait.late) == ("orders", late)


@pytest.mark.parametrize(("schedule", "late"), [("None", 2 * DAY), ("@weekly", 0)])
def test_a_consumer_that_has_never_run_lacks_an_asset_that_no_clock_will_bring(schedule, late):
    consumer = dag_facts(schedule="Asset", assets=parse_condition({"all": ["orders", "rates"]}))
    producer = dag_facts(dag_id="fx", schedule=schedule, structure=structure({"get": []}, outlets={"rates": ("get",)}))
    facts = airflow_facts(consumer, producer, waits=Waits({"etl": {"orders": NOW - 2 * DAY}}))
    assert judge(facts).dags["etl"].asset_wait.late == late


@pytest.mark.parametrize(
    ("arrived", "awaited"),
    [("", "a and (b or c)"), ("a", "b or c"), ("c", "a"), ("ab", None)],
)
def test_what_a_nested_condition_still_awaits(arrived, awaited):
    condition = parse_condition({"all": [{"asset": {"name": "a", "uri": "s3://a"}}, {"any": ["b", "c"]}]})
    unmet = condition.unmet(set(arrived))
    assert (unmet and unmet.text) == awaited
    assert (condition.met_since(dict.fromkeys(arrived, 1)) is None) == bool(awaited)


@pytest.mark.parametrize(("usual_wait", "stuck"), [(2 * HOUR, 0), (MINUTE, 1)])
def test_a_pool_that_is_full_at_this_hour_every_night(usual_wait, stuck):
    nights = [run(due=NOW - HOUR - days * DAY, seconds=3 * HOUR) for days in range(1, 7)]
    tasks = {each: [task("work", started=each.due + usual_wait, ended=each.ended)] for each in nights}
    tonight, other = run("running", NOW - HOUR), run("running", dag_id="other")
    facts = airflow_facts(
        dag_facts([tonight, *nights], tasks),
        dag_facts([other], dag_id="other"),
        active_tasks=(active(tonight, state="scheduled", since=NOW - HOUR), active(other)),
        pools=(Pool("default_pool", 1),),
    )
    assert len(judge(facts).dags["etl"].stuck) == stuck


def test_heartbeats_that_a_reader_cannot_know_raise_nothing():
    live = run("running")
    work = (active(live, since=NOW - HOUR, heartbeat=None),)
    facts = {"active_tasks": work}
    assert len(judge(airflow_facts(dag_facts([live]), **facts)).dags["etl"].stuck) == 1
    gaps = {Fact.TASK_HEARTBEATS: Gap("not in the API")}
    assert judge(airflow_facts(dag_facts([live]), gaps=gaps, **facts)).dags["etl"].stuck == ()


def test_the_verdict_of_a_waiting_consumer_stays_equal():
    runs = [run(due=NOW - 2 * HOUR - days * DAY, kind=RunKind.TRIGGERED) for days in range(8)]
    dag, service = dag_facts(runs, schedule="Asset", assets=ORDERS), new_judge()
    first, second = (service.judge(airflow_facts(dag, now=now)).dags["etl"] for now in (NOW, NOW + 15))
    assert first.asset_wait
    assert first == second


@pytest.mark.parametrize(("skipped_hours", "told"), [(2, False), (48, False), (49, True)])
def test_a_task_may_take_its_first_weekend_off(skipped_hours, told):
    saturday = MIDNIGHT - 4 * DAY
    runs = [run(due=saturday + hour * HOUR) for hour in range(-30, skipped_hours)]
    history = {each.id: "skipped" if each.due >= saturday else "success" for each in runs}
    facts = airflow_facts(dag_facts(runs, schedule="@hourly"), task_history={("etl", "load"): history})
    assert bool(judge(facts).dags["etl"].skips) == told


@pytest.mark.parametrize(
    ("made", "changed_early", "overdue"), [(False, False, HOUR), (True, False, 0), (False, True, 0)]
)
def test_a_date_that_a_custom_timetable_announced_and_that_passed(made, changed_early, overdue):
    service, earlier = new_judge(), [run(due=NOW - 3 * DAY)]

    def show(now, next_due, runs):
        dag = dag_facts(runs, schedule="Trading days", next_due=next_due)
        return service.judge(airflow_facts(dag, now=now)).dags["etl"].overdue

    show(NOW - 30, NOW, earlier)
    show(NOW - 15, NOW + DAY if changed_early else NOW, earlier)
    runs = earlier + [run(due=NOW)] * made
    assert [show(now, NOW + DAY, runs) for now in (NOW + 1, NOW + HOUR)] == [0, overdue]


@pytest.mark.parametrize(("deferred_for", "stuck"), [(5 * MINUTE, 0), (HOUR, 1)])
def test_a_limit_that_the_reader_cannot_see_may_be_held_by_a_deferred_task(deferred_for, stuck):
    live = run("running")
    work = active(live, state="deferred", since=NOW - deferred_for), active(live, state="scheduled", since=NOW - HOUR)
    dag = dag_facts([live], structure=structure({"work": []}, rules=StartRules(hidden_task_limits=True)))
    assert len(judge(airflow_facts(dag, active_tasks=work)).dags["etl"].stuck) == stuck
