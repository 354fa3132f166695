"""The button, the plan and its confirmation, against a mock of Airflow's API."""

from contextlib import closing

import pytest
import requests

from tests.support.chat_mocks import MockSlack
from tests.support.clearing import BOARD, INGEST, MART, OLD_INGEST, Cascade
from tests.support.mock_clearing_api import MockClearingApi
from tests.support.pages import PASSWORD, USERS, Site

PROBLEM = "/problems/failing%3Aboard"


@pytest.fixture
def night(tmp_path):
    with MockSlack() as chat, MockClearingApi() as api, closing(Cascade(tmp_path, chat, api)) as night:
        yield night


@pytest.fixture
def site(night):
    with closing(Site(night, USERS)) as site:
        night.settle()
        yield site


def press(site, page, form_id, **typed):
    """Returns the page as it is once the service has done its part."""
    waiting = site.submit(page, form_id, **typed)
    site.channel.work()
    return site.get(waiting.url.removeprefix(site.url))


def test_from_a_symptoms_page_to_green_runs_with_progress_in_the_thread(site, night):
    plan = press(site, site.get(PROBLEM), "clear")
    assert "It clears 3 runs of 3 DAGs" in plan.text
    assert "https://airflow.example.org/dags/mart/runs/scheduled__2026-11-04T02%3A00%3A00%2B00%3A00" in plan.links
    plan = press(site, plan, "offer-1")
    assert ("It clears 4 runs" in plan.text, night.api.changes) == (True, [])
    assert not [post for post in night.replies if "Plan" in post.text]

    running = press(site, plan, "confirm")
    assert ("confirmed by duty-a" in running.text, night.api.changes) == (True, [OLD_INGEST])
    assert press(site, site.get(PROBLEM), "clear").url == running.url
    for run in OLD_INGEST, INGEST, MART, BOARD:
        replies = night.finish(run)
    assert "Finished: 4 of 4 runs succeeded" in site.get(running.url.removeprefix(site.url)).text
    assert "4 of 4 runs succeeded" in replies[-1]


def test_cancel(site, night):
    running = press(site, press(site, site.get(PROBLEM), "clear"), "confirm")
    assert "Cancelled by duty-a" in press(site, running, "cancel").text
    night.finish(INGEST)
    assert night.api.changes == [INGEST]


def test_a_stale_plan_changes_nothing(site, night):
    changed, expired = (press(site, site.get(PROBLEM), "clear") for _ in range(2))
    night.api.instances[BOARD][0]["try_number"] += 1
    answer = press(site, changed, "confirm")
    assert ("Nothing was cleared: the tasks of board" in answer.text, list(answer.forms)) == (True, ["again"])
    night.now += 600
    assert "has expired" in site.submit(expired, "confirm", 409).text
    assert list(site.get(expired.url.removeprefix(site.url)).forms) == ["again"]
    night.work()
    assert night.api.changes == []


def test_a_stranger_a_missing_token_and_no_login_change_nothing(site, night):
    plan = press(site, site.get(PROBLEM), "clear")
    address, fields = plan.forms["confirm"]
    site.submit(plan, "confirm", 400, csrf_token="")
    assert requests.post(address, fields, timeout=60).status_code == 401
    assert site.visitor.get(address, timeout=60).status_code == 405

    site.visitor.auth = ("duty-b", PASSWORD.encode())
    theirs = site.get(plan.url.removeprefix(site.url))
    assert ("only people on the rota for ingest may" in theirs.text, "confirm" in theirs.forms) == (True, False)
    site.submit(plan, "confirm", 403, csrf_token=theirs.forms["offer-1"][1]["csrf_token"])
    night.work()
    assert night.api.changes == []


def test_without_a_login_or_without_actions_there_is_no_button(night):
    code = night.code()
    with closing(Site(night)) as site:
        assert site.get(PROBLEM).forms == {}
        site.get(f"/plans/{code}", 404)
    night.restart(actions=None)
    with closing(Site(night, USERS)) as site:
        night.settle()
        assert "clear" not in site.get(PROBLEM).forms
        site.get(f"/plans/{code}", 404)
