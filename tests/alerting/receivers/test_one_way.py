"""Apprise: e-mail to a real SMTP server, and Teams to a mock."""

import json
import logging
import sys

import pytest

from exporter.errors import ConfigError
from tests.support.announcements import DUTY, TRACEBACK, bad, callback, dag, good
from tests.support.facts import NOW
from tests.support.paged_night import FAILED, FAILING, WELL, paging, storm
from tests.support.receivers import Recorder, SmtpServer

HOSTILE = TRACEBACK.replace("row 17", "<at>everyone</at> @everyone <script>x</script> [pay](http://example.org)")


def test_an_email_arrives_when_a_fault_opens_changes_and_is_resolved(channel, smtp):
    channel.restart(chat=False, rota=False, name="prod", receivers=[smtp.settings()])
    channel.service.receive_callback(callback(FAILED))
    channel.show(FAILING)
    assert paging(channel)["text"] == "Apprise was notified at 30"
    second = bad(NOW)
    channel.service.receive_callback(callback(second, traceback=f"{HOSTILE}\r\n"))
    channel.show(dag(good(), FAILED, second))
    channel.show(dag(good(), FAILED, second, good(NOW + 30)))

    opened, changed, resolved = smtp.mails
    assert opened["To"] == "team@example.org"
    assert opened["Subject"] == "[prod] etl failed at validate: ValueError: row 17 has no currency"
    assert 'File "etl.py", line 7' in opened.get_body(["plain"]).get_content()
    assert changed["Subject"].startswith("[prod] Another error: etl failed")
    assert not any("<script>" in part.get_content() for part in changed.walk() if part.get_content_subtype() == "html")
    assert resolved["Subject"].startswith("[prod] Closed: etl")
    assert f"Still failed: etl {second[0].run_id}" in resolved.get_body(["plain"]).get_content()


def test_a_pause_is_not_called_a_recovery(channel, smtp):
    channel.restart(chat=False, receivers=[smtp.settings()])
    channel.show(FAILING)
    channel.show(dag(good(), FAILED, paused=True))
    assert smtp.mails[-1]["Subject"] == "Closed: etl was paused, not fixed"


def test_an_email_does_not_replace_the_mention_of_whoever_comes_on_duty(channel, smtp):
    channel.restart(rota=False, receivers=[smtp.settings()])
    channel.show(FAILING)
    channel.show(FAILING, after=600)
    assert len(smtp.mails) == 1
    assert paging(channel)["text"] == "Apprise was notified at 35; not paged: nobody is on duty on route default"

    channel.restart(receivers=[smtp.settings()])
    channel.show(FAILING)
    assert channel.mentions == [DUTY]


def test_an_email_waits_for_its_server(channel, caplog):
    smtp = SmtpServer()
    channel.restart(chat=False, receivers=[smtp.settings()])
    channel.show(FAILING)
    assert channel.gauges("receiver_up") == {("Apprise",): 0}
    assert "cannot deliver to Apprise: E-Mail: Connection error" in caplog.text
    assert not any("127.0.0.1" in each.message for each in caplog.records if each.name != "apprise")
    assert not logging.getLogger("apprise").propagate
    with smtp:
        channel.show(FAILING)
    assert len(smtp.mails) == 1


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
def test_teams_gets_a_card_in_which_an_error_stays_text(channel, tmp_path):
    with Recorder(tls_folder=tmp_path) as teams:
        url = f"workflows://127.0.0.1:{teams.server_port}/abc123/s3cretsig?verify=no"
        channel.restart(chat=False, receivers=[{"kind": "apprise", "url": url}], public_url="https://example.org")
        channel.service.receive_callback(callback(FAILED, traceback=HOSTILE))
        channel.show(FAILING)
        channel.show(WELL, *storm(range(200)))

    assert teams.requests[0].query["sig"] == "s3cretsig"
    opened, many, resolved = (body["attachments"][0]["content"] for body in teams.bodies)
    assert [block["type"] for block in opened["body"]] == ["TextBlock", "TextBlock"]
    assert "entities" not in opened["msteams"]
    outside_code = opened["body"][0]["text"] + opened["body"][1]["text"].partition("```")[0]
    assert not any(live in outside_code for live in ("<at>", "@everyone", "[pay]("))
    assert "(<https://example.org/problems/failing%3Aetl>)" in outside_code
    assert "github" not in json.dumps(opened)
    assert "200 problems at once" in many["body"][0]["text"]
    assert len(many["body"][1]["text"]) <= 1000
    assert "Closed" in resolved["body"][0]["text"]


def test_a_url_that_apprise_does_not_know_stops_the_start(channel):
    with pytest.raises(ConfigError, match=r"^the url of the receiver Apprise is not one that Apprise knows"):
        channel.another_service(receivers=[{"kind": "apprise", "url": "nonsense://127.0.0.1/s3cret"}])


def test_without_the_extra_the_start_says_what_to_install(channel, smtp, monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(ConfigError, match=r"pip install 'airflow-oncall\[apprise\]'"):
        channel.another_service(receivers=[smtp.settings()])
