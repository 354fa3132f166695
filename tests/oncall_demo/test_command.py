"""`airflow-oncall demo` as a user runs it. It is costly, so each start serves several checks."""

import re
import signal
import socket
import time

import psutil
import pytest
import requests

from tests.support.cli import run_cli
from tests.support.demo import Demo, running_demo
from tests.support.servers import program

pytestmark = pytest.mark.timeout(600)
ANY_PORTS = ("--listen", "127.0.0.1:0", "--victoria-metrics-listen", "127.0.0.1:0")


def refusal(done):
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    return line


@pytest.fixture(scope="class")
def demo():
    with running_demo() as demo:
        yield demo


class TestBadNight:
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


def test_ctrl_c_during_start_up_leaves_nothing_and_the_next_demo_needs_no_victoria_metrics(tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    program("victoria-metrics", "victoria-metrics")
    with Demo(tmp_path, TMPDIR=str(scratch)) as first:
        first.wait_for(lambda: any(scratch.glob("*/airflow.db")), "the backfill to begin")
        (store,) = psutil.Process(first.process.pid).children()
        first.process.send_signal(signal.SIGINT)
        assert first.process.wait(60) == 0
    assert "Traceback" not in first.printed()
    assert not store.is_running()
    assert not any(scratch.iterdir())

    (first.output / "notes.txt").write_text("mine")
    with Demo(tmp_path, "all-well", PATH=str(scratch)) as second:
        second.wait_for(lambda: "Metric freshness" in second.printed(), "the freshness report")
        gauges = requests.get(f"{second.exporter_url}/metrics", timeout=60).text
    assert "Nothing wrong in 190 DAGs" in second.printed()
    assert "victoria-metrics is not on PATH" in second.printed()
    assert 'airflow_oncall_dag_failing{dag_id="etl_payments"} 0' in gauges
    assert (first.output / "notes.txt").read_text() == "mine"


def test_the_users_own_config_variables_and_proxy_are_ignored(tmp_path):
    (tmp_path / "airflow-oncall.yaml").write_text("no such key: 1")
    with socket.create_server(("127.0.0.1", 0)) as their_server:
        address = f"127.0.0.1:{their_server.getsockname()[1]}"
        theirs = {
            "AIRFLOW_ONCALL_AIRFLOW__DATABASE_URL": f"postgresql://reader@{address}/airflow",
            "AIRFLOW_ONCALL_CHAT__KIND": "slack",
            "AIRFLOW_ONCALL_CHAT__URL": f"http://{address}",
            "AIRFLOW_ONCALL_CHAT__TOKEN": "their-token",
            "AIRFLOW_ONCALL_CHAT__CHANNEL": "C0123",
            "http_proxy": f"http://{address}",
            "no_proxy": "",
        }
        with Demo(tmp_path, PATH=str(tmp_path), **theirs) as demo:
            demo.wait_for(lambda: "has it" in demo.printed().partition("Ctrl-C")[2], "the chat")
        their_server.setblocking(False)
        with pytest.raises(BlockingIOError):
            their_server.accept()


@pytest.mark.parametrize("option", ["--listen", "--victoria-metrics-listen"])
def test_a_busy_port_gets_one_line_before_anything_is_made(option, tmp_path):
    program("victoria-metrics", "victoria-metrics")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        line = refusal(run_cli("demo", *ANY_PORTS, option, address, cwd=tmp_path))
    assert f"{address}: Address already in use" in line
    assert f"{option} " in line
    assert not any(tmp_path.iterdir())


def test_a_folder_with_other_files_is_refused_and_left_as_it_was(tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/today.log").write_text("mine")
    assert "not the demo's" in refusal(run_cli("demo", *ANY_PORTS, "--output", tmp_path))
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["logs", "today.log"]


def test_the_command_line_lists_the_demo():
    assert re.search(r"demo +Run everything on a simulated warehouse", run_cli("--help").stdout)
