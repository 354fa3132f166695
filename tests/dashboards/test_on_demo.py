"""Every panel on the demo's bad night, through the real exporter and real VictoriaMetrics."""

import pytest

from tests.support.demo import running_demo
from tests.support.panels import PANELS, answers

DOTTED_DAG = "sales.eu.hourly"


@pytest.fixture(scope="module")
def url():
    with running_demo("bad-night") as demo:
        # The errors are read after the failures, so the first scrape may not have them.
        demo.wait_for(lambda: demo.query("count(airflow_oncall_dag_error_seen_before)"), "the errors", timeout=120)
        yield demo.vm_url


@pytest.mark.parametrize("name", PANELS)
def test_the_panel_shows_data_in_every_column(url, name):
    panel = PANELS[name]
    found = answers(url, name, dag_id=DOTTED_DAG).keys() - {"notice"}
    assert found
    assert "notice" not in answers(url, name, now_only=True, dag_id=DOTTED_DAG)
    # The other panels have a query for each colour, and not all colours show at once.
    if panel["type"] in ("table", "timeseries"):
        assert found == {target["refId"] for target in panel["targets"]} - {"notice"}


@pytest.mark.parametrize(("tile", "table"), [(4, 11), (7, 13)])
def test_a_tile_counts_the_rows_of_its_table(url, tile, table):
    [(_, count)] = answers(url, f"oncall-{tile}")["A"]
    rows = answers(url, f"oncall-{table}", more_rows="10000")["rows"]
    assert count == sum("at risk" not in labels["state"] for labels, _ in rows)


def test_the_cascade_is_the_first_cause(url):
    first, _ = max(answers(url, "oncall-17")["rows"], key=lambda row: row[1])
    assert (first["state"], first["subject"], first["task_id"]) == ("red: failing", "ingest_orders", "extract")
    assert first["impact"].startswith("9 DAGs")


@pytest.mark.parametrize("name", ["oncall-10", "oncall-11", "oncall-12", "long-7"])
def test_every_row_about_a_run_has_its_address_in_airflow(url, name):
    for labels, _ in answers(url, name, more_rows="10000")["rows"]:
        assert f"/dags/{labels['dag_id']}" in labels["url"]
