"""Airflow DAGs for record.py: what 3.4 stores differently, and timetables that its summary does not explain."""

from datetime import timedelta

import pendulum
from airflow.sdk import (
    DAG,
    Asset,
    AssetAndTimeSchedule,
    AssetOrTimeSchedule,
    CronTriggerTimetable,
    EventsTimetable,
    PartitionedAtRuntime,
    task,
    task_group,
)

TODAY = pendulum.today("UTC")
ORDERS = Asset("orders")


def dag(dag_id, schedule=None, start_date=TODAY - timedelta(days=3)):
    return DAG(dag_id, schedule=schedule, start_date=start_date, is_paused_upon_creation=False)


@task
def flaky(ti=None):
    if ti.try_number == 1:
        raise ConnectionError("the warehouse refused the connection")


@task
def read(name):
    if name == "b.csv":
        raise RuntimeError(f"{name} is truncated")


@task
def refine(ti=None):
    if ti.region_index == 1:
        raise ArithmeticError("the fit diverged")


@task
def noop():
    pass


@task_group
def fit():
    refine()


with dag("retry_then_ok"):
    flaky.override(retries=1, retry_delay=timedelta(seconds=1))()

with dag("retry_waiting"):
    flaky.override(retries=1, retry_delay=timedelta(hours=2))()

with dag("mapped_files"):
    read.expand(name=["a.csv", "b.csv"])

with dag("looped"):
    fit.loop(max_iterations=3)

with dag("draining", "@daily"):
    flaky.override(retries=1, retry_delay=timedelta(days=9))()

IN_TOKYO = CronTriggerTimetable("0 3 * * *", timezone="Asia/Tokyo")
AT_AN_OFFSET = CronTriggerTimetable("0 3 * * *", timezone=pendulum.FixedTimezone(19800))
TOMORROW = TODAY + timedelta(days=1)
for name, timetable in {
    "in_tokyo": IN_TOKYO,
    "at_an_offset": AT_AN_OFFSET,
    "clock_or_asset": AssetOrTimeSchedule(timetable=IN_TOKYO, assets=[ORDERS]),
    "partitioned_at_runtime": PartitionedAtRuntime(),
    "events_over": EventsTimetable([TODAY - timedelta(days=30)]),
    "events_to_come": EventsTimetable([TOMORROW + timedelta(hours=1)]),
}.items():
    with dag(name, timetable, TOMORROW):
        noop()

with dag(
    "clock_and_asset", AssetAndTimeSchedule(timetable=CronTriggerTimetable("@daily", timezone="UTC"), assets=[ORDERS])
):
    noop()
