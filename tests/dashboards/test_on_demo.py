"""Every panel on the demo's bad night, through the real exporter and real VictoriaMetrics."""

import pytest

from tests.support.demo import running_demo
from tests.support.panels import PANELS, answers

DOTTED_DAG = "sales.eu.hourly"


@pytest.fixture(scope="module")
def url():
    with running_demo("bad-night") as demo:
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
    assert count == len(answers(url, f"oncall-{table}")["rows"])


@pytest.mark.parametrize("name", ["oncall-10", "oncall-11", "oncall-12", "long-7"])
def test_every_row_about_a_run_has_its_address_in_airflow(url, name):
    for labels, _ in answers(url, name)["rows"]:
        assert f"/dags/{labels['dag_id']}" in labels["url"]
