"""Who may confirm which plan, and until when."""

import pytest

from alerting.chat.commands import Command, Verb, parse_command
from alerting.settings import AlertingSettings
from exporter.errors import ConfigError
from exporter.settings import validate
from tests.support.clearing import INGEST, cascade, failed_extract
from tests.support.dependencies import at, source


def test_a_stranger_may_see_the_plan_and_not_confirm_it(night, api, chat):
    code = night.say("clear", by=chat.BYSTANDER).partition("confirm ")[2][:6]
    answer = night.say(f"confirm {code}", by=chat.BYSTANDER)
    assert answer == "Nothing was done: only people on the rota for ingest may confirm or cancel a plan."
    assert api.changes == []
    night.say(f"confirm {code}")
    assert api.changes == [INGEST]


def test_a_display_name_that_is_on_the_rota_gives_no_right(night, api, chat):
    night.rota.write_text(f"people: {{name of {chat.BYSTANDER}: {chat.DUTY}}}\nfallback: name of {chat.BYSTANDER}")
    night.restart()
    assert ("only people" in night.say(f"confirm {night.code()}", by=chat.BYSTANDER), api.changes) == (True, [])


def test_the_rota_is_that_of_the_causes_route(night_of, api, chat, tmp_path):
    (tmp_path / "team.yaml").write_text(f"fallback: {chat.BYSTANDER}")
    night = night_of(routes=[{"match": {"dag": "ingest"}, "rota": {"file": tmp_path / "team.yaml"}}])
    code = night.code()
    assert ("only people" in night.say(f"confirm {code}"), api.changes) == (True, [])
    night.say(f"confirm {code}", by=chat.BYSTANDER)
    assert api.changes == [INGEST]


def test_allowed_replaces_the_rota(night_of, api, chat):
    night = night_of(actions=api.settings(allowed=f"ana, @{chat.BYSTANDER.lower()},"))
    code = night.code()
    assert ("only those in `actions.allowed`" in night.say(f"confirm {code}"), api.changes) == (True, [])
    night.say(f"confirm {code}", by=chat.BYSTANDER)
    assert api.changes == [INGEST]


@pytest.mark.parametrize(("rota", "allowed"), [(False, None), (True, [])])
def test_with_no_rota_or_an_empty_list_nobody_may(night, api, rota, allowed):
    night.restart(rota=rota, actions=api.settings(allowed=allowed))
    assert ("Nothing was done: only those" in night.confirm(), api.changes) == (True, [])


def test_a_plan_expires_after_ten_minutes(night, api):
    code = night.code()
    night.now += 600
    assert ("has expired after 10 min" in night.say(f"confirm {code}"), api.changes) == (True, [])


def test_a_confirmation_that_cannot_be_checked_in_time_clears_nothing(night, api):
    code, api.away = night.code(), True
    assert "Waiting for Airflow's API" in night.say(f"confirm {code}")
    api.away = False
    assert any("Nothing was cleared: the plan expired" in reply for reply in night.work(after=600))
    assert api.changes == []


def test_a_code_counts_once_and_only_in_its_own_thread(night_of, api):
    night = night_of(*cascade(), source(failed_extract(at(1)), dag_id="other"))
    ours, theirs = sorted(range(2), key=lambda thread: "other" in night.roots[thread].text)
    first, second = (night.say("clear", thread=ours).partition("confirm ")[2][:6] for _ in range(2))
    assert "this thread has no plan" in night.say(f"confirm {first}", thread=theirs)
    assert "this thread has no plan 123." in night.say("confirm 123", thread=ours)
    assert api.changes == []
    night.say(f"confirm {first}", thread=ours)
    assert "duty-a has already confirmed" in night.say(f"confirm {first}", thread=ours)
    assert f"plan {first} is already clearing ingest" in night.say(f"confirm {second}", thread=ours)
    assert api.changes == [INGEST]


def test_without_actions_there_is_no_plan(night_of, api):
    night = night_of(actions=None)
    assert ("clearing needs `actions`" in night.say("clear"), api.requests) == (True, 0)


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("Clear.", Command(Verb.CLEAR)),
        ("`clear with 1, 2 and 12`", Command(Verb.CLEAR, choices=("1", "2", "12"))),
        ("clear dag sales.eu_hourly with ALL", Command(Verb.CLEAR, remark="sales.eu_hourly", choices=("all",))),
        ("clear it", Command(Verb.CLEAR, mistyped=True)),
        ("clear with 1-3", Command(Verb.CLEAR, mistyped=True)),
        ("Confirm 123456 please", Command(Verb.CONFIRM, remark="123456")),
        ("confirm", Command(Verb.CONFIRM, mistyped=True)),
        ("confirm 123456 once the fix is in", Command(Verb.CONFIRM, mistyped=True)),
        ("cancel", Command(Verb.CANCEL)),
        ("cancel 123456", Command(Verb.CANCEL, remark="123456")),
        *((text, None) for text in ("clear?", "clear skies", "cleared", "clean", "all clear", "cancel the meeting")),
        *((text, None) for text in ("confirm 123456?", "confirmed", "> confirm 123456", "don't confirm 123456")),
    ],
)
def test_only_a_whole_line_is_a_command(text, command):
    assert parse_command(text) == command


@pytest.mark.parametrize(
    ("actions", "why"),
    [
        ({"username": "a", "password": "b"}, "needs api_url or mwaa"),
        ({"api_url": "http://airflow", "token": "t", "auth": "google"}, "token and auth are two logins"),
        ({"api_url": "http://airflow", "alowed": ["a"]}, "did you mean allowed"),
    ],
)
def test_a_wrong_section_is_refused(actions, why):
    with pytest.raises(ConfigError, match=why):
        validate(AlertingSettings, {"actions": actions}, "the test")
