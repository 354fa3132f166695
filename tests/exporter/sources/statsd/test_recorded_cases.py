"""Expected values are the durations that were really sent."""

import pytest

from exporter.sources.promql import Series
from exporter.sources.statsd.names import Timer
from exporter.sources.statsd.pairing import Total
from exporter.sources.statsd.targets import Target
from tests.support.timers import END, STOCKED, recorded_cases, series, source

ETL = Timer("dag", "etl", flattened=False)
CASES = recorded_cases()
COLUMNS = {"airflow_dagrun_duration_count": 1, "airflow_dagrun_duration_sum": 2, "process_start_time_seconds": 3}
EACH_CASE = [
    pytest.param(
        case, id=case["case"], marks=[pytest.mark.xfail(reason=case["limit"], strict=True)] if case["limit"] else []
    )
    for case in CASES
]
SHIFT = END - round(CASES[0]["window"][1])
"""Brings the recording within the engines' retention."""


def assert_exact(total, case):
    assert total.runs == case["true"]["count"]
    assert total.seconds == pytest.approx((case["true"]["mean"] or 0) * case["true"]["count"], rel=1e-6)


def points(rows, column):
    return [(row[0], float(row[column])) for row in rows if row[column] is not None]


@pytest.mark.parametrize("scrapes_a_piece", [1, 7, 1000])
@pytest.mark.parametrize("engine", STOCKED)
@pytest.mark.parametrize("case", EACH_CASE)
def test_pairing_the_samples_as_they_were_answered_staleness_markers_included(case, engine, scrapes_a_piece):
    total = Total()
    for rows in case["engines"][engine]["samples"].values():
        rows = [row for row in rows if row[0] <= case["window"][1]]
        target = Target(frozenset())
        for first in range(0, len(rows), scrapes_a_piece):
            overlapping = rows[max(first - 3, 0) : first + scrapes_a_piece]
            counts, sums, starts = (
                Series({"__name__": name}, [time for time, _ in found], [value for _, value in found])
                for name, column in COLUMNS.items()
                for found in [points(overlapping, column)]
            )
            target.add({(ETL, "count"): counts, (ETL, "sum"): sums}, [starts], case["since"])
        target.tallies[ETL].forget_until(case["window"][0])
        total = total.plus(target.tallies[ETL].total)
    assert_exact(total, case)


@pytest.fixture(scope="module", params=STOCKED)
def engine(request):
    stock = []
    for case in CASES:
        for instance, rows in case["engines"][request.param]["samples"].items():
            for name, column in COLUMNS.items():
                ids, offset = ({}, SHIFT) if column == 3 else ({"dag_id": "etl"}, 0)
                shifted = [(time + SHIFT, value + offset) for time, value in points(rows, column)]
                stock.append(series(name, shifted, job=case["case"], instance=instance, **ids))
    with STOCKED[request.param](stock) as server:
        yield server


@pytest.mark.parametrize("case", EACH_CASE)
def test_the_first_read_through_a_real_engine(engine, case):
    start, end = case["window"]
    facts = source(engine.url, case["case"], lambda: end + SHIFT, window=end - start).read()
    assert_exact(facts.totals[ETL], case)


@pytest.mark.parametrize("case", EACH_CASE)
def test_polling_a_real_engine_while_the_case_unfolds(engine, case):
    start, end = case["window"]
    ends = [end + SHIFT - 90 * polls_left for polls_left in range(5)]
    polling = source(engine.url, case["case"], ends.pop, window=end - start)
    while ends:
        facts = polling.read()
    assert_exact(facts.totals[ETL], case)


def test_a_run_hidden_by_an_expiry_and_its_equal_still_give_the_right_mean(engine):
    [case] = [case for case in CASES if case["case"] == "ttl_expiry_equal"]
    start, end = case["window"]
    runs, seconds = source(engine.url, case["case"], lambda: end + SHIFT, window=end - start).read().totals[ETL]
    assert seconds / runs == case["true"]["mean"]
