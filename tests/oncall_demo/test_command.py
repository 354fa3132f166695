"""How `airflow-oncall demo` starts and stops, and what it refuses."""

import re
import signal
import socket

import psutil
import pytest
import requests

from tests.support.cli import run_cli
from tests.support.demo import ANY_PORTS, Demo, refusal
from tests.support.servers import program

pytestmark = pytest.mark.timeout(600)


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
    assert re.search(r"demo +Try the service on a simulated Airflow", run_cli("--help").stdout)
