"""Our webhook beside a real Alertmanager's, and the heartbeat."""

import logging
import re
from datetime import UTC, datetime

import pytest
import requests

from tests.support.alert_delivery import Alertmanager
from tests.support.paged_night import FAILING, WELL, paging
from tests.support.receivers import Recorder
from tests.support.servers import free_port, wait_for

_MAPS = ("labels", "annotations", "groupLabels", "commonLabels", "commonAnnotations")
_TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z"


def shape(value, key=None):
    """Fields and types. The keys of labels and annotations are the sender's own."""
    if key in _MAPS:
        return {type(each) for each in value.values()}, all(re.fullmatch(r"[a-zA-Z_]\w*", name) for name in value)
    if isinstance(value, dict):
        return {key: shape(each, key) for key, each in value.items()}
    if isinstance(value, list):
        return [shape(each) for each in value]
    if key in ("version", "status"):
        return value
    if key in ("startsAt", "endsAt"):
        return bool(re.fullmatch(_TIME, value)), value.startswith("0001")
    return bool(re.fullmatch("[0-9a-f]{16}", value)) if key == "fingerprint" else type(value)


def test_the_body_has_the_fields_and_types_of_a_real_alertmanagers(channel, hook):
    channel.restart(chat=False, name="prod", receivers=[{"kind": "webhook", "url": hook.url, "token": "t0ken"}])
    channel.show(FAILING)
    channel.show(WELL)
    with Recorder() as theirs, Alertmanager(theirs.url) as alertmanager:
        alert = {"labels": {"alertname": "Any"}, "annotations": {"summary": "any"}, "generatorURL": hook.url}
        requests.post(f"{alertmanager.url}/api/v2/alerts", json=[alert], timeout=9).raise_for_status()
        wait_for(lambda: theirs.bodies, "Alertmanager's alert")
        alert["endsAt"] = datetime.now(UTC).isoformat()
        requests.post(f"{alertmanager.url}/api/v2/alerts", json=[alert], timeout=9).raise_for_status()
        wait_for(lambda: len(theirs.bodies) > 1, "Alertmanager's resolve")

    assert list(map(shape, hook.bodies)) == list(map(shape, theirs.bodies))
    assert hook.requests[0].headers["Content-Type"] == theirs.requests[0].headers["Content-Type"]
    assert hook.requests[0].headers["Authorization"] == "Bearer t0ken"
    firing, resolved = (
        (body["groupKey"], body["alerts"][0]["fingerprint"], body["commonLabels"]) for body in hook.bodies
    )
    assert firing == resolved
    expected = {"alertname": "AirflowDagFailing", "dag_id": "etl", "name": "prod", "severity": "critical"}
    assert expected.items() <= firing[2].items()


@pytest.mark.parametrize("fault", [302, 401, 404, 500])
def test_an_answer_that_is_no_success_keeps_the_alert_and_shows_no_part_of_the_url(channel, hook, fault, caplog):
    caplog.set_level(logging.INFO)
    hook.fault, hook.headers = fault, [("Location", hook.url)]
    channel.restart(chat=False, receivers=[{"kind": "webhook", "url": f"{hook.url}/s3cret/?key=s3cret"}])
    channel.show(FAILING)
    assert paging(channel)["state"] == "not_delivered"
    assert f"cannot deliver to webhook: HTTP {fault}" in caplog.text

    hook.fault = None
    channel.show(FAILING)
    assert [(each.path, each.query) for each in hook.requests] == [("/s3cret/", {"key": "s3cret"})]
    assert "s3cret" not in caplog.text


def test_an_alert_that_is_too_long_for_the_receiver_goes_out_with_its_summary(channel, hook):
    record = hook.answer
    hook.answer = lambda request: (413, {}) if b"Runbook:" in request.content else record(request)
    channel.restart(chat=False, receivers=[{"kind": "webhook", "url": hook.url}])
    channel.show(FAILING)
    assert paging(channel)["state"] == "paged"
    channel.show(WELL)
    assert [body["status"] for body in hook.bodies] == ["firing", "resolved"]
    assert hook.bodies[0]["commonAnnotations"]["description"].startswith("etl failed at validate")


def test_a_receiver_that_refuses_the_summary_too_is_down(channel, hook):
    hook.fault = 400
    channel.restart(chat=False, receivers=[{"kind": "webhook", "url": hook.url}])
    for _ in range(2):
        channel.show(FAILING)
    assert (paging(channel)["state"], channel.gauges("receiver_up")) == ("not_delivered", {("webhook",): 0})
    assert channel.gauges("delivery_attempts_total") == {("webhook",): 2}


def test_a_server_that_is_down_is_logged_without_its_address(channel, caplog):
    channel.restart(chat=False, receivers=[{"kind": "webhook", "url": f"http://127.0.0.1:{free_port()}/s3cret"}])
    channel.show(FAILING)
    assert re.search("cannot deliver to webhook: .*refused", caplog.text)
    assert not re.search(r"s3cret|127\.0", caplog.text)


def test_the_heartbeat_stops_while_airflow_is_unread_or_a_page_cannot_be_sent(channel, hook, pagerduty):
    sections = {"chat": False, "receivers": [pagerduty.settings()], "heartbeat_url": f"{hook.url}/ping/abc"}
    channel.restart(**sections)
    beat = channel.service.heartbeat.beat
    assert not beat()
    channel.settle()
    assert beat()

    standby = channel.another_service(**sections)
    standby.step()
    assert not standby.heartbeat.beat()
    standby.stop()

    pagerduty.fault = 503
    channel.show(FAILING)
    assert not beat()
    pagerduty.fault = None
    channel.show(FAILING)
    assert beat()
    channel.lose("airflow")
    assert not beat()
    assert [(each.method, each.path) for each in hook.requests] == [("GET", "/ping/abc")] * 2
