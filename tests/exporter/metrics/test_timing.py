import pytest

from exporter.metrics.timing import duration_samples, timing_samples, timing_task_samples
from exporter.settings import DAY, HOUR
from tests.support.facts import NOW, UI_URL, airflow_facts, judge
from tests.support.timing import CHAIN, CHAIN_EDGES, FORK, FORK_EDGES, ROW, ROW_EDGES, daily, executed, facts_of


def gauges(tasks_by_run, edges, after=HOUR):
    """By name, and then by the labels other than the DAG's id."""
    verdicts = judge(airflow_facts(facts_of(tasks_by_run, edges), now=NOW + after))
    verdict, found = verdicts.dags["etl"], {}
    of_tasks = [
        (column.metric, labels, value and round(value, column.digits))
        for column in timing_task_samples(verdict.facts, verdict.timing.steps)
        for labels, value in zip(column.labels, column.values, strict=True)
    ]
    durations = duration_samples(verdict.facts, verdict.timing.stats)
    for metric, labels, value in (*durations, *timing_samples(verdict, verdicts.links), *of_tasks):
        assert len(labels) == len(metric.labels)
        if value is not None:
            series = found.setdefault(metric.short_name, {})
            assert " ".join(labels[1:]) not in series
            series[" ".join(labels[1:])] = value
    return found


def test_the_gantt_of_a_chain_is_exact_to_the_millisecond():
    found = gauges(executed(NOW, CHAIN), CHAIN_EDGES)

    def in_order(name):
        return [found[name][task_id] for task_id in ("ingest", "validate", "transform", "load")]

    assert in_order("task_position") == [0, 1, 2, 3]
    assert in_order("task_last_start_offset_seconds") == [59.726, 70.621, 83.912, 87.788]
    assert in_order("task_last_duration_seconds") == [10.266, 12.222, 3.781, 0.4]
    assert in_order("task_last_wait_seconds") == [59.726, 0.629, 1.069, 0.095]
    assert in_order("task_critical") == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("spans", "edges", "minutes", "path"),
    [(FORK, FORK_EDGES, 35, {"get_bookings", "build_report"}), (ROW, ROW_EDGES, 45, set(ROW))],
)
def test_side_by_side_and_in_a_row(spans, edges, minutes, path):
    finished = gauges(executed(NOW, spans), edges)
    assert finished["dag_last_duration_seconds"] == {"": minutes * 60}
    assert set(finished["task_critical"]) == path
    starting = gauges(daily(spans) | executed(NOW, dict.fromkeys(spans, ())), edges, after=0)
    assert starting["dag_expected_finish_timestamp_seconds"] == {"": NOW + minutes * 60}
    assert set(starting["task_critical"]) == path


def test_a_run_that_is_running_long():
    so_far = {"get_bookings": (0,), "get_reviews": (3500,), "build_report": ()}
    found = gauges(daily(FORK) | executed(NOW, so_far, run_id="today"), FORK_EDGES)
    assert found["dag_long_running"] == {"": 1}
    assert found["dag_run_elapsed_seconds"] == {"": HOUR}
    assert (found["dag_usual_duration_seconds"], found["dag_duration_limit_seconds"]) == ({"": 2100}, {"": 3150})
    assert found["task_over_usual_seconds"] == {"get_bookings": HOUR - 1200}
    assert found["task_last_duration_seconds"] == {"get_bookings": HOUR, "get_reviews": 100}
    assert found["dag_current_run_info"] == {f"today get_reviews {UI_URL}/dags/etl/runs/today": 1}
    assert found["dag_run_duration_seconds"] == dict.fromkeys("123456", 2100)
    # 8 min 20 s of get_reviews and 15 min of build_report are left, and no run has lasted as long.
    assert found["dag_expected_finish_earliest_timestamp_seconds"] == {"": NOW + HOUR + 0.75 * 1400}
    assert found["dag_expected_finish_latest_timestamp_seconds"] == {"": NOW + 2 * HOUR}


def test_a_task_over_usual_in_two_runs_is_one_series():
    runs = daily(FORK) | executed(NOW, {"get_reviews": (0,)}) | executed(NOW + 60, {"get_reviews": (0,)})
    assert gauges(runs, FORK_EDGES)["task_over_usual_seconds"] == {"get_reviews": HOUR - 600}


def test_with_no_baseline_there_is_a_limit_only_while_running():
    idle, running = gauges(daily(FORK, 4), None), gauges(executed(NOW, {"load": (0,)}), None)
    assert (idle["dag_has_baseline"], idle["dag_has_edges"]) == ({"": 0}, {"": 0})
    assert not {"dag_usual_duration_seconds", "dag_duration_limit_seconds", "task_last_wait_seconds"} & set(idle)
    assert running["dag_duration_limit_seconds"] == {"": 6 * HOUR}
    assert not {"dag_usual_duration_seconds", "dag_expected_finish_timestamp_seconds"} & set(running)


def test_a_task_that_only_older_runs_had_keeps_a_row():
    runs = executed(NOW - DAY, {"dropped": (0, 5)}) | executed(NOW, {"load": (0, 5)})
    assert gauges(runs, {"load": []})["task_position"] == {"load": 0, "dropped": 1}


def test_a_dag_that_never_ran_has_only_its_zeros():
    assert {value for series in gauges({}, None).values() for value in series.values()} == {0}
