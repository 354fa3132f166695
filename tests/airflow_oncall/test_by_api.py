"""The commands, given only an address and a login."""

import json

import pytest

from alerting.rota.sources import DatabaseOutOfReachError, RotaVariableByApi
from alerting.settings import TracebackSettings
from alerting.tracebacks.search import LogSearch
from alerting.tracebacks.trace import Attempt
from exporter.errors import OncallError
from exporter.model.facts import Release
from exporter.sources.airflow_common.settings import AirflowSettings
from tests.support.cli import run_cli
from tests.support.mock_airflow_api import MockAirflowApi
from tests.support.servers import wait_for
from tests.support.serving import serving


@pytest.fixture
def api():
    with MockAirflowApi("3.3") as server:
        yield server


def run(api, *arguments, **changes):
    return run_cli(*arguments, **{f"airflow__{key}": value for key, value in (api.settings | changes).items()})


def test_doctor_checks_the_login_and_says_what_cannot_be_told(api):
    done = run(api, "doctor")
    assert done.returncode == 0, done.stdout
    for line in ("REST API of Airflow 3.3.2", "cannot tell which DAG a sensor", "lets us read task logs"):
        assert line in done.stdout
    refused = run(api, "doctor", password="wrong")
    assert refused.returncode == 1
    assert "1 fault" in refused.stdout
    assert "with the Viewer role" in refused.stdout


@pytest.mark.parametrize(
    ("release", "visible", "warning"),
    [
        ("2.7", None, "the right to read pools, which the Viewer role lacks"),
        ("3.0", {"etl"}, "each refresh makes requests for each DAG"),
        ("3.2", {"etl"}, "our login may read only some DAGs"),
    ],
)
def test_doctor_warns_of_a_right_that_the_login_lacks(release, visible, warning):
    with MockAirflowApi(release, "logins") as api:
        api.visible = visible
        said = " ".join(run(api, "doctor").stdout.split())
    assert warning in said
    assert "may read the runs and tasks" in said
    assert "FAIL" not in said, said


def test_status_links_to_the_same_server(api):
    problems = json.loads(run(api, "status", "--json").stdout)["problems"]
    (etl,) = [each for each in problems if each["id"] == "failing:etl"]
    assert etl["url"].startswith(f"{api.url}/dags/etl/runs/")


def test_explain_and_backtest(api):
    assert "validate" in run(api, "explain", "etl").stdout
    done = run(api, "backtest", "--dag", "frequent")
    assert done.returncode == 0, done.stderr
    assert str(len(api.rows(api.runs, "frequent", state="success"))) in done.stdout


def test_serve(api, tmp_path):
    with serving(tmp_path, {"airflow": api.settings}) as service:
        service.wait_for(lambda gauges: gauges.by("dag_failing", "dag_id").get("etl") == 1, "etl to be failing")
    assert api.settings["password"] not in service.log


def test_tracebacks_use_the_same_login(api):
    found = {}
    search = LogSearch(TracebackSettings(), (), found.update, AirflowSettings(**api.settings))
    search.look_for([Attempt("etl", "manual", "validate", -1, 1, "")], Release.V3, 0)
    (trace,) = wait_for(lambda: list(found.values()), "the traceback")
    assert "row 17 has no currency" in trace.headline


def test_a_rota_in_a_variable(api):
    rota = RotaVariableByApi("rota", AirflowSettings(**api.settings))
    for api.variables, message in (
        (None, "the Viewer role may not read Variables"),
        ({}, "does not exist"),
        ({"rota": "***"}, "masks"),
    ):
        with pytest.raises(OncallError, match=message) as caught:
            rota.read()
        assert not isinstance(caught.value, DatabaseOutOfReachError)
    api.variables = {"rota": "\ufefffallback: duty-a"}
    assert rota.read() == "fallback: duty-a"
    api.before = lambda _: ("", 404)
    with pytest.raises(DatabaseOutOfReachError):
        rota.read()
