"""What six releases of Airflow showed a Viewer and a login that sees only some DAGs, with a broken DAG file."""

import pytest

from exporter.settings import HOUR
from tests.live.two_logins import TEAM_DAGS, Session
from tests.recordings.record_api import outlines
from tests.support.mock_airflow_api import LOGIN_RELEASES, MockAirflowApi, iso
from tests.support.two_readers import api_reader, assert_reads_the_login_scene, failing, filled, refresh, unknown

VISIBLE = {"viewer": None, "team-a": TEAM_DAGS}


@pytest.fixture(params=LOGIN_RELEASES)
def api(request):
    with MockAirflowApi(request.param, "logins") as server:
        yield server


@pytest.mark.parametrize("login", VISIBLE)
def test_the_mock_answers_as_the_real_web_server_did(api, login):
    api.visible = VISIBLE[login]
    assert outlines(Session(api.url, api.v2)) == api.outlines[login]


@pytest.mark.parametrize("login", VISIBLE)
def test_each_login_reads_all_that_it_may_see(api, login):
    api.visible = VISIBLE[login]
    assert_reads_the_login_scene(api_reader(api, fill_for=HOUR).read(), api.release, as_viewer=login == "viewer")


def test_on_airflow_3_0_a_team_login_follows_its_dags_one_by_one():
    with MockAirflowApi("3.0", "logins") as api:
        api.visible = TEAM_DAGS
        reader = filled(api)
        api.advance(120)
        api.add_run("revenue", api.now - 5, "failed", {"join": "failed"}, ended=api.now)
        api.change(api.rows(api.instances, "wide", task_id="part_118")[0], state="failed", end_date=iso(api.now))
        api.requests.clear()
        facts = refresh(api, reader)
        assert (failing(facts), unknown(facts)) == ({"etl", "revenue"}, set())
        assert [task.task_id for task in facts.active_tasks] == ["part_119"]
        assert len([url for url in api.requests if "/dags/amer/" in url]) == 1
