"""A web server that misbehaves gives an error or the truth, and never anything between."""

import itertools
from contextlib import suppress

import pytest
from flask import Response, request

from exporter.errors import SourceError
from exporter.feed import Feed
from exporter.settings import HOUR, MINUTE
from exporter.sources.airflow_api.api import ALL, Api
from exporter.sources.airflow_api.reader import ApiReader
from exporter.sources.airflow_api.transport import Transport
from exporter.sources.airflow_common.settings import AirflowSettings
from tests.support.mock_airflow_api import MockAirflowApi
from tests.support.two_readers import api_reader, failing, history, told


def cut_off():
    def start():
        yield b'{"dag_runs": ['
        raise ConnectionAbortedError

    return Response(start(), content_type="application/json", headers={"Content-Length": "9000"})


FAULTS = [
    lambda: ("Too Many Requests", 429, {"Retry-After": "0"}),
    lambda: ("Bad Gateway", 502),
    lambda: ("default backend - 404", 404),
    lambda: ({"detail": "Not Found"}, 404),
    lambda: ("<html>Sign in</html>", 200),
    lambda: ({"status": "starting"}, 200),
    lambda: ("", 302, {"Location": "/login"}),
    cut_off,
]


def test_a_fault_at_any_request_of_a_refresh(api):
    api.dags[:] = [dag for dag in api.dags if dag["dag_id"] in ("etl", "ingest", "revenue", "sleeper")]
    reader = api_reader(api, fill_for=HOUR)
    reader.read()
    faults = itertools.cycle(FAULTS)
    for healthy in range(22):
        # One run ends in failure and one starts; and the DAGs are due for their checks.
        for run in api.rows(api.runs, "etl", state="running"):
            api.change(run, state="failed", end_date=run["start_date"])
        api.advance(6 * MINUTE)
        api.add_run("etl", api.now, "running", {"validate": "failed"})
        api.requests.clear()
        api.before = lambda _, healthy=healthy, fault=next(faults): fault() if len(api.requests) > healthy else None  # noqa: B008
        with suppress(SourceError):
            reader.read()
            assert 12 < len(api.requests) <= healthy
        api.before = lambda _: None
        assert failing(facts := reader.read()) == {"etl", "ingest"}
    assert history(facts) == history(api_reader(api, fill_for=HOUR).read())


@pytest.mark.parametrize("fault", FAULTS[:2])
def test_one_refusal_is_asked_again(api, fault):
    api.before = lambda _: fault() if len(api.requests) == 9 else None
    assert "etl" in failing(api_reader(api, fill_for=0).read())


def test_a_dag_that_crashes_the_web_server_hides_no_other_and_raises_no_alarm(api):
    api.before = lambda path: ("", 500) if path.endswith("/frequent/details") else None
    facts = api_reader(api, fill_for=HOUR).read()
    assert "etl" in failing(facts)
    # Its end date has passed, which only its details say.
    assert [name for name in told(facts) if "frequent" in name] == ["unknown:frequent"]


def test_a_file_that_is_fixed_during_a_refresh_is_not_deleted(api):
    def fix(path):
        if "/dags?" in api.requests[-2:][0]:
            api.answers["/importErrors"]["body"]["import_errors"].clear()

    api.before = fix
    assert api_reader(api, fill_for=0).read().gone_dags == ()


def test_an_expired_token_is_replaced():
    with MockAirflowApi("3.3") as api:
        reader = api_reader(api, fill_for=0)
        reader.read()
        api.tokens.clear()
        assert "etl" in failing(reader.read())
        assert len(api.tokens) == 1


def test_a_server_that_stays_down_is_blindness(api):
    feed = Feed("airflow", api_reader(api, fill_for=0).read, 15, clock=lambda: api.now)
    feed.refresh()
    api.before = lambda _: ("", 503)
    for _ in range(3):
        assert feed.reading().value
        api.advance()
        feed.refresh()
    assert feed.reading().value is None
    assert "answered 503" in feed.reading().error


def test_a_web_server_without_its_database_is_no_silent_scheduler(api):
    api.answers["/monitor/health" if api.v2 else "/health"]["body"]["metadatabase"]["status"] = "unhealthy"
    with pytest.raises(SourceError, match="cannot reach Airflow's database"):
        api_reader(api).read()


@pytest.mark.parametrize("page_limit", [100, 30])
@pytest.mark.parametrize(("leaving", "coming"), [(0, 0), (1, 0), (20, 0), (0, 20)])
def test_rows_that_move_between_pages_hide_no_other(api, page_limit, leaving, coming):
    count = 230
    runs = [api.add_run("resting", api.now - 9000 + number, "queued", {}) for number in range(count)]
    api.page_limit, gone = page_limit, []

    def move(path):
        if request.args.get("offset", 0, int) and not gone:
            gone.extend([None, *runs[len(runs) - min(leaving, count - 2) :]])
            for run in gone[1:]:
                api.change(run, state="running")
            for number in range(coming):
                api.add_run("resting", api.now + number, "queued", {})

    api.before = move
    listed = {row["dag_run_id"] for row in Api(Transport.to(AirflowSettings(**api.settings))).runs(ALL, state="queued")}
    assert {run["dag_run_id"] for run in runs if run["state"] == "queued"} <= listed


@pytest.mark.parametrize(
    ("version", "message"), [("2.5.3", "before 2.6, use airflow.database_url"), (None, "needs airflow.database_url")]
)
def test_an_older_airflow_is_refused(version, message):
    with MockAirflowApi("2.11") as api:
        api.answers["/version"] = {"body": {"version": version}, "status": 200 if version else 404}
        with pytest.raises(SourceError, match=message):
            api_reader(api).read()


def test_a_newer_airflow_is_called_untested():
    with MockAirflowApi("3.3") as api:
        api.answers["/version"]["body"]["version"] = "3.12.0"
        assert api_reader(api, fill_for=0).read().untested == ("the version 3.12.0",)


def test_a_wrong_password_is_named_and_not_shown(api):
    with pytest.raises(SourceError, match="answered 401") as caught:
        ApiReader(AirflowSettings(**api.settings | {"password": "hunter2"})).read()
    assert "hunter2" not in str(caught.value)
