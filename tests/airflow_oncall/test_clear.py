"""`clear` in the shell, against a mock of Airflow's API. Each pause of the command lets the cleared runs finish."""

from types import SimpleNamespace

import pytest
import yaml
from typer.testing import CliRunner

from airflow_oncall.cli import app
from airflow_oncall.commands import clear as command
from airflow_oncall.doctor.actions import check_actions
from alerting.settings import AlertingSettings
from tests.support.clearing import BOARD, INGEST, MART, OLD_INGEST, cascade
from tests.support.dependencies import at
from tests.support.facts import airflow_facts, judge
from tests.support.gauges import evaluation_of
from tests.support.mock_clearing_api import MockClearingApi


class Shell:
    def __init__(self, folder, api):
        self.api, self.folder, self.terminal = api, folder, False
        self.meanwhile = lambda: [api.finish(*run) for run in api.runs]
        self.config = {"state_dir": str(folder / "state"), "actions": api.settings()}

    def __call__(self, *arguments, typed=None):
        (self.folder / "config.yaml").write_text(yaml.safe_dump(self.config))
        options = "--config", str(self.folder / "config.yaml"), "--by", "ana"
        return CliRunner().invoke(app, ["clear", *arguments, *options], input=typed)


@pytest.fixture
def shell(tmp_path, monkeypatch):
    dags = cascade()
    with MockClearingApi() as api:
        api.load(*dags)
        shell = Shell(tmp_path, api)
        monkeypatch.setattr(command, "read_once", lambda _: evaluation_of(judge(airflow_facts(*dags, now=at(4)))))
        monkeypatch.setattr(command, "time", SimpleNamespace(sleep=lambda _: shell.meanwhile()))
        monkeypatch.setattr(command, "sys", SimpleNamespace(stdin=SimpleNamespace(isatty=lambda: shell.terminal)))
        yield shell


def test_a_dry_run_changes_and_stores_nothing_even_with_yes(shell):
    result = shell("board", "--dry-run", "--yes")
    assert result.output.splitlines()[:3] == [
        "Plan for ingest: clear 3 runs of 3 DAGs",
        f"  1. ingest {INGEST[1]}",
        "     extract ×2, load",
    ]
    assert (result.exit_code, shell.api.changes, (shell.folder / "state").exists()) == (0, [], False)


def test_yes_carries_out_the_plan_with_no_service_and_no_rota(shell):
    result = shell("ingest", "--yes", "--with", "1")
    assert (result.exit_code, result.output.splitlines()[-1]) == (0, "Finished: 4 of 4 runs succeeded.")
    assert shell.api.changes == [OLD_INGEST, INGEST, MART, BOARD]
    assert shell.api.instances[BOARD][0]["note"] == "Cleared by ana through airflow-oncall"


@pytest.mark.parametrize(("terminal", "typed", "runs"), [(True, "y\n", 3), (True, "\n", 0), (False, "y\n", 0)])
def test_without_yes_it_asks_and_only_a_terminal_can_answer(shell, terminal, typed, runs):
    shell.terminal = terminal
    result = shell("ingest", typed=typed)
    assert (len(shell.api.changes), result.exit_code == 0) == (runs, bool(runs))


def test_a_new_failure_is_exit_code_1(shell):
    shell.meanwhile = lambda: shell.api.finish(*INGEST, failing="extract")
    result = shell("ingest", "--yes")
    assert (result.exit_code, "Stopped: extract failed" in result.output, shell.api.changes) == (1, True, [INGEST])


def test_ctrl_c_and_another_shell_can_cancel(shell):
    def interrupt():
        raise KeyboardInterrupt

    shell.meanwhile = interrupt
    assert "Cancelled by ana" in shell("ingest", "--yes").output
    shell.api.finish(*INGEST, failing="extract")
    shell.meanwhile = lambda: shell("ingest", "--cancel")
    assert "Cancelled by ana" in shell("ingest", "--yes").output
    assert shell.api.changes == [INGEST, INGEST]
    assert "no plan is clearing 'ingest'" in str(shell("ingest", "--cancel").exception)


def test_it_needs_actions(shell):
    del shell.config["actions"]
    assert ("needs `actions`" in str(shell("ingest", "--yes").exception), shell.api.requests) == (True, 0)


@pytest.mark.parametrize(
    ("keys", "may_edit", "levels"),
    [
        ({"allowed": ["ana"]}, True, ["ok"]),
        ({"allowed": ["ana"]}, False, ["FAIL"]),
        ({"allowed": ["ana"], "password": "wrong"}, True, ["FAIL"]),
        ({}, True, ["ok", "warn"]),
    ],
)
def test_doctor_tries_the_login_and_asks_who_may_confirm(shell, keys, may_edit, levels):
    shell.api.may_edit = may_edit
    findings = check_actions(AlertingSettings(actions=shell.api.settings(**keys)), "ingest")
    assert ([finding.level for finding in findings], shell.api.changes) == (levels, [])
