import os
import pty
import subprocess
import time
from contextlib import suppress

import pytest

from exporter.settings import DAY, HOUR
from tests.support.cli import COMMAND, run_cli
from tests.support.facts import run
from tests.support.timing import add_dag, printed


@pytest.fixture(scope="module")
def airflow(recordings):
    recording, now = recordings.load("2.11.2"), time.time()

    def add(dag_id, minutes, period=DAY):
        """Newest first."""
        dues = (now - HOUR * 12 - ago * period for ago in range(len(minutes)))
        add_dag(
            recording, dag_id, {run(due=due, seconds=60 * each): [] for due, each in zip(dues, minutes, strict=True)}
        )

    add("sales_step", [120] * 10 + [60] * 50)
    add("sales_monthly", [120] + [60] * 6, period=31 * DAY)
    add("sales_quick", [2] + [1] * 39)
    return recording


def backtest(recording, *arguments):
    return " ".join(printed(recording, "backtest", *arguments).split())


def test_each_run_is_judged_by_what_came_before_it_however_long_ago(airflow):
    text = backtest(airflow, "--dag", "Sales_*")
    assert "sales_monthly 1 1 100.0% sales_step 30 1 3.3%" in text
    assert text.count("2 h 1 h 1 h 30 min") == 2
    assert "2 of 61 runs (3.3%) of 3 DAGs in 30 days would have been flagged" in text


def test_days(airflow):
    assert "1 of 10 runs" in backtest(airflow, "--dag", "sales_step", "--days", 10)


def test_it_goes_by_the_settings(airflow, tmp_path):
    config = tmp_path / "try.yaml"
    config.write_text(
        "verdicts: {limit_min_share: 1.5, dags: [{match: '*quick', limit_min_margin: 1s, limit_min_share: 0}]}"
    )
    assert "sales_quick 30 1 3.3% 1 of 61 runs" in backtest(airflow, "--dag", "sales_*", "--config", config)


def test_a_pattern_that_matches_nothing(airflow):
    result = run_cli("backtest", "--dag", "nothing*", airflow__database_url=airflow.url)
    assert (result.returncode, result.stderr) == (2, "airflow-oncall: no DAG matches 'nothing*'\n")


def test_a_terminal_gets_a_progress_bar(airflow):
    screen, terminal = pty.openpty()
    environment = os.environ | {"AIRFLOW_ONCALL_AIRFLOW__DATABASE_URL": airflow.url, "TERM": "xterm"}
    shown = b""
    with subprocess.Popen([*COMMAND, "backtest"], env=environment, stdout=subprocess.DEVNULL, stderr=terminal):
        os.close(terminal)
        with suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert b"Replaying" in shown
    assert b"100%" in shown


def test_each_release(recording):
    [(runs,)] = recording.execute("SELECT count(end_date) FROM dag_run WHERE dag_id = 'etl_orders'")
    assert f"0 of {runs} runs" in backtest(recording, "--dag", "etl_orders", "--days", 3650)
