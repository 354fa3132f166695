from exporter.settings import HOUR
from tests.support.facts import NOW, airflow_facts, dag_facts, judge, run, structure, task

EDGES = structure({"extract": ("load",), "aside": ()})


def hourly(retried, cleared=(), state="success", edges=EDGES, **load):
    """Twenty runs. `load` can start after 60 s; in the runs of `retried` hours ago, its last try starts at 360 s."""
    tasks = {}
    for hours in range(1, 21):
        due, again = NOW - hours * HOUR, hours in retried
        began = due + (360 if again else 61)
        tasks[run("success", due, 500, clears=int(hours in cleared))] = [
            task("aside", "success", due, due + 300),
            task("extract", "success", due, due + 60),
            task("load", state if again else "success", began, began + 30, retries=int(again), **load),
        ]
    return judge(airflow_facts(dag_facts(list(tasks), tasks, structure=edges))).dags["etl"].activity.flaky


def test_a_task_is_flaky_by_its_last_15_runs_and_costs_the_time_from_ready_to_its_last_try():
    [load] = hourly(retried=(1, 2, 15, 16))
    assert (load.task_id, len(load.retries), load.runs, load.lost_seconds) == ("load", 3, 15, 3 * 300)


def test_one_retry_a_cleared_run_and_a_task_that_failed_for_good_are_not_flaky():
    assert hourly(retried=(1,)) == hourly(retried=(1, 2), cleared=(2,)) == hourly((1, 2), state="failed") == ()


def test_without_edges_the_cost_runs_from_the_last_task_that_had_ended():
    assert hourly(retried=(1, 2), edges=None)[0].lost_seconds == 2 * 60


def test_the_cost_of_a_mapped_task_is_unknown():
    assert hourly(retried=(1, 2), instances=4)[0].lost_seconds is None
