"""Receivers on the real parts: Airflow's database, the `serve` process, and replicas on PostgreSQL."""

import pytest

from exporter.settings import HOUR
from tests.support.airflow_rows import moment
from tests.support.announcements import dag, good
from tests.support.changes import grant_names, monitor_of
from tests.support.paged_night import FAILING, WELL
from tests.support.receivers import MockPagerDuty
from tests.support.servers import wait_for
from tests.support.serving import serving
from tests.support.stage import Stage


@pytest.fixture
def stage(recordings):
    stage = Stage(recordings.load("3.3.2"))
    yield stage
    stage.close()


def test_an_alert_says_what_changed(stage, channel, pagerduty, tmp_path):
    grant_names(stage.recording.admin_url)
    stage.run(2 * HOUR, tasks={"ingest": "success"})
    stage.run(60, "failed", tasks={"ingest": "failed"})
    edit = {"event": "patch_variable", "owner": "duty-a", "extra": '{"key": "row_limit", "value": "plum-jam"}'}
    stage.rows.insert("log", dttm=moment(stage.now - HOUR), **edit)
    monitor = monitor_of(tmp_path / "monitor", lambda: stage.now, database_url=stage.recording.url)
    monitor.refresh_all()
    channel.restart(chat=False, receivers=[pagerduty.settings()], state_dir=tmp_path / "fresh")
    channel.now, channel.service._evaluation = stage.now, monitor.evaluation
    channel.settle()
    monitor.close()

    (incident,) = pagerduty.account.incidents
    assert "Variable row_limit was changed by duty-a" in incident.details["what changed"]
    assert "plum-jam" not in str(incident.triggers)


def test_serve_pages_with_no_chat_hears_the_phone_and_calls_the_heartbeat(recordings, tmp_path, hook, smtp):
    with MockPagerDuty() as pagerduty:
        config = {
            "airflow": {"database_url": recordings.load("3.3.2").url},
            "receivers": [pagerduty.settings(polled=True), smtp.settings()],
            "heartbeat_url": hook.url,
        }
        with serving(tmp_path, config) as service:
            incident = wait_for(lambda: pagerduty.account.open, "an alert")[0]
            pagerduty.account.take(incident)
            gauges = service.wait_for(lambda gauges: "problem_acknowledged" in gauges.samples, "the acknowledgement")
            wait_for(lambda: smtp.mails and hook.requests, "the e-mail and the heartbeat")
            assert gauges.by("receiver_up", "receiver") == {"PagerDuty": 1, "Apprise": 1}
            assert "Traceback" not in service.log


def test_a_standby_on_postgresql_delivers_and_resolves_what_the_leader_left(new_channel, pagerduty, postgres):
    channel, sections = new_channel, {"chat": False, "receivers": [pagerduty.settings()]}
    channel.sections["state_url"] = postgres.create_database()
    channel.restart(**sections)
    channel.show(dag(good()))
    standby = channel.another_service(**sections)
    pagerduty.fault = 503
    channel.show(FAILING)

    channel.close()
    channel.service, pagerduty.fault = standby, None
    wait_for(lambda: channel.show(FAILING) or pagerduty.account.open, "the standby's alert")
    channel.show(WELL, after=61)
    assert [incident.status for incident in pagerduty.account.incidents] == ["resolved"]
