import pytest

from exporter.checks.durations import duration_problems
from exporter.settings import DAY
from tests.support.facts import NOW, airflow_facts, dag_facts, judge, run, task


def problems(durations, running_for=None, tasks=()):
    """`durations` are daily, oldest first."""
    runs = [run(due=NOW - ago * DAY, seconds=seconds) for ago, seconds in enumerate(durations[::-1], 1)]
    current = {run("running", NOW): tasks} if running_for else {}
    airflow = judge(airflow_facts(dag_facts([*runs, *current], current), now=NOW + (running_for or 0)))
    return list(duration_problems(airflow.dags["etl"], airflow))


def test_a_lasting_step_is_one_problem_from_its_third_run_until_it_is_old():
    days = [problems([1800] * (28 - since) + [3600] * since, running_for=3600) for since in range(1, 25)]
    assert days[:2] == [[], []]
    assert len({problem.id for [problem] in days[2:]}) == 1
    assert days[2][0].detail == "it stepped up from 30 min to 1 h, and has stayed there for 3 runs"
    assert all("stepped up" in problem.detail for [problem] in days[2:])


def test_a_drift_is_not_called_a_step():
    [problem] = problems([3000 + 60 * day for day in range(28)])
    assert problem.detail == "its recent runs take 1.4 times as long as its earlier ones"


@pytest.mark.parametrize(
    ("longer", "tasks", "outlook"),
    [
        ([], [], "perhaps up to 1 h more, but no recent run lasted as long"),
        ([4200, 4800, 6000], [], "likely up to 50 min more (3 recent runs lasted as long)"),
        ([], [task("wait", "deferred", NOW)], "it waits in wait, with no end in sight"),
    ],
)
def test_a_long_run_says_what_is_left(longer, tasks, outlook):
    [problem] = problems(longer + [1800] * 20, running_for=3600, tasks=tasks)
    assert problem.detail == f"1 h so far, usually 30 min; {outlook}"
