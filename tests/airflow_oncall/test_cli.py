import json
import socket

import pytest

from tests.support.cli import run_cli
from tests.support.gauges import Gauges
from tests.support.recordings import GRANTS, READER_PASSWORD
from tests.support.servers import free_port, psql


@pytest.fixture(scope="module")
def url(recordings):
    return recordings.load("2.11.2").url


@pytest.mark.parametrize("scheme", ["postgres", "postgresql+psycopg2"])
def test_metrics_needs_only_airflows_own_url(url, scheme, tmp_path):
    done = run_cli("metrics", cwd=tmp_path, airflow__database_url=url.replace("postgresql", scheme))
    assert (done.returncode, done.stderr) == (0, "")
    gauges = Gauges(done.stdout)
    assert gauges.by("source_up", "source") == {"airflow": 1}
    assert gauges.value("dag_failing", dag_id="etl_payments") == 1
    assert list(tmp_path.iterdir()) == []


def test_status_says_what_failed_and_why(url):
    done = run_cli("status", airflow__database_url=url)
    [line] = [line for line in done.stdout.splitlines() if "etl_payments" in line and line.startswith("failing")]
    assert "validate failed, blocking 2 tasks; broken for 2 runs" in line
    assert done.returncode == 0


def test_a_secret_of_the_config_is_masked_in_an_import_error(recordings):
    airflow, secret = recordings.load("2.11.2"), "plumvioletotter-river"
    airflow.execute("DELETE FROM import_error")
    airflow.execute(
        "INSERT INTO import_error (timestamp, filename, stacktrace)"
        f" SELECT now(), fileloc, 'KeyError: {secret} is unknown' FROM dag WHERE dag_id = 'etl_orders'"
    )
    airflow.execute("UPDATE dag SET has_import_errors = true WHERE dag_id = 'etl_orders'")
    for command in (["status"], ["explain", "etl_orders"]):
        done = run_cli(*command, airflow__database_url=airflow.url, hook_token=secret)
        assert "KeyError: *** is unknown" in done.stdout
        assert secret not in done.stdout


def test_status_as_json_has_links(url):
    done = run_cli("status", "--json", airflow__database_url=url, airflow__ui_url="https://airflow.example.org/")
    problems = {(each["kind"], each["subject"]): each for each in json.loads(done.stdout)["problems"]}
    assert problems["failing", "etl_payments"]["url"].startswith("https://airflow.example.org/dags/etl_payments/grid?")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda url: url.replace(READER_PASSWORD, f"wrong-{READER_PASSWORD}"), "password authentication failed"),
        (lambda url: url + "_typo", "does not exist"),
        (lambda url: url.rpartition("/")[0] + "/postgres", "not Airflow's metadata database"),
        (lambda url: f"postgresql://u:{READER_PASSWORD}@127.0.0.1:{free_port()}/airflow", "Connection refused"),
        (lambda url: "sqlite:///mistyped.db", "unable to open database file"),
    ],
    ids=["password", "database", "another database", "port", "sqlite"],
)
def test_a_source_that_is_down_gets_one_line_and_no_verdicts(url, spoil, cause, tmp_path):
    done = run_cli("metrics", cwd=tmp_path, airflow__database_url=spoil(url))
    [line] = done.stderr.splitlines()
    assert cause in line
    assert READER_PASSWORD not in line
    assert done.returncode == 1
    assert set(Gauges(done.stdout).samples) == {
        "source_up",
        "source_refresh_duration_seconds",
        "problem",
        "problems",
        "problem_info",
        "problem_rank",
        "problem_holds_up",
    }
    assert list(tmp_path.iterdir()) == []


def test_status_is_never_calm_when_blind(tmp_path):
    done = run_cli("status", cwd=tmp_path, airflow__database_url="sqlite:///mistyped.db")
    assert (done.returncode, done.stdout.splitlines()[0]) == (1, "BLIND: cannot read airflow")
    document = json.loads(
        run_cli("status", "--json", cwd=tmp_path, airflow__database_url="sqlite:///mistyped.db").stdout
    )
    assert (document["blind"], document["dags"], document["problems"]) == (["airflow"], None, None)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["status"], "airflow.database_url is not set"),
        (["status", "--config", "nowhere.yaml"], "nowhere.yaml cannot be read: No such file"),
    ],
)
def test_a_missing_config_gets_one_line(arguments, cause, tmp_path):
    done = run_cli(*arguments, cwd=tmp_path)
    [line] = done.stderr.splitlines()
    assert (done.returncode, cause in line) == (2, True)


def test_a_busy_port_gets_one_line(url):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        done = run_cli("serve", "--listen", address, airflow__database_url=url)
    assert done.stderr == f"airflow-oncall: cannot listen on {address}: Address already in use\n"


def test_output_survives_a_terminal_that_is_only_ascii(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    (tmp_path / "rota.yaml").write_text("fallback: équipe", encoding="utf-8")
    done = run_cli("rota", cwd=tmp_path, rota__file="rota.yaml")
    assert (done.returncode, "?quipe" in done.stdout) == (0, True)


def test_the_role_script_refuses_an_empty_password(postgres):
    with pytest.raises(AssertionError, match="the password is empty"):
        psql(postgres.url(), GRANTS.read_text(), "-v", "password=")
