"""The demo's bad night as a user runs it. A start is costly, so all these tests share one, and the last stops it."""

import re
import time

import psutil
import pytest
import requests

from tests.support.cli import run_cli
from tests.support.demo import ANY_PORTS, refusal, running_demo
from tests.support.panels import PANELS, answers

pytestmark = pytest.mark.timeout(600)
DOTTED_DAG = "sales.eu.hourly"


@pytest.fixture(scope="module")
def demo():
    with running_demo() as demo:
        yield demo


@pytest.fixture(scope="module")
def url(demo):
    # The errors are read after the failures, so the first scrape may not have them.
    demo.wait_for(lambda: demo.query("count(airflow_oncall_dag_error_seen_before)"), "the errors", timeout=120)
    return demo.vm_url


class TestPanels:
    """Every panel, through the real exporter and real VictoriaMetrics."""

    @pytest.mark.parametrize("name", PANELS)
    def test_the_panel_shows_data_in_every_column(self, url, name):
        panel = PANELS[name]
        found = answers(url, name, dag_id=DOTTED_DAG).keys() - {"notice"}
        assert found
        assert "notice" not in answers(url, name, now_only=True, dag_id=DOTTED_DAG)
        # The other panels have a query for each colour, and not all colours show at once.
        if panel["type"] in ("table", "timeseries"):
            assert found == {target["refId"] for target in panel["targets"]} - {"notice"}

    @pytest.mark.parametrize(("tile", "table"), [(4, 11), (7, 13)])
    def test_a_tile_counts_the_rows_of_its_table(self, url, tile, table):
        [(_, count)] = answers(url, f"oncall-{tile}")["A"]
        rows = answers(url, f"oncall-{table}", more_rows="10000")["rows"]
        assert count == sum("at risk" not in labels["state"] for labels, _ in rows)

    def test_the_cascade_is_the_first_cause(self, url):
        first, _ = max(answers(url, "oncall-17")["rows"], key=lambda row: row[1])
        assert (first["state"], first["subject"], first["task_id"]) == ("red: failing", "ingest_orders", "extract")
        assert first["impact"].startswith("9 DAGs")

    @pytest.mark.parametrize("name", ["oncall-10", "oncall-11", "oncall-12", "long-7"])
    def test_every_row_about_a_run_has_its_address_in_airflow(self, url, name):
        for labels, _ in answers(url, name, more_rows="10000")["rows"]:
            assert f"/dags/{labels['dag_id']}" in labels["url"]


class TestCommand:
    def over_the_day(self, demo, expression):
        end = time.time()
        query = {"query": expression, "start": end - 24 * 3600, "end": end, "step": 60, "nocache": 1}
        answer = requests.get(f"{demo.vm_url}/api/v1/query_range", params=query, timeout=60)
        (series,) = answer.json()["data"]["result"]
        return [float(value) for _, value in series["values"]]

    def test_it_prints_what_is_wrong_and_where_to_look(self, demo):
        printed = demo.printed()
        assert re.search(r"causes\s+failing +ingest_orders +extract failed.*\s+Holds up 9 DAGs of 3 teams", printed)
        assert printed.partition("Ctrl-C")[0].count("\n") <= 40
        assert demo.exporter_url in printed
        assert demo.vm_url in printed
        assert len(list((demo.output / "grafana/dashboards").glob("*.json"))) == 2

    def test_a_day_of_history_runs_into_the_live_series(self, demo):
        sources = self.over_the_day(demo, 'sum(airflow_oncall_source_up{job="airflow-oncall"})')
        assert sources == [4] * (24 * 60 + 1)
        workers = self.over_the_day(demo, "airflow_oncall_workers_active")
        assert (workers[0], workers[-1]) == (3, 2)

    def test_statsd_agrees_with_the_database_except_for_the_dag_that_sends_the_wrong_unit(self, demo):
        found = demo.query("airflow_oncall_dag_statsd_ratio")
        ratios = {series["metric"]["dag_id"]: float(series["value"][1]) for series in found}
        assert ratios.pop("weather_feed") == pytest.approx(0.001, rel=0.1)
        assert "sales.eu.hourly" in ratios
        assert list(ratios.values()) == pytest.approx([1] * len(ratios), rel=0.1)
        assert demo.query("airflow_oncall_statsd_timers_without_quantile / airflow_oncall_statsd_timers > 0.8")

    @pytest.mark.parametrize(
        "message",
        [
            r"ingest_orders failed at extract\n *Holds up 9 DAGs of 3 teams. Late: shop/revenue. At risk: billing/m",
            r"reply to .*ingest_orders failed.*\n *@duty-[abc](?s:.*)Traceback(?s:.*)PermissionError",
            r"edit of .*ingest_orders failed.*\n *👀 duty-[abc] has it",
            r"reply to .*adhoc_extract failed.*\n *@duty-[abc](?s:.*)Traceback(?s:.*)KeyError: 'customer_id'",
            r"edit of .*adhoc_extract failed.*\n *🔕 Silenced by team-analytics",
        ],
        ids=["cascade", "its mention", "acknowledgement", "new failure", "silence"],
    )
    def test_the_chat_soon_shows_each_kind_of_message(self, demo, message):
        demo.wait_for(lambda: re.search(message, demo.printed()), message, timeout=120)

    def test_a_message_links_to_a_page_that_is_there(self, demo):
        (address, *_) = re.findall(rf"\] ({demo.exporter_url}/problems/\S+)\n", demo.printed())
        page = requests.get(address, timeout=60)
        assert page.ok
        assert "send_campaigns" in page.text

    def test_the_commands_that_it_suggests_work(self, demo):
        printed = {}
        for suggested in re.findall(r"airflow-oncall (.* --config \S+)\n", demo.printed()):
            done = run_cli(*suggested.split(), cwd=demo.output.parent)
            assert (done.returncode, done.stderr) == (0, "")
            printed[suggested.split()[0]] = " ".join(done.stdout.split())
        assert "replenishment" in printed["explain"]
        visitor = re.match(r"(\S+) has it: board_report", printed["ack"])[1]
        assert f"{visitor} has it" in printed["status"]
        assert "silenced by team-growth" in printed["status"]
        assert "legacy_mainframe" in printed["incidents"]
        demo.wait_for(lambda: f"👀 {visitor} has it" in demo.printed(), "the visitor's acknowledgement")

    def test_a_second_demo_in_the_same_folder_is_refused(self, demo):
        assert "another demo is running" in refusal(run_cli("demo", *ANY_PORTS, "--output", demo.output))
        assert (demo.output / "warehouse/airflow.db").exists()

    def test_sigterm_stops_all_of_it(self, demo):
        children = psutil.Process(demo.process.pid).children(recursive=True)
        assert len(children) == 1
        demo.process.terminate()
        assert demo.process.wait(60) == 0
        assert not children[0].is_running()
