"""Each recipe, as the page has it, on what two replicas publish about a recorded Airflow and a table of metrics."""

import re
import time
from contextlib import closing
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from airflow_oncall.config import Config
from exporter.metrics.exposition import Exposition
from exporter.monitor import Monitor
from tests.support.history import ENGINES, stores_holding

PAGE = Path(__file__).parents[2] / "docs/recipes.md"
RECIPES = dict(re.findall(r"^### (.+?)\n.*?```promql\n(.*?)```", PAGE.read_text(), re.M | re.S))
STEP = 300
NOW = int(time.time()) // STEP * STEP - STEP


@pytest.fixture(scope="module")
def airflow(recordings):
    return recordings.load("3.3.2")


def scrapes(airflow, state_dir):
    """Nothing read yet; shop's orders late; then twice with them loaded. The clicks stay late."""
    airflow.execute(
        "CREATE TABLE product AS SELECT * FROM (VALUES ('shop', 'revenue', date '2026-12-30'),"
        " ('shop', 'orders', '2026-12-20'), ('ads', 'views', '2026-12-30'), ('ads', 'clicks', '2026-12-20'))"
        " AS given (project, metric, latest)"
    )
    freshness = {"database_url": airflow.admin_url, "query": "SELECT * FROM product"}
    config = Config(airflow={"database_url": airflow.url}, freshness=freshness, state_dir=state_dir)
    with closing(Monitor(config, lambda: airflow.now)) as monitor:
        for _ in range(4):
            text = Exposition().render(monitor.evaluation()).decode()
            yield [sample for family in text_string_to_metric_families(text) for sample in family.samples]
            monitor.refresh_all()
            airflow.execute("UPDATE product SET latest = '2026-12-30' WHERE metric = 'orders'")


@pytest.fixture(scope="module")
def stores(airflow, tmp_path_factory):
    # The stores keep only recent samples, so the recording's moment is moved to NOW.
    points = [
        (
            sample.name,
            sample.labels | {"job": "airflow-oncall", "instance": replica},
            sample.value + (NOW - airflow.now) * sample.name.endswith("_timestamp_seconds"),
            NOW - (3 - number) * STEP,
        )
        for number, samples in enumerate(scrapes(airflow, tmp_path_factory.mktemp("state")))
        for sample in samples
        for replica in ("a", "b")
    ]
    with stores_holding(points) as engines:
        yield engines


# By label values in the order of the labels' names. A string is SQL for the same answer from Airflow's own tables.
ANSWERS = {
    "How many DAGs of each owner are failing?": {"data-eng": 6, "payments": 1},
    "Which DAGs have failed three or more runs in a row?": {"etl_payments": 3},
    "What share of the last day's runs succeeded, for one tag?": """
        SELECT '', avg((state = 'success')::int) FROM dag_run JOIN dag_tag USING (dag_id) WHERE name = 'etl'""",
    "How many seconds ago did a DAG last succeed?": """
        SELECT dag_id, %(now)s - extract(epoch FROM max(end_date)) FROM dag_run
        WHERE dag_id = 'etl_orders' AND state = 'success' GROUP BY 1""",
    "Which failures block the most tasks?": {"etl_payments": 3 * 2, "mapped_files": 1},
    "Which DAGs needed retries and are not failing?": """
        SELECT dag_id, sum(try_number - 1) FROM task_instance WHERE try_number > 1 GROUP BY 1""",
    "Which paused DAGs still have a run that is queued or running?": """
        SELECT dag_id, count(*) FROM dag_run JOIN dag USING (dag_id)
        WHERE is_paused AND state IN ('queued', 'running') GROUP BY 1""",
    "Which DAGs ran for the most seconds in the last day?": """
        SELECT dag_id, sum(extract(epoch FROM end_date - start_date)) FROM dag_run
        WHERE state = 'success' GROUP BY 1 ORDER BY 2 DESC LIMIT 3""",
    "Which tasks would shorten a DAG if they were faster?": """
        SELECT task_id, extract(epoch FROM end_date - start_date) FROM task_instance
        WHERE dag_id = 'daily_report' ORDER BY run_id DESC, end_date DESC LIMIT 2""",
    "Which DAGs last took more than a tenth of their schedule interval?": """
        SELECT dag_id, extract(epoch FROM end_date - start_date) / 120 FROM dag_run
        WHERE dag_id = 'daily_report' ORDER BY run_after DESC LIMIT 1""",
    "What share of each pool is in use?": {"default_pool": 3 / 128, "warehouse": 1 / 1},
    "How many tasks ran at once at the week's peak?": "SELECT '', count(*) FROM task_instance WHERE state = 'running'",
    "Which sensors and deferred tasks have waited for over two minutes?": """
        SELECT dag_id || ' ' || task_id, %(now)s - extract(epoch FROM coalesce(
            (SELECT min(start_date) FROM task_reschedule WHERE ti_id = task_instance.id), start_date))
        FROM task_instance WHERE state IN ('deferred', 'up_for_reschedule')""",
    "What share of each project's metrics is fresh now?": {"shop": 2 / 2, "ads": 1 / 2},
    "For what share of the last 30 days was each metric fresh?": {
        "revenue shop": 3 / 3,
        "orders shop": 2 / 3,
        "views ads": 3 / 3,
        "clicks ads": 0 / 3,
    },
    "For what share of the last week could each source be read?": {"airflow": 3 / 4, "freshness": 3 / 4},
}


def test_every_recipe_has_an_answer_here():
    assert list(RECIPES) == list(ANSWERS)
    assert len(RECIPES) == PAGE.read_text().count("```promql")


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("question", ANSWERS)
def test_a_recipe_gives_the_right_answer(stores, airflow, engine, question):
    expected = ANSWERS[question]
    if isinstance(expected, str):
        expected = {key: float(value) for key, value in airflow.execute(expected, {"now": airflow.now})}
    found = {
        " ".join(value for _, value in sorted(series["metric"].items())): float(series["value"][1])
        for series in stores[engine].query(RECIPES[question], time=NOW)
    }
    assert found
    assert found == pytest.approx(expected, abs=0.005)
