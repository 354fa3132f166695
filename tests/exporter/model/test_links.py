from datetime import UTC, datetime

import pytest

from exporter.model.facts import Release
from exporter.model.links import Links
from tests.support.facts import run

RUN = run(due=datetime(2026, 1, 5, 3, tzinfo=UTC).timestamp(), run_id="manual__2026-01-05T03:00:00+00:00")
DATE = "2026-01-05T03%3A00%3A00%2B00%3A00"


@pytest.mark.parametrize("slash", ["", "/"])
@pytest.mark.parametrize(
    ("release", "rbac", "run_page", "log_page"),
    [
        (
            Release.V1_10,
            False,
            f"admin/airflow/graph?dag_id=etl&execution_date={DATE}",
            f"admin/airflow/log?dag_id=etl&task_id=load&execution_date={DATE}",
        ),
        (
            Release.V1_10,
            True,
            f"graph?dag_id=etl&execution_date={DATE}",
            f"log?dag_id=etl&task_id=load&execution_date={DATE}",
        ),
        (
            Release.V2_0,
            False,
            f"graph?dag_id=etl&execution_date={DATE}",
            f"log?dag_id=etl&task_id=load&execution_date={DATE}",
        ),
        (
            Release.V2_3,
            False,
            f"dags/etl/grid?dag_run_id=manual__{DATE}",
            f"log?dag_id=etl&task_id=load&execution_date={DATE}&map_index=3",
        ),
        (
            Release.V2_4,
            False,
            f"dags/etl/grid?dag_run_id=manual__{DATE}",
            f"log?dag_id=etl&task_id=load&execution_date={DATE}&map_index=3",
        ),
        (
            Release.V2_7,
            False,
            f"dags/etl/grid?dag_run_id=manual__{DATE}",
            f"dags/etl/grid?dag_run_id=manual__{DATE}&task_id=load&tab=logs&map_index=3",
        ),
        (
            Release.V3,
            False,
            f"dags/etl/runs/manual__{DATE}",
            f"dags/etl/runs/manual__{DATE}/tasks/load/mapped/3?try_number=2",
        ),
    ],
)
def test_links_on_each_version(slash, release, rbac, run_page, log_page):
    links = Links(f"https://example.org/airflow{slash}", release, rbac)
    assert links.run(RUN) == f"https://example.org/airflow/{run_page}"
    assert links.task_log(RUN, "load", 3, 2) == f"https://example.org/airflow/{log_page}"


def test_there_are_no_links_without_an_address():
    assert Links(None, Release.V3).run(RUN) == ""
