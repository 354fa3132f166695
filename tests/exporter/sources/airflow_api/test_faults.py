"""When the web server misbehaves, what it touches is unknown, and everything else stays true."""

import time

import pytest
from flask import Response, jsonify, request

from exporter.errors import SourceError
from exporter.feed import Feed
from exporter.model.gaps import Fact
from exporter.settings import DAY, HOUR, MINUTE
from exporter.sources.airflow_api.api import ALL, SHOWN_FROM, Api
from exporter.sources.airflow_api.reader import ApiReader
from exporter.sources.airflow_api.transport import Transport
from exporter.sources.airflow_common.settings import AirflowSettings
from tests.support.mock_airflow_api import MockAirflowApi, iso
from tests.support.two_readers import api_reader, failing, filled, history, problems, refresh, told, unknown

BAD = {"ingest": "success", "validate": "failed"}
SOME_DAGS = ("etl", "ingest", "rates", "sleeper", "berlin")


@pytest.mark.parametrize("status", [429, 500, 502])
def test_one_failed_request_is_made_again(api, status):
    api.keep_dags(*SOME_DAGS)
    api.before = lambda _: ("", status, {"Retry-After": "0"}) if len(api.requests) == 11 else None
    facts = api_reader(api, fill_for=0).read()
    assert api.requests[10] in api.requests[11:13]
    assert (failing(facts), unknown(facts)) == ({"etl", "ingest"}, set())


def test_a_dag_whose_details_crash_the_web_server_hides_no_other_and_raises_no_alarm(api):
    api.before = lambda path: ("", 500) if path.endswith("/frequent/details") else None
    facts = api_reader(api, fill_for=HOUR).read()
    assert "etl" in failing(facts)
    # Its end date has passed, which only its details say.
    assert [name for name in told(facts) if "frequent" in name] == ["unknown:frequent"]


@pytest.mark.parametrize("status", [403, 500, 504])
def test_a_dag_whose_runs_cannot_be_read_is_the_only_unknown_one(api, status):
    api.keep_dags(*SOME_DAGS)
    api.before = lambda path: ("", status) if "/dags/rates/dagRuns" in path else None
    api.add_run("rates", api.now, "running", {"fetch": "running"})
    reader = api_reader(api, fill_for=HOUR)
    reader.read()
    api.change(api.instances[-1], state="success")
    api.change(api.runs[-1], state="failed", end_date=iso(api.now))
    facts = refresh(api, reader, 2)
    assert (failing(facts), unknown(facts)) == ({"etl", "ingest", "rates"}, {"rates"})
    assert f"answered {status}" in facts.dags["rates"].doubt

    api.before = lambda _: None
    api.advance(MINUTE)
    assert history(facts := reader.read()) == history(api_reader(api, fill_for=HOUR).read())
    assert not any(dag.doubt for dag in facts.dags.values())


def test_a_run_that_crashes_every_list_that_holds_it_makes_only_its_dag_unknown(api):
    api.keep_dags(*SOME_DAGS)
    reader = filled(api)
    api.add_run("rates", api.now, "running", {"fetch": "running"}, run_id="unprintable")
    api.after = lambda answer: Response("", 500) if b"unprintable" in answer.data else answer
    api.add_run("berlin", api.now, "failed", {"report": "failed"}, ended=api.now)
    facts = refresh(api, reader, 2)
    assert (failing(facts), unknown(facts)) == ({"etl", "ingest", "berlin"}, {"rates"})
    assert "sleeper" in {task.dag_id for task in facts.active_tasks}


@pytest.mark.parametrize(
    ("table", "spoilt"),
    [
        ("dags", {"owners": None}),
        ("dags", {"max_active_runs": "many"}),
        ("runs", {"start_date": "yesterday"}),
        ("instances", {"queued_when": "10000-01-01T00:00:00+00:00"}),
    ],
)
def test_a_bad_row_makes_only_its_dag_unknown(api, table, spoilt):
    api.keep_dags(*SOME_DAGS)
    row = api.rows(getattr(api, table), "sleeper")[0]
    sound = dict(row)
    row |= spoilt
    reader = api_reader(api, fill_for=HOUR)
    facts = reader.read()
    assert (failing(facts), unknown(facts)) == ({"etl", "ingest"}, {"sleeper"})
    row |= sound
    assert unknown(refresh(api, reader)) == set()


def test_a_dag_that_airflow_cannot_find_is_not_a_dag_without_runs(api):
    api.keep_dags(*SOME_DAGS)
    api.add_dag("weekly")
    api.add_run("weekly", api.now - 6 * DAY, "failed", BAD)
    api.before = lambda path: ({"detail": "DAG not found"}, 404) if "/dags/weekly/" in path else None
    assert unknown(api_reader(api, fill_for=HOUR).read()) == {"weekly"}


def test_a_dag_that_keeps_failing_slowly_is_left_alone_for_a_while(api):
    api.keep_dags(*SOME_DAGS)
    api.before = lambda path: (time.sleep(0.3), ("", 403))[1] if "/dags/berlin/" in path else None
    reader = ApiReader(AirflowSettings(**api.settings, refresh="1s"), clock=lambda: api.now, fill_for=HOUR)
    asked = []
    for wait in (1, 1, 1, HOUR):
        api.requests.clear()
        api.advance(wait)
        assert unknown(reader.read()) == {"berlin"}
        asked.append(any("/dags/berlin/" in each for each in api.requests))
    assert asked == [True, True, False, True]


def test_an_outage_during_a_refresh_ends_it_at_once(api):
    api.before = lambda _: ("", 503) if len(api.requests) > 30 else None
    with pytest.raises(SourceError, match="answered 503"):
        api_reader(api, fill_for=HOUR).read()
    # Three tries of the request, and three to see whether anything else answers.
    assert len(api.requests) == 36


@pytest.mark.parametrize(("visible", "said"), [({"rates"}, "4 of 5 DAGs cannot be read"), (set(), "answered 403")])
def test_a_login_that_loses_most_dags_is_blind(api, visible, said):
    api.keep_dags(*SOME_DAGS)
    reader = filled(api)
    api.visible = visible
    for _ in range(2):
        with pytest.raises(SourceError, match=said):
            refresh(api, reader)
    api.visible = None
    api.add_run("berlin", api.now, "failed", {"report": "failed"}, ended=api.now)
    assert failing(refresh(api, reader)) == {"etl", "ingest", "berlin"}


def test_a_dag_that_the_login_loses_is_unknown_and_not_deleted(api):
    api.keep_dags(*SOME_DAGS)
    reader = filled(api)
    api.visible = set(SOME_DAGS) - {"etl"}
    facts = refresh(api, reader, 2)
    assert (failing(facts), unknown(facts), facts.gone_dags) == ({"etl", "ingest"}, {"etl"}, ())
    assert Fact.HIDDEN_DAGS in facts.gaps


@pytest.mark.parametrize("left", [["rates"], []])
def test_dags_that_are_deleted_outright_are_gone(api, left):
    reader = filled(api)
    before = set(reader.read().dags)
    api.keep_dags(*left)
    facts = refresh(api, reader, 2)
    assert {gone.dag.dag_id for gone in facts.gone_dags} == before - set(left)
    assert "DAGs gone" in {each.kind.name for each in problems(facts)}


def test_a_dag_that_the_list_leaves_out_is_asked_for_by_itself(api):
    api.keep_dags(*SOME_DAGS)
    reader = filled(api)
    api.before = lambda path: {"dags": api.dags[:1], "total_entries": 1} if path.endswith("/dags") else None
    facts = refresh(api, reader)
    assert (set(facts.dags), unknown(facts)) == (set(SOME_DAGS), set())


def test_unreadable_import_errors_leave_a_broken_dag_broken(api):
    api.keep_dags("etl", "fragile")
    watching = filled(api)
    (fault,) = watching.read().import_errors
    api.before = lambda path: ("", 403) if path.endswith("/importErrors") else None
    followed, fresh = refresh(api, watching), api_reader(api).read()
    for facts in (followed, fresh):
        assert (facts.dags["fragile"].dag.broken_file, facts.gone_dags) == (fault.file, ())
        assert facts.gaps[Fact.IMPORT_ERRORS].grant == "the right to read import errors"
    assert followed.import_errors == (fault,)


def test_a_filtered_list_of_pools_is_unknown(api):
    api.answers["/pools"]["body"]["pools"][0]["name"] = "ours"
    facts = api_reader(api, fill_for=0).read()
    assert (facts.pools, Fact.POOLS in facts.gaps) == ((), True)


@pytest.mark.parametrize("page_limit", [100, 7])
@pytest.mark.parametrize("sizes", [[3], [1] * 130, [250, 1, 1, 120, 1], [1, 99, 0, 100]])
def test_airflow_3_2_counts_an_import_error_once_for_each_dag_of_its_file(sizes, page_limit):
    with MockAirflowApi("3.2", "logins") as api:
        errors = api.answers["/importErrors"]["body"]["import_errors"]
        errors[:] = [errors[0] | {"import_error_id": n, "id": n, "filename": f"{n}.py"} for n in range(len(sizes))]
        api.dags[:] = [
            api.dags[0] | {"relative_fileloc": f"{number}.py"} for number, size in enumerate(sizes) for _ in range(size)
        ]
        api.page_limit = page_limit
        found = Api(Transport.to(AirflowSettings(**api.settings))).import_errors()
        assert sorted(row["import_error_id"] for row in found) == list(range(len(sizes)))
        assert page_limit < 100 or len(api.requests) < 40


def test_a_count_that_is_too_low_cuts_no_list_short(api):
    def miscount(answer):
        return jsonify(answer.json | {"total_entries": 1}) if request.path.endswith("/dags") else answer

    api.page_limit, api.after = 6, miscount
    assert len(Api(Transport.to(AirflowSettings(**api.settings))).dags()) == len(api.dags) > 12


def test_a_login_whose_inner_token_has_expired_is_replaced():
    """Airflow's Keycloak provider then answers 500 to a token that Airflow itself still accepts."""
    with MockAirflowApi("3.3") as api:
        api.keep_dags(*SOME_DAGS)
        reader, expired = filled(api), set()
        api.before = lambda _: ("", 500) if request.authorization and request.authorization.token in expired else None
        for _ in range(2):
            expired |= api.tokens
            facts = refresh(api, reader)
            assert (failing(facts), facts.gaps.keys() - SHOWN_FROM.keys()) == ({"etl", "ingest"}, set())
        assert len(api.tokens) == 3


def test_a_lasting_refusal_does_not_cost_a_login_each_time(monkeypatch):
    monkeypatch.setattr("exporter.sources.airflow_api.transport._LOGIN_PAUSE", HOUR)
    with MockAirflowApi("3.3") as api:
        api.keep_dags(*SOME_DAGS)
        api.before = lambda path: ("", 403) if path.endswith("/pools") else None
        refresh(api, filled(api), 3)
        assert len(api.tokens) == 2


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
